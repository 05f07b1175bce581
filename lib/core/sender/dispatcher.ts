import { PRODUCE } from '../../../protocol/api/produce.ts'
import { ProducerError } from '../../api/errors.ts'
import type { PartitionInfo } from '../../api/records.ts'
import { TransactionManager } from '../../transactions/manager/manager.ts'
import { Accumulator, type AccumulatorListener } from '../accumulator/accumulator.ts'
import type { Batch, Fate, Terms, Waiter } from '../accumulator/batch.ts'
import type { BatchStore } from '../accumulator/batch-store.ts'
import { takeOutWithdrawn } from '../accumulator/regroup.ts'
import { NO_PARTITION, type PartitionQueue, type Topic } from '../accumulator/topic.ts'
import type { Endpoint } from '../cluster/broker-channel.ts'
import type { Brokers } from '../cluster/brokers.ts'
import type { Metadata } from '../cluster/metadata-cache.ts'
import type { TopicView } from '../cluster/topic-metadata.ts'
import { Tally } from '../metrics.ts'
import type { Runtime } from '../runtime.ts'
import { reportSifted } from './bad-records.ts'
import { Lane } from './broker-queue.ts'
import { Packer } from './compressor.ts'
import { halfTimeMs, keepDeadlines } from './deadlines.ts'
import { Idempotence } from './idempotence.ts'
import { PartitionFlow } from './partition-sequencer.ts'
import type { Identities, IdentityListener } from './producer-id-source.ts'
import { Sender, type SenderContext } from './sender.ts'

/** With `lingerMs: 'auto'`, the longest that a batch fills while its connection is busy. */
const AUTO_LINGER_MS = 5

/**
 * Works out what each partition does next. It looks only at flows that something has touched, so a pump costs what
 * has work, not what exists.
 */
export class Dispatcher implements SenderContext, AccumulatorListener, IdentityListener {
  readonly runtime: Runtime
  readonly brokers: Brokers
  readonly metadata: Metadata
  readonly accumulator: Accumulator
  readonly store: BatchStore
  readonly packer: Packer
  readonly sender = new Sender(this)
  readonly tally: Tally
  readonly identities: Identities | null
  readonly transactions: TransactionManager | null
  readonly transactional: boolean
  halt: ProducerError | null = null
  readonly #flows = new WeakMap<PartitionQueue, PartitionFlow>()
  readonly #lanes = new WeakMap<Endpoint, Lane>()
  /** Flows that have batches or attempts. */
  readonly #busy = new Set<PartitionFlow>()
  readonly #lingering = new Set<PartitionFlow>()
  readonly #unadmitted = new Set<PartitionFlow>()
  readonly #readyLanes = new Set<Lane>()
  readonly #withdrawals = new Set<Waiter>()
  readonly #cancellations = new Map<Terms, ProducerError>()
  #touched: PartitionFlow[] = []
  /** Batches up to this serial linger no more. */
  #hurriedThrough = 0
  #brokerGeneration = 0

  constructor(runtime: Runtime, brokers: Brokers, metadata: Metadata) {
    const { transactionalId, idempotent } = runtime.settings
    this.runtime = runtime
    this.brokers = brokers
    this.metadata = metadata
    this.accumulator = new Accumulator(runtime, this)
    this.store = this.accumulator.store
    this.packer = new Packer(runtime, this.accumulator)
    this.tally = new Tally(runtime)
    this.transactional = transactionalId !== null
    this.transactions = transactionalId === null ? null : new TransactionManager(transactionalId, this)
    this.identities =
      this.transactions ?? (idempotent ? new Idempotence(runtime, brokers, metadata.checks, this) : null)
    brokers.continuity.listener = this.identities
  }

  get pendingRecords(): number {
    return this.accumulator.acceptedRecords - this.tally.deliveredRecords - this.tally.failedRecords
  }

  /** No batch waits, and no attempt is out. */
  get isDrained(): boolean {
    return this.#busy.size === 0
  }

  get produceVersionCap(): number {
    return this.transactions?.produceVersionCap ?? PRODUCE.maxVersion
  }

