import { EventEmitter } from 'node:events'
import type { Writable } from 'node:stream'
import { closedError, invalidConfig, ProducerError } from '../api/errors.ts'
import type { ProducerEvents } from '../api/events.ts'
import type { ProducerOptions, ScopeOptions, Serializers } from '../api/options.ts'
import type { Bytes, ClusterInfo, Delivery, PartitionInfo, ProducerRecord } from '../api/records.ts'
import type { ProducerStats } from '../api/stats.ts'
import { kindOf, OptionReader } from '../config/option-reader.ts'
import { faultInTopicName, readProducerOptions, SCOPE_OPTIONS, type Settings, toSettings } from '../config/settings.ts'
import { Engine } from '../core/engine.ts'
import type { Host } from '../host.ts'
import { type Transaction, Transactions } from '../transactions/transactions.ts'
import { closeProducer } from './closing.ts'
import { Events } from './events.ts'
import type { Interceptor } from './intercept.ts'
import { Lifecycle } from './lifecycle.ts'
import { ProducerScope } from './producer-scope.ts'
import { type AbortOptions, type Scope, ScopeHandle, toScopeSettings } from './scope.ts'
import type { SendAllOptions } from './send-all.ts'

/**
 * - `'idle'`: no broker has been tried yet.
 * - `'online'`: a broker has answered, and not all have failed since.
 * - `'offline'`: every known broker and seed failed its latest dial.
 * - `'stopped'`: a failure was final, as under `failureMode: 'stop'` or after fencing.
 * - `'closed'`: `close` has been called.
 */
export type ProducerState = 'idle' | 'online' | 'offline' | 'stopped' | 'closed'

/** The options of `ping`. */
export interface PingOptions {
  /** Topics whose leaders must all be reachable. */
  topics?: readonly string[] | undefined
  /** Default: `connectTimeoutMs` plus a second, so that a dial's own fault comes first. */
  timeoutMs?: number | undefined
}

/** The options of `close`. */
export interface CloseOptions {
  /** Records that are still pending after this long fail with `CLOSED`. Default: `closeTimeoutMs`. */
  timeoutMs?: number | undefined
}

