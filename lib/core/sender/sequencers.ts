import { ProducerError } from '../../api/errors.ts'
import type { Accumulator } from '../accumulator/accumulator.ts'
import type { Batch, BatchResult, DeliveryPolicy, Waiter } from '../accumulator/batch.ts'
import type { BatchStore } from '../accumulator/batch-store.ts'
import { takeOutWithdrawn } from '../accumulator/regroup.ts'
import { NO_PARTITION, type PartitionQueue, type Topic } from '../accumulator/topic.ts'
import type { TopicMetadata } from '../cluster/topic-metadata.ts'
import type { Runtime } from '../runtime.ts'
import type { BrokerQueue, SenderContext } from './broker-queue.ts'
import { PartitionSequencer, type SequencerContext } from './partition-sequencer.ts'
import type { ProducerIdSource } from './producer-id-source.ts'
import type { Sender } from './sender.ts'
import { deliveryTimeout } from './timeout.ts'

/** A partition that has batches, and the queue of the connection that it uses. */
export interface Route {
  readonly sequencer: PartitionSequencer
  readonly brokerQueue: BrokerQueue | undefined
}

/**
 * Keeps a sequencer for each partition, and reviews those that something has touched: it settles what can be settled,
 * and offers the rest to the sender. So a pump costs what has work, not what exists.
 */
export class Sequencers implements SequencerContext {
  readonly runtime: Runtime
  readonly store: BatchStore
  readonly producerIds: ProducerIdSource | null
  readonly transactional: boolean
  readonly report: (batch: Batch, result: BatchResult) => void
  readonly #context: SenderContext
  readonly #accumulator: Accumulator
  readonly #sender: Sender
  readonly #byQueue = new WeakMap<PartitionQueue, PartitionSequencer>()
  /** Those that have batches or attempts. */
  readonly #busy = new Set<PartitionSequencer>()
  #touched: PartitionSequencer[] = []
  // What the next review must act on.
  readonly #changedTopics = new Set<TopicMetadata>()
  readonly #withdrawals = new Set<Waiter>()
  readonly #cancellations = new Map<DeliveryPolicy, ProducerError>()
  #halt: ProducerError | null = null

  constructor(context: SenderContext, accumulator: Accumulator, sender: Sender, report: Sequencers['report']) {
    this.runtime = context.runtime
    this.store = context.store
    this.producerIds = context.producerIds
    this.transactional = context.runtime.settings.transactionalId !== null
    this.report = report
    this.#context = context
    this.#accumulator = accumulator
    this.#sender = sender
  }

  get halt(): ProducerError | null {
    return this.#halt
  }

  /** No batch waits, and no attempt is out. */
  get isDrained(): boolean {
    return this.#busy.size === 0
  }

  get needsReview(): boolean {
    return this.#touched.length > 0 || this.#changedTopics.size > 0
  }

