import type { FaultStats, ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault } from '../faults.ts'
import type { Place } from '../storage/cursor.ts'
import type { Loss } from '../storage/damage.ts'
import { type DeadLetters, inFileLoads } from '../storage/dead-letters.ts'
import type { Log } from '../storage/log.ts'
import type { Chunk } from '../storage/read.ts'
import { Progress, Semaphore } from '../tasks.ts'
import type { Drop, RejectedRecord } from '../types.ts'
import { PoisonIsolation } from './poison-isolation.ts'
import type { ForwardScheduler } from './scheduler.ts'

/** A topic that has settled nothing for this long is stuck. */
export const STUCK_MS = 1000
/** Before a drop, records that are on their way get this long to arrive, so that they are not called dropped. */
export const GRACE_MS = 1000
/** Records that are too old are taken back from a producer that names no fault, once it has been this quiet. */
const SILENT_MS = 30_000
export const FIRST_BACKOFF_MS = 50
export const MAX_BACKOFF_MS = 5000

/** Whether the producer will never take a record again. */
export function isFinal({ code }: ProducerError, { settings }: Context): boolean {
  return ['CLOSED', 'FENCED'].includes(code) || ['closed', 'stopped'].includes(settings.producer.state)
}

/** What a forwarder needs of its topic. */
export interface TopicParts {
  readonly log: Log
  readonly deadLetters: DeadLetters
  /** Deletes the segments that the cursor has passed. */
  trim(): Promise<void>
}

/** Moves one topic's cursor: past what Kafka has, what is set aside, and what is dropped. A subclass does the sending. */
export abstract class Forwarder {
  readonly isHighPriority: boolean
  /** What holds the records up, apart from what the producer itself is retrying. */
  fault: ProducerError | null = null
  protected readonly context: Context
  protected readonly scheduler: ForwardScheduler
  protected readonly log: Log
  protected readonly isolation: PoisonIsolation
  readonly #parts: TopicParts
  /** The records before this number are settled, and the cursor file says so. */
  readonly #saved: Progress
  readonly #interruptions = new Semaphore()
  #pendingInterruptions = 0
  #isStopping = false
  /** Why nothing more will be delivered before the next `open`. */
  #haltedBy: ProducerError | null = null
  #progressAtMs = Number.NEGATIVE_INFINITY

  constructor(context: Context, scheduler: ForwardScheduler, parts: TopicParts) {
    const { log } = parts
    this.context = context
    this.scheduler = scheduler
    this.log = log
    this.#parts = parts
    this.isolation = new PoisonIsolation(context, log, scheduler.replays)
    this.isHighPriority = context.settings.producer.priorityOf(log.topic) === 'high'
    this.#saved = new Progress(log.cursor.place.sequence)
  }

  /** Records that the producer has taken, and whose result is not known. */
  abstract get inFlight(): number

  /** Call it when the log may have grown. */
  abstract wake(): void

  /** Keeps the records before `end` from lingering in the producer. */
  abstract beginFlush(end: number): void

  /** Has the sending notice that `maySend` is false. */
  protected abstract cutShort(): void

  /** Resolves once nothing is being read or sent. What is in flight gets `graceMs`, and is then taken back. */
  protected abstract takeBack(graceMs: number): Promise<void>

  /** Whether Kafka has taken some of its records just lately. */
  get isFlowing(): boolean {
    return this.context.clock.monotonicMs() - this.#progressAtMs < STUCK_MS
  }

  get isHalted(): boolean {
    return this.#haltedBy !== null
  }