/** A producer on any host: Node's, or a simulation's. */
export class HostedProducer<Key = Bytes, Value = Bytes>
  extends EventEmitter<ProducerEvents>
  implements Scope<Key, Value>
{
  readonly #engine: Engine
  readonly #lifecycle: Lifecycle
  readonly #scope: ProducerScope
  readonly #root: Scope<Key, Value>
  readonly #transactions: Transactions<Key, Value> | null
  #closing: Promise<void> | null = null

  constructor(options: ProducerOptions<Key, Value>, makeHost: (read: OptionReader, settings: Settings) => Host) {
    super()
    const read = readProducerOptions(options)
    const settings = toSettings(read)
    const scopeSettings = toScopeSettings(read, null)
    const host = makeHost(read, settings)
    const events = new Events(this as EventEmitter, settings.logger, host, (task) => this.#engine.afterPump(task))
    this.#engine = new Engine(settings, host, events, () => this.#pumped())
    this.#lifecycle = new Lifecycle(this.#engine)
    this.#scope = new ProducerScope(this.#lifecycle, null, scopeSettings)
    this.#root = new ScopeHandle(this.#scope)
    const { transactions } = this.#engine
    this.#transactions = transactions && new Transactions(this.#scope, transactions)
  }

  /** Whether the cluster can be reached, and whether the producer still takes records. */
  get state(): ProducerState {
    if (this.#lifecycle.phase !== 'open') return 'closed'
    return this.#lifecycle.stoppedBy === null ? this.#engine.connectivity : 'stopped'
  }

  /** The serializers that this producer was given, for code that stores records before it sends them. */
  get serializers(): Serializers<Key, Value> {
    return { ...this.#scope.settings.serializers }
  }

  /** The `priority` that the `topics` option gives a topic. */
  priorityOf(topic: string): 'normal' | 'high' {
    return this.#engine.settings.topics.get(topic)?.highPriority ? 'high' : 'normal'
  }

  // The six methods of the root scope have their documentation in `Scope`, from which editors take it.

  send(record: ProducerRecord<Key, Value>, options?: AbortOptions): Promise<Delivery> {
    return this.#scope.send(record, options?.signal)
  }

  write(record: ProducerRecord<Key, Value>): boolean {
    return this.#scope.write(record)
  }

  drained(topic?: string): Promise<void> {
    return this.#root.drained(topic)
  }

  sendAll(
    records: Iterable<ProducerRecord<Key, Value>> | AsyncIterable<ProducerRecord<Key, Value>>,
    options?: SendAllOptions,
  ): Promise<{ count: number }> {
    return this.#root.sendAll(records, options)
  }

  stream(): Writable {
    return this.#root.stream()
  }

  flush(options?: AbortOptions): Promise<void> {
    return this.#root.flush(options)
  }

  /** A scope for one task among many. `producer.flush()` waits for its records too, but is no checkpoint for them. */
  scope<ScopeKey = Key, ScopeValue = Value>(
    options: ScopeOptions<ScopeKey, ScopeValue> = {},
  ): Scope<ScopeKey, ScopeValue> {
    const read = new OptionReader(options, '', [...SCOPE_OPTIONS, 'deliveryTimeoutMs', 'whenRefused', 'signal'])
    return new ScopeHandle(new ProducerScope(this.#lifecycle, this.#scope, toScopeSettings(read, this.#scope.settings)))
  }

  /** A health check: connects, logs in, and finds and reaches the topics' leaders. Rejects with the cause. */
  async ping(options: PingOptions = {}): Promise<ClusterInfo> {
    const { settings } = this.#engine
    const read = new OptionReader(options, '', ['topics', 'timeoutMs'])
    const topics = read.raw('topics') ?? []
    if (!Array.isArray(topics)) return read.refuse('topics', 'an array of topic names')
    await this.#awaitMetadata(
      topics,
      true,
      read.integer('timeoutMs', settings.connectTimeoutMs + 1000, 1, Number.POSITIVE_INFINITY),
    )
    return this.#engine.clusterInfo()
  }

  /** The topic's partitions, from the cache if it has them. It waits at most the topic's `deliveryTimeoutMs`. */
  async partitionsFor(topic: string): Promise<readonly PartitionInfo[]> {
    const { settings } = this.#engine
    await this.#awaitMetadata([topic], false, (settings.topics.get(topic) ?? settings.topicDefaults).deliveryTimeoutMs)
    return structuredClone(this.#engine.partitionsOf(topic))
  }

  /** Has `interceptor` see each record, of every scope, before it is encoded. Returns its remover. */
  intercept(interceptor: Interceptor): () => void {
    if (typeof interceptor !== 'function')
      throw invalidConfig(`intercept takes a function, not ${kindOf(interceptor)}.`)
    return this.#lifecycle.intercept(interceptor)
  }

  /** A plain snapshot of the producer's counters and gauges. */
  stats(): ProducerStats {
    return this.#engine.stats()
  }

  /**
   * Runs `body` in a transaction, which commits when it resolves, and aborts when it throws or a record fails.
   * Concurrent calls run in turn; a nested one rejects. Needs a `transactionalId`.
   */
  async transaction<Result>(body: (transaction: Transaction<Key, Value>) => Result): Promise<Awaited<Result>> {
    return await this.#requireTransactions().run(body)
  }

  /** Begins a transaction, once the one before it has ended. The caller must commit or abort it. */
  async beginTransaction(): Promise<Transaction<Key, Value>> {
    return this.#requireTransactions().begin()
  }

  /** Fences any earlier producer with this `transactionalId`, and aborts what it left open. The first transaction does this too. */
  async initTransactions(): Promise<void> {
    return this.#requireTransactions().init()
  }

  /**
   * Refuses new records, delivers the rest, aborts an open transaction, waits for handlers, and frees everything.
   * Rejects if a record failed and nobody was told. Repeat calls share one promise.
   */
  close(options: CloseOptions = {}): Promise<void> {
    try {
      const read = new OptionReader(options, '', ['timeoutMs'])
      const timeoutMs = read.integer('timeoutMs', this.#engine.settings.closeTimeoutMs, 0, Number.POSITIVE_INFINITY)
      this.#closing ??= closeProducer(this.#lifecycle, timeoutMs, () => this.#transactions?.close())
      return this.#closing
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #pumped(): void {
    this.#transactions?.reportIfEnded()
    this.#lifecycle.pumped()
  }

  #awaitMetadata(topics: readonly unknown[], checksHealth: boolean, timeoutMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      for (const topic of topics) {
        const fault =
          typeof topic === 'string' ? faultInTopicName(topic) : `A topic must be a string, not ${kindOf(topic)}.`
        if (fault !== null) throw invalidConfig(fault)
      }
      if (this.#lifecycle.phase !== 'open') throw closedError()
      const done = (error: ProducerError | null): void => (error === null ? resolve() : reject(error))
      this.#engine.awaitMetadata({ topics: [...topics] as string[], checksHealth, timeoutMs, done })
    })
  }

  #requireTransactions(): Transactions<Key, Value> {
    if (this.#transactions !== null) return this.#transactions
    throw new ProducerError('INVALID_STATE', 'Transactions need the transactionalId option.')
  }
}
