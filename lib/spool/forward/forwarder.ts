import type { ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault } from '../faults.ts'
import { WINDOW_RECORDS } from '../storage/cursor.ts'
import { type DeadLetters, inFileLoads } from '../storage/dead-letters.ts'
import type { Chunk, Log } from '../storage/log.ts'
import { coalesce, Progress, Watch } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import { PoisonIsolation } from './poison-isolation.ts'
import type { ForwardScheduler } from './scheduler.ts'
import { ForwardSession } from './session.ts'

/** Each read also costs a save of the cursor. So while answers are awaited, a trickle may gather up to these limits. */
const GATHER_RECORDS = 1000
const GATHER_MS = 10
const FIRST_BACKOFF_MS = 50
const MAX_BACKOFF_MS = 5000
/** A normal topic waits at most this long for high-priority ones before each read, so it never starves. */
const MAX_YIELD_MS = 250
const YIELD_POLL_MS = 10
/** A high-priority topic that has settled nothing for this long is stuck, and nobody waits for it. */
const STUCK_MS = 1000
/** With these codes the producer will never take a record again. A transactional one answers `INVALID_STATE`. */
const FINAL_CODES = ['CLOSED', 'STOPPED', 'FENCED', 'INVALID_STATE']

/** Delivers one topic's log from its cursor on. After a failure it backs off, and starts a new session there. */
export class Forwarder {
  readonly isHighPriority: boolean
  /** What holds the records up, apart from what the producer itself is retrying. */
  fault: ProducerError | null = null
  readonly #context: Context
  readonly #scheduler: ForwardScheduler
  readonly #log: Log
  readonly #deadLetters: DeadLetters
  readonly #isolation: PoisonIsolation
  /** The records before this number are settled, and the cursor file says so. */
  readonly #saved: Progress
  /** Sets aside what was refused, moves and saves the cursor, and deletes the segments that it has passed. */
  readonly #checkpoint: () => Promise<void>
  /** Ends a pause when the spool closes. */
  readonly #stopping: Watch
  #isStopping = false
  /** Why nothing more will be delivered before the next `open`. */
  #haltedBy: ProducerError | null = null
  #session: ForwardSession | null = null
  #running: Promise<void> | null = null
  /** A flush waits for the records before this number, so they must not linger. */
  #flushEnd = 0
  #readEnd = 0
  #progressAtMs = 0
  #backoffMs = FIRST_BACKOFF_MS

