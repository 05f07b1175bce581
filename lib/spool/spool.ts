import { dirname } from 'node:path'
import { invalidConfig, withDetails } from '../api/errors.ts'
import { abortedError, checkSignal } from '../api/signals.ts'
import { type AnyRecord, type AnyTopic, isDefinition, nameOf, type TopicRecord } from '../api/topic-definition.ts'
import { kindOf, OptionReader } from '../config/option-reader.ts'
import { invalidRecord } from '../config/record-checks.ts'
import { FieldWatch } from '../config/record-fields.ts'
import { toRejection } from '../config/rejection.ts'
import { faultInTopicName } from '../config/settings.ts'
import {
  type AbortOptions,
  type Bytes,
  type FaultStats,
  ProducerError,
  type ProducerRecord,
  type Serializers,
} from '../index.ts'
import { Context } from './context.ts'
import { Delivery } from './delivery.ts'
import { codeOf, diskFault, spoolClosed } from './faults.ts'
import { type Host, NODE_HOST } from './host.ts'
import { readPosition, readTopicFilter, toChoice, toSettings } from './options.ts'
import type { CommitGroup } from './storage/commit-group.ts'
import { listDeadLetters } from './storage/dead-letters.ts'
import { entryBytes, toFields } from './storage/entry.ts'
import { sumGauges } from './storage/gauges.ts'
import { checkFormat } from './storage/layout.ts'
import { emptyScan, type RecoveryScan, scanSpool } from './storage/recovery-scan.ts'
import { listWaitingIn } from './storage/waiting.ts'
import { SpoolTopic } from './topic.ts'
import { addCallerContext, inBackground, prepareBackground } from './tracing.ts'
import type {
  AppendOptions,
  RejectedFilter,
  RejectedRecord,
  SpoolCloseOptions,
  SpoolOptions,
  SpoolStats,
  WaitingFilter,
  WaitingRecord,
} from './types.ts'

const TIDY_INTERVAL_MS = 1000
const CLOSE_TIMEOUT_MS = 5000
const CLOSE_POLL_MS = 10

/**
 * `Spool.open` on another disk or clock, or for local work alone. The class sets it, as only the class may call its
 * constructor.
 */
export let openOn: <Key, Value>(
  host: Host,
  options: SpoolOptions<Key, Value>,
  delivers?: boolean,
) => Promise<Spool<Key, Value>>

/**
 * Keeps records on disk until Kafka has them, through outages and crashes. Delivery is in order for each key, and at least
 * once, or exactly once with a transactional producer.
 *
 * ```js
 * const spool = await Spool.open({ dir: '/var/lib/app/outbox', producer })
 * await spool.append({ topic: 'events', key: 'e-17', value: 'signed-up' })
 * await spool.close()
 * ```
 */
export class Spool<Key = Bytes, Value = Bytes> {
  readonly #context: Context
  readonly #serializers: Serializers<unknown, unknown>
  readonly #fields = new FieldWatch((message) => this.#context.warnOfMistake(message))
  readonly #delivery: Delivery
  readonly #topics = new Map<string, SpoolTopic>()
  /** Calls of `resend`, `discard` and `purge` that `close` must wait for. */
  readonly #removals = new Set<Promise<unknown>>()
  #tidyTimer: NodeJS.Timeout | undefined
  #tornBytes = 0
  /** The failure of records that came by `write` and missed the disk. It is kept until a rejection has reported it. */
  #lostWrites: ProducerError | null = null
  /** The topic of the latest record, which is the one that `drained` waits for. */
  #latestTopic: SpoolTopic | undefined
  readonly #drains = new Map<SpoolTopic | undefined, Promise<void>>()
  #closing: Promise<void> | null = null

