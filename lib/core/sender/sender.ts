import type { Batch } from '../accumulator/batch.ts'
import { NO_PARTITION } from '../accumulator/topic.ts'
import type { BrokerChannel } from '../cluster/broker-channel.ts'
import type { Broker } from '../cluster/brokers.ts'
import type { BrokerQueue, SenderContext } from './broker-queue.ts'
import { BrokerSender } from './broker-sender.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'

/** Puts each partition that has batches in the queue of its leader, and has those queues send. */
export class Sender {
  readonly #context: SenderContext
  readonly #byBroker = new WeakMap<Broker, BrokerSender>()
  readonly #placed = new Map<PartitionSequencer, BrokerQueue>()
  /** The queues in which some partition waits. */
  readonly #active = new Set<BrokerQueue>()
  /** Batches up to this serial linger no more. */
  #flushingThrough = 0

  constructor(context: SenderContext) {
    this.#context = context
  }

  /** The way to the partition's leader, or `null` if metadata names none. */
  channelOf(sequencer: PartitionSequencer): BrokerChannel | null {
    const broker = this.#brokerOf(sequencer)
    const channel = this.queueOf(sequencer)?.channel
    if (broker === undefined) return null
    if (channel !== undefined && broker.extra.includes(channel)) return channel
    return sequencer.queue.topic.settings.highPriority ? broker.high : broker.normal
  }

  /** The queue that the partition was last put in, if it has batches. */
  queueOf(sequencer: PartitionSequencer): BrokerQueue | undefined {
    return this.#placed.get(sequencer)
  }

  /** Takes a sequencer that has just been reviewed, in the place of whatever was known of it. */
  offer(sequencer: PartitionSequencer): void {
    const { metadata, producerIds, runtime } = this.#context
    const { queue, topicMetadata } = sequencer
    this.#placed.get(sequencer)?.delete(sequencer)
    const broker = queue.batches.size === 0 ? undefined : this.#brokerOf(sequencer)
    if (broker === undefined) this.#placed.delete(sequencer)
    else {
      const brokerQueue = this.#senderFor(broker).queueFor(sequencer)
      brokerQueue.add(sequencer)
      this.#placed.set(sequencer, brokerQueue)
      this.#active.add(brokerQueue)
    }
    if (queue.batches.size === 0) return
    if (broker === undefined || topicMetadata.hasLeaderless) metadata.want(topicMetadata)
    // The producer id is fetched beside the first metadata, not after it.
    if (queue.partition === NO_PARTITION && runtime.settings.transactionalId === null)
      producerIds?.requestAdmission(queue)
  }

  /** High-priority queues go first. Each queue has its own connection, so none starves another. */
  send(): void {
    this.#context.loans.recall()
    for (const brokerQueue of this.#active) if (brokerQueue.kind === 'high') brokerQueue.serve()
    for (const brokerQueue of this.#active) {
      if (brokerQueue.kind !== 'high') brokerQueue.serve()
      if (brokerQueue.isEmpty) this.#active.delete(brokerQueue)
    }
    this.#context.compressor.workAhead()
  }

  readonly isFlushing = (batch: Batch): boolean => batch.serial <= this.#flushingThrough

  /** Ends the linger of every batch up to this serial. */
  beginFlush(throughSerial: number): void {
    this.#flushingThrough = Math.max(this.#flushingThrough, throughSerial)
    for (const brokerQueue of this.#active) brokerQueue.wakeLingering()
    this.#context.runtime.scheduler.requestPump()
  }

  /** Partitions that waited for a producer id, or to join the transaction, should ask again. */
  admitted(): void {
    for (const brokerQueue of this.#active) brokerQueue.wakeUnadmitted()
  }

  #brokerOf({ queue, topicMetadata }: PartitionSequencer): Broker | undefined {
    return this.#context.brokers.byId.get(topicMetadata.leaderOf(queue.partition) ?? -1)
  }

  #senderFor(broker: Broker): BrokerSender {
    let sender = this.#byBroker.get(broker)
    if (sender === undefined) {
      sender = new BrokerSender(this.#context, broker, this.isFlushing)
      this.#byBroker.set(broker, sender)
    }
    return sender
  }
}
