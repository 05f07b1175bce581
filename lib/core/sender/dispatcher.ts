import { PRODUCE } from '../../../protocol/api/produce.ts'
import { ProducerError } from '../../api/errors.ts'
import type { PartitionInfo } from '../../api/records.ts'
import { TransactionManager } from '../../transactions/manager/manager.ts'
import { Accumulator, type AccumulatorListener } from '../accumulator/accumulator.ts'
import type { Batch, BatchResult, DeliveryPolicy, Waiter } from '../accumulator/batch.ts'
import type { BatchStore } from '../accumulator/batch-store.ts'
import { takeOutWithdrawn } from '../accumulator/regroup.ts'
import { NO_PARTITION, type PartitionQueue, type Topic } from '../accumulator/topic.ts'
import type { BrokerChannel } from '../cluster/broker-channel.ts'
import type { Brokers } from '../cluster/brokers.ts'
import type { MetadataCache } from '../cluster/metadata-cache.ts'
import type { TopicMetadata } from '../cluster/topic-metadata.ts'
import { Metrics } from '../metrics.ts'
import type { Runtime } from '../runtime.ts'
import { reportSifted } from './bad-records.ts'
import { BrokerQueue } from './broker-queue.ts'
import { Compressor } from './compressor.ts'
import { halfTimeMs, keepDeadlines } from './deadlines.ts'
import { Idempotence } from './idempotence.ts'
import { PartitionSequencer } from './partition-sequencer.ts'
import type { ProducerIdListener, ProducerIdSource } from './producer-id-source.ts'
import { Sender, type SenderContext } from './sender.ts'

/** With `lingerMs: 'auto'`, the longest that a batch fills while its connection is busy. */
const AUTO_LINGER_MS = 5

/**
 * Works out what each partition does next. It looks only at sequencers that something has touched, so a pump costs what
 * has work, not what exists.
 */
export class Dispatcher implements SenderContext, AccumulatorListener, ProducerIdListener {
  readonly runtime: Runtime
  readonly brokers: Brokers
  readonly metadata: MetadataCache
  readonly accumulator: Accumulator
  readonly store: BatchStore
  readonly compressor: Compressor
  readonly sender = new Sender(this)
  readonly metrics: Metrics
  readonly producerIds: ProducerIdSource | null
  readonly transactions: TransactionManager | null
  readonly transactional: boolean
  halt: ProducerError | null = null
  readonly #sequencers = new WeakMap<PartitionQueue, PartitionSequencer>()
  readonly #brokerQueues = new WeakMap<BrokerChannel, BrokerQueue>()
  /** Sequencers that have batches or attempts. */
  readonly #busy = new Set<PartitionSequencer>()
  readonly #lingering = new Set<PartitionSequencer>()
  readonly #unadmitted = new Set<PartitionSequencer>()
  readonly #readyBrokerQueues = new Set<BrokerQueue>()
  readonly #withdrawals = new Set<Waiter>()
  readonly #cancellations = new Map<DeliveryPolicy, ProducerError>()
  #touched: PartitionSequencer[] = []
  /** Batches up to this serial linger no more. */
  #flushingThrough = 0
  #brokerGeneration = 0

  constructor(runtime: Runtime, brokers: Brokers, metadata: MetadataCache) {
    const { transactionalId, idempotent } = runtime.settings
    this.runtime = runtime
    this.brokers = brokers
    this.metadata = metadata
    this.accumulator = new Accumulator(runtime, this)
    this.store = this.accumulator.store
    this.compressor = new Compressor(runtime, this.accumulator)
    this.metrics = new Metrics(runtime)
    this.transactional = transactionalId !== null
    this.transactions = transactionalId === null ? null : new TransactionManager(transactionalId, this)
    this.producerIds =
      this.transactions ?? (idempotent ? new Idempotence(runtime, brokers, metadata.checks, this) : null)
    brokers.continuity.listener = this.producerIds
  }

  get pendingRecords(): number {
    return this.accumulator.acceptedRecords - this.metrics.deliveredRecords - this.metrics.failedRecords
  }

  /** No batch waits, and no attempt is out. */
  get isDrained(): boolean {
    return this.#busy.size === 0
  }

  get produceVersionCap(): number {
    return this.transactions?.produceVersionCap ?? PRODUCE.maxVersion
  }