  /** For how long it has had records to deliver and settled none. */
  get quietMs(): number {
    if (!this.log.hasPending) return 0
    return this.context.clock.monotonicMs() - Math.max(this.#progressAtMs, this.log.backlogSinceMs)
  }

  /** Waits for the records before `end` to be settled. Returns false if `signal` aborts first, and throws on a halt. */
  async settled(end: number, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.#haltedBy === null) await this.#saved.until(end, signal)
    if (this.#saved.value < end && this.#haltedBy !== null) throw this.#haltedBy
    return this.#saved.value >= end
  }

  /** Drops the waiting records before `place`. Returns their number. */
  dropBefore(place: Place, reason: Drop['reason']): Promise<number> {
    return this.interrupt(() => this.#drop(place, reason))
  }

  /** Called once a second. `faultOf` gives what holds a topic up in the producer. It never rejects. */
  async review(faultOf: (topic: string) => FaultStats | null): Promise<void> {
    const { log } = this
    if (!this.maySend || !this.isExpired(log.oldestAtMs)) return
    // Records that are really on their way are left to arrive. The next read drops the old ones behind them.
    if (this.inFlight > 0 && this.quietMs < SILENT_MS && faultOf(log.topic) === null) return
    await this.interrupt(() => this.dropExpired()).catch((cause) => {
      this.noteFault(diskFault(`drop old records in ${log.folder}`, cause, { topic: log.topic }))
    })
  }

  /** Sends no more. What is in flight goes on until `finish`. */
  stop(): void {
    this.#isStopping = true
    this.cutShort()
  }

  /** Sends no more, and fails the flushes that wait. */
  halt(reason: ProducerError): void {
    this.#haltedBy ??= reason
    this.#saved.wakeAll()
    this.stop()
  }

  /** Takes back what is still in flight, and notes in the cursor that there was no crash. */
  async finish(reason: ProducerError): Promise<void> {
    await this.#interruptions.run(() => this.takeBack(0))
    this.isolation.acquitAll()
    this.halt(reason)
  }

  protected get maySend(): boolean {
    return !this.#isStopping && this.#pendingInterruptions === 0
  }

  protected get savedEnd(): number {
    return this.#saved.value
  }

  /** Runs `task` while nothing is being read or sent. */
  protected async interrupt<Result>(task: () => Promise<Result>): Promise<Result> {
    this.#pendingInterruptions++
    this.cutShort()
    try {
      return await this.#interruptions.run(async () => {
        await this.takeBack(this.isFlowing || this.quietMs < STUCK_MS ? GRACE_MS : 0)
        return task()
      })
    } finally {
      this.#pendingInterruptions--
      this.wake()
    }
  }

  protected noteProgress(): void {
    this.fault = null
    this.#progressAtMs = this.context.clock.monotonicMs()
  }

  protected noteFault(fault: ProducerError): void {
    const message = `The spool keeps the records of topic ${this.log.topic} on disk: ${fault.message}`
    if (fault.code !== this.fault?.code) this.context.log('warn', message, { ...fault, topic: this.log.topic })
    this.fault = fault
  }

  /** Saves the cursor, deletes the segments that it has passed, and lets the flushes go that waited for that. */
  protected async saveProgress(): Promise<void> {
    const { sequence } = this.log.cursor.place
    this.isolation.review()
    await this.log.saveCursor()
    await this.announceProgress(sequence)
  }

  /** The cursor file must have this place already. */
  protected async announceProgress(sequence = this.log.cursor.place.sequence): Promise<void> {
    await this.#parts.trim()
    if (sequence > this.#saved.value) this.#saved.advanceTo(sequence)
    this.context.usage.room.changed()
  }

  /** The numbers of the chunk's records that have yet to be sent. */
  protected unsettledIn({ firstSequence, next }: Chunk): number[] {
    const unsettled: number[] = []
    for (let sequence = firstSequence; sequence < next.sequence; sequence++) {
      if (!this.log.cursor.isSettled(sequence)) unsettled.push(sequence)
    }
    return unsettled
  }

  protected isExpired(appendedAtMs: number | null): boolean {
    const { clock, settings } = this.context
    return appendedAtMs !== null && clock.wallMs() - appendedAtMs > settings.maxAgeMs
  }

  /** Nothing may be in flight. */
  protected async dropExpired(): Promise<void> {
    await this.#drop(await this.log.findFirst((appendedAtMs) => !this.isExpired(appendedAtMs)), 'age')
  }

  /** Everything before the loss must be settled. */
  protected async passLoss(loss: Loss, next: Place): Promise<void> {
    const { log } = this
    await log.turns.run(() => log.ensureFolder())
    await log.damage.keep(loss)
    if (next.sequence >= log.cursor.place.sequence) log.cursor.moveTo(next)
  }

  /** Moves records to the set-aside files, and marks them as settled. */
  protected async setAside(refused: [sequence: number, record: RejectedRecord][]): Promise<void> {
    const { context, log } = this
    await log.turns.run(() => log.ensureFolder())
    for (const load of inFileLoads(refused)) {
      const added = await this.#parts.deadLetters.add(load.map(([, record]) => record))
      for (const [sequence] of load) if (sequence >= log.cursor.place.sequence) log.cursor.settle(sequence)
      this.isolation.forgetCrashes()
      if (added.length === 0) continue
      // The cursor is saved first, so that a handler that ends the process does not meet the record again.
      await log.saveCursor()
      context.log(
        'error',
        `The spool set aside ${added.length} records of topic ${log.topic}: ${added[0].error.message}`,
        added[0].error,
      )
      for (const each of added) context.tell('onRejected', () => context.settings.onRejected?.(each, each.error))
    }
  }

  /** The cursor is synced before the report, or a power cut could bring back records that were called dropped. */
  async #drop(place: Place, reason: Drop['reason']): Promise<number> {
    const { log } = this
    if (place.sequence <= log.cursor.place.sequence) return 0
    const records = log.cursor.pendingBefore(log.end)
    log.cursor.moveTo(place)
    const dropped = records - log.cursor.pendingBefore(log.end)
    this.isolation.forgetCrashes()
    await log.saveCursor({ durably: true })
    this.context.drops.report({ topic: log.topic, records: dropped, reason })
    await log.findOldest()
    await this.saveProgress()
    return dropped
  }
}
