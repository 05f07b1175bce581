import type { BatchReport, Bytes, ProducerError, Scope } from '../../index.ts'
import { nextTurn } from '../borrowed.ts'
import type { Context } from '../context.ts'
import { readEntry } from '../storage/entry.ts'
import type { EntryFile } from '../storage/layout.ts'
import type { Log } from '../storage/log.ts'
import { countOf, type Run } from '../storage/scan.ts'
import { inBackground } from '../tracing.ts'
import type { RejectedRecord } from '../types.ts'

/** Kafka's names for a refusal that is the record's own fault. Brokers up to 2.3 call an invalid record corrupt. */
const INVALID = ['INVALID_RECORD', 'INVALID_TIMESTAMP', 'CORRUPT_MESSAGE']

/** Records that have been read, and are kept until the cursor has passed them. */
export interface Chunk {
  readonly segment: EntryFile
  readonly run: Run
  readonly firstSequence: number
}

export function endOfChunk({ firstSequence, run }: Chunk): number {
  return firstSequence + countOf(run)
}

/**
 * One topic's records on their way through one scope of the producer. The scope has no deadline and waits out what an
 * operator can mend, so the producer keeps the order through any outage. Any other failure ends the session.
 */
export class ForwardSession {
  loadedBytes = 0
  /** Records that Kafka will never take, by sequence number, until they are set aside. */
  readonly refused = new Map<number, RejectedRecord>()
  /** Records that the producer has taken and not reported on. */
  inFlight = 0
  /** Why the session must end, and its unsettled records be sent again. */
  failure: ProducerError | null = null
  readonly #chunks: Chunk[] = []
  readonly #context: Context
  readonly #log: Log
  readonly #scope: Scope
  readonly #controller = new AbortController()
  /** What is stored behind a failed record stays unsettled. It is sent again behind that one, and the order ends right. */
  readonly #brokenPartitions = new Set<number>()
  readonly #isRetry: boolean
  /** From now on its records are the next session's, and a late report must not settle them a second time. */
  #isOver = false
  /** The flush that covers all that has been sent. In an outage none ends, so one for each `beginFlush` would pile up. */
  #flush: Promise<void> | null = null

  /** `previous` is what ended the session before, if one did. */
  constructor(context: Context, log: Log, previous: ProducerError | null, reported: () => void) {
    this.#context = context
    this.#log = log
    this.#isRetry = previous?.code === 'UNKNOWN_PARTITION'
    this.#scope = context.settings.producer.scope<Bytes, Bytes>({
      failureMode: 'report',
      deliveryTimeoutMs: Number.POSITIVE_INFINITY,
      whenRefused: 'retry',
      signal: this.#controller.signal,
      serializers: {},
      onBatches: (reports) => {
        if (this.#isOver) return
        for (const report of reports) this.#judge(report)
        reported()
      },
    })
  }

  add(chunk: Chunk): void {
    this.#chunks.push(chunk)
    this.loadedBytes += chunk.run.bytes.length
  }

  /** Returns false if the producer wants a pause. Throws if it does not take the record now, but may later. */
  send(chunk: Chunk, sequence: number): boolean {
    const { idHeader } = this.#context.settings
    const { key, value, headers, timestamp, partition } = fieldsOf(chunk, sequence)
    if (idHeader !== null) headers.push([idHeader, Buffer.from(idOf(chunk, sequence))])
    try {
      const { topic } = this.#log
      // `spooled` tells a tracer to look for the caller in the headers alone.
      const record = { topic, key, value, headers, timestamp, partition, context: sequence, spooled: true }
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
    this.refused.set(sequence, { ...record, error, rejectedAt: Date.now() })
  }

  drained(): Promise<void> {
    return this.#scope.drained(this.#log.topic)
  }

  /** Ends the linger of what has been sent. Failures come by the reports. */
  beginFlush(): Promise<void> {
    this.#flush ??= inBackground(() => this.#scope.flush().catch(() => {}))
    return this.#flush
  }

  /** Takes back from the producer whatever it has not stored, and hears its last reports. */
  async abort(): Promise<void> {
    this.#controller.abort()
    if (this.inFlight > 0) await this.beginFlush().then(() => nextTurn())
    this.#isOver = true
  }

  /** Moves the cursor past the settled records at its head, and lets go of their chunks. */
  advance(): void {
    const { cursor } = this.#log
    for (let chunk = this.#chunks[0]; chunk !== undefined; chunk = this.#chunks[0]) {
      const { run, segment, firstSequence } = chunk
      let { sequence } = cursor.place
      while (sequence < endOfChunk(chunk) && cursor.isSettled(sequence)) sequence++
      cursor.moveTo({ sequence, segmentId: segment.id, position: run.position + run.offsets[sequence - firstSequence] })
      if (sequence < endOfChunk(chunk)) return
      this.#chunks.shift()
      this.loadedBytes -= run.bytes.length
    }
  }

  #judge({ error, partition, contexts }: BatchReport): void {
    const context = this.#context
    const sequences = contexts as readonly number[]
    this.inFlight -= sequences.length
    if (error === undefined) {
      if (this.#brokenPartitions.has(partition)) return
      for (const sequence of sequences) this.#log.cursor.settle(sequence)
      context.delivered += sequences.length
      context.pending -= sequences.length
    } else if (this.#isPermanent(error, sequences)) {
      for (const sequence of sequences) this.refuse(sequence, error)
    } else {
      this.#brokenPartitions.add(partition)
      this.failure ??= error
    }
  }

  #isPermanent({ code, kafkaCode, outcome }: ProducerError, sequences: readonly number[]): boolean {
    // A batch in doubt fails whole, so it may hold good records. Sent afresh, it is split until the culprit is alone.
    // A lone record that is too large is in doubt if the broker hung up on it, and would be so every time.
    if (outcome === 'unknown') return code === 'RECORD_TOO_LARGE' && sequences.length === 1
    const [sequence] = sequences
    // A partition that the producer chose may have gone with a recreated topic, so the record gets a second choice.
    if (code === 'UNKNOWN_PARTITION') {
      return this.#isRetry || fieldsOf(this.#chunkOf(sequence), sequence).partition !== undefined
    }
    return code === 'RECORD_TOO_LARGE' || code === 'INVALID_RECORD' || INVALID.includes(kafkaCode ?? '')
  }

  #chunkOf(sequence: number): Chunk {
    return this.#chunks.find((chunk) => sequence < endOfChunk(chunk)) as Chunk
  }
}

function fieldsOf({ run, firstSequence }: Chunk, sequence: number): ReturnType<typeof readEntry> {
  return readEntry(run.bytes, run.offsets[sequence - firstSequence])
}

function idOf({ segment }: Chunk, sequence: number): string {
  return `${segment.id}-${sequence - segment.number}`
}
