import { ProducerError } from '../../../index.ts'
import type { Context } from '../../context.ts'
import { diskFault } from '../../faults.ts'
import { type Place, WINDOW_RECORDS } from '../../storage/cursor.ts'
import type { Chunk } from '../../storage/read.ts'
import { Semaphore, Watch } from '../../tasks.ts'
import { inBackground } from '../../tracing.ts'
import { FIRST_BACKOFF_MS, Forwarder, isFinal, MAX_BACKOFF_MS, type TopicParts } from '../forwarder.ts'
import { appendTimeIn, toRejectedRecord } from '../records.ts'
import type { ForwardScheduler } from '../scheduler.ts'

/** Each try of a topic that fails inside a transaction costs the other topics theirs, so those tries become rare. */
const MAX_PENALTY_MS = 30_000

/** What a forwarder needs of the round that holds its records. */
export interface Holder {
  /** It must not begin to commit. */
  cancel(): void
}

/** One topic's side of exactly-once delivery. It waits until Kafka can take its records, and then joins the queue. */
export class ExactForwarder extends Forwarder {
  readonly isCatchingUp = false
  readonly #enqueue: (forwarder: ExactForwarder) => void
  /** Whatever reads or changes the topic's files for a round takes a turn here. */
  readonly #turns = new Semaphore()
  readonly #watch: Watch
  /** From when it has work until its round has ended. */
  #isBusy = false
  #holder: Holder | null = null
  #inFlight = 0
  /** `'unseen'` needs the topic's metadata before it joins, and `'suspect'` a probe too. */
  #standing: 'unseen' | 'sound' | 'suspect' = 'unseen'
  #backoffMs = 0
  /** Falls while a bad record is being looked for. */
  #maxRecords = WINDOW_RECORDS

  constructor(
    context: Context,
    scheduler: ForwardScheduler,
    parts: TopicParts,
    enqueue: (forwarder: ExactForwarder) => void,
  ) {
    super(context, scheduler, parts)
    this.#enqueue = enqueue
    this.#watch = new Watch(context.clock)
  }

  get topic(): string {
    return this.log.topic
  }

  get inFlight(): number {
    return this.#inFlight
  }

  /** Whether its next round is likely to abort, or to kill the process, and so should hold no other topic. */
  get goesAlone(): boolean {
    return this.#maxRecords < WINDOW_RECORDS || this.isolation.isSuspect(this.log.cursor.place.sequence)
  }