  /** Settles what can be, and sorts the rest into broker queues and waits. */
  review(): void {
    if (this.#brokerGeneration !== this.brokers.generation) {
      this.#brokerGeneration = this.brokers.generation
      this.#touchAll(this.#busy)
    }
    if (this.metadata.updated.size > 0) {
      for (const topicMetadata of this.metadata.updated) this.#follow(topicMetadata)
      this.metadata.updated.clear()
    }
    if (this.#withdrawals.size > 0) {
      for (const { batch } of this.#withdrawals) if (batch !== null && batch.phase !== 'gone') this.#takeOut(batch)
      this.#withdrawals.clear()
    }
    if (this.#cancellations.size > 0) {
      for (const [policy, error] of this.#cancellations) {
        for (const batch of this.store.batchesOn(policy)) {
          if (!batch.isReported) this.#enlist(batch.queue).stopWaiting(batch, error)
        }
      }
      this.#cancellations.clear()
    }
    while (this.#touched.length > 0) {
      const sequencers = this.#touched
      this.#touched = []
      for (const sequencer of sequencers) this.#reviewSequencer(sequencer)
    }
  }

  /** High-priority broker queues go first. Each broker queue has its own connection, so none starves another. */
  send(): void {
    for (const brokerQueue of this.#readyBrokerQueues)
      if (brokerQueue.highPriority && brokerQueue.hasWork) this.sender.serve(brokerQueue)
    for (const brokerQueue of this.#readyBrokerQueues) {
      if (!brokerQueue.highPriority && brokerQueue.hasWork) this.sender.serve(brokerQueue)
      if (!brokerQueue.hasWork) this.#readyBrokerQueues.delete(brokerQueue)
    }
    this.compressor.workAhead()
    if (this.#touched.length > 0) this.runtime.scheduler.requestPump()
  }

  /** Ends the linger of every batch that exists now, or of all up to a later serial. */
  beginFlush(throughSerial = this.accumulator.lastSerial): void {
    this.#flushingThrough = Math.max(this.#flushingThrough, throughSerial)
    this.#touchAll(this.#lingering)
    this.#lingering.clear()
    this.runtime.scheduler.requestPump()
  }

  /** Has a record that was never sent taken out of its batch, and failed with `error`. Returns false if it is too late. */
  withdraw(waiter: Waiter, error: ProducerError): boolean {
    const { batch } = waiter
    if (batch === null || batch.attempts > 0) return false
    waiter.withdrawal = error
    this.#withdrawals.add(waiter)
    this.runtime.scheduler.requestPump()
    return true
  }

  setHalt(error: ProducerError | null): void {
    this.halt = error
    this.#touchAll(this.#busy)
    this.runtime.scheduler.requestPump()
  }

  /** Fails every batch at once, in flight or not. */
  failAll(error: ProducerError): void {
    for (const sequencer of this.#busy) {
      for (const batch of sequencer.queue.batches) sequencer.giveUp(batch, error)
      this.touch(sequencer)
    }
  }

  /** Has every batch on these exclusive terms fail in the next pump, as if its deadline had come. */
  cancel(policy: DeliveryPolicy, error: ProducerError): void {
    this.#cancellations.set(policy, error)
    this.runtime.scheduler.requestPump()
  }

  refused(error: ProducerError): void {
    for (const sequencer of this.#busy) {
      sequencer.refuseWaiting(error)
      this.touch(sequencer)
    }
    this.runtime.scheduler.requestPump()
  }

  admitted(): void {
    this.#touchAll(this.#unadmitted)
    this.#unadmitted.clear()
  }

  standingFell(): void {
    this.#touchAll(this.#busy)
    this.runtime.scheduler.requestPump()
  }

  attemptUnanswered(batch: Batch): void {
    this.transactions?.attemptUnanswered(batch)
  }

  /**
   * Forgets an idle topic, unless its sequences are still in use. Were it to start again at 0 under the same identity,
   * the broker could take its first batch for a repeat and drop it.
   */
  forget(topic: Topic): boolean {
    const sequencers = topic.queues().flatMap((queue) => this.#sequencers.get(queue) ?? [])
    if (topic.heldBytes > 0 || sequencers.some((sequencer) => this.#busy.has(sequencer))) return false
    for (const sequencer of sequencers) sequencer.bumpEpoch()
    if (sequencers.some(({ identity }) => identity !== null && identity === this.producerIds?.current)) return false
    this.accumulator.forget(topic)
    return true
  }

  /** The fault that holds this queue up, if any. */
  faultOf(queue: PartitionQueue): ProducerError | null {
    const sequencer = this.#sequencers.get(queue)
    if (sequencer === undefined || queue.batches.size === 0) return null
    if (sequencer.brokerQueue === null)
      return sequencer.topicMetadata.fault ?? sequencer.lastFault ?? this.brokers.lastFault
    return sequencer.brokerQueue.channel.lastFault ?? sequencer.lastFault ?? this.producerIds?.lastFault ?? null
  }

  knownPartitions(topic: string): readonly PartitionInfo[] {
    return this.metadata.topics.get(topic)?.partitions ?? []
  }

  opened(queue: PartitionQueue): void {
    this.#enlist(queue)
    this.runtime.scheduler.requestPump()
  }

  filled(batch: Batch): void {
    this.compressor.filled(batch)
    this.opened(batch.queue)
  }

  rejected(batch: Batch, error: ProducerError): void {
    this.#enlist(batch.queue).giveUp(batch, error)
  }

  report(batch: Batch, result: BatchResult): void {
    if (batch.isReported) return
    if (batch.sifted !== null) {
      reportSifted(this.store, batch, result, (piece, pieceResult) => this.report(piece, pieceResult))
      return
    }
    this.metrics.count(batch, result)
    for (let run = 0; run < batch.runOwners.length; run++) {
      batch.runOwners[run].settled(batch, batch.runStarts[run], batch.runEnd(run), result)
    }
    if (batch.waiters !== null) for (const waiter of batch.waiters) waiter.settled(batch, result)
    for (const owner of batch.runOwners) owner.release()
    if (result.kind === 'failed') this.transactions?.batchFailed(batch, result.error)
  }

  touch(sequencer: PartitionSequencer): void {
    if (sequencer.touched) return
    sequencer.touched = true
    this.#touched.push(sequencer)
  }

  mayGo(sequencer: PartitionSequencer, batch: Batch): boolean {
    const brokerQueue = sequencer.brokerQueue as BrokerQueue
    if (this.producerIds?.admits(sequencer.queue) === false) {
      this.#unadmitted.add(sequencer)
      // The leader is dialled meanwhile.
      if (brokerQueue.channel.failures === 0) brokerQueue.channel.demand()
      return false
    }
    if (batch.phase !== 'open' || batch.serial <= this.#flushingThrough) return true
    const { lingerMs } = sequencer.queue.topic.settings
    if (lingerMs === 'auto' && brokerQueue.inFlight === 0) return true
    // Half of a record's time is kept for sending it, whatever deadline its scope has set.
    const untilMs = Math.min(batch.acceptedAtMs + (lingerMs === 'auto' ? AUTO_LINGER_MS : lingerMs), halfTimeMs(batch))
    if (this.runtime.scheduler.nowMs >= untilMs) return true
    if (lingerMs === 'auto') brokerQueue.lingering.add(sequencer)
    this.#lingering.add(sequencer)
    this.#wakeBy(sequencer, untilMs)
    return false
  }

  #enlist(queue: PartitionQueue): PartitionSequencer {
    let sequencer = this.#sequencers.get(queue)
    if (sequencer === undefined) {
      sequencer = new PartitionSequencer(this, queue, this.metadata.topic(queue.topic.name))
      this.#sequencers.set(queue, sequencer)
    }
    this.#busy.add(sequencer)
    this.touch(sequencer)
    return sequencer
  }

  #takeOut(batch: Batch): void {
    const sequencer = this.#enlist(batch.queue)
    this.runtime.host.reached?.('withdraw')
    for (const [piece, error] of takeOutWithdrawn(this.store, batch)) sequencer.giveUp(piece, error)
  }

  #touchAll(sequencers: Iterable<PartitionSequencer>): void {
    for (const sequencer of sequencers) this.touch(sequencer)
  }

  #follow(topicMetadata: TopicMetadata): void {
    const topic = this.accumulator.topics.get(topicMetadata.name)
    if (topic === undefined) return
    if (topicMetadata.partitions.length > 0) this.#route(topic, topicMetadata)
    for (const queue of topic.queues()) {
      if (queue.batches.size === 0) continue
      const sequencer = this.#enlist(queue)
      if (topicMetadata.fault !== null && topicMetadata.faultIsFinal) sequencer.refuseWaiting(topicMetadata.fault)
    }
  }

  /** A flush that was called while records waited for metadata holds for the batches that they move to. */
  #route(topic: Topic, topicMetadata: TopicMetadata): void {
    const { unrouted } = topic
    const isFlushing = (unrouted?.batches.first?.serial ?? Number.POSITIVE_INFINITY) <= this.#flushingThrough
    if (unrouted !== null) this.#enlist(unrouted)
    this.accumulator.route(topic, topicMetadata.partitions)
    if (isFlushing) this.beginFlush()
  }

  #reviewSequencer(sequencer: PartitionSequencer): void {
    const { queue, topicMetadata } = sequencer
    if (queue.partition === NO_PARTITION && queue.topic.unrouted !== null && topicMetadata.partitionCount > 0) {
      this.#route(queue.topic, topicMetadata)
    }
    sequencer.touched = false
    sequencer.followMetadata()
    sequencer.settle()
    sequencer.brokerQueue?.ready.delete(sequencer)
    sequencer.brokerQueue?.lingering.delete(sequencer)
    sequencer.brokerQueue?.searching.delete(sequencer)
    this.#lingering.delete(sequencer)
    sequencer.brokerQueue = queue.batches.size === 0 ? null : this.#brokerQueueFor(sequencer)
    keepDeadlines(this, sequencer)
    if (queue.batches.size === 0) {
      if (sequencer.inFlight === 0) this.#busy.delete(sequencer)
      this.#unadmitted.delete(sequencer)
      return
    }
    if (sequencer.brokerQueue === null || topicMetadata.hasLeaderless) this.metadata.want(topicMetadata)
    // The producer id is fetched beside the first metadata, not after it.
    if (queue.partition === NO_PARTITION && !this.transactional) this.producerIds?.admits(queue)
    const batch = sequencer.next()
    if (sequencer.brokerQueue === null || (batch === null && sequencer.search?.isReading !== false)) return
    if (this.runtime.scheduler.nowMs < sequencer.retryAtMs) this.#wakeBy(sequencer, sequencer.retryAtMs)
    else if (batch === null || this.mayGo(sequencer, batch)) {
      const waiting = batch === null ? sequencer.brokerQueue.searching : sequencer.brokerQueue.ready
      waiting.add(sequencer)
      this.#readyBrokerQueues.add(sequencer.brokerQueue)
    }
  }

  #brokerQueueFor(sequencer: PartitionSequencer): BrokerQueue | null {
    const { queue, topicMetadata } = sequencer
    if (queue.partition >= topicMetadata.partitionCount && topicMetadata.fault === null) this.#refuseStray(sequencer)
    const broker = this.brokers.byId.get(topicMetadata.leaderOf(queue.partition) ?? -1)
    if (broker === undefined) return null
    const { highPriority } = queue.topic.settings
    const channel = highPriority ? broker.high : broker.normal
    let brokerQueue = this.#brokerQueues.get(channel)
    if (brokerQueue === undefined) {
      brokerQueue = new BrokerQueue(channel, highPriority)
      this.#brokerQueues.set(channel, brokerQueue)
    }
    return brokerQueue
  }

  /** The partition may have been added lately, so only metadata asked for after the record came can refuse it. */
  #refuseStray(sequencer: PartitionSequencer): void {
    const { queue, topicMetadata } = sequencer
    if (topicMetadata.askedAtMs < (queue.batches.first as Batch).acceptedAtMs) return
    const count = topicMetadata.partitionCount
    const message = `Topic ${topicMetadata.name} has no partition ${queue.partition}: it has ${count}, numbered 0 to ${count - 1}.`
    const details = { retriable: true, topic: topicMetadata.name, partition: queue.partition }
    const error = new ProducerError('UNKNOWN_PARTITION', `${message} Choose one of those, or add partitions.`, details)
    sequencer.refuseWaiting(error, true)
  }

  #wakeBy(sequencer: PartitionSequencer, atMs: number): void {
    if (atMs < sequencer.alarm.atMs) this.runtime.scheduler.set(sequencer.alarm, atMs)
  }
}
