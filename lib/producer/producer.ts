import { EventEmitter } from 'node:events'
import type { Writable } from 'node:stream'
import {
  AdminSession,
  awaitStable,
  type CommittedOffset,
  checkWritable,
  type EnsuredTopics,
  ensureTopics,
  readOffsets,
} from '../admin/index.ts'
import { closedError, invalidConfig, ProducerError, stoppedError } from '../api/errors.ts'
import type { ProducerEvents } from '../api/events.ts'
import type { ProducerOptions, ScopeOptions, Serializers } from '../api/options.ts'
import type { Bytes, ClusterInfo, Delivery, PartitionInfo, ProducerRecord } from '../api/records.ts'
import type { ProducerStats } from '../api/stats.ts'
import { type AnyTopic, type FittingRecord, nameOf, type TopicRecord } from '../api/topic-definition.ts'
import { kindOf, OptionReader } from '../config/option-reader.ts'
import { faultInTopicName, readProducerOptions, SCOPE_OPTIONS, type Settings, toSettings } from '../config/settings.ts'
import { Engine } from '../core/engine.ts'
import type { Host } from '../host.ts'
import { type Transaction, type TransactionOptions, Transactions } from '../transactions/transactions.ts'
import { closeProducer } from './closing.ts'
import { Events } from './events.ts'
import type { Interceptor } from './intercept.ts'
import { Lifecycle } from './lifecycle.ts'
import { ProducerScope } from './producer-scope.ts'
import { type AbortOptions, type RecordSource, type Scope, ScopeHandle, toScopeSettings } from './scope.ts'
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
  topics?: readonly AnyTopic[] | undefined
  /** Creates no topic, and rejects if one is missing, has too few replicas in sync, or may not be written to. Default `false`. */
  writable?: boolean | undefined
  /** Default: `connectTimeoutMs` plus a second, so that a dial's own fault comes first. */
  timeoutMs?: number | undefined
}

/** The options of a call that asks the cluster something. */
export interface CallOptions {
  /** Faults that may pass are retried for this long. Default 30,000. */
  timeoutMs?: number | undefined
}

/** The options of `close`. */
export interface CloseOptions {
  /** Records that are still pending after this long fail with `CLOSED`. Default: `closeTimeoutMs`. */
  timeoutMs?: number | undefined
}

const CALL_TIMEOUT_MS = 30_000

let lifecycleOf: (producer: HostedProducer) => Lifecycle

/** For the command, which asks a cluster more than the public API does. */
export function adminSessionOf(producer: HostedProducer, timeoutMs: number): AdminSession {
  return new AdminSession(lifecycleOf(producer), timeoutMs)
}