  private constructor(context: Context) {
    if (!(context instanceof Context)) {
      throw new ProducerError('INVALID_STATE', 'A spool is not made with new. Use await Spool.open(options).')
    }
    this.#context = context
    this.#delivery = new Delivery(context)
    this.#serializers = context.settings.producer.serializers
    context.drops.topics = () => this.#topics.values()
    context.claim.onLost = (error) => {
      context.log('error', error.message, error)
      context.clock.clearInterval(this.#tidyTimer)
      for (const { forwarder } of this.#topics.values()) forwarder.halt(error)
    }
  }

  static {
    openOn = <Key, Value>(host: Host, options: unknown, delivers = true) =>
      new Spool<Key, Value>(new Context(toSettings(options), host)).#open(delivers)
  }

  /** Opens or makes a spool, and begins to deliver what it holds. It does not need Kafka to be up. */
  static async open<Key = Bytes, Value = Bytes>(options: SpoolOptions<Key, Value>): Promise<Spool<Key, Value>> {
    return openOn(NODE_HOST, options)
  }

  /**
   * Resolves once the record is synced to disk, whether or not Kafka is up. Rejects, never throws. Concurrent appends
   * share a sync, so for many records do not await each in turn.
   */
  append<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
    options?: AppendOptions,
  ): Promise<void> {
    try {
      return this.#accept(record, options).synced
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /**
   * The route for bulk writers: no promise. The record is accepted either way, and is safe once `sync` resolves; `false`
   * means "wait for `drained`". Throws for a record that it cannot accept, and after a disk fault that `sync` has yet
   * to report.
   */
  write<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
    options?: AppendOptions,
  ): boolean {
    if (this.#lostWrites !== null) throw this.#lostWrites
    const { usage } = this.#context
    const { turn } = usage
    this.#accept(record, options).unwatched++
    return turn === usage.turn && !this.#isCongested(this.#latestTopic)
  }

  /**
   * Resolves, always in a later turn, when `write` would return `true` for the topic of the latest record, or on close.
   * When the spool is seven eighths full, that may wait for Kafka.
   */
  drained(): Promise<void> {
    const { clock, usage } = this.#context
    const topic = this.#latestTopic
    const drain =
      this.#drains.get(topic) ??
      clock.nextTurn().then(async () => {
        await usage.room.until(() => this.#closing !== null || !this.#isCongested(topic))
        this.#drains.delete(topic)
      })
    this.#drains.set(topic, drain)
    return drain
  }

  /** Resolves once every record accepted before the call is synced to disk. Rejects if one could not be. */
  async sync(): Promise<void> {
    const results = await Promise.allSettled(this.#all.map(({ appender }) => appender.synced))
    const error = this.#lostWrites ?? results.find((result) => result.status === 'rejected')?.reason
    this.#lostWrites = null
    if (error !== undefined) throw error
    if (this.#all.every(({ log }) => log.cursor.pendingBefore(log.end) === 0)) return
    await this.#context.claim.check().catch((cause) => {
      throw diskFault(`keep its lock in ${this.#context.settings.dir}`, cause)
    })
  }

  /**
   * Resolves once every record accepted before the call is in Kafka, set aside, dropped, or reported as damaged. It waits out any
   * outage; aborting only stops the wait.
   */
  async flush(options: AbortOptions = {}): Promise<void> {
    new OptionReader(options, '', ['signal'])
    const signal = options.signal === undefined ? undefined : checkSignal(options.signal)
    const targets = this.#all.map(({ forwarder, appender }) => ({ forwarder, end: appender.nextSequence }))
    for (const { forwarder, end } of targets) forwarder.beginFlush(end)
    await this.sync()
    for (const { forwarder, end } of targets) {
      if (await forwarder.settled(end, signal)) continue
      throw abortedError(signal as AbortSignal, 'The records are on disk, and still being sent.')
    }
  }

  /**
   * The `position` of the topic's last synced record that had one, or `null`. It outlives that record, so a source that
   * resumes from it leaves no gap and repeats nothing.
   */
  lastPosition(topic: AnyTopic): string | null {
    return this.#topics.get(this.#checkTopic(nameOf(topic)))?.log.position.last ?? null
  }

  /** A plain snapshot of the spool's counters and gauges, and of what holds each topic up. */
  stats(): SpoolStats {
    const { drops, settings, usage } = this.#context
    const { topics: sent, brokers } = settings.producer.stats()
    const inProducer = new Map(Object.entries(sent))
    const isOffline = settings.producer.state === 'offline'
    const outage = Object.values(brokers).find(({ fault }) => isOffline && fault !== null)?.fault ?? null
    const topics = Object.fromEntries(
      Array.from(this.#topics, ([name, topic]) => [name, topic.stats(inProducer.get(name)?.fault ?? null, outage)]),
    )
    const { unsyncedBytes, appended, syncs } = usage.counts
    const { delivered } = this.#delivery.scheduler.counts
    const counters = {
      appended,
      delivered,
      dropped: drops.count,
      undecided: this.#delivery.undecided,
      syncs,
      tornBytes: this.#tornBytes,
    }
    return { ...sumGauges(Object.values(topics)), maxBytes: settings.maxBytes, unsyncedBytes, ...counters, topics }
  }

  /** The records that wait for Kafka, oldest first within a topic. They are read from disk as they are asked for. */
  async *waiting(filter: WaitingFilter = {}): AsyncIterable<WaitingRecord> {
    const topic = readTopicFilter(filter)
    const logs = this.#all.map(({ log }) => log).filter((log) => topic === null || log.topic === topic)
    yield* listWaitingIn(this.#context.files, logs)
  }

  /** Deletes a topic's waiting records for good. Its set-aside records and its last position stay. */
  async purge(filter: { topic: AnyTopic }): Promise<{ count: number }> {
    const name = readTopicFilter(filter)
    if (name === null) throw invalidConfig('purge needs a topic, as in purge({ topic }).')
    const { claim } = this.#context
    if (claim.lost !== null) throw claim.lost
    if (this.#closing !== null) throw spoolClosed('Open it again to purge.')
    return { count: await this.#change(`purge topic ${name}`, this.#topics.get(name)?.purge() ?? Promise.resolve(0)) }
  }

  /** The set-aside records, oldest first within a topic. They are read from disk as they are asked for. */
  async *rejected(filter: RejectedFilter = {}): AsyncIterable<RejectedRecord> {
    const topics = this.#all.map(({ log, deadLetters }) => [log.topic, deadLetters.files] as const)
    yield* listDeadLetters(this.#context.files, topics, toChoice(filter))
  }

  /** Moves set-aside records to the end of their topic's log, under new ids. Resolves once they are synced there. */
  resend(filter: RejectedFilter = {}): Promise<{ count: number }> {
    // They already count against maxBytes, so a spool that they fill can still be emptied.
    return this.#remove(filter, ({ appender }, records) =>
      Promise.all(
        records.map((record) => {
          const fields = { ...record, appendedAtMs: this.#context.clock.wallMs() }
          return appender.add(fields, entryBytes(fields, true)).synced
        }),
      ),
    )
  }

  /** Deletes set-aside records for good. */
  discard(filter: RejectedFilter = {}): Promise<{ count: number }> {
    return this.#remove(filter, async () => {})
  }

  /**
   * Syncs what was accepted, waits briefly for records that are on their way to Kafka, and frees the folder. What is
   * left is sent after the next `open`; to wait for it, call `flush` first. It leaves the producer open. Repeat calls
   * share one promise.
   */
  close(options: SpoolCloseOptions = {}): Promise<void> {
    try {
      const read = new OptionReader(options, '', ['timeoutMs'])
      this.#closing ??= this.#close(read.integer('timeoutMs', CLOSE_TIMEOUT_MS, 0, Number.POSITIVE_INFINITY))
      this.#context.usage.room.changed()
      return this.#closing
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  get #all(): SpoolTopic[] {
    return [...this.#topics.values()]
  }

  async #open(delivers: boolean): Promise<this> {
    const { claim, clock, files, settings } = this.#context
    const { dir } = settings
    await prepareBackground()
    try {
      const firstMade = await files.disk.mkdir(dir, { recursive: true, mode: 0o700 })
      for (let made = dir; firstMade !== undefined && made.length >= firstMade.length; made = dirname(made)) {
        await files.syncFolder(dirname(made))
      }
      // The format is checked before the lock too, so that a newer version's folder is not touched at all.
      await checkFormat(files.disk, dir)
      await claim.take()
      const isSpool = (await checkFormat(files.disk, dir)) !== null
      const scans = await scanSpool(files, dir)
      // A process that made a folder may have died before it synced the name. A parent that cannot be read is not ours.
      await files.syncFolder(isSpool ? dir : dirname(dir)).catch((error) => {
        if (isSpool || codeOf(error) === 'EIO') throw error
      })
      await claim.sign(isSpool)
      await this.#context.reserve.recover()
      await this.#delivery.open((topic) => this.#topics.get(topic)?.forwarder)
      const results = await Promise.allSettled(scans.map(async (found) => this.#addTopic(found).log.recover(found)))
      for (const result of results) if (result.status === 'rejected') throw result.reason
    } catch (cause) {
      await this.#delivery.close()
      await files.closeAll()
      await claim.release()
      throw diskFault(`open ${dir}`, cause)
    }
    const rank = ({ forwarder }: SpoolTopic): number => Number(forwarder.isHighPriority)
    for (const { forwarder } of this.#all.sort((one, other) => rank(other) - rank(one))) {
      if (delivers) forwarder.wake()
      else forwarder.stop()
    }
    this.#tidyTimer = inBackground(() => clock.setInterval(() => this.#tidy(), TIDY_INTERVAL_MS).unref())
    return this
  }

  #addTopic(found: RecoveryScan): SpoolTopic {
    const topic = new SpoolTopic(this.#context, found, this.#delivery.forwarderFor, (error, unwatched) => {
      if (error === null || unwatched === 0) return
      const failedCount = unwatched + (this.#lostWrites?.failedCount ?? 0)
      this.#lostWrites = withDetails(this.#lostWrites ?? error, { failedCount })
    })
    this.#topics.set(found.topic, topic)
    this.#tornBytes += found.tornBytes
    return topic
  }

  #tidy(): void {
    const { claim, drops, reserve, settings, usage } = this.#context
    // This puts back a deleted lock. If that fails, the next use of a file reports it.
    claim.check().catch(() => {})
    let sent: Map<string, { fault: FaultStats | null }> | undefined
    const faultOf = (topic: string): FaultStats | null => {
      sent ??= new Map(Object.entries(settings.producer.stats().topics))
      return sent.get(topic)?.fault ?? null
    }
    for (const [name, topic] of this.#topics) {
      if (topic.isVacant) this.#topics.delete(name)
      else topic.tidy(faultOf)
    }
    if (usage.dropsOldest) drops.makeRoom()
    if (!this.#hasRecords()) reserve.relax(this.#topics.size === 0)
  }

  #hasRecords(): boolean {
    return this.#all.some(({ log, appender }) => log.cursor.place.sequence < appender.nextSequence)
  }

  #accept(record: AnyRecord, options: AppendOptions | undefined): CommitGroup {
    if (typeof record !== 'object' || record === null) {
      throw invalidRecord(`A record must be an object such as { topic, value }, not ${kindOf(record)}.`)
    }
    try {
      const given = record.topic
      const topic = this.#checkTopic(nameOf(given))
      const serializers = isDefinition(given) ? (given.serializers as Serializers<unknown, unknown>) : this.#serializers
      this.#fields.sample(record)
      const { claim, clock, settings, usage } = this.#context
      const fields = toFields(record, topic, serializers, clock.wallMs, readPosition(options))
      addCallerContext(settings.producer, topic, fields)
      if (claim.lost !== null) throw claim.lost
      // This comes last, because the user's code above may have closed the spool.
      if (this.#closing !== null) throw spoolClosed('Open it again to append.')
      const known = this.#topics.get(topic)
      const bytes = usage.requireRoom(topic, fields, known)
      this.#latestTopic = known ?? this.#addTopic(emptyScan(settings.dir, topic))
      return this.#latestTopic.appender.add(fields, bytes)
    } catch (thrown) {
      throw toRejection(thrown, record)
    }
  }

  #checkTopic(topic: string): string {
    if (this.#topics.has(topic)) return topic
    if (typeof topic !== 'string')
      throw invalidRecord(
        `The record's topic must be a string, not ${kindOf(topic)}. What defineTopic gives will do too.`,
      )
    const fault = faultInTopicName(topic)
    if (fault !== null) throw invalidRecord(fault)
    return topic
  }

  #isCongested(topic: SpoolTopic | undefined): boolean {
    return this.#context.usage.isCongested(topic, this.#delivery.scheduler.counts.active > 0)
  }

  async #remove(
    filter: RejectedFilter,
    take: (topic: SpoolTopic, records: RejectedRecord[]) => Promise<unknown>,
  ): Promise<{ count: number }> {
    const choice = toChoice(filter)
    if (this.#closing !== null) throw spoolClosed('Open it again to resend or discard.')
    const topics = this.#all.filter(
      ({ log, deadLetters }) => deadLetters.files.length > 0 && choice.hasTopic(log.topic),
    )
    const removal = this.#context.claim.check().then(async () => {
      let count = 0
      for (const topic of topics) count += await topic.deadLetters.remove(choice, (records) => take(topic, records))
      return { count }
    })
    return this.#change('change the set-aside records', removal)
  }

  async #change<Result>(doing: string, removal: Promise<Result>): Promise<Result> {
    this.#removals.add(removal)
    try {
      return await removal
    } catch (cause) {
      throw diskFault(`${doing} in ${this.#context.settings.dir}`, cause)
    } finally {
      this.#removals.delete(removal)
    }
  }

  async #close(timeoutMs: number): Promise<void> {
    const { claim, clock, files } = this.#context
    const deadlineMs = clock.monotonicMs() + timeoutMs
    const topics = this.#all
    clock.clearInterval(this.#tidyTimer)
    for (const { forwarder } of topics) {
      forwarder.stop()
      forwarder.beginFlush(0)
    }
    await Promise.allSettled(this.#removals)
    await Promise.allSettled(topics.map(({ appender }) => appender.synced))
    if (this.#context.usage.dropsOldest) await this.#context.drops.makeRoom()
    while (clock.monotonicMs() < deadlineMs && this.#awaitsKafka()) await clock.sleep(CLOSE_POLL_MS)
    const reason = spoolClosed('The records that are left are sent after the next open.')
    await this.#delivery.close()
    await Promise.all(topics.map((topic) => topic.close(reason)))
    if (!this.#hasRecords()) await this.#context.reserve.relax(true)
    await files.closeAll()
    await claim.release()
    if (this.#lostWrites !== null) throw this.#lostWrites
  }

  /** Whether an answer may come soon. Records that a fault holds up are not being sent, so they need no waiting for. */
  #awaitsKafka(): boolean {
    const { topics } = this.#context.settings.producer.stats()
    return [...this.#topics].some(([topic, { forwarder }]) => {
      if (forwarder.inFlight === 0 || !Object.hasOwn(topics, topic)) return false
      const { fault, partitions } = topics[topic]
      return fault === null || Object.values(partitions).some((each) => each.pending > 0 && each.fault === null)
    })
  }
}