  review(): void {
    if (this.#changedTopics.size > 0) {
      for (const topicMetadata of this.#changedTopics) this.#follow(topicMetadata)
      this.#changedTopics.clear()
    }
    if (this.#withdrawals.size > 0) {
      for (const { batch } of this.#withdrawals) if (batch !== null && batch.phase !== 'gone') this.#takeOut(batch)
      this.#withdrawals.clear()
    }
    if (this.#cancellations.size > 0) {
      for (const [policy, error] of this.#cancellations) {
        for (const batch of this.store.batchesOn(policy)) {
          if (!batch.isReported) this.enlist(batch.queue).stopWaiting(batch, error)
        }
      }
      this.#cancellations.clear()
    }
    while (this.#touched.length > 0) {
      const sequencers = this.#touched
      this.#touched = []
      for (const sequencer of sequencers) this.#reviewOne(sequencer)
    }
  }

  /** The queue's sequencer, which the next review will look at. */
  enlist(queue: PartitionQueue): PartitionSequencer {
    let sequencer = this.#byQueue.get(queue)
    if (sequencer === undefined) {
      sequencer = new PartitionSequencer(this, queue, this.#context.metadata.topic(queue.topic.name))
      this.#byQueue.set(queue, sequencer)
    }
    this.#busy.add(sequencer)
    sequencer.touch()
    return sequencer
  }

  touched(sequencer: PartitionSequencer): void {
    this.#touched.push(sequencer)
  }

  touchAll(): void {
    for (const sequencer of this.#busy) sequencer.touch()
    this.runtime.scheduler.requestPump()
  }

  topicChanged(topicMetadata: TopicMetadata): void {
    this.#changedTopics.add(topicMetadata)
  }

  /** Has a record that was never sent taken out of its batch, and failed with `error`. Returns false if it is too late. */
  withdraw(waiter: Waiter, error: ProducerError): boolean {
    // Either way the caller is told at once, and may then reuse its buffer.
    waiter.batch?.borrowed?.keep()
    this.runtime.scheduler.requestPump()
    if (waiter.batch === null || waiter.batch.attempts > 0) return false
    waiter.withdrawal = error
    this.#withdrawals.add(waiter)
    return true
  }

  /** Has every batch on this exclusive policy fail in the next pump, as if its deadline had come. */
  cancel(policy: DeliveryPolicy, error: ProducerError): void {
    this.#cancellations.set(policy, error)
    this.runtime.scheduler.requestPump()
  }

  setHalt(error: ProducerError | null): void {
    this.#halt = error
    this.touchAll()
  }

  /** Fails every batch at once, in flight or not. */
  failAll(error: ProducerError): void {
    for (const sequencer of this.#busy) {
      for (const batch of sequencer.queue.batches) sequencer.giveUp(batch, error)
      sequencer.touch()
    }
  }

  /** The waiters of pending records, but for those of scopes that wait faults out. */
  impatientWaiters(): Waiter[] {
    const batches = [...this.#busy].flatMap(({ queue }) => [...queue.batches])
    return batches.flatMap((batch) =>
      batch.policy.retriesRefusals ? [] : ((batch.sifted?.source ?? batch).waiters ?? []),
    )
  }

  /** Fails the batches that no attempt is deciding. */
  refuseWaiting(error: ProducerError): void {
    for (const sequencer of this.#busy) sequencer.refuseWaiting(error)
    this.touchAll()
  }

  /**
   * Lets go of an idle topic's sequences. Returns false if they are still in use. Were the topic to start again at
   * sequence 0 under the same id and epoch, the broker could take its first batch for a repeat and drop it.
   */
  release(topic: Topic): boolean {
    const sequencers = topic.queues().flatMap((queue) => this.#byQueue.get(queue) ?? [])
    if (topic.heldBytes > 0 || sequencers.some((sequencer) => this.#busy.has(sequencer))) return false
    for (const sequencer of sequencers) sequencer.bumpEpoch()
    return !sequencers.some(({ identity }) => identity !== null && identity === this.producerIds?.current)
  }

  /** `null` if the queue has no batch. */
  routeOf(queue: PartitionQueue): Route | null {
    const sequencer = this.#byQueue.get(queue)
    if (sequencer === undefined || queue.batches.size === 0) return null
    return { sequencer, brokerQueue: this.#sender.queueOf(sequencer) }
  }

  /** The fault that holds this queue up, if any. */
  faultOf(queue: PartitionQueue): ProducerError | null {
    const sequencer = this.#byQueue.get(queue)
    if (sequencer === undefined || queue.batches.size === 0) return null
    const channel = this.#sender.channelOf(sequencer)
    if (channel === null) return sequencer.topicMetadata.fault ?? sequencer.lastFault ?? this.#context.brokers.lastFault
    return channel.lastFault ?? sequencer.lastFault ?? this.producerIds?.lastFault ?? null
  }

  #reviewOne(sequencer: PartitionSequencer): void {
    const { queue, topicMetadata } = sequencer
    const isUnrouted = queue.partition === NO_PARTITION
    if (isUnrouted && queue.topic.unrouted !== null && topicMetadata.partitionCount > 0)
      this.#route(queue.topic, topicMetadata)
    sequencer.review()
    if (queue.partition >= topicMetadata.partitionCount) this.#refuseStray(sequencer)
    sequencer.keepDeadlines(this.#timeoutOf)
    this.#sender.offer(sequencer)
    if (queue.batches.size === 0 && sequencer.inFlight === 0) this.#busy.delete(sequencer)
  }

  readonly #timeoutOf = (sequencer: PartitionSequencer, batch: Batch): ProducerError =>
    deliveryTimeout(this.#context, sequencer, this.#sender.channelOf(sequencer), batch)

  #takeOut(batch: Batch): void {
    const sequencer = this.enlist(batch.queue)
    this.runtime.host.reached?.('withdraw')
    for (const [piece, error] of takeOutWithdrawn(this.store, batch)) sequencer.giveUp(piece, error)
  }

  #follow(topicMetadata: TopicMetadata): void {
    const topic = this.#accumulator.topics.get(topicMetadata.name)
    if (topic === undefined) return
    if (topicMetadata.partitionCount > 0) this.#route(topic, topicMetadata)
    for (const queue of topic.queues()) {
      if (queue.batches.size === 0) continue
      const sequencer = this.enlist(queue)
      if (topicMetadata.fault !== null && topicMetadata.faultIsFinal) sequencer.refuseWaiting(topicMetadata.fault)
    }
  }

  /** A flush that was called while records waited for metadata holds for the batches that they move to. */
  #route(topic: Topic, { partitions }: TopicMetadata): void {
    const oldest = topic.unrouted?.batches.first
    if (topic.unrouted !== null) this.enlist(topic.unrouted)
    this.#accumulator.route(topic, partitions)
    if (oldest && this.#sender.isFlushing(oldest)) this.#sender.beginFlush(this.#accumulator.lastSerial)
  }

  /** The partition may have been added lately, so only metadata asked for after the record came can refuse it. */
  #refuseStray(sequencer: PartitionSequencer): void {
    const { partition, batches } = sequencer.queue
    const { name: topic, partitionCount: count, fault, askedAtMs } = sequencer.topicMetadata
    if (batches.first === null || fault !== null || askedAtMs < batches.first.acceptedAtMs) return
    const message =
      `Topic ${topic} has no partition ${partition}: it has ${count}, numbered 0 to ${count - 1}. ` +
      'Choose one of those, or add partitions.'
    sequencer.refuseWaiting(
      new ProducerError('UNKNOWN_PARTITION', message, { retriable: true, topic, partition }),
      true,
    )
  }
}
