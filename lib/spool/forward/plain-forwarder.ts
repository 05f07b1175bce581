import { type FaultStats, ProducerError } from '../../index.ts'
import { diskFault } from '../faults.ts'
import { WINDOW_RECORDS } from '../storage/cursor.ts'
import type { Chunk, Piece } from '../storage/read.ts'
import { coalesce, Watch } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import { FIRST_BACKOFF_MS, Forwarder, isFinal, MAX_BACKOFF_MS, STUCK_MS } from './forwarder.ts'
import { appendTimeIn } from './records.ts'
import { ForwardSession } from './session.ts'

/** Each read also costs a save of the cursor. So while answers are awaited, a trickle may gather up to these limits. */
const GATHER_RECORDS = 1000
const GATHER_MS = 10
/** A normal topic waits at most this long for high-priority ones before each read, so it never starves. */
const MAX_YIELD_MS = 250
const YIELD_POLL_MS = 10
/** Stuck topics that cannot all be in memory take turns of this length. */
const STUCK_TURN_MS = 10_000

/** Delivers one topic's log at least once. After a failure it backs off, and starts a new session at the cursor. */
export class PlainForwarder extends Forwarder {
  /** Ends a pause when the sending is cut short. */
  readonly #pauses = new Watch(this.context.clock)
  #session: ForwardSession | null = null
  #running: Promise<void> | null = null
  /** A flush waits for the records before this number, so they must not linger. */
  #flushEnd = 0
  #readEnd = 0
  #backoffMs = FIRST_BACKOFF_MS
  /** It has had to give up its memory, and has delivered nothing since. */
  #isEvicted = false

