import fs from 'node:fs/promises'
import { dirname } from 'node:path'
import { type AbortOptions, type Bytes, ProducerError, type ProducerRecord, type Serializers } from '../index.ts'
import {
  abortedError,
  checkSignal,
  clearInterval,
  faultInTopicName,
  invalidRecord,
  kindOf,
  messageOf,
  monotonicMs,
  nextTurn,
  OptionReader,
  setInterval,
  sleep,
  withDetails,
} from './borrowed.ts'
import { Context } from './context.ts'
import { diskFault, spoolClosed } from './faults.ts'
import { toChoice, toSettings } from './options.ts'
import type { CommitGroup } from './storage/appender.ts'
import { listDeadLetters } from './storage/dead-letters.ts'
import { entryBytes, type Fields, toFields } from './storage/entry.ts'
import { checkFormat, headerBytesOf } from './storage/layout.ts'
import { emptyScan, type RecoveryScan, scanSpool } from './storage/recovery-scan.ts'
import { SpoolTopic } from './topic.ts'
import { addCallerContext, inBackground } from './tracing.ts'
import type {
  RejectedFilter,
  RejectedRecord,
  SpoolCloseOptions,
  SpoolOptions,
  SpoolStats,
  SpoolTopicStats,
} from './types.ts'

/** `write` returns false once this much waits behind the writes that are under way. */
const HIGH_WATER_BYTES = 4 * 2 ** 20
/** It also does so once for each stretch of this size, as the next step of a write needs a turn of the event loop. */
const TURN_BYTES = 256 * 1024
/** The hard limit on memory held for records that are not synced, and so on one record. */
const MAX_UNSYNCED_BYTES = 256 * 2 ** 20
const TIDY_INTERVAL_MS = 1000
const CLOSE_TIMEOUT_MS = 5000
const CLOSE_POLL_MS = 10