/** A producer on any host: Node's, or a simulation's. */
export class HostedProducer<Key = Bytes, Value = Bytes>
  extends EventEmitter<ProducerEvents>
  implements Scope<Key, Value>
{
  readonly #engine: Engine
  readonly #lifecycle: Lifecycle
  readonly #scope: ProducerScope
  readonly #root: ScopeHandle<Key, Value>
  readonly #transactions: Transactions<Key, Value> | null
  #closing: Promise<void> | null = null

  static {
    lifecycleOf = (producer) => producer.#lifecycle
  }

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

  /** The option of that name, or `null`. */
  get transactionalId(): string | null {
    return this.#engine.settings.transactionalId
  }

  /** The `priority` that the `topics` option gives a topic. */
  priorityOf(topic: AnyTopic): 'normal' | 'high' {
    return this.#engine.settings.topics.get(nameOf(topic))?.highPriority ? 'high' : 'normal'
  }

  // The six methods of the root scope have their documentation in `Scope`, from which editors take it.

  send<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
    options?: AbortOptions,
  ): Promise<Delivery> {
    return this.#scope.send(record, options?.signal)
  }

  write<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
  ): boolean {
    return this.#scope.write(record)
  }

  drained(topic?: AnyTopic): Promise<void> {
    return this.#root.drained(topic)
  }

  sendAll<Given = never>(
    records: RecordSource<Given> & RecordSource<ProducerRecord<Key, Value> | FittingRecord<Given>>,
    options?: SendAllOptions,
  ): Promise<{ count: number }>
  sendAll(records: RecordSource<ProducerRecord<Key, Value>>, options?: SendAllOptions): Promise<{ count: number }>
  sendAll(records: RecordSource<unknown>, options?: SendAllOptions): Promise<{ count: number }> {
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
    const read = new OptionReader(options, '', ['topics', 'writable', 'timeoutMs'])
    const given = read.raw('topics') ?? []
    const topics = Array.isArray(given) ? toNames(given) : read.refuse('topics', 'an array of topic names')
    const timeoutMs = read.integer('timeoutMs', settings.connectTimeoutMs + 1000, 1, Number.POSITIVE_INFINITY)
    const session = read.boolean('writable', false) && topics.length > 0 && new AdminSession(this.#lifecycle, timeoutMs)
    const { stoppedBy } = this.#lifecycle
    if (session && stoppedBy !== null) throw stoppedError('producer', stoppedBy)
    // The producer's own request for a topic's metadata may create it.
    await this.#awaitMetadata(session ? [] : topics, true, timeoutMs)
    if (session) await checkWritable(session, topics, settings.acks)
    return this.#engine.clusterInfo()
  }

  /**
   * Creates the topics that are missing, changes none that exists, and says how those differ from their definitions. It
   * resolves once every partition has a leader. Many instances may call it at once.
   */
  async ensureTopics(topics: readonly AnyTopic[], options: CallOptions = {}): Promise<EnsuredTopics> {
    return ensureTopics(this.#sessionFor(new OptionReader(options, '', ['timeoutMs'])), topics)
  }

  /** The topic's partitions, from the cache if it has them. It waits at most the topic's `deliveryTimeoutMs`. */
  async partitionsFor(given: AnyTopic): Promise<readonly PartitionInfo[]> {
    const [topic] = toNames([given])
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
  async beginTransaction<OwnKey = Key, OwnValue = Value>(
    options?: TransactionOptions<OwnKey, OwnValue>,
  ): Promise<Transaction<OwnKey, OwnValue>> {
    return this.#requireTransactions().begin(options) as Promise<Transaction<never, never>> as Promise<
      Transaction<OwnKey, OwnValue>
    >
  }

  /**
   * The last committed checkpoint of this name and `transactionalId`, or `null`. It first fences any earlier producer, and
   * waits out its transaction. With `required`, it rejects if there is none.
   */
  async lastCheckpoint(name: string, options: { required?: boolean | undefined } = {}): Promise<string | null> {
    return this.#requireTransactions().lastCheckpoint(name, options)
  }

  /** A consumer group's offsets, once no transaction holds them. A transactional producer first fences any earlier one. */
  async committedOffsets(groupId: string, options: CallOptions = {}): Promise<CommittedOffset[]> {
    const read = new OptionReader({ ...options, groupId }, '', ['groupId', 'timeoutMs'])
    if (read.string('groupId', null, 1) === null) read.refuse('groupId', 'a string')
    await this.#transactions?.settle()
    const session = this.#sessionFor(read)
    // Kafka's list of all offsets does not wait for a partition whose first offset is pending. A read by name does.
    const own = this.#transactions?.lastCommitted(groupId)
    if (own !== undefined) await awaitStable(session, own)
    return readOffsets(session, { groupId, topics: null })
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

  #sessionFor(read: OptionReader): AdminSession {
    return new AdminSession(this.#lifecycle, read.integer('timeoutMs', CALL_TIMEOUT_MS, 1, Number.POSITIVE_INFINITY))
  }

  #awaitMetadata(topics: readonly string[], checksHealth: boolean, timeoutMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#lifecycle.phase !== 'open') throw closedError()
      const done = (error: ProducerError | null): void => (error === null ? resolve() : reject(error))
      this.#engine.awaitMetadata({ topics, checksHealth, timeoutMs, done })
    })
  }

  #requireTransactions(): Transactions<Key, Value> {
    if (this.#transactions !== null) return this.#transactions
    throw new ProducerError('INVALID_STATE', 'Transactions need the transactionalId option.')
  }
}

function toNames(topics: readonly AnyTopic[]): string[] {
  const names = [...new Set(topics.map(nameOf))]
  for (const name of names) {
    const fault = typeof name === 'string' ? faultInTopicName(name) : `A topic must be a string, not ${kindOf(name)}.`
    if (fault !== null) throw invalidConfig(fault)
  }
  return names
}
