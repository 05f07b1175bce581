import type { FaultStats, ProducerError } from '../index.ts'
import type { Context } from './context.ts'
import type { Evictable } from './drops.ts'
import { diskFault } from './faults.ts'
import { type Forwarder, STUCK_MS, type TopicParts } from './forward/forwarder.ts'
import { Appender, type OnCommit } from './storage/appender.ts'
import { placeAt } from './storage/cursor.ts'
import { DeadLetters } from './storage/dead-letters.ts'
import { gaugesOf, totalOf } from './storage/gauges.ts'
import { Log } from './storage/log.ts'
import { endOf } from './storage/read.ts'
import type { RecoveryScan } from './storage/recovery-scan.ts'
import type { Tenant } from './storage/usage.ts'
import type { SpoolTopicStats } from './types.ts'

/** After this many calls of `tidy` without a record, a topic gives up its files and is forgotten. */
const IDLE_TICKS = 10

/** Joins one topic's storage to its forwarder, and deletes the files that neither needs any more. */
export class SpoolTopic implements Tenant, Evictable {
  readonly log: Log
  readonly appender: Appender
  readonly deadLetters: DeadLetters
  readonly forwarder: Forwarder
  readonly #context: Context
  /** The last failure to add or delete a file, until a commit succeeds. */
  #diskFault: ProducerError | null = null
  #idleTicks = 0
  #isTidying = false

  constructor(
    context: Context,
    found: RecoveryScan,
    makeForwarder: (parts: TopicParts) => Forwarder,
    onCommit: OnCommit,
  ) {
    this.#context = context
    this.log = new Log(context, found)
    this.deadLetters = new DeadLetters(context, this.log, found.rejectedFiles)
    const trim = () => this.#trim(context.usage.isCrowded)
    this.forwarder = makeForwarder({ log: this.log, deadLetters: this.deadLetters, trim })
    this.appender = new Appender(context, this.log, (error, unwatched) => {
      this.#setDiskFault(error)
      onCommit(error, unwatched)
      if (error !== null) return
      this.#idleTicks = 0
      this.forwarder.wake()
    })
  }

  /** Whether it has nothing on disk or on the way there, and can be forgotten. */
  get isVacant(): boolean {
    return this.#idleTicks >= IDLE_TICKS && !this.#isTidying && !this.log.isOnDisk && this.#isCaughtUp
  }

  get bytes(): number {
    return totalOf(this.log.segments, 'bytes') + this.appender.unsyncedBytes
  }

  get isFlowing(): boolean {
    return this.forwarder.isFlowing
  }

  get isStalled(): boolean {
    return this.forwarder.quietMs >= STUCK_MS
  }

  get isDelivering(): boolean {
    return !this.#isCaughtUp && !this.forwarder.isHalted
  }

  /** A segment that is all delivered costs nothing to delete, so it goes first. */
  get evictsFromMs(): number | null {
    const { log } = this
    if (log.segments.length === 0) return null
    return endOf(log, 0) <= log.cursor.place.sequence ? Number.NEGATIVE_INFINITY : (log.oldestAtMs ?? 0)
  }

  async evict(): Promise<boolean> {
    const { log, appender } = this
    const [oldest] = log.segments
    // A segment that records are on their way into can go only the next time.
    if (oldest === appender.writtenSegment) appender.roll()
    if (oldest === appender.writtenSegment) return false
    const end = endOf(log, 0)
    if (end > log.cursor.place.sequence) await this.forwarder.dropBefore(placeAt(end), 'full')
    await this.#trim(false)
    return log.segments[0] !== oldest
  }

  /** Drops the records that were accepted before the call. Returns their number. */
  async purge(): Promise<number> {
    const { log, appender } = this
    const end = appender.nextSequence
    appender.roll()
    await appender.synced?.catch(() => {})
    const count = await this.forwarder.dropBefore(placeAt(Math.min(end, log.end.sequence)), 'purge')
    await this.#trim(false)
    if (await log.saveCursor({ durably: true })) return count
    throw new Error(`${count} records are dropped, but the cursor cannot be saved, so they may be back after a restart`)
  }

  /** `inProducer` is the fault that the producer reports for the topic, and `outage` its own if it is offline. */
  stats(inProducer: FaultStats | null, outage: FaultStats | null): SpoolTopicStats {
    const { lost } = this.#context.claim
    const own = lost ?? this.forwarder.fault ?? this.#diskFault
    const held = this.forwarder.inFlight > 0 && lost === null ? inProducer : null
    const named = own && { code: own.code, kafkaCode: own.kafkaCode ?? null, message: own.message }
    const fault = held ?? named ?? (this.log.hasPending ? outage : null)
    const gauges = gaugesOf(this.log, this.deadLetters.files, this.log.damage.count, this.#context.clock.wallMs())
    return { ...gauges, bytes: gauges.bytes + this.appender.unsyncedBytes, fault }
  }

  /** Called once a second. Saving the log's end keeps the next `open` from having to read up to it. */
  async tidy(faultOf: (topic: string) => FaultStats | null): Promise<void> {
    if (this.#isTidying) return
    this.#isTidying = true
    if (this.log.hasUnsavedEnd) await this.log.saveCursor()
    await this.#savePosition()
    await this.log.findOldest()
    await this.forwarder.review(faultOf)
    const isIdle = ++this.#idleTicks >= IDLE_TICKS
    await this.#trim(isIdle || this.#context.usage.isCrowded, isIdle)
    this.#isTidying = false
  }

  /** Call it once nothing is being appended. */
  async close(reason: ProducerError): Promise<void> {
    await this.forwarder.finish(reason)
    if (this.#context.claim.lost !== null) return
    await this.#trim(true, true)
    await this.log.saveCursor({ durably: true })
    for (let half = 0; half < 2; half++) await this.#savePosition()
  }

  /** A failure loses nothing, as a position's record is not deleted until the file has it. */
  async #savePosition(): Promise<void> {
    await this.log.position.refresh().catch(() => {})
  }

  get #isCaughtUp(): boolean {
    return this.log.cursor.place.sequence === this.appender.nextSequence
  }

  /** Deletes the delivered segments. It may be asked to include the one being written, and a folder left empty. */
  async #trim(includesActive: boolean, includesFolder = false): Promise<void> {
    const { log, appender } = this
    if (includesActive && this.#isCaughtUp) appender.seal()
    const spent = () => log.spentSegments(appender.writtenSegment)
    if (!includesFolder && spent().length === 0) return
    await log.turns.run(async () => {
      try {
        await appender.repair()
        await log.removeSegments(spent())
        if (log.isOnDisk) await log.ensureFolder()
        const isEmpty = log.segments.length + this.deadLetters.files.length + log.damage.count === 0
        if (includesFolder && isEmpty && !log.position.isUsed && log.isOnDisk && this.#isCaughtUp)
          await log.removeFolder()
      } catch (cause) {
        this.#setDiskFault(diskFault(`delete delivered records in ${log.folder}`, cause))
      }
    })
  }

  #setDiskFault(error: ProducerError | null): void {
    if (error !== null && this.#diskFault === null) this.#context.log('error', error.message, error)
    this.#diskFault = error
  }
}
