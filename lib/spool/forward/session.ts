import type { BatchReport, Bytes, ProducerError, Scope } from '../../index.ts'
import type { Context } from '../context.ts'
import type { Log } from '../storage/log.ts'
import { type Chunk, type Piece, placeIn } from '../storage/read.ts'
import { Watch } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import type { RejectedRecord } from '../types.ts'
import { type ReadMemory, TOPIC_BYTES } from './memory.ts'
import { appendTimeIn, fieldsOf, isRecordsFault, toProducerRecord, toRejectedRecord } from './records.ts'

/**
 * One topic's records on their way through one scope of the producer. The scope has no deadline and retries whatever an
 * operator can mend, so the producer keeps the order through any outage. Any other failure ends the session.
 */
export class ForwardSession {
  /** The size of the chunks, which are kept until the cursor has passed them. */
  loadedBytes = 0
  /** When it last went from holding no chunk to holding one. */
  loadedAtMs = 0
  /** Records that Kafka will never take, by sequence number, until they are set aside. */
  readonly refused = new Map<number, RejectedRecord>()
  /** Records that the producer has taken and not reported on. */
  inFlight = 0
  /** Why the session must end. The next one sends its unsettled records again. */
  failure: ProducerError | null = null
  /** Changes with the session, the cursor and the log. */
  readonly watch: Watch
  #isStopped = false
  readonly #chunks: Chunk[] = []
  readonly #context: Context
  readonly #log: Log
  readonly #scope: Scope
  readonly #controller = new AbortController()
  /** Records stored behind a failed one stay unsettled. They are sent again behind it, so the last copies are in order. */
  readonly #brokenPartitions = new Set<number>()
  readonly #memory: ReadMemory
  /** Once it is over, its records belong to the next session, and a late report must not settle them twice. */
  #isOver = false
  /** One flush covers all that has been sent. In an outage no flush ends, so one for each call would pile up. */
  #flush: Promise<void> | null = null

