import { messageOf, ProducerError } from '../api/errors.ts'
import type { BatchHandler } from '../api/options.ts'
import { CONTEXT_BYTES, type Engine, type PartitionQueue } from '../core/engine.ts'
import { REPORT_BYTES } from './charges.ts'
import type { HandlerCalls } from './handler-calls.ts'
import { bytesOf, ReportList, type ReportSink, type SettledRun } from './report.ts'

interface Charge {
  readonly queue: PartitionQueue
  readonly pendingBytes: number
  readonly heldBytes: number
}

/**
 * Gathers one scope's reports and calls its handler, one call at a time. Reports that wait count as pending bytes of
 * their topic, so a slow handler slows the writer and the heap does not grow.
 */
export class Reporter implements ReportSink {
  readonly #engine: Engine
  readonly #calls: HandlerCalls
  readonly #handler: BatchHandler
  readonly #onError: (error: ProducerError) => void
  #waiting = new ReportList()
  #charges: Charge[] = []
  #busy = false
  /** The running call waits for room, so until it ends nothing is charged. */
  #isExcused = false

  constructor(engine: Engine, calls: HandlerCalls, handler: BatchHandler, onError: (error: ProducerError) => void) {
    this.#engine = engine
    this.#calls = calls
    this.#handler = handler
    this.#onError = onError
  }

  add(run: SettledRun): void {
    const { batch, start, end, result } = run
    const { contexts } = this.#waiting.add(run, this.#engine.nowMs)
    const bytes = bytesOf(batch, end - start)
    const overheadBytes = REPORT_BYTES + (contexts.length > 0 ? (end - start) * CONTEXT_BYTES : 0)
    this.#charge(batch.queue, bytes + overheadBytes, overheadBytes + (result.kind === 'failed' ? bytes : 0))
  }

  /**
   * Takes the reports of a transaction that has ended. A transaction may be larger than the buffer, so they take at most
   * a quarter of it: more would refuse the next transaction's first record, before its writer could be told to wait.
   */
  addAll({ reports, queues }: ReportList): void {
    let leftBytes = Math.floor(this.#engine.settings.maxBufferBytes / 4)
    for (const [index, report] of reports.entries()) {
      const overheadBytes = REPORT_BYTES + report.contexts.length * CONTEXT_BYTES
      const heldBytes = Math.min(leftBytes, overheadBytes + (report.holdsRecords() ? report.bytes : 0))
      leftBytes -= heldBytes
      this.#waiting.push(report, queues[index])
      this.#charge(queues[index], report.bytes + overheadBytes, heldBytes)
    }
  }

  /** Charges for a report that waits, and sees to a call for it. */
  #charge(queue: PartitionQueue, pendingBytes: number, heldBytes: number): void {
    if (this.#isExcused) return
    this.#engine.chargeReport(queue, pendingBytes, heldBytes)
    this.#charges.push({ queue, pendingBytes, heldBytes })
    if (this.#busy) return
    this.#busy = true
    this.#calls.busy++
    // In a later turn, so that sends and flushes have settled first.
    this.#engine.host.defer(() => this.#call())
  }

  async #call(): Promise<void> {
    const { host, events } = this.#engine
    const { reports } = this.#waiting
    const charges = this.#charges
    this.#waiting = new ReportList()
    this.#charges = []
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
      events.log('error', message)
      this.#onError(new ProducerError('HANDLER_FAILED', message, { cause }))
    }
    this.#isExcused = false
    this.#refundHeld(charges)
    if (this.#waiting.reports.length > 0) host.defer(() => this.#call())
    else {
      this.#busy = false
      if (--this.#calls.busy === 0) this.#calls.onIdle?.()
    }
  }

  #refundPending(charges: readonly Charge[]): void {
    for (const { queue, pendingBytes } of charges) this.#engine.chargeReport(queue, -pendingBytes, 0)
    this.#engine.requestPump()
  }

  #refundHeld(charges: readonly Charge[]): void {
    for (const { queue, heldBytes } of charges) this.#engine.chargeReport(queue, 0, -heldBytes)
    this.#engine.requestPump()
  }
}