  /** Sets aside what was refused, moves and saves the cursor, and deletes the segments that it has passed. */
  readonly #checkpoint = coalesce(async () => {
    const session = this.#session
    if (session !== null && session.refused.size > 0) await this.#setAside(session)
    session?.advance()
    session?.watch.changed()
    await this.saveProgress()
    this.#session?.watch.changed()
  })

  /** Nobody waits for a high-priority topic that is stuck. */
  get isCatchingUp(): boolean {
    return this.#readEnd < this.log.end.sequence && this.quietMs < STUCK_MS
  }

  get inFlight(): number {
    return this.#session?.inFlight ?? 0
  }

  wake(): void {
    this.#session?.watch.changed()
    if (this.#running !== null || !this.#hasWork()) return
    this.scheduler.started(this)
    this.#running = inBackground(() => this.#run())
  }

  beginFlush(end: number): void {
    this.#flushEnd = Math.max(this.#flushEnd, end)
    if (this.inFlight > 0) this.#session?.beginFlush()
  }

  /** A stuck topic also gives up its memory here, if others wait for some. In an outage they could not use it. */
  override async review(faultOf: (topic: string) => FaultStats | null): Promise<void> {
    await super.review(faultOf)
    const { clock, settings } = this.context
    const { wantedBy } = this.scheduler.memory
    const session = this.#session
    if (wantedBy === null || session === null || session.loadedBytes === 0 || !this.maySend) return
    this.beginFlush(0)
    const heldMs = Math.min(this.quietMs, clock.monotonicMs() - session.loadedAtMs)
    if (heldMs < (wantedBy === 'fresh' ? STUCK_MS : STUCK_TURN_MS) || settings.producer.state === 'offline') return
    const { code, message, kafkaCode } = faultOf(this.log.topic) ?? this.fault ?? {}
    if (code === undefined) return
    this.#isEvicted = true
    await this.interrupt(async () => {
      this.fault = new ProducerError(code, message as string, kafkaCode ? { kafkaCode } : {})
    })
  }

  protected cutShort(): void {
    this.#session?.stop()
    this.#pauses.changed()
  }

  protected async takeBack(graceMs: number): Promise<void> {
    await this.#running
    if (graceMs > 0 && this.inFlight > 0 && this.context.settings.producer.state !== 'offline') {
      this.beginFlush(0)
      await this.#session?.watch.until(() => this.inFlight === 0, graceMs)
    }
    await this.#endSession()
  }

  #hasWork(): boolean {
    return this.maySend && this.log.hasPending
  }

  async #run(): Promise<void> {
    // This lets `open` wake every topic before the first one takes its share of memory.
    await Promise.resolve()
    while (this.#hasWork()) {
      let failure: ProducerError | null
      try {
        this.#session ??= new ForwardSession(this.context, this.log, this.scheduler.memory, (count) =>
          this.#reported(count),
        )
        await this.#forward(this.#session)
        failure = this.#session.failure
      } catch (cause) {
        failure = diskFault(`deliver from ${this.log.folder}`, cause, { topic: this.log.topic })
      }
      if (failure === null || !this.maySend) continue
      this.noteFault(failure)
      await this.#endSession()
      // The session's last reports may have cleared it.
      this.fault = failure
      if (isFinal(failure, this.context)) this.halt(failure)
      else await this.#backOff()
    }
    this.scheduler.ended(this)
    this.#running = null
    this.context.usage.room.changed()
  }

  /** Reads and sends until all is settled, or the session is cut short. */
  async #forward(session: ForwardSession): Promise<void> {
    const log = this.log
    const { cursor } = log
    let hadReadAll = false
    for (let { place } = cursor; ; ) {
      const { sequence } = place
      const isSaved = () => this.savedEnd >= sequence
      const recordsLeft = () => WINDOW_RECORDS - (sequence - cursor.place.sequence)
      const hasRoom = () => recordsLeft() >= WINDOW_RECORDS / 4 && session.loadedBytes < this.scheduler.windowBytes
      const isUrgent = () => this.isHighPriority || sequence < this.#flushEnd
      const isWorthReading = () => session.inFlight === 0 || log.end.sequence - sequence >= GATHER_RECORDS
      this.#readEnd = sequence
      await session.until(() => sequence < log.end.sequence || isSaved())
      if (!hasRoom()) session.beginFlush()
      await session.until(hasRoom)
      if (sequence >= log.end.sequence) return
      if (hadReadAll) await session.until(() => isWorthReading() || isUrgent(), GATHER_MS)
      for (let waitedMs = 0; waitedMs < MAX_YIELD_MS && this.scheduler.mustYield(this); waitedMs += YIELD_POLL_MS) {
        await this.#pause(YIELD_POLL_MS)
      }
      if (session.isCutShort) return

      const end = log.end.sequence
      const maxCount = Math.min(recordsLeft(), WINDOW_RECORDS / 4)
      const read = () => log.read(place, Math.ceil(this.scheduler.windowBytes / 4), maxCount)
      const loaded = await session.load(this.#isEvicted, read, (piece) => {
        if (!this.#isDeliverable(piece)) return { piece, waiting: null }
        session.add(piece)
        return { piece, waiting: this.unsettledIn(piece) }
      })
      if (loaded === null) return
      const { piece, waiting } = loaded
      place = piece.next
      hadReadAll = place.sequence >= end
      if (waiting !== null) {
        await this.#send(session, piece as Chunk, waiting)
        if (session.inFlight === 0 || session.refused.size > 0) this.#checkpoint()
        if (sequence < this.#flushEnd || this.scheduler.memory.wantedBy !== null) session.beginFlush()
        continue
      }
      // The cursor may jump over lost or old records only once everything before them is settled.
      session.beginFlush()
      await session.until(isSaved)
      if (session.isCutShort) return
      if ('loss' in piece) await this.passLoss(piece.loss, piece.next)
      else await this.dropExpired()
      place = cursor.place
      await this.#checkpoint()
    }
  }

  #isDeliverable(piece: Piece): piece is Chunk {
    return !('loss' in piece || this.isExpired(appendTimeIn(piece, piece.firstSequence)))
  }

  async #send(session: ForwardSession, chunk: Chunk, waiting: number[]): Promise<void> {
    while (waiting.length > 0 && this.isolation.isSuspect(waiting[0]) && !session.isCutShort) {
      const refusal = await this.isolation.replay(session, waiting)
      await session.until(() => session.inFlight === 0)
      await this.#checkpoint()
      if (refusal !== null) await this.#awaitAdmission(session, refusal)
    }
    if (waiting.length === 0 || session.isCutShort) return
    this.isolation.suspect(chunk.next.sequence)
    await this.log.saveCursor()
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
    this.noteFault(error)
    session.beginFlush()
    await this.#backOff()
  }

  #reported(delivered: number): void {
    this.scheduler.delivered(delivered)
    if (this.#session?.failure === null) {
      this.noteProgress()
      this.#backoffMs = FIRST_BACKOFF_MS
      this.#isEvicted = false
    }
    this.#session?.watch.changed()
    inBackground(this.#checkpoint)
  }

  async #setAside(session: ForwardSession): Promise<void> {
    const { folder, topic } = this.log
    const refused = [...session.refused].sort(([one], [other]) => one - other)
    session.refused.clear()
    try {
      await this.setAside(refused)
    } catch (cause) {
      session.failure ??= diskFault(`set records aside in ${folder}`, cause, { topic })
    }
  }

  async #endSession(): Promise<void> {
    if (this.#session === null) return
    await this.#session.abort()
    await this.#checkpoint()
    this.#session.release()
    this.#session = null
  }

  async #backOff(): Promise<void> {
    await this.#pause(this.#backoffMs)
    this.#backoffMs = Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS)
  }

  #pause(delayMs: number): Promise<void> {
    return this.#pauses.until(() => !this.maySend, delayMs)
  }
}
