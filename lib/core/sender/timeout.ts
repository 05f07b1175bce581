import { ProducerError, type WaitingFor } from '../../api/errors.ts'
import type { Batch } from '../accumulator/batch.ts'
import { NO_PARTITION } from '../accumulator/topic.ts'
import type { BrokerChannel } from '../cluster/broker-channel.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'
import type { ResponseContext } from './produce-response.ts'

interface Wait {
  readonly waitingFor: WaitingFor
  /** Completes "while waiting for". */
  readonly what: string
  readonly cause: ProducerError | null | undefined
}

/** Says what a batch was waiting for when its deadline came, and the last real fault behind that. */
export function deliveryTimeout(
  context: ResponseContext,
  sequencer: PartitionSequencer,
  channel: BrokerChannel | null,
  batch: Batch,
): ProducerError {
  const { topic, partition } = sequencer.queue
  const { waitingFor, what, cause } = waitOf(context, sequencer, channel, batch)
  const place = partition === NO_PARTITION ? `topic ${topic.name}` : `partition ${partition} of topic ${topic.name}`
  const limitMs = Math.round(batch.deadlineMs - batch.acceptedAtMs)
  const message = `A record for ${place} ran out of its deliveryTimeoutMs (${limitMs}) while waiting for ${what}.`
  return new ProducerError('DELIVERY_TIMEOUT', cause ? `${message} ${cause.message}` : message, {
    retriable: true,
    waitingFor,
    broker: channel?.node.label ?? cause?.broker,
    cause: cause ?? undefined,
  })
}

function waitOf(
  { brokers, metadata, producerIds, runtime }: ResponseContext,
  sequencer: PartitionSequencer,
  channel: BrokerChannel | null,
  batch: Batch,
): Wait {
  const { topicMetadata, queue } = sequencer
  const { topic, partition } = queue
  const clusterFault = brokers.lastFault ?? metadata.lastFault
  if (channel === null && partition === NO_PARTITION) {
    const what = brokers.everAnswered
      ? "the topic's metadata"
      : "a connection to any broker, to ask for the topic's metadata"
    return { waitingFor: 'metadata', what, cause: clusterFault ?? topicMetadata.fault ?? sequencer.lastFault }
  }
  if (channel === null) {
    const message =
      'The cluster names no live leader for the partition. Check that the brokers with its replicas are up.'
    const details = { retriable: true, kafkaCode: 'LEADER_NOT_AVAILABLE', topic: topic.name, partition }
    const leaderless = new ProducerError('BROKER_REFUSED', message, {
      ...details,
      cause: sequencer.lastFault ?? undefined,
    })
    return { waitingFor: 'leader', what: 'a leader', cause: topicMetadata.fault ?? leaderless }
  }

  const { connection, lastFault, node } = channel
  const broker = node.label
  if (connection?.state !== 'ready' && sequencer.inFlight === 0) {
    return {
      waitingFor: 'connection',
      what: `a connection to its leader, ${broker}`,
      cause: lastFault ?? sequencer.lastFault,
    }
  }
  if (producerIds !== null && batch.state === 'queued' && sequencer.search === null && !producerIds.isAdmitted(queue)) {
    const cause = producerIds.lastFault ?? clusterFault
    if (runtime.settings.transactionalId !== null)
      return { waitingFor: 'transaction', what: 'the transaction coordinator', cause }
    return { waitingFor: 'producer-id', what: 'a producer id', cause }
  }
  const checkFault = connection === null ? null : metadata.checks.faultOn(connection)
  if (checkFault !== null)
    return { waitingFor: 'metadata', what: `${broker} to confirm the topic's id`, cause: checkFault }
  if (sequencer.search !== null) {
    return {
      waitingFor: 'retry',
      what: 'the log to show whether an earlier attempt was stored',
      cause: sequencer.lastFault,
    }
  }
  if (sequencer.lastFault !== null) {
    const what =
      batch.attempts > 0 ? `a retry to succeed, after ${batch.attempts} attempts` : 'an earlier batch to be retried'
    return { waitingFor: 'retry', what, cause: sequencer.lastFault }
  }
  if (connection !== null && connection.throttledUntilMs > batch.acceptedAtMs) {
    const message = `The client is over its quota on broker ${broker}. Raise producer_byte_rate, compress, or send less.`
    const cause = new ProducerError('BROKER_REFUSED', message, {
      retriable: true,
      broker,
      kafkaCode: 'THROTTLING_QUOTA_EXCEEDED',
    })
    return { waitingFor: 'throttle', what: `broker ${broker} to stop throttling`, cause }
  }
  // A request that has been out for most of the batch's time is the broker's delay. Otherwise the queue was.
  const silentMs = runtime.scheduler.nowMs - (connection?.busySinceMs ?? sequencer.sentAtMs)
  if (
    silentMs * 2 > batch.deadlineMs - batch.acceptedAtMs &&
    (connection?.heardAtMs ?? 0) <= runtime.scheduler.nowMs - silentMs / 2
  ) {
    const message = `Broker ${broker} has left a request unanswered for ${Math.round(silentMs)} ms. It may be overloaded, paused or cut off.`
    const cause = new ProducerError('CONNECTION_FAILED', message, { retriable: true, broker })
    return { waitingFor: 'acknowledgement', what: `an acknowledgement from ${broker}`, cause }
  }
  const message =
    `Records come faster than the link to ${broker} carries them: the topic has ${topic.pendingBytes} bytes pending, and ` +
    `the last round trip took ${Math.round(node.counters.roundTripMs)} ms. Wait for drained(), compress, or lower highWaterMarkBytes.`
  const cause = new ProducerError('BUFFER_FULL', message, { retriable: true, broker, topic: topic.name })
  return { waitingFor: 'backlog', what: 'its turn in a backlog', cause }
}
