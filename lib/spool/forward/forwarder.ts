import type { ProducerError } from '../../index.ts'
import { monotonicMs } from '../borrowed.ts'
import type { Context } from '../context.ts'
import { diskFault } from '../faults.ts'
import { type Place, WINDOW_RECORDS } from '../storage/cursor.ts'
import type { DamageKeeper } from '../storage/damage.ts'
import { type DeadLetters, inFileLoads } from '../storage/dead-letters.ts'
import type { Log } from '../storage/log.ts'
import { READ_BYTES } from '../storage/scan.ts'
import { coalesce, Progress, Watch } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import { PoisonIsolation } from './poison-isolation.ts'
import { type Chunk, endOfChunk, ForwardSession } from './session.ts'

/** The topics that have records to deliver share this much memory for them, within the two limits below. */
const SHARED_WINDOW_BYTES = 32 * 2 ** 20
const MAX_WINDOW_BYTES = 4 * READ_BYTES
const MIN_WINDOW_BYTES = 32 * 1024
const GATHER_RECORDS = 1000
const GATHER_MS = 10
const FIRST_BACKOFF_MS = 50
const MAX_BACKOFF_MS = 5000
/** A normal topic waits at most this long before each read, so it never starves. */
const MAX_YIELD_MS = 250
const YIELD_POLL_MS = 10
/** A high-priority topic that has settled nothing for this long is stuck, and nobody waits for it. */
const STUCK_MS = 1000
/** The producer will take no record again. `INVALID_STATE` is a transactional one's answer. */
const FINAL_CODES = ['CLOSED', 'STOPPED', 'FENCED', 'INVALID_STATE']

/** Delivers one topic's log, from its cursor on. */
export class Forwarder {
  /** Told of every change in the topic's state. */
  readonly watch = new Watch()
  /** What holds the records up, apart from what the producer itself is waiting out. */
  fault: ProducerError | null = null
  /** Why nothing more will be delivered before the next `open`. */
  haltedBy: ProducerError | null = null
  /** The records before this number are settled, and the cursor file says so. */
  readonly saved: Progress
  readonly #context: Context
  readonly #log: Log
  readonly #deadLetters: DeadLetters
  readonly #damage: DamageKeeper
  readonly #isolation: PoisonIsolation
  readonly #isHighPriority: boolean
  readonly #checkpoint: () => Promise<void>
  #session: ForwardSession | null = null
  #running: Promise<void> | null = null
  #isStopping = false
  /** A flush waits for the records before this number, so they must not linger. */
  #flushEnd = 0
  #readEnd = 0
  #progressAtMs = 0
  #backoffMs = FIRST_BACKOFF_MS