  constructor(
    context: Context,
    scheduler: ForwardScheduler,
    log: Log,
    letters: DeadLetters,
    trim: () => Promise<void>,
  ) {
    this.#context = context
    this.#scheduler = scheduler
    this.#log = log
    this.#deadLetters = letters
    this.#isolation = new PoisonIsolation(context, log, scheduler.replays)
    this.isHighPriority = context.settings.producer.priorityOf(log.topic) === 'high'
    this.#saved = new Progress(log.cursor.place.sequence)
    this.#stopping = new Watch(context.clock)
    this.#checkpoint = coalesce(async () => {
      const session = this.#session
      if (session !== null && session.refused.size > 0) await this.#setAside(session)
      session?.advance()
      session?.watch.changed()
      const { sequence } = log.cursor.place
      await log.saveCursor()
      await trim()
      this.#saved.advanceTo(sequence)
      this.#session?.watch.changed()
    })
  }

  get isCatchingUp(): boolean {
    return this.#readEnd < this.#log.end.sequence && this.#context.clock.monotonicMs() - this.#progressAtMs < STUCK_MS
  }

  get inFlight(): number {
    return this.#session?.inFlight ?? 0
  }

  /** Call it when the log may have grown. */
  wake(): void {
    this.#session?.watch.changed()
    if (this.#running !== null || !this.#hasWork()) return
    this.#progressAtMs = this.#context.clock.monotonicMs()
    this.#scheduler.started(this)
    this.#running = inBackground(() => this.#run())
  }

  /** Keeps the records before `end` from lingering in the producer. */
  beginFlush(end: number): void {
    this.#flushEnd = Math.max(this.#flushEnd, end)
    if (this.inFlight > 0) this.#session?.beginFlush()
  }

  /** Waits for the records before `end` to be settled. Returns false if `signal` aborts first, and throws on a halt. */
  async settled(end: number, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.#haltedBy === null) await this.#saved.until(end, signal)
    if (this.#saved.value < end && this.#haltedBy !== null) throw this.#haltedBy
    return this.#saved.value >= end
  }

  /** Sends no more. What is in flight goes on until `finish`. */
  stop(): void {
    this.#isStopping = true
    this.#session?.stop()
    this.#stopping.changed()
  }

  /** Sends no more, and fails the flushes that wait. */
  halt(reason: ProducerError): void {
    this.#haltedBy ??= reason
    this.#saved.wakeAll()
    this.stop()
  }

  /** Takes back what is still in flight, and notes in the cursor that there was no crash. */
  async finish(reason: ProducerError): Promise<void> {
    await this.#running
    await this.#endSession()
    this.#isolation.suspect(0)
    this.#isolation.forgetCrashes()
    this.halt(reason)
  }

  #hasWork(): boolean {
    return !this.#isStopping && this.#log.cursor.place.sequence < this.#log.end.sequence
  }

  async #run(): Promise<void> {
    // This lets `open` wake every topic before the first one takes its share of memory.
    await Promise.resolve()
    while (this.#hasWork()) {
      let failure: ProducerError | null
      try {
        this.#session ??= new ForwardSession(this.#context, this.#log, this.fault, (count) => this.#reported(count))
        await this.#forward(this.#session)
        failure = this.#session.failure
      } catch (cause) {
        failure = diskFault(`deliver from ${this.#log.folder}`, cause, { topic: this.#log.topic })
      }
      if (failure === null || this.#isStopping) continue
      this.#noteFault(failure)
      await this.#endSession()
      // The session's last reports may have cleared it.
      this.fault = failure
      if (FINAL_CODES.includes(failure.code)) this.halt(failure)
      else await this.#backOff()
    }
    this.#scheduler.ended(this)
    this.#running = null
    this.#context.usage.room.changed()
  }

  /** Reads and sends until all is settled, or the session is cut short. */
  async #forward(session: ForwardSession): Promise<void> {
    const log = this.#log
    const { cursor } = log
    let hadReadAll = false
    for (let { place } = cursor; ; ) {
      const { sequence } = place
      const isSaved = () => this.#saved.value >= sequence
      const recordsLeft = () => WINDOW_RECORDS - (sequence - cursor.place.sequence)
      const hasRoom = () => recordsLeft() >= WINDOW_RECORDS / 4 && session.loadedBytes < this.#scheduler.windowBytes
      const isUrgent = () => this.isHighPriority || sequence < this.#flushEnd
      const isWorthReading = () => session.inFlight === 0 || log.end.sequence - sequence >= GATHER_RECORDS
      this.#readEnd = sequence
      await session.until(() => sequence < log.end.sequence || isSaved())
      if (!hasRoom()) session.beginFlush()
      await session.until(hasRoom)
      if (sequence >= log.end.sequence) return
      if (hadReadAll) await session.until(() => isWorthReading() || isUrgent(), GATHER_MS)
      for (let waitedMs = 0; waitedMs < MAX_YIELD_MS && this.#scheduler.mustYield(this); waitedMs += YIELD_POLL_MS) {
        await this.#pause(YIELD_POLL_MS)
      }
      if (session.isCutShort) return

      const end = log.end.sequence
      const maxCount = Math.min(recordsLeft(), WINDOW_RECORDS / 4)
      const piece = await log.read(place, Math.ceil(this.#scheduler.windowBytes / 4), maxCount)
      place = piece.next
      hadReadAll = place.sequence >= end
      if ('loss' in piece) {
        // The cursor may jump over the loss only once everything before it is settled.
        session.beginFlush()
        await session.until(isSaved)
        if (session.isCutShort) return
        await log.turns.run(() => log.ensureFolder())
        await log.damage.keep(piece.loss)
        cursor.moveTo(place)
        await this.#checkpoint()
      } else {
        await this.#send(session, piece)
        if (session.inFlight === 0 || session.refused.size > 0) this.#checkpoint()
        if (sequence < this.#flushEnd) session.beginFlush()
      }
    }
  }

  async #send(session: ForwardSession, chunk: Chunk): Promise<void> {
    const waiting = session.add(chunk)
    while (waiting.length > 0 && waiting[0] < this.#isolation.end && !session.isCutShort) {
      const refusal = await this.#isolation.replay(session, waiting)
      await session.until(() => session.inFlight === 0)
      await this.#checkpoint()
      if (refusal !== null) await this.#awaitAdmission(session, refusal)
    }
    if (waiting.length === 0 || session.isCutShort) return
    this.#isolation.suspect(chunk.next.sequence)
    await this.#log.saveCursor()
    for (let index = 0; index < waiting.length && !session.isCutShort; ) {
      try {
        const hasRoom = session.send(waiting[index])
        index++
        if (!hasRoom) await session.drained()
      } catch (error) {
        await this.#awaitAdmission(session, error as ProducerError)
      }
    }
  }

  /** A record that was refused at the call is not in the producer, so offering it again keeps the order. */
  async #awaitAdmission(session: ForwardSession, error: ProducerError): Promise<void> {
    if (error.code !== 'BUFFER_FULL' && error.code !== 'OFFLINE') throw error
    this.#noteFault(error)
    session.beginFlush()
    await this.#backOff()
  }

  #reported(delivered: number): void {
    this.#scheduler.delivered(delivered)
    if (this.#session?.failure === null) {
      this.fault = null
      this.#backoffMs = FIRST_BACKOFF_MS
      this.#progressAtMs = this.#context.clock.monotonicMs()
    }
    this.#session?.watch.changed()
    inBackground(this.#checkpoint)
  }

  async #setAside(session: ForwardSession): Promise<void> {
    const context = this.#context
    const { cursor, folder, topic } = this.#log
    const refused = [...session.refused].sort(([one], [other]) => one - other)
    session.refused.clear()
    try {
      await this.#log.turns.run(() => this.#log.ensureFolder())
      for (const load of inFileLoads(refused)) {
        const added = await this.#deadLetters.add(load.map(([, record]) => record))
        for (const [sequence] of load) cursor.settle(sequence)
        this.#isolation.forgetCrashes()
        if (added.length === 0) continue
        // The cursor is saved first, so that a handler that ends the process does not meet the record again.
        await this.#log.saveCursor()
        context.log('error', `The spool set aside ${added.length} records of topic ${topic}: ${added[0].error.message}`)
        for (const each of added) context.tell('onRejected', () => context.settings.onRejected?.(each, each.error))
      }
    } catch (cause) {
      session.failure ??= diskFault(`set records aside in ${folder}`, cause, { topic })
    }
  }

  async #endSession(): Promise<void> {
    if (this.#session === null) return
    await this.#session.abort()
    await this.#checkpoint()
    this.#session = null
  }

  #noteFault(fault: ProducerError): void {
    const message = `The spool keeps the records of topic ${this.#log.topic} on disk: ${fault.message}`
    if (fault.code !== this.fault?.code) this.#context.log('warn', message)
    this.fault = fault
  }

  async #backOff(): Promise<void> {
    await this.#pause(this.#backoffMs)
    this.#backoffMs = Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS)
  }

  #pause(delayMs: number): Promise<void> {
    return this.#stopping.until(() => this.#isStopping, delayMs)
  }
}
