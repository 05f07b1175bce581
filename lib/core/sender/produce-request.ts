import {
  type ProducePartition,
  type ProducePartitionResponse,
  type ProduceResponse,
  type ProduceTopic,
  produceFixedBytes,
  producePartitionBytes,
  produceTopicBytes,
} from '../../../protocol/api/produce.ts'
import { invalidatesMetadata } from '../../../protocol/error-codes.ts'
import type { Settings } from '../../config/settings.ts'
import type { Batch } from '../accumulator/batch.ts'
import type { TopicMetadata } from '../cluster/topic-metadata.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'

export interface Attempt {
  readonly sequencer: PartitionSequencer
  readonly batch: Batch
  reply: ProducePartitionResponse | null
}

/** One topic's part, with its id as it was when sent, since that is how the reply will name it. */
interface TopicPart extends ProduceTopic {
  readonly partitions: ProducePartition[]
  readonly attempts: Attempt[]
}

/** A Produce request being filled, at most one batch a partition, with its exact size on the wire. */
export class ProduceDraft {
  readonly version: number
  readonly attempts: Attempt[] = []
  readonly topics: TopicPart[] = []
  bytes: number
  /** A batch did not fit. */
  isFull = false
  readonly #maxBytes: number
  readonly #parts = new Map<TopicMetadata, TopicPart>()

  constructor(version: number, { clientId, transactionalId }: Settings, maxBytes: number) {
    this.version = version
    this.bytes = produceFixedBytes(version, clientId, transactionalId)
    this.#maxBytes = maxBytes
  }

  /** Whether the response came from the leader of any of its partitions. */
  get reachedLeader(): boolean {
    return this.attempts.some(({ reply }) => reply !== null && !invalidatesMetadata(reply.errorCode))
  }

  get hasBacklog(): boolean {
    return this.attempts.some(({ batch }) => batch.queue.topic.hasBacklog)
  }

  /** Adds a compressed batch if it fits. The first always does. */
  tryAdd(sequencer: PartitionSequencer, batch: Batch): boolean {
    const { topicMetadata } = sequencer
    let part = this.#parts.get(topicMetadata)
    const addedBytes =
      producePartitionBytes(this.version, batch.wireBytes, part?.partitions.length ?? 0) +
      (part === undefined ? produceTopicBytes(this.version, topicMetadata.name, this.topics.length) : 0)
    this.isFull = this.attempts.length > 0 && this.bytes + addedBytes > this.#maxBytes
    if (this.isFull) return false
    if (part === undefined) {
      part = { name: topicMetadata.name, topicId: topicMetadata.id, partitions: [], attempts: [] }
      this.#parts.set(topicMetadata, part)
      this.topics.push(part)
    }
    const attempt = { sequencer, batch, reply: null }
    const records = batch.borrowed?.pieces(batch.bytes) ?? batch.bytes.subarray(0, batch.wireBytes)
    part.partitions.push({ partition: sequencer.queue.partition, records })
    part.attempts.push(attempt)
    this.attempts.push(attempt)
    this.bytes += addedBytes
    return true
  }

  /** Gives each attempt its part of the response, which lists them in no particular order. */
  match(response: ProduceResponse): void {
    let byTopic: Map<string | null, TopicPart> | undefined
    for (const [position, topic] of response.topics.entries()) {
      const key = topic.topicId ?? topic.name
      const keyOf = (part: TopicPart | undefined): string | null | undefined =>
        topic.name === null ? part?.topicId : part?.name
      if (keyOf(this.topics[position]) !== key)
        byTopic ??= new Map(this.topics.map((part) => [keyOf(part) ?? null, part]))
      const part = byTopic === undefined ? this.topics[position] : byTopic.get(key)
      if (part !== undefined) matchPartitions(part.attempts, topic.partitions)
    }
  }
}

function matchPartitions(attempts: readonly Attempt[], replies: readonly ProducePartitionResponse[]): void {
  let byPartition: Map<number, Attempt> | undefined
  for (const [position, reply] of replies.entries()) {
    if (attempts[position]?.sequencer.queue.partition !== reply.partition) {
      byPartition ??= new Map(attempts.map((attempt) => [attempt.sequencer.queue.partition, attempt]))
    }
    const attempt = byPartition === undefined ? attempts[position] : byPartition.get(reply.partition)
    if (attempt !== undefined) attempt.reply = reply
  }
}
