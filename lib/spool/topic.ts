import type { FaultStats, ProducerError } from '../index.ts'
import type { Context } from './context.ts'
import { diskFault } from './faults.ts'
import { Forwarder } from './forward/forwarder.ts'
import { Appender } from './storage/appender.ts'
import { DamageKeeper } from './storage/damage.ts'
import { DeadLetters } from './storage/dead-letters.ts'
import { Log } from './storage/log.ts'
import type { RecoveryScan } from './storage/recovery-scan.ts'
import type { SpoolTopicStats } from './types.ts'

/** After this many calls of `tidy` without a record, a topic gives up its files and is forgotten. */
const IDLE_TICKS = 10

/** Everything that the spool has for one topic. */
export class SpoolTopic {
  readonly log: Log
  readonly appender: Appender
  readonly deadLetters: DeadLetters
  readonly forwarder: Forwarder
  readonly #context: Context
  readonly #damage: DamageKeeper
  /** The last failure to add or delete a file, until one succeeds. */
  #diskFault: ProducerError | null = null
  #idleTicks = 0
  #isTidying = false

  /** `lostWrites` hears of records that came by `write` and did not reach the disk. */
  constructor(context: Context, found: RecoveryScan, lostWrites: (error: ProducerError, count: number) => void) {
    this.#context = context
    this.log = new Log(context, found)
    this.#damage = new DamageKeeper(context, found)
    this.deadLetters = new DeadLetters(context, found, this.#damage)
    this.forwarder = new Forwarder(context, this.log, this.deadLetters, this.#damage, () =>
      this.#trim(context.isCrowded),
    )
    this.appender = new Appender(context, this.log, {
      synced: () => {
        this.#diskFault = null
        this.#idleTicks = 0
        this.forwarder.wake()
      },
      failed: (error, unwatched) => {
        this.#noteDiskFault(error)
        if (unwatched > 0) lostWrites(error, unwatched)
      },
    })
    context.pending += this.#pending
  }

  /** Whether it has nothing on disk or on the way there, and can be forgotten. */
  get isVacant(): boolean {
    return this.#idleTicks >= IDLE_TICKS && !this.#isTidying && !this.log.isOnDisk && this.#isCaughtUp
  }

  /** `inProducer` is what the producer says of the topic. */
  stats(inProducer: FaultStats | null): SpoolTopicStats {
    const own = this.#context.claim.lost ?? this.forwarder.fault ?? this.#diskFault
    const held = this.forwarder.inFlight > 0 && this.#context.claim.lost === null ? inProducer : null
    return {
      pending: this.#pending,
      rejected: this.deadLetters.count,
      damaged: this.#damage.count,
      bytes: this.log.bytes + this.appender.unsyncedBytes + this.deadLetters.bytes,
      fault: held ?? (own && { code: own.code, kafkaCode: own.kafkaCode ?? null, message: own.message }),
    }
  }

  /** Called once a second. Noting the log's end keeps the next `open` from having to read up to it. */
  async tidy(): Promise<void> {
    if (this.#isTidying) return
    this.#isTidying = true
    if (this.log.hasUnsavedEnd) await this.log.saveCursor()
    const isIdle = ++this.#idleTicks >= IDLE_TICKS
    await this.#trim(isIdle || this.#context.isCrowded, isIdle)
    this.#isTidying = false
  }

  /** Call it once nothing is being appended. */
  async close(reason: ProducerError): Promise<void> {
    await this.forwarder.finish(reason)
    if (this.#context.claim.lost !== null) return
    await this.#trim(true, true)
    await this.log.saveCursor({ durably: true })
  }

  get #pending(): number {
    const { cursor, end } = this.log
    return end.sequence - cursor.place.sequence - cursor.settledAhead
  }

  get #isCaughtUp(): boolean {
    return this.log.cursor.place.sequence === this.appender.nextSequence
  }

  /** Deletes the spent segments: with `eagerly` the one being written too, and with `wholly` a folder left empty. */
  async #trim(eagerly: boolean, wholly = false): Promise<void> {
    const { log, appender } = this
    if (eagerly && this.#isCaughtUp) appender.seal()
    const spent = () => log.spentSegments(appender.writtenSegment)
    if (!wholly && spent().length === 0) return
    await log.turns.run(async () => {
      try {
        await appender.repair()
        await log.removeSegments(spent())
        if (log.isOnDisk) await log.ensureFolder()
        const isEmpty = log.segments.length + this.deadLetters.files.length + this.#damage.count === 0
        if (wholly && isEmpty && log.isOnDisk && this.#isCaughtUp) await log.removeFolder()
      } catch (cause) {
        this.#noteDiskFault(diskFault(`delete delivered records in ${log.folder}`, cause))
      }
    })
  }

  #noteDiskFault(error: ProducerError): void {
    if (this.#diskFault === null) this.#context.log('error', error.message)
    this.#diskFault = error
  }
}
