import type { ProducerError } from '../../index.ts'
import { monotonicMs } from '../borrowed.ts'
import type { Context } from '../context.ts'
import { diskFault } from '../faults.ts'
import { type Place, WINDOW_RECORDS } from '../storage/cursor.ts'
import type { DamageKeeper } from '../storage/damage.ts'
import { inFileLoads, type Shelf } from '../storage/dead-letters.ts'
import type { Log } from '../storage/log.ts'
import { READ_BYTES } from '../storage/scan.ts'
import { coalesce, Progress, Watch } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import { Trial } from './poison-isolation.ts'
import { endOfLoad, type Load, Shipment } from './session.ts'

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
export class Drain {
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
  readonly #shelf: Shelf
  readonly #damage: DamageKeeper
  readonly #trial: Trial
  readonly #isHighPriority: boolean
  readonly #book: () => Promise<void>
  #shipment: Shipment | null = null
  #running: Promise<void> | null = null
  #isStopping = false
  /** A flush waits for the records before this number, so they must not linger. */
  #hurriedEnd = 0
  #readEnd = 0
  #progressAtMs = 0
  #backoffMs = FIRST_BACKOFF_MS

  /** `trim` deletes the segments that the cursor has passed. */
  constructor(context: Context, log: Log, shelf: Shelf, damage: DamageKeeper, trim: () => Promise<void>) {
    this.#context = context
    this.#log = log
    this.#shelf = shelf
    this.#damage = damage
    this.#trial = new Trial(context, log, this.watch)
    this.#isHighPriority = context.settings.producer.priorityOf(log.topic) === 'high'
    this.saved = new Progress(log.cursor.place.sequence)
    this.#book = coalesce(async () => {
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
    return this.#shipment?.inFlight ?? 0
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

  hurry(end: number): void {
    this.#hurriedEnd = Math.max(this.#hurriedEnd, end)
    if (this.inFlight > 0) this.#shipment?.hurry()
  }

  /** Sends no more. What is in flight goes on until `finish`. */
  stop(): void {
    this.#isStopping = true
    this.hurry(0)
    this.watch.changed()
  }

  /** Takes back what is still in flight, and notes that no crash ended it. */
  async finish(reason: ProducerError): Promise<void> {
    const { cursor } = this.#log
    await this.#running
    await this.#endShipment()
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
        this.#shipment ??= new Shipment(this.#context, this.#log, this.fault, () => this.#reported())
        await this.#ship(this.#shipment)
        failure = this.#shipment.failure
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
    await this.#endShipment()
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

  async #endShipment(): Promise<void> {
    if (this.#shipment === null) return
    await this.#shipment.abort()
    await this.#book()
    this.#shipment = null
  }

  #isCutShort(shipment: Shipment): boolean {
    return this.#isStopping || shipment.failure !== null
  }

  /** Returns when all is settled, or the shipment has failed, or the spool is closing. */
  async #ship(shipment: Shipment): Promise<void> {
    const log = this.#log
    const { cursor } = log
    const until = (holds: () => boolean) => this.watch.until(() => this.#isCutShort(shipment) || holds())
    let hadReadAll = false
    for (let { place } = cursor; ; ) {
      const { sequence } = place
      const isPassed = () => this.saved.value >= sequence
      const recordsLeft = () => WINDOW_RECORDS - (sequence - cursor.place.sequence)
      const hasRoom = () => recordsLeft() >= WINDOW_RECORDS / 4 && shipment.loadedBytes < this.#windowBytes()
      this.#readEnd = sequence
      await until(() => sequence < log.end.sequence || isPassed())
      if (!hasRoom()) shipment.hurry()
      await until(hasRoom)
      if (sequence >= log.end.sequence) return
      if (hadReadAll) await this.#gather(shipment, sequence)
      await this.#yieldToHighPriority()
      if (this.#isCutShort(shipment)) return

      const end = log.end.sequence
      const piece = await log.read(
        place,
        Math.ceil(this.#windowBytes() / 4),
        Math.min(recordsLeft(), WINDOW_RECORDS / 4),
      )
      place = piece.next
      hadReadAll = place.sequence >= end
      if ('loss' in piece) {
        shipment.hurry()
        await until(isPassed)
        if (this.#isCutShort(shipment)) return
        await log.turns.run(() => log.ensureFolder())
        await this.#damage.keep(piece.loss)
        const { settledAhead } = cursor
        cursor.moveTo(place)
        this.#context.pending -= piece.loss.records - (settledAhead - cursor.settledAhead)
        await this.#book()
      } else {
        const load = { segment: piece.segment, run: piece.run, firstSequence: sequence }
        shipment.add(load)
        await this.#sendLoad(shipment, load)
        if (shipment.inFlight === 0 || shipment.refused.size > 0) this.#book()
        if (sequence < this.#hurriedEnd) shipment.hurry()
      }
    }
  }

  async #sendLoad(shipment: Shipment, load: Load): Promise<void> {
    const { cursor } = this.#log
    const trial = this.#trial
    const waiting: number[] = []
    for (let sequence = load.firstSequence; sequence < endOfLoad(load); sequence++) {
      if (!cursor.isSettled(sequence)) waiting.push(sequence)
    }
    while (waiting.length > 0 && waiting[0] < trial.end && !this.#isCutShort(shipment)) {
      waiting.unshift(...(await this.#replay(shipment, load, waiting.splice(0, trial.stepRecords))))
    }
    if (waiting.length === 0 || this.#isCutShort(shipment)) return
    cursor.sentEnd = endOfLoad(load)
    await this.#log.saveCursor()
    for (let index = 0; index < waiting.length && !this.#isCutShort(shipment); ) {
      try {
        const hasRoom = shipment.send(load, waiting[index])
        index++
        if (!hasRoom) await this.#awaitProducer(shipment)
      } catch (error) {
        await this.#awaitAdmission(shipment, error as ProducerError)
      }
    }
  }

  /** Sends one step of the suspects, and waits for it. Gives those that the producer did not take. */
  async #replay(shipment: Shipment, load: Load, sequences: number[]): Promise<number[]> {
    const { cursor } = this.#log
    const { verdict } = this.#trial
    let sent = 0
    let refusal: ProducerError | null = null
    if (verdict !== null) {
      shipment.refuse(sequences[sent++], verdict)
    } else {
      await this.#trial.prepare(() => this.#isCutShort(shipment))
      cursor.sentEnd = sequences[sequences.length - 1] + 1
      await this.#trial.run(sequences.length === 1, {
        send() {
          try {
            for (; sent < sequences.length; sent++) shipment.send(load, sequences[sent])
          } catch (error) {
            refusal = error as ProducerError
          }
          shipment.hurry()
        },
        isOver: () => this.#isCutShort(shipment) || (shipment.inFlight === 0 && (sent > 0 || refusal !== null)),
      })
    }
    await this.watch.until(() => this.#isCutShort(shipment) || shipment.inFlight === 0)
    await this.#book()
    if (refusal !== null) await this.#awaitAdmission(shipment, refusal)
    return sequences.slice(sent)
  }

  async #awaitProducer(shipment: Shipment): Promise<void> {
    let isDrained = false
    shipment.drained().then(() => {
      isDrained = true
      this.watch.changed()
    })
    await this.watch.until(() => isDrained || this.#isCutShort(shipment))
  }

  /** A record that was refused at the call is not in the producer, so offering it again keeps the order. */
  async #awaitAdmission(shipment: Shipment, error: ProducerError): Promise<void> {
    if (error.code !== 'BUFFER_FULL' && error.code !== 'OFFLINE') throw error
    this.#hold(error)
    shipment.hurry()
    await this.#backOff()
  }

  /** Each read costs a save of the cursor too, so a trickle is gathered while earlier records await their answer. */
  #gather(shipment: Shipment, sequence: number): Promise<void> {
    const isWorthReading = () => shipment.inFlight === 0 || this.#log.end.sequence - sequence >= GATHER_RECORDS
    const isUrgent = () => this.#isHighPriority || sequence < this.#hurriedEnd || this.#isCutShort(shipment)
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
    if (this.#shipment?.failure === null) {
      this.fault = null
      this.#backoffMs = FIRST_BACKOFF_MS
      this.#progressAtMs = monotonicMs()
    }
    this.watch.changed()
    inBackground(this.#book)
  }

  /** Sets aside what was refused, and moves the cursor. Gives its place. */
  async #settle(): Promise<Place> {
    const { cursor } = this.#log
    const shipment = this.#shipment
    if (shipment !== null && shipment.refused.size > 0) await this.#setAside(shipment)
    shipment?.advance()
    this.watch.changed()
    return cursor.place
  }

  async #setAside(shipment: Shipment): Promise<void> {
    const context = this.#context
    const { cursor, folder, topic } = this.#log
    const refused = [...shipment.refused].sort(([one], [other]) => one - other)
    shipment.refused.clear()
    try {
      await this.#log.turns.run(() => this.#log.ensureFolder())
      for (const load of inFileLoads(refused)) {
        const added = await this.#shelf.add(load.map(([, record]) => record))
        for (const [sequence] of load) cursor.settle(sequence)
        cursor.crashes = 0
        context.pending -= load.length
        if (added.length === 0) continue
        // Saved first, so that a handler that ends the process does not meet the record again.
        await this.#log.saveCursor()
        context.log('error', `The spool set aside ${added.length} records of topic ${topic}: ${added[0].error.message}`)
        for (const record of added)
          context.tell('onRejected', () => context.settings.onRejected?.(record, record.error))
      }
    } catch (cause) {
      shipment.failure ??= diskFault(`set records aside in ${folder}`, cause, { topic })
    }
  }
}
