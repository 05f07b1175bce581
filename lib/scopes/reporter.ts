import { type RecordFields, readHeaders } from '../../protocol/record.ts'
import type { Batch, Fate } from '../batching/batch.ts'
import { CONTEXT_BYTES, REPORT_BYTES } from '../batching/budget.ts'
import { NO_PARTITION, type PartitionQueue } from '../batching/topic.ts'
import type { Engine } from '../engine.ts'
import { messageOf, ProducerError } from '../errors.ts'
import type { BatchHandler } from '../options.ts'
import type { BatchReport, ReturnedRecord } from '../records.ts'
import type { HandlerCalls } from './handler-calls.ts'

class Report implements BatchReport {
  readonly topic: string
  readonly partition: number
  count = 0
  bytes = 0
  readonly baseOffset: bigint | null
  readonly attempts: number
  readonly latencyMs: number
  readonly error: ProducerError | undefined
  readonly contexts: unknown[] = []
  readonly #start: number
  readonly #decode: (() => RecordFields[]) | null
  readonly #askedPartitions: readonly number[] | null

  constructor(batch: Batch, start: number, fate: Fate, nowMs: number, decode: (() => RecordFields[]) | null) {
    this.topic = batch.queue.topic.name
    this.partition = batch.queue.partition
    this.baseOffset = fate.kind === 'stored' && fate.baseOffset !== null ? fate.baseOffset + BigInt(start) : null
    this.attempts = batch.attempts
    this.latencyMs = Math.max(0, nowMs - batch.acceptedAtMs)
    this.error = fate.kind === 'failed' ? fate.error : undefined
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

interface Charge {
  readonly queue: PartitionQueue
  readonly pendingBytes: number
  readonly heldBytes: number
}

/**
 * Gathers one scope's reports and calls its handler, one call at a time. Reports that wait count as pending bytes of
 * their topic, so a slow handler slows the writer and the heap does not grow.
 */
export class Reporter {
  readonly #engine: Engine
  readonly #calls: HandlerCalls
  readonly #handler: BatchHandler
  readonly #onError: (error: ProducerError) => void
  #reports: Report[] = []
  #charges: Charge[] = []
  #busy = false
  /** The running call waits for room, so until it ends nothing is charged. */
  #isExcused = false
  /** Where the last report ends, for a run that continues it. */
  #lastBatch: Batch | null = null
  #lastEnd = 0

  constructor(engine: Engine, calls: HandlerCalls, handler: BatchHandler, onError: (error: ProducerError) => void) {
    this.#engine = engine
    this.#calls = calls
    this.#handler = handler
    this.#onError = onError
  }

  add(batch: Batch, start: number, end: number, fate: Fate, contextOf: (stored: unknown) => unknown): void {
    const { scheduler, accumulator, host } = this.#engine
    const failed = fate.kind === 'failed'
    if (batch !== this.#lastBatch || start !== this.#lastEnd) {
      this.#reports.push(new Report(batch, start, fate, scheduler.nowMs, failed ? snapshotOf(batch) : null))
    }
    this.#lastBatch = batch
    this.#lastEnd = end
    const report = this.#reports[this.#reports.length - 1]
    const { contexts } = report
    for (let index = start; index < end && batch.contexts !== null; index++) {
      const context = contextOf(batch.contexts[index])
      if (context === undefined) continue
      while (contexts.length < report.count + index - start) contexts.push(undefined)
      contexts.push(context)
    }
    const bytes = Math.round((batch.rawBytes * (end - start)) / batch.count)
    report.count += end - start
    report.bytes += bytes
    while (contexts.length > 0 && contexts.length < report.count) contexts.push(undefined)

    if (this.#isExcused) return
    const overheadBytes = REPORT_BYTES + (contexts.length > 0 ? (end - start) * CONTEXT_BYTES : 0)
    const charge = {
      queue: batch.queue,
      pendingBytes: bytes + overheadBytes,
      heldBytes: overheadBytes + (failed ? bytes : 0),
    }
    batch.queue.topic.pendingBytes += charge.pendingBytes
    accumulator.store.budget.charge(batch.queue, charge.heldBytes)
    this.#charges.push(charge)
    if (this.#busy) return
    this.#busy = true
    this.#calls.busy++
    // In a later turn, so that sends and flushes have settled first.
    host.defer(() => this.#call())
  }

  async #call(): Promise<void> {
    const { host, watcher } = this.#engine
    const reports = this.#reports
    const charges = this.#charges
    this.#reports = []
    this.#charges = []
    this.#lastBatch = null
    this.#refundPending(charges)
    const waitsForRoom = (): void => {
      this.#isExcused = true
      this.#refundPending(this.#charges)
      this.#refundHeld([...charges.splice(0), ...this.#charges.splice(0)])
    }
    const hearsOfFailure = reports.some(({ error }) => error !== undefined)
    try {
      await this.#calls.run({ isRunning: true, waitsForRoom }, hearsOfFailure, () => this.#handler(reports))
    } catch (cause) {
      const message = `The onBatches handler failed, and its ${reports.length} reports are not offered again: ${messageOf(cause)}`
      watcher.log('error', message)
      this.#onError(new ProducerError('HANDLER_FAILED', message, { cause }))
    }
    this.#isExcused = false
    this.#refundHeld(charges)
    if (this.#reports.length > 0) host.defer(() => this.#call())
    else {
      this.#busy = false
      if (--this.#calls.busy === 0) this.#calls.onIdle?.()
    }
  }

  #refundPending(charges: readonly Charge[]): void {
    for (const { queue, pendingBytes } of charges) queue.topic.pendingBytes -= pendingBytes
    this.#engine.scheduler.requestPump()
  }

  #refundHeld(charges: readonly Charge[]): void {
    for (const { queue, heldBytes } of charges) this.#engine.accumulator.store.budget.refund(queue, heldBytes)
    this.#engine.scheduler.requestPump()
  }
}
