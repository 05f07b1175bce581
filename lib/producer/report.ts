import { type RecordFields, readHeaders } from '../../protocol/record.ts'
import type { ProducerError } from '../api/errors.ts'
import type { BatchReport, ReturnedRecord } from '../api/records.ts'
import { type Batch, type BatchResult, NO_PARTITION, type PartitionQueue } from '../core/engine.ts'

/** Consecutive records of one scope in one batch, and their result. */
export interface SettledRun {
  readonly batch: Batch
  readonly start: number
  readonly end: number
  readonly result: BatchResult
  /** The user's context for what the batch holds in its place. */
  contextOf(stored: unknown): unknown
}

/** Where a scope's settled records go, to be reported. */
export interface ReportSink {
  add(run: SettledRun): void
}

export class Report implements BatchReport {
  readonly topic: string
  readonly partition: number
  count = 0
  bytes = 0
  baseOffset: bigint | null
  readonly attempts: number
  readonly latencyMs: number
  error: ProducerError | undefined
  readonly contexts: unknown[] = []
  readonly #start: number
  readonly #decode: (() => RecordFields[]) | null
  readonly #askedPartitions: readonly number[] | null

  constructor(batch: Batch, start: number, result: BatchResult, nowMs: number, decode: (() => RecordFields[]) | null) {
    this.topic = batch.queue.topic.name
    this.partition = batch.queue.partition
    this.baseOffset = result.kind === 'stored' && result.baseOffset !== null ? result.baseOffset + BigInt(start) : null
    this.attempts = batch.attempts
    this.latencyMs = Math.max(0, nowMs - batch.acceptedAtMs)
    this.error = result.kind === 'failed' ? result.error : undefined
    this.#start = start
    this.#decode = decode
    this.#askedPartitions = batch.askedPartitions
  }

  records(): ReturnedRecord[] {
    return (this.#decode?.() ?? []).slice(this.#start, this.#start + this.count).map((fields, index) => ({
      topic: this.topic,
      ...this.#placeOf(this.#start + index),
      key: fields.key as Buffer | null,
      value: fields.value as Buffer | null,
      headers: readHeaders(fields),
      timestamp: fields.timestampMs,
      context: this.contexts[index],
    }))
  }

  holdsRecords(): boolean {
    return this.#decode !== null
  }

  /** The offset becomes a decimal string, as in a `Delivery`. */
  toJSON(): Record<string, unknown> {
    return { ...(this as object), baseOffset: this.baseOffset?.toString() ?? null }
  }

  #placeOf(index: number): { partition?: number } {
    const partition = this.#askedPartitions?.[index] ?? this.partition
    return partition === NO_PARTITION ? {} : { partition }
  }
}

/** One copy of a failed batch serves all of its reports. */
const snapshots = new WeakMap<Batch, () => RecordFields[]>()

function snapshotOf(batch: Batch): () => RecordFields[] {
  const snapshot = snapshots.get(batch) ?? batch.snapshot()
  snapshots.set(batch, snapshot)
  return snapshot
}

/** Reports in the order of their batches' outcomes. A run of records that continues the last report joins it. */
export class ReportList {
  readonly reports: Report[] = []
  /** The partition of each report. */
  readonly queues: PartitionQueue[] = []
  #lastBatch: Batch | null = null
  #lastEnd = 0

  /** Returns the report that holds the run. */
  add({ batch, start, end, result, contextOf }: SettledRun, nowMs: number): Report {
    if (batch !== this.#lastBatch || start !== this.#lastEnd) {
      this.push(
        new Report(batch, start, result, nowMs, result.kind === 'failed' ? snapshotOf(batch) : null),
        batch.queue,
      )
    }
    this.#lastBatch = batch
    this.#lastEnd = end
    const report = this.reports[this.reports.length - 1]
    const { contexts } = report
    for (let index = start; index < end && batch.contexts !== null; index++) {
      const context = contextOf(batch.contexts[index])
      if (context === undefined) continue
      while (contexts.length < report.count + index - start) contexts.push(undefined)
      contexts.push(context)
    }
    report.count += end - start
    report.bytes += bytesOf(batch, end - start)
    while (contexts.length > 0 && contexts.length < report.count) contexts.push(undefined)
    return report
  }

  push(report: Report, queue: PartitionQueue): void {
    this.reports.push(report)
    this.queues.push(queue)
    this.#lastBatch = null
  }
}

/** The share of a batch's bytes that `count` of its records have. */
export function bytesOf(batch: Batch, count: number): number {
  return Math.round((batch.rawBytes * count) / batch.count)
}
