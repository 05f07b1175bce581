import type { FaultStats, ProducerError } from '../index.ts'
import type { Context } from './context.ts'
import { diskFault } from './faults.ts'
import { Forwarder } from './forward/forwarder.ts'
import type { ForwardScheduler } from './forward/scheduler.ts'
import { Appender, type OnCommit } from './storage/appender.ts'
import { DeadLetters } from './storage/dead-letters.ts'
import { gaugesOf } from './storage/gauges.ts'
import { Log } from './storage/log.ts'
import type { RecoveryScan } from './storage/recovery-scan.ts'
import type { SpoolTopicStats } from './types.ts'

/** After this many calls of `tidy` without a record, a topic gives up its files and is forgotten. */
const IDLE_TICKS = 10

/** Joins one topic's storage to its forwarder, and deletes the files that neither needs any more. */
export class SpoolTopic {
  readonly log: Log
  readonly appender: Appender
  readonly deadLetters: DeadLetters
  readonly forwarder: Forwarder
  readonly #context: Context
  /** The last failure to add or delete a file, until a commit succeeds. */
  #diskFault: ProducerError | null = null
  #idleTicks = 0
  #isTidying = false

  constructor(context: Context, scheduler: ForwardScheduler, found: RecoveryScan, onCommit: OnCommit) {
    this.#context = context
    this.log = new Log(context, found)
    this.deadLetters = new DeadLetters(context, this.log, found.rejectedFiles)
    const trim = () => this.#trim(context.usage.isCrowded)
    this.forwarder = new Forwarder(context, scheduler, this.log, this.deadLetters, trim)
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

  /** `inProducer` is the fault that the producer reports for the topic. */
  stats(inProducer: FaultStats | null): SpoolTopicStats {
    const { lost } = this.#context.claim
    const own = lost ?? this.forwarder.fault ?? this.#diskFault
    const held = this.forwarder.inFlight > 0 && lost === null ? inProducer : null
    const fault = held ?? (own && { code: own.code, kafkaCode: own.kafkaCode ?? null, message: own.message })
    const gauges = gaugesOf(this.log, this.deadLetters.files, this.log.damage.count)
    return { ...gauges, bytes: gauges.bytes + this.appender.unsyncedBytes, fault }
  }

  /** Called once a second. Saving the log's end keeps the next `open` from having to read up to it. */
  async tidy(): Promise<void> {
    if (this.#isTidying) return
    this.#isTidying = true
    if (this.log.hasUnsavedEnd) await this.log.saveCursor()
    await this.#savePosition()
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
    if (error !== null && this.#diskFault === null) this.#context.log('error', error.message)
    this.#diskFault = error
  }
}