  wake(): void {
    if (this.#isBusy || !this.#hasWork) return
    this.#isBusy = true
    this.scheduler.started(this)
    inBackground(() => this.#join())
  }

  /** A round never lingers. */
  beginFlush(): void {}

  /**
   * Reads the topic's next records, and has `send` put each chunk's unsettled ones in the transaction. `send` says
   * whether it wants more. Damage and old records end the share, and are passed when they come first.
   */
  lend(
    holder: Holder,
    readBytes: number,
    send: (chunk: Chunk, sequences: number[]) => Promise<boolean>,
  ): Promise<void> {
    const { log, isolation } = this
    this.#holder = holder
    return this.#turns.run(async () => {
      const { cursor } = log
      const isStep = isolation.isSuspect(cursor.place.sequence)
      let room = isStep ? Math.min(isolation.stepRecords, this.#maxRecords) : this.#maxRecords
      for (let { place } = cursor, wantsMore = true; wantsMore && this.maySend && place.sequence < log.end.sequence; ) {
        const piece = await log.read(place, readBytes, room)
        if ('loss' in piece || this.isExpired(appendTimeIn(piece, piece.firstSequence))) {
          if (place !== cursor.place) return
          await ('loss' in piece ? this.passLoss(piece.loss, piece.next) : this.dropExpired())
          return this.saveProgress()
        }
        const sequences = this.unsettledIn(piece)
        const { verdict } = isolation
        if (verdict !== null && sequences.length > 0) return this.#setAside(piece, sequences[0], verdict)
        isolation.suspect(piece.next.sequence)
        await (isStep ? isolation.beginStep(sequences.length) : log.saveCursor())
        this.#inFlight += sequences.length
        wantsMore = await send(piece, sequences)
        if (isStep) return isolation.endStepSoon()
        room -= piece.next.sequence - place.sequence
        wantsMore &&= room > 0
        place = piece.next
      }
    })
  }

  /** How many waiting records a move would pass. A topic that was emptied and begun again has none of the move's. */
  countBefore(place: Place): number {
    const { cursor, segments, end } = this.log
    let count = 0
    if (!segments.some(({ id }) => id === place.segmentId) || place.sequence > end.sequence) return count
    for (let { sequence } = cursor.place; sequence < place.sequence; sequence++)
      count += Number(!cursor.isSettled(sequence))
    return count
  }

  /** Kafka has the records before `place`. It rejects unless the cursor is synced, and may then be called again. */
  async committed(place: Place): Promise<void> {
    const { log } = this
    this.scheduler.delivered(this.countBefore(place))
    const isAhead = place.sequence > log.cursor.place.sequence && place.sequence <= log.end.sequence
    if (isAhead && log.segments.some(({ id }) => id === place.segmentId)) log.cursor.moveTo(place)
    this.#inFlight = 0
    this.isolation.review()
    if (!(await log.saveCursor({ durably: true }))) {
      const message = `The spool cannot sync the cursor in ${log.folder}, and commits no more until it can. Check the disk.`
      throw new ProducerError('SPOOL_FAILED', message, { retriable: true, topic: log.topic })
    }
    this.noteProgress()
    this.#backoffMs = 0
    this.#maxRecords = Math.min(WINDOW_RECORDS, this.#maxRecords * 2)
    await log.findOldest()
    await this.announceProgress()
  }

  /** The record will never be taken. Those before it go next, so that one abort is not paid for again and again. */
  async refused(chunk: Chunk, sequence: number, error: ProducerError): Promise<void> {
    this.narrow(sequence - this.log.cursor.place.sequence + 1)
    await this.#turns.run(async () => {
      if (this.maySend && sequence >= this.log.cursor.place.sequence) await this.#setAside(chunk, sequence, error)
    })
  }

  narrow(maxRecords: number): void {
    this.#maxRecords = Math.max(1, maxRecords)
  }

  /** The topic is at fault, and stays out of the rounds until a probe has passed. */
  stuck(error: unknown): void {
    this.#standing = 'suspect'
    this.#backOff(error, MAX_PENALTY_MS)
  }

  /** Something holds every topic up. */
  heldUp(error: ProducerError): void {
    this.noteFault(error)
    if (isFinal(error, this.context)) this.halt(error)
  }

  /** It is in no round and no queue any more. */
  released(): void {
    this.#holder = null
    this.#inFlight = 0
    this.#isBusy = false
    this.scheduler.ended(this)
    this.#watch.changed()
    this.wake()
    this.context.usage.room.changed()
  }

  protected cutShort(): void {
    this.#watch.changed()
  }

  /** A commit that has begun cannot be taken back, so its records may both be dropped and arrive. */
  protected async takeBack(graceMs: number): Promise<void> {
    if (graceMs > 0) await this.#watch.until(() => this.#holder === null, graceMs)
    this.#holder?.cancel()
    await this.#turns.run(async () => {})
  }

  get #hasWork(): boolean {
    return this.maySend && this.log.hasPending
  }

  async #join(): Promise<void> {
    // This lets `open` wake every topic first.
    await Promise.resolve()
    while (this.#hasWork) {
      if (this.#backoffMs > 0) await this.#watch.until(() => !this.maySend, this.#backoffMs)
      try {
        if (this.#hasWork && this.#standing !== 'sound') await this.#probe()
        if (this.#hasWork) return this.#enqueue(this)
      } catch (error) {
        if (this.maySend) this.#backOff(error, MAX_BACKOFF_MS)
      }
    }
    this.released()
  }

  /** One stuck topic aborts the transaction of all, so it is found out beforehand where that can be done. */
  async #probe(): Promise<void> {
    const { producer } = this.context.settings
    const partitions = await producer.partitionsFor(this.topic)
    if (this.#standing === 'suspect' || partitions.some(({ leader }) => leader === null)) {
      // Keyless records can do without a partition, and the probe may lack a right. So in the end it is tried anyway.
      await producer.ping({ topics: [this.topic], writable: true }).catch((error: ProducerError) => {
        const isHopeless = error.code === 'UNKNOWN_TOPIC' || error.code === 'CONNECTION_FAILED'
        if (isHopeless || this.#backoffMs < MAX_BACKOFF_MS) throw error
      })
    }
    this.#standing = 'sound'
  }

  #backOff(cause: unknown, maxMs: number): void {
    this.heldUp(diskFault(`deliver from ${this.log.folder}`, cause, { topic: this.topic }))
    this.#backoffMs = Math.max(this.#backoffMs, Math.min(maxMs, Math.max(FIRST_BACKOFF_MS, this.#backoffMs * 2)))
  }

  async #setAside(chunk: Chunk, sequence: number, error: ProducerError): Promise<void> {
    const { log } = this
    await this.setAside([[sequence, toRejectedRecord(log.topic, chunk, sequence, error, this.context.clock.wallMs())]])
    // Were the mark lost, a record that a power cut brings back could be both set aside and delivered.
    await log.saveCursor({ durably: true })
  }
}
