import type { Throttled } from '../../protocol/api/api.ts'
import { messageOf, ProducerError } from '../api/errors.ts'
import type { ClusterInfo, PartitionInfo } from '../api/records.ts'
import type { ProducerStats } from '../api/stats.ts'
import type { Settings } from '../config/settings.ts'
import type { Host } from '../host.ts'
import { TransactionManager } from '../transactions/manager/manager.ts'
import { Accumulator, type Placement, type RecordSource } from './accumulator/accumulator.ts'
import type { Batch, BatchResult, DeliveryPolicy, Waiter } from './accumulator/batch.ts'
import type { BatchStore } from './accumulator/batch-store.ts'
import type { Budget } from './accumulator/budget.ts'
import type { PartitionQueue, Topic } from './accumulator/topic.ts'
import { type BrokerCall, BrokerCalls, type CallTimes, type Reply } from './cluster/broker-calls.ts'
import { Brokers } from './cluster/brokers.ts'
import { MetadataCache } from './cluster/metadata-cache.ts'
import { MetadataWaiters, type Question } from './cluster/metadata-waiters.ts'
import { completeBatch } from './completion.ts'
import { Metrics } from './metrics.ts'
import type { EventSink, Runtime } from './runtime.ts'
import { NEVER, Scheduler } from './scheduler.ts'
import { Compressor } from './sender/compressor.ts'
import { Idempotence } from './sender/idempotence.ts'
import { Loans } from './sender/loans.ts'
import type { ProducerIdSource } from './sender/producer-id-source.ts'
import { Sender } from './sender/sender.ts'
import { Sequencers } from './sender/sequencers.ts'
import { takeStats } from './stats/stats.ts'
import { Sweeper } from './sweeper.ts'
import { Telemetry } from './telemetry/telemetry.ts'

export type { Ending, TransactionManager } from '../transactions/manager/manager.ts'
export type { OffsetsRequest } from '../transactions/manager/open-transaction.ts'
export type { RecordSource } from './accumulator/accumulator.ts'
export {
  type Batch,
  type BatchResult,
  DEFAULT_POLICY,
  type DeliveryPolicy,
  type Owner,
  type Waiter,
} from './accumulator/batch.ts'
export { CONTEXT_BYTES } from './accumulator/budget.ts'
export { NO_PARTITION, type PartitionQueue, type Topic } from './accumulator/topic.ts'
export type { BrokerCall, Reply } from './cluster/broker-calls.ts'
export { brokerError, leaderlessError } from './cluster/node.ts'
export type { EventSink } from './runtime.ts'
export type { Done } from './timed-calls.ts'

/** A broker lists this request only if it takes telemetry. The number spares other clusters the loading of that code. */
const PUSH_TELEMETRY_KEY = 72

/** The core as the rest of the producer sees it. It builds the parts, joins them, and runs the pump. */
export class Engine {
  readonly settings: Settings
  readonly host: Host
  readonly events: EventSink
  /** `null` without a `transactionalId`. */
  readonly transactions: TransactionManager | null
  readonly #runtime: Runtime
  readonly #scheduler: Scheduler
  readonly #brokers: Brokers
  readonly #metadata: MetadataCache
  readonly #accumulator: Accumulator
  readonly #store: BatchStore
  readonly #budget: Budget
  readonly #compressor: Compressor
  readonly #producerIds: ProducerIdSource | null
  readonly #sender: Sender
  readonly #sequencers: Sequencers
  readonly #sweeper: Sweeper
  readonly #onPumped: () => void
  /** These three are made, and their code loaded, on first use. */
  #metadataWaiters: MetadataWaiters | null = null
  #brokerCalls: BrokerCalls | null = null
  #telemetry: Telemetry | null = null
  #crash: ProducerError | null = null
  #processHolds = 0
  #holdsProcess = false

