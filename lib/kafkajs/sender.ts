import type { Delivery, Producer as MillraceProducer, ProducerRecord as MillraceRecord, Scope } from '../index.ts'
import type { Topics } from './topics.ts'
import { type ErrorContext, translateError, translateLookupError } from './translate-error.ts'
import type {
  CallOptions,
  Message,
  PartitionerArgs,
  PartitionMetadata,
  RecordMetadata,
  Sender,
  TopicMessages,
} from './types.ts'
import { type Call, checkMessages, readCall } from './validate.ts'

/** Where a call's messages go. */
export interface Destination {
  readonly producer: MillraceProducer
  /** The producer, or its open transaction. */
  readonly scope: Pick<Scope, 'send'>
  readonly topics: Topics
}

export interface SenderSettings extends ErrorContext {
  readonly isIdempotent: boolean
  readonly partitioner: (args: PartitionerArgs) => number
  /** Whether keyed messages can be left to Millrace's partitioner. */
  readonly placesKeysAsJava: boolean
}

/** `send` and `sendBatch`. `destinationOf` throws if the call cannot be taken now. `onFailure` hears before the caller. */
export function createSender(
  settings: SenderSettings,
  destinationOf: (call: Call) => Destination,
  onFailure?: (error: Error) => void,
): Sender {
  const { isIdempotent, partitioner, placesKeysAsJava } = settings

  function fail(thrown: unknown): Promise<never> {
    const error = translateError(thrown, settings)
    onFailure?.(error)
    return Promise.reject(error)
  }

  function toRecord(topic: string, partitionMetadata: PartitionMetadata[], message: Message): MillraceRecord {
    const { key, value, headers, timestamp } = message
    let partition = message.partition ?? undefined
    if (!placesKeysAsJava || key === undefined || key === null) {
      partition = Number(partitioner({ topic, partitionMetadata, message }) ?? Number.NaN)
    } else if (partition !== undefined) partition = Number(partition)
    if (partition !== undefined && !(Number.isInteger(partition) && partition >= 0)) {
      throw new RangeError(`A partition must be a whole number from 0, not ${partition}. Check the partitioner.`)
    }
    return { topic, key, value, headers, partition, timestamp: timestamp ? Number(timestamp) : undefined }
  }

  function dispatch(
    scope: Destination['scope'],
    lists: readonly TopicMessages[],
    partitions: readonly PartitionMetadata[][],
  ): Promise<RecordMetadata[]> {
    const [{ topic, messages }] = lists
    if (lists.length === 1 && messages.length === 1) {
      return scope.send(toRecord(topic, partitions[0], messages[0])).then(resultOfOne, fail)
    }
    // All are placed before any is sent, so that a partitioner which throws leaves nothing half done.
    const records: MillraceRecord[] = []
    for (const [index, list] of lists.entries()) {
      for (const message of list.messages) records.push(toRecord(list.topic, partitions[index], message))
    }
    return Promise.all(records.map((record) => scope.send(record))).then(resultOfMany, fail)
  }

  function submit(options: CallOptions, given: readonly TopicMessages[]): Promise<RecordMetadata[]> {
    for (const list of given) checkMessages(list)
    const call = readCall(options, isIdempotent)
    const { producer, scope, topics } = destinationOf(call)
    const lists = given.every(hasMessages) ? given : given.filter(hasMessages)
    if (lists.length === 0) return Promise.resolve([])
    const known = lists.map(({ topic }) => topics.known(producer, topic))
    let result: Promise<RecordMetadata[]>
    if (known.includes(null)) {
      const names = lists.map(({ topic }) => topic)
      // The caller may reuse its arrays as soon as the call returns.
      const kept = lists.map(({ topic, messages }) => ({ topic, messages: [...messages] }))
      result = topics.inTurn(producer, names, (partitions) => dispatch(scope, kept, partitions), failLookup)
    } else result = dispatch(scope, lists, known as PartitionMetadata[][])
    return call.acks === 0 ? result.then(() => []) : result
  }

  function failLookup(thrown: unknown): Promise<never> {
    return fail(translateLookupError(thrown, settings))
  }

  // Not async functions, which would cost each call another promise and two more ticks.
  return {
    send(record) {
      try {
        return submit(record, [record])
      } catch (thrown) {
        return fail(thrown)
      }
    },
    sendBatch(batch) {
      try {
        return submit(batch, batch.topicMessages ?? [])
      } catch (thrown) {
        return fail(thrown)
      }
    },
  }
}

function hasMessages({ messages }: TopicMessages): boolean {
  return messages.length > 0
}

function toRecordMetadata({ topic, partition, offset, logAppendTime, logStartOffset }: Delivery): RecordMetadata {
  return {
    topicName: topic,
    partition,
    errorCode: 0,
    baseOffset: String(offset ?? -1),
    logAppendTime: String(logAppendTime ?? -1),
    logStartOffset: String(logStartOffset ?? -1),
  }
}

function resultOfOne(delivery: Delivery): RecordMetadata[] {
  return [toRecordMetadata(delivery)]
}

/** The first delivery of each partition: topics in the call's order, and their partitions by number. */
function resultOfMany(deliveries: readonly Delivery[]): RecordMetadata[] {
  const byTopic = new Map<string, RecordMetadata[]>()
  for (const delivery of deliveries) {
    let byPartition = byTopic.get(delivery.topic)
    if (byPartition === undefined) {
      byPartition = []
      byTopic.set(delivery.topic, byPartition)
    }
    byPartition[delivery.partition] ??= toRecordMetadata(delivery)
  }
  // Flattening drops the holes of partitions that got nothing.
  return [...byTopic.values()].flat()
}