/**
 * Keeps records on disk until Kafka has them, through outages and crashes. Delivery is at least once, and in order for
 * each key.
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
  readonly #topics = new Map<string, SpoolTopic>()
  /** Calls of `resend` and `discard` that `close` must wait for. */
  readonly #removals = new Set<Promise<unknown>>()
  #tidyTimer: NodeJS.Timeout | undefined
  #tornBytes = 0
  /** Records that came by `write` and missed the disk, until a rejection has told of them. */
  #lostWrites: ProducerError | null = null
  #drained: Promise<void> | null = null
  #closing: Promise<void> | null = null

  private constructor(context: Context) {
    if (!(context instanceof Context)) {
      throw new ProducerError('INVALID_STATE', 'A spool is not made with new. Use await Spool.open(options).')
    }
    this.#context = context
    this.#serializers = context.settings.producer.serializers
    context.claim.onLost = (error) => {
      context.log('error', error.message)
      clearInterval(this.#tidyTimer)
      for (const { forwarder } of this.#topics.values()) forwarder.halt(error)
    }
  }

  /** Opens or makes a spool, and begins to deliver what it holds. It does not need Kafka to be up. */
  static async open<Key = Bytes, Value = Bytes>(options: SpoolOptions<Key, Value>): Promise<Spool<Key, Value>> {
    const context = new Context(toSettings(options))
    const { dir } = context.settings
    try {
      const firstMade = await fs.mkdir(dir, { recursive: true, mode: 0o700 })
      for (let made = dir; firstMade !== undefined && made.length >= firstMade.length; made = dirname(made)) {
        await context.files.syncFolder(dirname(made))
      }
      // Before the lock as well, so that a newer version's folder is not touched at all.
      await checkFormat(dir)
      await context.claim.take()
      const isSpool = await checkFormat(dir)
      const scans = await scanSpool(dir)
      await context.claim.sign(isSpool)
      const spool = new Spool<Key, Value>(context)
      await spool.#start(scans)
      return spool
    } catch (cause) {
      await context.files.closeAll()
      await context.claim.release()
      throw diskFault(`open ${dir}`, cause)
    }
  }

  /**
   * Resolves once the record is synced to disk, whether or not Kafka is up. Rejects, never throws. Concurrent appends
   * share a sync, so for many records do not await each in turn.
   */
  append(record: ProducerRecord<Key, Value>): Promise<void> {
    try {
      return this.#accept(record).synced
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /**
   * The route for bulk writers: no promise. The record is accepted either way, and is safe once `sync` resolves; `false`
   * means "wait for `drained`". Throws for a record that it cannot accept, and after a disk fault that `sync` has yet
   * to report.
   */
  write(record: ProducerRecord<Key, Value>): boolean {
    if (this.#lostWrites !== null) throw this.#lostWrites
    const context = this.#context
    const stretch = (context.queuedBytes / TURN_BYTES) | 0
    this.#accept(record).unwatched++
    return stretch === ((context.queuedBytes / TURN_BYTES) | 0) && !this.#isCongested()
  }

  /**
   * Resolves, always in a later turn, when `write` would return `true`, or on close. When the spool is seven eighths
   * full, that waits for Kafka.
   */
  drained(): Promise<void> {
    this.#drained ??= nextTurn()
      .then(() => this.#context.room.until(() => this.#closing !== null || !this.#isCongested()))
      .then(() => {
        this.#drained = null
      })
    return this.#drained
  }

  /** Resolves once every record accepted before the call is synced to disk. Rejects if one could not be. */
  async sync(): Promise<void> {
    const results = await Promise.allSettled(
      Array.from(this.#topics.values(), (spoolTopic) => spoolTopic.appender.lastGroup?.synced),
    )
    const error = this.#lostWrites ?? results.find((result) => result.status === 'rejected')?.reason
    this.#lostWrites = null
    if (error !== undefined) throw error
    if (this.#context.pending === 0) return
    await this.#context.claim.check().catch((cause) => {
      throw diskFault(`keep its lock in ${this.#context.settings.dir}`, cause)
    })
  }

  /**
   * Resolves once every record accepted before the call is in Kafka, set aside, or reported as damaged. It waits out any
   * outage; aborting only stops the wait.
   */
  async flush(options: AbortOptions = {}): Promise<void> {
    new OptionReader(options, '', ['signal'])
    const signal = options.signal === undefined ? undefined : checkSignal(options.signal)
    const targets = Array.from(this.#topics.values(), ({ forwarder, appender }) => ({
      forwarder,
      end: appender.nextSequence,
    }))
    for (const { forwarder, end } of targets) forwarder.beginFlush(end)
    await this.sync()
    for (const { forwarder, end } of targets) {
      await forwarder.saved.until(end, signal)
      if (forwarder.saved.value >= end) continue
      throw forwarder.haltedBy ?? abortedError(signal as AbortSignal, 'The records are on disk, and still being sent.')
    }
  }

  /** A plain snapshot of the spool's counters and gauges, and of what holds each topic up. */
  stats(): SpoolStats {
    const { settings, bytes, pending, unsyncedBytes, appended, delivered, syncs } = this.#context
    const topics = this.#topicStats()
    const total = (gauge: 'rejected' | 'damaged'): number => topics.reduce((sum, [, each]) => sum + each[gauge], 0)
    return {
      pending,
      rejected: total('rejected'),
      damaged: total('damaged'),
      bytes,
      maxBytes: settings.maxBytes,
      unsyncedBytes,
      appended,
      delivered,
      syncs,
      tornBytes: this.#tornBytes,
      topics: Object.fromEntries(topics),
    }
  }

  /** The set-aside records, oldest first within a topic. They are read from disk as they are asked for. */
  async *rejected(filter: RejectedFilter = {}): AsyncIterable<RejectedRecord> {
    const topics = Array.from(this.#topics, ([topic, { deadLetters }]) => ({ topic, files: deadLetters.files }))
    yield* listDeadLetters(topics, toChoice(filter))
  }

  /** Moves set-aside records to the end of their topic's log, under new ids. Resolves once they are synced there. */
  resend(filter: RejectedFilter = {}): Promise<{ count: number }> {
    // They already count against maxBytes, so a spool that they fill can still be emptied.
    return this.#remove(filter, ({ appender }, records) =>
      Promise.all(records.map((record) => appender.add(record, entryBytes(record, true)).synced)),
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
      this.#context.room.changed()
      return this.#closing
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #start(scans: readonly RecoveryScan[]): Promise<void> {
    const results = await Promise.allSettled(
      scans.map(async (found) => {
        const { log } = this.#addTopic(found)
        this.#tornBytes += found.tornBytes
        await log.recover(found)
        await log.saveCursor()
      }),
    )
    for (const result of results) if (result.status === 'rejected') throw result.reason
    const isHigh = ({ log }: SpoolTopic) => Number(this.#context.settings.producer.priorityOf(log.topic) === 'high')
    for (const spoolTopic of [...this.#topics.values()].sort((one, other) => isHigh(other) - isHigh(one)))
      spoolTopic.forwarder.wake()
    this.#tidyTimer = inBackground(() => setInterval(() => this.#tidy(), TIDY_INTERVAL_MS).unref())
  }

  #addTopic(found: RecoveryScan): SpoolTopic {
    const spoolTopic = new SpoolTopic(this.#context, found, (error, count) => {
      const failedCount = count + (this.#lostWrites?.failedCount ?? 0)
      this.#lostWrites = withDetails(this.#lostWrites ?? error, { failedCount })
    })
    this.#topics.set(found.topic, spoolTopic)
    return spoolTopic
  }

  #tidy(): void {
    // Puts back a deleted lock. If that fails, the next use of a file tells.
    this.#context.claim.check().catch(() => {})
    for (const [topic, spoolTopic] of this.#topics) {
      if (spoolTopic.isVacant) this.#topics.delete(topic)
      else spoolTopic.tidy()
    }
  }

  #accept(record: ProducerRecord<unknown, unknown>): CommitGroup {
    if (typeof record !== 'object' || record === null) {
      throw invalidRecord(`A record must be an object such as { topic, value }, not ${kindOf(record)}.`)
    }
    let topic: string | undefined
    try {
      topic = this.#checkTopic(record.topic)
      const fields = toFields(record, topic, this.#serializers)
      const { claim, settings } = this.#context
      addCallerContext(settings.producer, fields)
      if (claim.lost !== null) throw claim.lost
      // Last, as the user's code above may have closed the spool.
      if (this.#closing !== null) throw spoolClosed('Open it again to append.')
      const bytes = this.#admit(topic, fields)
      const spoolTopic = this.#topics.get(topic) ?? this.#addTopic(emptyScan(settings.dir, topic))
      return spoolTopic.appender.add(fields, bytes)
    } catch (thrown) {
      const error =
        thrown instanceof ProducerError
          ? thrown
          : invalidRecord(`The record cannot be read: ${messageOf(thrown)}`, thrown)
      throw withDetails(error, { topic, outcome: 'not-written' })
    }
  }

  #checkTopic(topic: string): string {
    if (this.#topics.has(topic)) return topic
    if (typeof topic !== 'string') throw invalidRecord(`The record's topic must be a string, not ${kindOf(topic)}.`)
    const fault = faultInTopicName(topic)
    if (fault !== null) throw invalidRecord(fault)
    return topic
  }

  /** Throws unless there is room for the record, and for a new segment's header. Gives at least its entry's size. */
  #admit(topic: string, fields: Fields): number {
    const { bytes, unsyncedBytes, settings } = this.#context
    const diskBytes = settings.maxBytes - headerBytesOf(topic)
    const roomBytes = Math.min(diskBytes - bytes, MAX_UNSYNCED_BYTES - unsyncedBytes)
    const roughBytes = entryBytes(fields, false)
    if (roughBytes <= roomBytes) return roughBytes
    const exactBytes = entryBytes(fields, true)
    if (exactBytes <= roomBytes) return exactBytes
    if (exactBytes > Math.min(diskBytes, MAX_UNSYNCED_BYTES)) {
      const limit =
        diskBytes < MAX_UNSYNCED_BYTES ? `maxBytes of ${settings.maxBytes}` : `limit of ${MAX_UNSYNCED_BYTES}`
      const message = `The record takes ${exactBytes} bytes on disk, and would never fit the spool's ${limit}. Send less.`
      throw new ProducerError('RECORD_TOO_LARGE', message)
    }
    const message =
      exactBytes > diskBytes - bytes
        ? `The spool holds ${bytes} bytes, and maxBytes is ${settings.maxBytes}. See in stats() what holds the records up, discard set-aside ones, or raise the limit.`
        : `The spool has ${unsyncedBytes} bytes waiting for the disk. Wait for drained() when write() returns false, or keep fewer appends pending.`
    throw new ProducerError('BUFFER_FULL', message, { retriable: true })
  }

  /** A full spool is worth waiting for only while delivery can still free some of it. */
  #isCongested(): boolean {
    const { queuedBytes, unsyncedBytes, bytes, draining, settings } = this.#context
    if (queuedBytes > HIGH_WATER_BYTES || unsyncedBytes > MAX_UNSYNCED_BYTES / 2) return true
    return bytes > (settings.maxBytes / 8) * 7 && (draining > 0 || unsyncedBytes > 0)
  }

  #topicStats(): [string, SpoolTopicStats][] {
    const inProducer = new Map(Object.entries(this.#context.settings.producer.stats().topics))
    return Array.from(this.#topics, ([topic, spoolTopic]) => [
      topic,
      spoolTopic.stats(inProducer.get(topic)?.fault ?? null),
    ])
  }

  async #remove(
    filter: RejectedFilter,
    take: (spoolTopic: SpoolTopic, records: RejectedRecord[]) => Promise<unknown>,
  ): Promise<{ count: number }> {
    const choice = toChoice(filter)
    if (this.#closing !== null) throw spoolClosed('Open it again to resend or discard.')
    const spoolTopics = [...this.#topics.values()].filter(
      ({ log, deadLetters }) => deadLetters.files.length > 0 && choice.hasTopic(log.topic),
    )
    const removeAll = async (): Promise<{ count: number }> => {
      await this.#context.claim.check()
      let count = 0
      for (const spoolTopic of spoolTopics)
        count += await spoolTopic.deadLetters.remove(choice, (records) => take(spoolTopic, records))
      return { count }
    }
    const removal = removeAll()
    this.#removals.add(removal)
    try {
      return await removal
    } catch (cause) {
      throw diskFault(`change the set-aside records in ${this.#context.settings.dir}`, cause)
    } finally {
      this.#removals.delete(removal)
    }
  }

  async #close(timeoutMs: number): Promise<void> {
    const deadlineMs = monotonicMs() + timeoutMs
    const spoolTopics = [...this.#topics.values()]
    clearInterval(this.#tidyTimer)
    for (const { forwarder } of spoolTopics) forwarder.stop()
    await Promise.allSettled(this.#removals)
    await Promise.allSettled(spoolTopics.map(({ appender }) => appender.lastGroup?.synced))
    while (monotonicMs() < deadlineMs && this.#awaitsKafka()) await sleep(CLOSE_POLL_MS)
    const reason = spoolClosed('The records that are left are sent after the next open.')
    await Promise.all(spoolTopics.map((spoolTopic) => spoolTopic.close(reason)))
    await this.#context.files.closeAll()
    await this.#context.claim.release()
    if (this.#lostWrites !== null) throw this.#lostWrites
  }

  /** Whether an answer may come soon. What a fault holds up is not being sent, so taking it back repeats nothing. */
  #awaitsKafka(): boolean {
    const { topics } = this.#context.settings.producer.stats()
    return [...this.#topics].some(([topic, { forwarder }]) => {
      if (forwarder.inFlight === 0 || !Object.hasOwn(topics, topic)) return false
      const { fault, partitions } = topics[topic]
      return fault === null || Object.values(partitions).some((each) => each.pending > 0 && each.fault === null)
    })
  }
}