  /** Settles what can be, and sorts the rest into lanes and waits. */
  review(): void {
    if (this.#brokerGeneration !== this.brokers.generation) {
      this.#brokerGeneration = this.brokers.generation
      this.#touchAll(this.#busy)
    }
    if (this.metadata.updated.size > 0) {
      for (const view of this.metadata.updated) this.#follow(view)
      this.metadata.updated.clear()
    }
    if (this.#withdrawals.size > 0) {
      for (const { batch } of this.#withdrawals) if (batch !== null && batch.phase !== 'gone') this.#takeOut(batch)
      this.#withdrawals.clear()
    }
    if (this.#cancellations.size > 0) {
      for (const [terms, error] of this.#cancellations) {
        for (const batch of this.store.batchesOn(terms)) {
          if (!batch.abandoned) this.#enlist(batch.queue).stopWaiting(batch, error)
        }
      }
      this.#cancellations.clear()
    }
    while (this.#touched.length > 0) {
      const flows = this.#touched
      this.#touched = []
      for (const flow of flows) this.#reviewFlow(flow)
    }
  }

  /** High-priority lanes go first. Each lane has its own connection, so none starves another. */
  send(): void {
    for (const lane of this.#readyLanes) if (lane.highPriority && lane.hasWork) this.sender.serve(lane)
    for (const lane of this.#readyLanes) {
      if (!lane.highPriority && lane.hasWork) this.sender.serve(lane)
      if (!lane.hasWork) this.#readyLanes.delete(lane)
    }
    this.packer.workAhead()
    if (this.#touched.length > 0) this.runtime.scheduler.requestPump()
  }

  /** Ends the linger of every batch that exists now, or of all up to a later serial. */
  hurry(throughSerial = this.accumulator.lastSerial): void {
    this.#hurriedThrough = Math.max(this.#hurriedThrough, throughSerial)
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
    for (const flow of this.#busy) {
      for (const batch of flow.queue.batches) flow.giveUp(batch, error)
      this.touch(flow)
    }
  }

  /** Has every batch on these exclusive terms fail in the next pump, as if its deadline had come. */
  cancel(terms: Terms, error: ProducerError): void {
    this.#cancellations.set(terms, error)
    this.runtime.scheduler.requestPump()
  }

  refused(error: ProducerError): void {
    for (const flow of this.#busy) {
      flow.refuseWaiting(error)
      this.touch(flow)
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

  attemptAbandoned(batch: Batch): void {
    this.transactions?.attemptAbandoned(batch)
  }

  /**
   * Forgets an idle topic, unless its sequences are still in use. Were it to start again at 0 under the same identity,
   * the broker could take its first batch for a repeat and drop it.
   */
  forget(topic: Topic): boolean {
    const flows = topic.queues().flatMap((queue) => this.#flows.get(queue) ?? [])
    if (topic.heldBytes > 0 || flows.some((flow) => this.#busy.has(flow))) return false
    for (const flow of flows) flow.retireIdentity()
    if (flows.some(({ identity }) => identity !== null && identity === this.identities?.current)) return false
    this.accumulator.forget(topic)
    return true
  }

  /** The fault that holds this queue up, if any. */
  faultOf(queue: PartitionQueue): ProducerError | null {
    const flow = this.#flows.get(queue)
    if (flow === undefined || queue.batches.size === 0) return null
    if (flow.lane === null) return flow.view.fault ?? flow.lastFault ?? this.brokers.lastFault
    return flow.lane.endpoint.lastFault ?? flow.lastFault ?? this.identities?.lastFault ?? null
  }

  knownPartitions(topic: string): readonly PartitionInfo[] {
    return this.metadata.views.get(topic)?.partitions ?? []
  }

  opened(queue: PartitionQueue): void {
    this.#enlist(queue)
    this.runtime.scheduler.requestPump()
  }

  filled(batch: Batch): void {
    this.packer.filled(batch)
    this.opened(batch.queue)
  }

  rejected(batch: Batch, error: ProducerError): void {
    this.#enlist(batch.queue).giveUp(batch, error)
  }

  report(batch: Batch, fate: Fate): void {
    if (batch.abandoned) return
    if (batch.sifted !== null) {
      reportSifted(this.store, batch, fate, (piece, pieceFate) => this.report(piece, pieceFate))
      return
    }
    this.tally.count(batch, fate)
    for (let run = 0; run < batch.runOwners.length; run++) {
      batch.runOwners[run].settled(batch, batch.runStarts[run], batch.runEnd(run), fate)
    }
    if (batch.waiters !== null) for (const waiter of batch.waiters) waiter.settled(batch, fate)
    for (const owner of batch.runOwners) owner.release()
    if (fate.kind === 'failed') this.transactions?.batchFailed(batch, fate.error)
  }

  touch(flow: PartitionFlow): void {
    if (flow.touched) return
    flow.touched = true
    this.#touched.push(flow)
  }

  mayGo(flow: PartitionFlow, batch: Batch): boolean {
    const lane = flow.lane as Lane
    if (this.identities?.admits(flow.queue) === false) {
      this.#unadmitted.add(flow)
      // The leader is dialled meanwhile.
      if (lane.endpoint.failures === 0) lane.endpoint.demand()
      return false
    }
    if (batch.phase !== 'open' || batch.serial <= this.#hurriedThrough) return true
    const { lingerMs } = flow.queue.topic.settings
    if (lingerMs === 'auto' && lane.inFlight === 0) return true
    // Half of a record's time is kept for sending it, whatever deadline its scope has set.
    const untilMs = Math.min(batch.acceptedAtMs + (lingerMs === 'auto' ? AUTO_LINGER_MS : lingerMs), halfTimeMs(batch))
    if (this.runtime.scheduler.nowMs >= untilMs) return true
    if (lingerMs === 'auto') lane.lingering.add(flow)
    this.#lingering.add(flow)
    this.#wakeBy(flow, untilMs)
    return false
  }

  #enlist(queue: PartitionQueue): PartitionFlow {
    let flow = this.#flows.get(queue)
    if (flow === undefined) {
      flow = new PartitionFlow(this, queue, this.metadata.view(queue.topic.name))
      this.#flows.set(queue, flow)
    }
    this.#busy.add(flow)
    this.touch(flow)
    return flow
  }

  #takeOut(batch: Batch): void {
    const flow = this.#enlist(batch.queue)
    this.runtime.host.reached?.('withdraw')
    for (const [piece, error] of takeOutWithdrawn(this.store, batch)) flow.giveUp(piece, error)
  }

  #touchAll(flows: Iterable<PartitionFlow>): void {
    for (const flow of flows) this.touch(flow)
  }

  #follow(view: TopicView): void {
    const topic = this.accumulator.topics.get(view.name)
    if (topic === undefined) return
    if (view.partitions.length > 0) this.#route(topic, view)
    for (const queue of topic.queues()) {
      if (queue.batches.size === 0) continue
      const flow = this.#enlist(queue)
      if (view.fault !== null && view.faultIsFinal) flow.refuseWaiting(view.fault)
    }
  }

  /** A flush that was called while records waited for metadata holds for the batches that they move to. */
  #route(topic: Topic, view: TopicView): void {
    const { unrouted } = topic
    const hurried = (unrouted?.batches.first?.serial ?? Number.POSITIVE_INFINITY) <= this.#hurriedThrough
    if (unrouted !== null) this.#enlist(unrouted)
    this.accumulator.route(topic, view.partitions)
    if (hurried) this.hurry()
  }

  #reviewFlow(flow: PartitionFlow): void {
    const { queue, view } = flow
    if (queue.partition === NO_PARTITION && queue.topic.unrouted !== null && view.partitionCount > 0) {
      this.#route(queue.topic, view)
    }
    flow.touched = false
    flow.followView()
    flow.settle()
    flow.lane?.ready.delete(flow)
    flow.lane?.lingering.delete(flow)
    flow.lane?.searching.delete(flow)
    this.#lingering.delete(flow)
    flow.lane = queue.batches.size === 0 ? null : this.#laneFor(flow)
    keepDeadlines(this, flow)
    if (queue.batches.size === 0) {
      if (flow.inFlight === 0) this.#busy.delete(flow)
      this.#unadmitted.delete(flow)
      return
    }
    if (flow.lane === null || view.hasLeaderless) this.metadata.want(view)
    // The producer id is fetched beside the first metadata, not after it.
    if (queue.partition === NO_PARTITION && !this.transactional) this.identities?.admits(queue)
    const batch = flow.next()
    if (flow.lane === null || (batch === null && flow.search?.isReading !== false)) return
    if (this.runtime.scheduler.nowMs < flow.retryAtMs) this.#wakeBy(flow, flow.retryAtMs)
    else if (batch === null || this.mayGo(flow, batch)) {
      const waiting = batch === null ? flow.lane.searching : flow.lane.ready
      waiting.add(flow)
      this.#readyLanes.add(flow.lane)
    }
  }

  #laneFor(flow: PartitionFlow): Lane | null {
    const { queue, view } = flow
    if (queue.partition >= view.partitionCount && view.fault === null) this.#refuseStray(flow)
    const broker = this.brokers.byId.get(view.leaderOf(queue.partition) ?? -1)
    if (broker === undefined) return null
    const { highPriority } = queue.topic.settings
    const endpoint = highPriority ? broker.high : broker.normal
    let lane = this.#lanes.get(endpoint)
    if (lane === undefined) {
      lane = new Lane(endpoint, highPriority)
      this.#lanes.set(endpoint, lane)
    }
    return lane
  }

  /** The partition may have been added lately, so only metadata asked for after the record came can refuse it. */
  #refuseStray(flow: PartitionFlow): void {
    const { queue, view } = flow
    if (view.askedAtMs < (queue.batches.first as Batch).acceptedAtMs) return
    const count = view.partitionCount
    const message = `Topic ${view.name} has no partition ${queue.partition}: it has ${count}, numbered 0 to ${count - 1}.`
    const details = { retriable: true, topic: view.name, partition: queue.partition }
    const error = new ProducerError('UNKNOWN_PARTITION', `${message} Choose one of those, or add partitions.`, details)
    flow.refuseWaiting(error, true)
  }

  #wakeBy(flow: PartitionFlow, atMs: number): void {
    if (atMs < flow.alarm.atMs) this.runtime.scheduler.set(flow.alarm, atMs)
  }
}