  /** `trim` deletes the segments that the cursor has passed. */
  constructor(context: Context, log: Log, deadLetters: DeadLetters, damage: DamageKeeper, trim: () => Promise<void>) {
    this.#context = context
    this.#log = log
    this.#deadLetters = deadLetters
    this.#damage = damage
    this.#isolation = new PoisonIsolation(context, log, this.watch)
    this.#isHighPriority = context.settings.producer.priorityOf(log.topic) === 'high'
    this.saved = new Progress(log.cursor.place.sequence)
    this.#checkpoint = coalesce(async () => {
      const { sequence } = await this.#settle()
      await log.saveCursor()
      await trim()
      this.saved.advanceTo(sequence)
      this.watch.changed()
    })
  }

  get goesFirst(): boolean {
    return this.#readEnd < this.#log.end.sequence && monotonicMs() - this.#progressAtMs < STUCK_MS
  }

  get inFlight(): number {
    return this.#session?.inFlight ?? 0
  }

  /** The log may have grown. */
  wake(): void {
    this.watch.changed()
    if (this.#running !== null || !this.#hasWork()) return
    this.#progressAtMs = monotonicMs()
    this.#context.draining++
    if (this.#isHighPriority) this.#context.urgent.add(this)
    this.#running = inBackground(() => this.#run())
  }

  beginFlush(end: number): void {
    this.#flushEnd = Math.max(this.#flushEnd, end)
    if (this.inFlight > 0) this.#session?.beginFlush()
  }

  /** Sends no more. What is in flight goes on until `finish`. */
  stop(): void {
    this.#isStopping = true
    this.beginFlush(0)
    this.watch.changed()
  }

  /** Takes back what is still in flight, and notes that no crash ended it. */
  async finish(reason: ProducerError): Promise<void> {
    const { cursor } = this.#log
    await this.#running
    await this.#endSession()
    cursor.sentEnd = 0
    cursor.crashes = 0
    this.halt(reason)
  }

  /** Sends no more, and fails the flushes that wait. */
  halt(reason: ProducerError): void {
    this.haltedBy ??= reason
    this.#isStopping = true
    this.saved.end()
    this.watch.changed()
  }

  #hasWork(): boolean {
    return !this.#isStopping && this.haltedBy === null && this.#log.cursor.place.sequence < this.#log.end.sequence
  }

  async #run(): Promise<void> {
    // Every topic that `open` wakes is counted before the first one takes its share of memory.
    await Promise.resolve()
    while (this.#hasWork()) {
      let failure: ProducerError | null
      try {
        this.#session ??= new ForwardSession(this.#context, this.#log, this.fault, () => this.#reported())
        await this.#forward(this.#session)
        failure = this.#session.failure
      } catch (cause) {
        failure = diskFault(`deliver from ${this.#log.folder}`, cause, { topic: this.#log.topic })
      }
      if (failure !== null && !this.#isStopping) await this.#recover(failure)
    }
    this.#context.draining--
    this.#context.urgent.delete(this)
    this.#running = null
    this.#context.room.changed()
  }

  async #recover(failure: ProducerError): Promise<void> {
    this.#hold(failure)
    await this.#endSession()
    this.fault = failure
    if (FINAL_CODES.includes(failure.code)) this.halt(failure)
    else await this.#backOff()
  }

  #hold(fault: ProducerError): void {
    if (fault.code !== this.fault?.code) {
      this.#context.log('warn', `The spool keeps the records of topic ${this.#log.topic} on disk: ${fault.message}`)
    }
    this.fault = fault
  }

  async #backOff(): Promise<void> {
    await this.watch.until(() => this.#isStopping, this.#backoffMs)
    this.#backoffMs = Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS)
  }

  async #endSession(): Promise<void> {
    if (this.#session === null) return
    await this.#session.abort()
    await this.#checkpoint()
    this.#session = null
  }

  #isCutShort(session: ForwardSession): boolean {
    return this.#isStopping || session.failure !== null
  }

  /** Returns when all is settled, or the session has failed, or the spool is closing. */
  async #forward(session: ForwardSession): Promise<void> {
    const log = this.#log
    const { cursor } = log
    const until = (holds: () => boolean) => this.watch.until(() => this.#isCutShort(session) || holds())
    let hadReadAll = false
    for (let { place } = cursor; ; ) {
      const { sequence } = place
      const isPassed = () => this.saved.value >= sequence
      const recordsLeft = () => WINDOW_RECORDS - (sequence - cursor.place.sequence)
      const hasRoom = () => recordsLeft() >= WINDOW_RECORDS / 4 && session.loadedBytes < this.#windowBytes()
      this.#readEnd = sequence
      await until(() => sequence < log.end.sequence || isPassed())
      if (!hasRoom()) session.beginFlush()
      await until(hasRoom)
      if (sequence >= log.end.sequence) return
      if (hadReadAll) await this.#gather(session, sequence)
      await this.#yieldToHighPriority()
      if (this.#isCutShort(session)) return

      const end = log.end.sequence
      const piece = await log.read(
        place,
        Math.ceil(this.#windowBytes() / 4),
        Math.min(recordsLeft(), WINDOW_RECORDS / 4),
      )
      place = piece.next
      hadReadAll = place.sequence >= end
      if ('loss' in piece) {
        session.beginFlush()
        await until(isPassed)
        if (this.#isCutShort(session)) return
        await log.turns.run(() => log.ensureFolder())
        await this.#damage.keep(piece.loss)
        const { settledAhead } = cursor
        cursor.moveTo(place)
        this.#context.pending -= piece.loss.records - (settledAhead - cursor.settledAhead)
        await this.#checkpoint()
      } else {
        const chunk = { segment: piece.segment, run: piece.run, firstSequence: sequence }
        session.add(chunk)
        await this.#sendChunk(session, chunk)
        if (session.inFlight === 0 || session.refused.size > 0) this.#checkpoint()
        if (sequence < this.#flushEnd) session.beginFlush()
      }
    }
  }

  async #sendChunk(session: ForwardSession, chunk: Chunk): Promise<void> {
    const { cursor } = this.#log
    const isolation = this.#isolation
    const waiting: number[] = []
    for (let sequence = chunk.firstSequence; sequence < endOfChunk(chunk); sequence++) {
      if (!cursor.isSettled(sequence)) waiting.push(sequence)
    }
    while (waiting.length > 0 && waiting[0] < isolation.end && !this.#isCutShort(session)) {
      waiting.unshift(...(await this.#replay(session, chunk, waiting.splice(0, isolation.stepRecords))))
    }
    if (waiting.length === 0 || this.#isCutShort(session)) return
    cursor.sentEnd = endOfChunk(chunk)
    await this.#log.saveCursor()
    for (let index = 0; index < waiting.length && !this.#isCutShort(session); ) {
      try {
        const hasRoom = session.send(chunk, waiting[index])
        index++
        if (!hasRoom) await this.#awaitProducer(session)
      } catch (error) {
        await this.#awaitAdmission(session, error as ProducerError)
      }
    }
  }

  /** Sends one step of the suspects, and waits for it. Gives those that the producer did not take. */
  async #replay(session: ForwardSession, chunk: Chunk, sequences: number[]): Promise<number[]> {
    const { cursor } = this.#log
    const { poisonError } = this.#isolation
    let sent = 0
    let refusal: ProducerError | null = null
    if (poisonError !== null) {
      session.refuse(sequences[sent++], poisonError)
    } else {
      await this.#isolation.prepare(() => this.#isCutShort(session))
      cursor.sentEnd = sequences[sequences.length - 1] + 1
      await this.#isolation.run(sequences.length === 1, {
        send() {
          try {
            for (; sent < sequences.length; sent++) session.send(chunk, sequences[sent])
          } catch (error) {
            refusal = error as ProducerError
          }
          session.beginFlush()
        },
        isOver: () => this.#isCutShort(session) || (session.inFlight === 0 && (sent > 0 || refusal !== null)),
      })
    }
    await this.watch.until(() => this.#isCutShort(session) || session.inFlight === 0)
    await this.#checkpoint()
    if (refusal !== null) await this.#awaitAdmission(session, refusal)
    return sequences.slice(sent)
  }

  async #awaitProducer(session: ForwardSession): Promise<void> {
    let isDrained = false
    session.drained().then(() => {
      isDrained = true
      this.watch.changed()
    })
    await this.watch.until(() => isDrained || this.#isCutShort(session))
  }

  /** A record that was refused at the call is not in the producer, so offering it again keeps the order. */
  async #awaitAdmission(session: ForwardSession, error: ProducerError): Promise<void> {
    if (error.code !== 'BUFFER_FULL' && error.code !== 'OFFLINE') throw error
    this.#hold(error)
    session.beginFlush()
    await this.#backOff()
  }

  /** Each read costs a save of the cursor too, so a trickle is gathered while earlier records await their answer. */
  #gather(session: ForwardSession, sequence: number): Promise<void> {
    const isWorthReading = () => session.inFlight === 0 || this.#log.end.sequence - sequence >= GATHER_RECORDS
    const isUrgent = () => this.#isHighPriority || sequence < this.#flushEnd || this.#isCutShort(session)
    return this.watch.until(() => isWorthReading() || isUrgent(), GATHER_MS)
  }

  async #yieldToHighPriority(): Promise<void> {
    const mustWait = () => !this.#isHighPriority && [...this.#context.urgent].some(({ goesFirst }) => goesFirst)
    for (let waitedMs = 0; waitedMs < MAX_YIELD_MS && mustWait(); waitedMs += YIELD_POLL_MS) {
      await this.watch.until(() => this.#isStopping, YIELD_POLL_MS)
    }
  }

  #windowBytes(): number {
    return Math.max(MIN_WINDOW_BYTES, Math.min(SHARED_WINDOW_BYTES / this.#context.draining, MAX_WINDOW_BYTES))
  }

  #reported(): void {
    if (this.#session?.failure === null) {
      this.fault = null
      this.#backoffMs = FIRST_BACKOFF_MS
      this.#progressAtMs = monotonicMs()
    }
    this.watch.changed()
    inBackground(this.#checkpoint)
  }

  /** Sets aside what was refused, and moves the cursor. Gives its place. */
  async #settle(): Promise<Place> {
    const { cursor } = this.#log
    const session = this.#session
    if (session !== null && session.refused.size > 0) await this.#setAside(session)
    session?.advance()
    this.watch.changed()
    return cursor.place
  }

  async #setAside(session: ForwardSession): Promise<void> {
    const context = this.#context
    const { cursor, folder, topic } = this.#log
    const refused = [...session.refused].sort(([one], [other]) => one - other)
    session.refused.clear()
    try {
      await this.#log.turns.run(() => this.#log.ensureFolder())
      for (const chunk of inFileLoads(refused)) {
        const added = await this.#deadLetters.add(chunk.map(([, record]) => record))
        for (const [sequence] of chunk) cursor.settle(sequence)
        cursor.crashes = 0
        context.pending -= chunk.length
        if (added.length === 0) continue
        // Saved first, so that a handler that ends the process does not meet the record again.
        await this.#log.saveCursor()
        context.log('error', `The spool set aside ${added.length} records of topic ${topic}: ${added[0].error.message}`)
        for (const record of added)
          context.tell('onRejected', () => context.settings.onRejected?.(record, record.error))
      }
    } catch (cause) {
      session.failure ??= diskFault(`set records aside in ${folder}`, cause, { topic })
    }
  }
}
