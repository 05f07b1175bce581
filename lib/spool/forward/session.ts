import type { BatchReport, Bytes, ProducerError, Scope } from '../../index.ts'
import type { Context } from '../context.ts'
import { readEntry, type StoredFields } from '../storage/entry.ts'
import type { Chunk, Log } from '../storage/log.ts'
import { Watch } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import type { RejectedRecord } from '../types.ts'

/** Kafka's names for a refusal that is the record's own fault. Brokers up to 2.3 call an invalid record corrupt. */
const INVALID = ['INVALID_RECORD', 'INVALID_TIMESTAMP', 'CORRUPT_MESSAGE']

/**
 * One topic's records on their way through one scope of the producer. The scope has no deadline and retries whatever an
 * operator can mend, so the producer keeps the order through any outage. Any other failure ends the session.
 */
export class ForwardSession {
  /** The size of the chunks, which are kept until the cursor has passed them. */
  loadedBytes = 0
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
  readonly #followsUnknownPartition: boolean
  /** Once it is over, its records belong to the next session, and a late report must not settle them twice. */
  #isOver = false
  /** One flush covers all that has been sent. In an outage no flush ends, so one for each call would pile up. */
  #flush: Promise<void> | null = null

  /** `previous` is what ended the session before. `reported` hears of each round of reports. */
  constructor(context: Context, log: Log, previous: ProducerError | null, reported: (delivered: number) => void) {
    this.#context = context
    this.#log = log
    this.watch = new Watch(context.clock)
    this.#followsUnknownPartition = previous?.code === 'UNKNOWN_PARTITION'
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

  /** Returns the numbers of the chunk's records that have yet to be sent. */
  add(chunk: Chunk): number[] {
    this.#chunks.push(chunk)
    this.loadedBytes += chunk.run.bytes.length
    const unsettled: number[] = []
    for (let sequence = chunk.firstSequence; sequence < chunk.next.sequence; sequence++) {
      if (!this.#log.cursor.isSettled(sequence)) unsettled.push(sequence)
    }
    return unsettled
  }

  /** Sends a record of the last chunk. Returns false on backpressure, and throws if the producer may take it later. */
  send(sequence: number): boolean {
    const { idHeader } = this.#context.settings
    const chunk = this.#chunks[this.#chunks.length - 1]
    const { key, value, headers, timestamp, partition } = fieldsOf(chunk, sequence)
    if (idHeader !== null) headers.push([idHeader, Buffer.from(idOf(chunk, sequence))])
    // `spooled` tells a tracer to look for the caller's trace in the headers alone.
    const record = {
      topic: this.#log.topic,
      key,
      value,
      headers,
      timestamp,
      partition,
      context: sequence,
      spooled: true,
    }
    try {
      const hasRoom = this.#scope.write(record)
      this.#flush = null
      this.inFlight++
      return hasRoom
    } catch (error) {
      if (!this.#isPermanent(error as ProducerError, [sequence])) throw error
      this.refuse(sequence, error as ProducerError)
      return true
    }
  }

  refuse(sequence: number, error: ProducerError): void {
    const chunk = this.#chunkOf(sequence)
    const record = { id: idOf(chunk, sequence), topic: this.#log.topic, ...fieldsOf(chunk, sequence) }
    this.refused.set(sequence, { ...record, error, rejectedAt: this.#context.clock.wallMs() })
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

  /** Moves the cursor past the settled records at its head, and lets go of the chunks that it passes. */
  advance(): void {
    const { cursor } = this.#log
    while (this.#chunks.length > 0) {
      const { run, segment, firstSequence, next } = this.#chunks[0]
      let { sequence } = cursor.place
      while (sequence < next.sequence && cursor.isSettled(sequence)) sequence++
      cursor.moveTo({ sequence, segmentId: segment.id, position: run.position + run.offsets[sequence - firstSequence] })
      if (sequence < next.sequence) return
      this.#chunks.shift()
      this.loadedBytes -= run.bytes.length
    }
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
    if (this.#isPermanent(error, sequences)) {
      for (const sequence of sequences) this.refuse(sequence, error)
    } else {
      this.#brokenPartitions.add(partition)
      this.failure ??= error
    }
    return 0
  }

  /** Whether sending these records again would only fail again. */
  #isPermanent({ code, kafkaCode, outcome }: ProducerError, sequences: readonly number[]): boolean {
    // A batch in doubt fails whole and may hold good records, so it is sent afresh, and the producer then splits it.
    // The exception is a lone record so large that the broker hangs up on it: it would be in doubt every time.
    if (outcome === 'unknown') return code === 'RECORD_TOO_LARGE' && sequences.length === 1
    const [first] = sequences
    // A partition that the producer chose may have gone with a recreated topic, so the record gets a second choice.
    if (code === 'UNKNOWN_PARTITION') {
      return this.#followsUnknownPartition || fieldsOf(this.#chunkOf(first), first).partition !== undefined
    }
    return code === 'RECORD_TOO_LARGE' || code === 'INVALID_RECORD' || INVALID.includes(kafkaCode ?? '')
  }

  #chunkOf(sequence: number): Chunk {
    return this.#chunks.find(({ next }) => sequence < next.sequence) as Chunk
  }
}

function fieldsOf({ run, firstSequence }: Chunk, sequence: number): StoredFields {
  return readEntry(run.bytes, run.offsets[sequence - firstSequence])
}

function idOf({ segment }: Chunk, sequence: number): string {
  return `${segment.id}-${sequence - segment.number}`
}