  /** `onPumped` hears of the end of each pump, and must run no user code. */
  constructor(settings: Settings, host: Host, events: EventSink, onPumped: () => void) {
    const scheduler = new Scheduler(
      host,
      () => this.#pump(),
      (thrown) => this.#crashed(thrown),
    )
    const runtime: Runtime = { host, settings, scheduler, events, metrics: new Metrics() }
    const brokers = new Brokers(runtime, {
      brokerLeft: () => this.#sequencers.touchAll(),
      hungUp: (id) => this.#metadata.doubtLeader(id),
      wentOffline: () => {
        if (settings.failWhenOffline) for (const waiter of this.#sequencers.impatientWaiters()) waiter.wentOffline()
      },
      connected: ({ versions }) => {
        if (settings.telemetry && versions.has(PUSH_TELEMETRY_KEY))
          this.#telemetry ??= new Telemetry(runtime, this.#brokers)
      },
      failed: (error) => {
        this.#failCalls(error)
        this.transactions?.unreachable(error)
        this.#sequencers.refuseWaiting(error)
      },
      continuityBroken: () => this.#producerIds?.continuityBroken(),
      clusterReplaced: (sign) => this.#producerIds?.clusterReplaced(sign),
    })
    const metadata = new MetadataCache(runtime, brokers, (topic) => this.#sequencers.topicChanged(topic))
    const accumulator = new Accumulator(runtime, {
      knownPartitions: (name) => this.partitionsOf(name),
      nearbyBrokers: () => metadata.nearbyBrokers,
      opened: (queue) => this.#opened(queue),
      filled: (batch) => {
        this.#compressor.filled(batch)
        this.#opened(batch.queue)
      },
      rejected: (batch, error) => this.#sequencers.enlist(batch.queue).giveUp(batch, error),
    })
    const { store } = accumulator
    const { transactionalId, idempotent } = settings
    const idContext = {
      runtime,
      brokers,
      checks: metadata.checks,
      metadata,
      admitted: (): void => this.#sender.admitted(),
      standingFell: (): void => this.#sequencers.touchAll(),
      refused: (error: ProducerError): void => this.#sequencers.refuseWaiting(error),
      isDrained: (): boolean => this.#sequencers.isDrained,
      setHalt: (error: ProducerError | null): void => this.#sequencers.setHalt(error),
      failAll: (error: ProducerError): void => this.#sequencers.failAll(error),
      beginFlush: (): void => this.beginFlush(),
    }
    this.transactions = transactionalId === null ? null : new TransactionManager(transactionalId, idContext)
    const producerIds = this.transactions ?? (idempotent ? new Idempotence(idContext) : null)
    const compressor = new Compressor(runtime, accumulator)
    const context = { runtime, brokers, metadata, store, compressor, producerIds, loans: new Loans() }
    this.#sender = new Sender(context)
    this.#sequencers = new Sequencers(context, accumulator, this.#sender, (batch, result) =>
      this.#complete(batch, result),
    )
    this.#sweeper = new Sweeper(scheduler, accumulator, metadata, this.#sequencers)
    this.settings = settings
    this.host = host
    this.events = events
    this.#runtime = runtime
    this.#scheduler = scheduler
    this.#brokers = brokers
    this.#metadata = metadata
    this.#accumulator = accumulator
    this.#store = store
    this.#budget = store.budget
    this.#compressor = compressor
    this.#producerIds = producerIds
    this.#onPumped = onPumped
  }

  // Records.

  /** Accepts a record, or throws a `ProducerError` and leaves no trace. See `Accumulator.append`. */
  append(
    record: Placement,
    name: unknown,
    key: unknown,
    value: unknown,
    headers: unknown,
    context: unknown,
    source: RecordSource,
    waiter: Waiter | null,
  ): Topic {
    return this.#accumulator.append(record, name, key, value, headers, context, source, waiter)
  }

  recordRefused({ code }: ProducerError, isDropped: boolean): void {
    this.#runtime.metrics.recordRefused(code, isDropped)
  }

  get pendingRecords(): number {
    return this.#runtime.metrics.pendingRecords
  }

  /** Ends the linger of every batch that exists now. */
  beginFlush(): void {
    this.#sender.beginFlush(this.#accumulator.lastSerial)
  }

  /** Has a record that was never sent fail with `error`. Returns false if it is too late for that. */
  withdraw(waiter: Waiter, error: ProducerError): boolean {
    return this.#sequencers.withdraw(waiter, error)
  }

  /** Has every batch of the scope with this exclusive policy fail with `error`. */
  cancel(policy: DeliveryPolicy, error: ProducerError): void {
    this.#sequencers.cancel(policy, error)
  }

  /** From now on, batches fail with `error` rather than go out, unless they are in doubt. The first error stands. */
  halt(error: ProducerError): void {
    if (this.#sequencers.halt === null) this.#sequencers.setHalt(error)
  }

  // Memory.

  /** Whether a writer to this topic should wait. */
  isCongested(topic: Topic): boolean {
    return this.#budget.isCongested(topic)
  }

  /** Whether a writer to the topic of this name should wait, or with `null`, a writer to any. */
  lacksRoom(name: string | null): boolean {
    const { topics } = this.#accumulator
    if (name === null) return this.#budget.heldBytes > 0 && [...topics.values()].some((each) => this.isCongested(each))
    const topic = topics.get(name)
    return topic !== undefined && this.isCongested(topic)
  }

  /** Counts memory that a scope or a call holds against `maxBufferBytes`. A negative amount gives it back. */
  charge(topic: Topic, bytes: number): void {
    if (bytes > 0) this.#budget.chargeTopic(topic, bytes)
    else this.#budget.refundTopic(topic, -bytes)
  }

  /** Counts a report that waits for its handler: towards backpressure, and as memory. Negative amounts give that back. */
  chargeReport(queue: PartitionQueue, pendingBytes: number, heldBytes: number): void {
    this.#store.chargeReport(queue, pendingBytes, heldBytes)
  }

  // The cluster.

  get connectivity(): 'idle' | 'online' | 'offline' {
    return this.#brokers.state
  }

  /** Why the latest dial failed, if no broker has answered since. */
  get lastFault(): ProducerError | null {
    return this.#brokers.lastFault
  }

  awaitMetadata(question: Question): void {
    this.#metadataWaiters ??= new MetadataWaiters(this.#runtime, this.#brokers, this.#metadata)
    if (this.#crash !== null) question.done(this.#crash)
    else this.#metadataWaiters.ask(question)
  }

  /** Sends one request that is no part of sending records. `done` must run no user code. */
  call<Request, Response extends Throttled>(
    call: BrokerCall<Request, Response>,
    times: CallTimes,
    done: (result: Reply<Response> | ProducerError) => void,
  ): void {
    this.#brokerCalls ??= new BrokerCalls(this.#runtime, this.#brokers, this.#metadata.checks)
    if (this.#crash !== null) done(this.#crash)
    else this.#brokerCalls.add(call, times, done)
  }

  clusterInfo(): ClusterInfo {
    const brokers = Array.from(this.#brokers.byId, ([id, { normal }]) => ({ id, ...normal.node.address }))
    return { clusterId: this.#metadata.clusterId, brokers }
  }

  /** Empty unless the cluster has described the topic. */
  partitionsOf(name: string): readonly PartitionInfo[] {
    return this.#metadata.topics.get(name)?.partitions ?? []
  }

  stats(): ProducerStats {
    return takeStats(this.#runtime, this.#accumulator, this.#brokers, this.#sequencers)
  }

  // Time.

  /** The time at the start of this pump or event. */
  get nowMs(): number {
    return this.#scheduler.nowMs
  }

  requestPump(): void {
    this.#scheduler.requestPump()
  }

  /** Runs `task`, which must not throw, once the core is in a state that user code may see. */
  afterPump(task: () => void): void {
    this.#scheduler.afterPump(task)
  }

  /** Runs `task`, which must run no user code, after `delayMs`. Returns its canceller. */
  startTimer(delayMs: number, task: () => void): () => void {
    const alarm = this.#scheduler.after(delayMs, task)
    return () => this.#scheduler.set(alarm, NEVER)
  }

  // The end.

  /** Set if the core hit a bug of its own. It then does nothing more. */
  get crash(): ProducerError | null {
    return this.#crash
  }

  /** Keeps the process alive for a pending call, until the function returned is called. */
  holdProcess(): () => void {
    this.#processHolds++
    this.requestPump()
    return () => {
      this.#processHolds--
      this.requestPump()
    }
  }

  /** Fails the calls that wait for the cluster with `error`. No batch lingers from now on. */
  beginClose(error: ProducerError): void {
    this.holdProcess()
    this.#failCalls(error)
    this.#sender.beginFlush(NEVER)
  }

  /** Has the last telemetry pushed. Returns whether that is over; if not, a pump follows when it is. */
  endTelemetry(): boolean {
    return this.#crash !== null || (this.#telemetry?.end() ?? true)
  }

  /** Fails all that is pending with `error`, and closes every connection. */
  shutDown(error: ProducerError): void {
    this.#scheduler.handle(() => this.#stop(error))
  }

  /** Lets go of the host. Call it a turn after `shutDown`, when the sockets have let go of their buffers. */
  dispose(): void {
    this.host.holdProcess(false)
    this.host.dispose()
    this.#compressor.releaseJobs()
  }

  #pump(): void {
    const sequencers = this.#sequencers
    this.#accumulator.turnEnded()
    sequencers.review()
    this.#sender.send()
    this.#metadataWaiters?.pump()
    this.#brokerCalls?.pump()
    this.#producerIds?.pump(!sequencers.isDrained || this.transactions?.hasCalls === true)
    const hasCalls = Boolean(this.#metadataWaiters?.size || this.#brokerCalls?.size || this.transactions?.hasCalls)
    this.#metadata.pump(hasCalls || !sequencers.isDrained)
    this.#telemetry?.pump()
    if (sequencers.needsReview) this.requestPump()
    this.#sweeper.plan()
    this.#onPumped()
    const holds = hasCalls || this.#processHolds > 0 || (this.settings.keepProcessAlive && this.pendingRecords > 0)
    if (holds !== this.#holdsProcess) this.host.holdProcess(holds)
    this.#holdsProcess = holds
  }

  #failCalls(error: ProducerError): void {
    this.#metadataWaiters?.failAll(error)
    this.#brokerCalls?.failAll(error)
  }

  #opened(queue: PartitionQueue): void {
    this.#sequencers.enlist(queue)
    this.requestPump()
  }

  #complete(batch: Batch, result: BatchResult): void {
    if (batch.isReported) return
    completeBatch(this.#runtime, this.#store, batch, result)
    if (result.kind === 'failed') this.transactions?.batchFailed(batch, result.error)
  }

  #stop(error: ProducerError): void {
    this.#scheduler.stop()
    try {
      this.#failCalls(error)
      this.transactions?.shutDown(error)
      this.#sequencers.failAll(error)
    } finally {
      this.#brokers.closeAll()
      this.#accumulator.turnEnded()
      this.#store.pool.trim()
      this.#onPumped()
    }
  }

  /** A bug here must fail the producer and its records, not the process that embeds it. */
  #crashed(thrown: unknown): void {
    if (this.#crash !== null) return
    const message = `Millrace stopped on an internal error: ${messageOf(thrown)}. Please report this, and make a new producer.`
    this.#crash = new ProducerError('STOPPED', message, { cause: thrown })
    this.events.log('error', message, this.#crash)
    this.host.holdProcess(false)
    this.#stop(this.#crash)
  }
}
