import { ProducerError } from '../api/errors.ts'
import type { Engine } from '../core/engine.ts'
import { ReportList, type ReportSink, type SettledRun } from '../producer/report.ts'
import type { Reporter } from '../producer/reporter.ts'

/**
 * Keeps a transaction's reports until it ends, since an acknowledged record is not stored until the commit. They are
 * charged to no budget meanwhile: only the end frees them, so a writer that waited for their room would wait for ever.
 */
export class TransactionReports implements ReportSink {
  readonly #reporter: Reporter
  readonly #engine: Engine
  #held = new ReportList()
  /** What acknowledged records are reported with: `null` after a commit, and `undefined` before the end. */
  #error: ProducerError | null | undefined

  constructor(reporter: Reporter, engine: Engine) {
    this.#reporter = reporter
    this.#engine = engine
  }

  add(run: SettledRun): void {
    this.#held.add(run, this.#engine.nowMs)
    if (this.#error !== undefined) this.#release(this.#error)
  }

  /** `result` is the answer to the commit or abort. */
  ended(commit: boolean, result: ProducerError | null): void {
    const error = result ?? (commit ? null : abortedByCaller())
    this.#error = error
    this.#release(error)
  }

  #release(error: ProducerError | null): void {
    const held = this.#held
    this.#held = new ReportList()
    for (const report of held.reports) {
      if (error === null || report.error !== undefined) continue
      report.error = error
      report.baseOffset = null
    }
    this.#reporter.addAll(held)
  }
}

function abortedByCaller(): ProducerError {
  const message = 'The transaction was aborted, so read_committed consumers see none of its records.'
  return new ProducerError('TRANSACTION_ABORTED', message, { outcome: 'aborted' })
}