  /** `reported` hears of each round of reports. */
  constructor(context: Context, log: Log, memory: ReadMemory, reported: (delivered: number) => void) {
    this.#context = context
    this.#log = log
    this.watch = new Watch(context.clock)
    this.#memory = memory
    this.#scope = context.settings.producer.scope<Bytes, Bytes>({
      failureMode: 'report',
      deliveryTimeoutMs: Number.POSITIVE_INFINITY,
      whenRefused: 'retry',
      signal: this.#controller.signal,
      serializers: {},
      onBatches: (reports) => {
        if (!this.#isOver) reported(reports.reduce((delivered, report) => delivered + this.#settle(report), 0))
      },
    })
  }

  /** Whether it must send no more, because it has failed or the spool is closing. */
  get isCutShort(): boolean {
    return this.#isStopped || this.failure !== null
  }

  stop(): void {
    this.#isStopped = true
    this.watch.changed()
  }

  /** Resolves once `holds()`, after `timeoutMs`, or when the session is cut short. */
  until(holds: () => boolean, timeoutMs?: number): Promise<void> {
    return this.watch.until(() => this.isCutShort || holds(), timeoutMs)
  }

  /** Resolves once the promise settles either way, or when the session is cut short. */
  waitFor(promise: Promise<unknown>): Promise<void> {
    let isSettled = false
    Promise.allSettled([promise]).then(() => {
      isSettled = true
      this.watch.changed()
    })
    return this.until(() => isSettled)
  }

  /** Reads once there is memory for it, and has `take` count the piece. Gives `null` if the session is cut short first. */
  async load<Result>(
    isStuck: boolean,
    read: () => Promise<Piece>,
    take: (piece: Piece) => Result,
  ): Promise<Result | null> {
    let isGranted = false
    const done = this.#memory.ask(isStuck, () => {
      isGranted = true
      this.watch.changed()
    })
    try {
      await this.until(() => isGranted)
      return this.isCutShort ? null : take(await read())
    } finally {
      done()
    }
  }

  add(chunk: Chunk): void {
    const { length } = chunk.run.bytes
    const isFirst = this.#chunks.push(chunk) === 1
    if (isFirst) {
      this.loadedAtMs = this.#context.clock.monotonicMs()
      this.#log.noteOldest(chunk.firstSequence, appendTimeIn(chunk, chunk.firstSequence))
    }
    this.loadedBytes += length
    this.#memory.hold(length + (isFirst ? TOPIC_BYTES : 0))
  }

  /** Sends a record of the last chunk. Returns false on backpressure, and throws if the producer may take it later. */
  send(sequence: number): boolean {
    const chunk = this.#chunks[this.#chunks.length - 1]
    const record = toProducerRecord(this.#log.topic, chunk, sequence, this.#context.settings.idHeader)
    try {
      const hasRoom = this.#scope.write(record)
      this.#flush = null
      this.inFlight++
      return hasRoom
    } catch (error) {
      if (!this.#isPermanent(error as ProducerError, sequence, 1)) throw error
      this.refuse(sequence, error as ProducerError)
      return true
    }
  }

  refuse(sequence: number, error: ProducerError): void {
    const nowMs = this.#context.clock.wallMs()
    this.refused.set(sequence, toRejectedRecord(this.#log.topic, this.#chunkOf(sequence), sequence, error, nowMs))
  }

  drained(): Promise<void> {
    return this.waitFor(this.#scope.drained(this.#log.topic))
  }

  /** Ends the linger of what has been sent. It never rejects, as failures come by the reports. */
  beginFlush(): Promise<void> {
    this.#flush ??= inBackground(() => this.#scope.flush().catch(() => {}))
    return this.#flush
  }

  /** Takes back from the producer whatever it has not stored, and waits for its last reports. */
  async abort(): Promise<void> {
    this.#controller.abort()
    if (this.inFlight > 0) await this.beginFlush().then(() => this.#context.clock.nextTurn())
    this.#isOver = true
  }

  /** Gives back the memory of what was not delivered. Call it last. */
  release(): void {
    while (this.#chunks.length > 0) this.#dropChunk()
  }

  /** Moves the cursor past the settled records at its head, and lets go of the chunks that it passes. */
  advance(): void {
    const { cursor } = this.#log
    while (this.#chunks.length > 0) {
      const [chunk] = this.#chunks
      const { next } = chunk
      let { sequence } = cursor.place
      while (sequence < next.sequence && cursor.isSettled(sequence)) sequence++
      cursor.moveTo(placeIn(chunk, sequence))
      const nearest = Math.min(sequence, next.sequence - 1)
      this.#log.noteOldest(nearest, appendTimeIn(chunk, nearest))
      if (sequence < next.sequence) return
      this.#dropChunk()
    }
  }

  #dropChunk(): void {
    const { length } = (this.#chunks.shift() as Chunk).run.bytes
    this.loadedBytes -= length
    this.#memory.hold(-length - (this.#chunks.length === 0 ? TOPIC_BYTES : 0))
  }

  /** Returns the number of records that the report shows to be delivered. */
  #settle({ error, partition, contexts }: BatchReport): number {
    const sequences = contexts as readonly number[]
    this.inFlight -= sequences.length
    if (error === undefined) {
      if (this.#brokenPartitions.has(partition)) return 0
      for (const sequence of sequences) this.#log.cursor.settle(sequence)
      return sequences.length
    }
    for (const sequence of sequences) {
      if (this.#isPermanent(error, sequence, sequences.length)) this.refuse(sequence, error)
      else {
        this.#brokenPartitions.add(partition)
        this.failure ??= error
      }
    }
    return 0
  }

  /** Whether sending this record again would only fail again. `count` is the number that failed together. */
  #isPermanent(error: ProducerError, sequence: number, count: number): boolean {
    // A batch in doubt fails whole and may hold good records, so it is sent afresh, and the producer then splits it.
    // The exception is a lone record so large that the broker hangs up on it: it would be in doubt every time.
    if (error.outcome === 'unknown') return error.code === 'RECORD_TOO_LARGE' && count === 1
    return isRecordsFault(error, () => fieldsOf(this.#chunkOf(sequence), sequence))
  }

  #chunkOf(sequence: number): Chunk {
    return this.#chunks.find(({ next }) => sequence < next.sequence) as Chunk
  }
}
