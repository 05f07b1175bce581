import { ProducerError } from '../../api/errors.ts'
import type { PartitionQueue, Topic } from './topic.ts'

/** What the heap holds beside the encoded bytes, measured on V8 and rounded up. */
export const BATCH_OVERHEAD_BYTES = 640
export const WAITER_BYTES = 384
export const RUN_BYTES = 16
export const CONTEXT_BYTES = 8
/** A topic's own state and its metadata, while it holds anything. The first few are part of the producer's fixed size. */
const TOPIC_BYTES = 1792
const UNCHARGED_TOPICS = 8

/**
 * The hard limit on memory held for records. Its last eighth is a reserve for high-priority topics and for partitions
 * that hold under one batch, and one topic may take half of that, so that a stuck topic cannot shut the others out.
 */
export class Budget {
  heldBytes = 0
  readonly #maxBytes: number
  /** What anyone may use. */
  readonly commonBytes: number
  #holdingTopics = 0

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes
    this.commonBytes = Math.floor((maxBytes / 8) * 7)
  }

  get isHalfFull(): boolean {
    return this.heldBytes * 2 > this.#maxBytes
  }

  /** Whether a writer to this topic should wait. */
  isCongested(topic: Topic): boolean {
    return (
      topic.pendingBytes > topic.sizer.windowBytes ||
      topic.lateQueues > 0 ||
      (this.isHalfFull && topic.heldBytes > topic.sizer.usualBatchBytes)
    )
  }

  allows(queue: PartitionQueue, bytes: number): boolean {
    const { topic } = queue
    const total = this.heldBytes + bytes + (topic.heldBytes === 0 ? this.#nextTopicBytes() : 0)
    if (total <= this.commonBytes) return true
    const entitled = topic.settings.highPriority || queue.heldBytes < topic.sizer.usualBatchBytes
    return entitled && total <= this.#maxBytes && topic.reservedBytes + bytes <= this.#maxBytes / 16
  }

  /** Throws `BUFFER_FULL` unless the queue may hold `bytes` more. */
  require(queue: PartitionQueue, bytes: number): void {
    if (this.allows(queue, bytes)) return
    const { name, heldBytes } = queue.topic
    throw new ProducerError(
      'BUFFER_FULL',
      `The producer holds ${this.heldBytes} bytes, ${heldBytes} of them for topic ${name}, and maxBufferBytes is ` +
        `${this.#maxBytes}. Wait for drained() when write() returns false, keep fewer sends pending, or raise the limit.`,
      { retriable: true, outcome: 'not-written', topic: name },
    )
  }

  charge(queue: PartitionQueue, bytes: number): void {
    queue.heldBytes += bytes
    this.chargeTopic(queue.topic, bytes)
  }

  refund(queue: PartitionQueue, bytes: number): void {
    queue.heldBytes -= bytes
    this.refundTopic(queue.topic, bytes)
  }

  /** Both queues are of one topic. */
  move(from: PartitionQueue, to: PartitionQueue, bytes: number): void {
    from.heldBytes -= bytes
    to.heldBytes += bytes
  }

  /**
   * For what a scope or a call holds beside any one partition's batches. The refund must wait for records alone, never
   * for room: the charge may be what takes the room.
   */
  chargeTopic(topic: Topic, bytes: number): void {
    if (topic.heldBytes === 0 && bytes > 0) {
      this.heldBytes += this.#nextTopicBytes()
      this.#holdingTopics++
    }
    this.heldBytes += bytes
    topic.heldBytes += bytes
    if (this.heldBytes > this.commonBytes) topic.reservedBytes += Math.min(bytes, this.heldBytes - this.commonBytes)
  }

  refundTopic(topic: Topic, bytes: number): void {
    this.heldBytes -= bytes
    topic.heldBytes -= bytes
    topic.reservedBytes = Math.max(0, topic.reservedBytes - bytes)
    if (topic.heldBytes > 0 || bytes === 0) return
    this.#holdingTopics--
    this.heldBytes -= this.#nextTopicBytes()
  }

  #nextTopicBytes(): number {
    return this.#holdingTopics < UNCHARGED_TOPICS ? 0 : TOPIC_BYTES
  }
}
