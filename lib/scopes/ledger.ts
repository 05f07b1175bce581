import { ProducerError } from '../errors.ts'
import type { Host } from '../host.ts'
import type { FailureMode } from '../options.ts'

/** A `FLUSH_FAILED` lists this many errors. */
const MAX_LISTED_ERRORS = 100

/** Some failed records. */
export class Failures {
  count = 0
  /** How many of them nobody has heard of, by a rejection or a report. */
  untold = 0
  readonly errors: ProducerError[] = []
  mayBeWritten = false
  retriable = true

  add(error: ProducerError, count: number): void {
    this.count += count
    this.mayBeWritten ||= error.outcome === 'unknown'
    this.retriable &&= error.retriable
    if (this.errors.length < MAX_LISTED_ERRORS && this.errors.at(-1) !== error) this.errors.push(error)
  }
}

export function flushFailed(all: readonly Failures[], failedCount: number, preface = ''): ProducerError {
  const errors: ProducerError[] = []
  for (const failures of all) errors.push(...failures.errors.slice(0, MAX_LISTED_ERRORS - errors.length))
  const [first] = errors
  const summary = failedCount === 1 ? 'A record failed' : `${failedCount} records failed`
  return new ProducerError('FLUSH_FAILED', `${summary}${preface}. ${first?.message ?? ''}`.trimEnd(), {
    failedCount,
    errors,
    cause: first,
    retriable: all.every(({ retriable }) => retriable),
    outcome: all.some(({ mayBeWritten }) => mayBeWritten) ? 'unknown' : 'not-written',
  })
}

/** The failures that nobody has heard of, across all scopes. `close` rejects with them. */
export class Untold {
  count = 0
  readonly #samples = new Set<Failures>()
  readonly handlerErrors = new Set<ProducerError>()
  readonly #host: Host

  constructor(host: Host) {
    this.#host = host
  }

  add(failures: Failures, count: number): void {
    // A program that neither flushes nor closes has no other way to hear.
    if (this.count === 0) this.#host.warnAtExit?.(() => (this.toError() as ProducerError).message)
    failures.untold += count
    this.count += count
    if (this.#samples.size < MAX_LISTED_ERRORS) this.#samples.add(failures)
  }

  told(failures: Failures, count: number): void {
    const told = Math.min(count, failures.untold)
    failures.untold -= told
    this.count -= told
    if (this.count === 0) this.#host.warnAtExit?.(null)
    if (failures.untold === 0) this.#samples.delete(failures)
  }

  addHandlerError(error: ProducerError): void {
    if (this.handlerErrors.size < MAX_LISTED_ERRORS) this.handlerErrors.add(error)
  }

  toError(): ProducerError | null {
    if (this.count > 0)
      return flushFailed([...this.#samples], this.count, ', and no send, flush or onBatches handler was told')
    return [...this.handlerErrors][0] ?? null
  }
}

/** The records that a scope accepted between two flushes. */
export class Span {
  readonly ledger: Ledger
  /** Groups of its records, one for each scope and flush, that have not settled. */
  pendingCohorts = 0
  failures: Failures | null = null
  /** The flush that closed the span. `null` while it is open, or once that flush is aborted. */
  settleFlush: ((error: ProducerError | null) => void) | null = null
  next: Span | null = null

  constructor(ledger: Ledger) {
    this.ledger = ledger
  }

  release(): void {
    if (--this.pendingCohorts === 0 && this.next !== null) this.ledger.advance()
  }
}

/** One scope's flushes: which records each waits for, and which failures each must hear of. */
export class Ledger {
  /** Where new records are counted. */
  open = new Span(this)
  readonly #mode: FailureMode
  readonly #untold: Untold
  #oldest = this.open
  #called = 0
  #passed = 0
  /** Failures in the spans passed. Each rejects the flushes called before one first rejected with it. */
  #carried: { failures: Failures; lastFlush: number }[] = []
  #handlerError: ProducerError | null = null

  constructor(mode: FailureMode, untold: Untold) {
    this.#mode = mode
    this.#untold = untold
  }

  /** `told` says that the caller, or a handler, hears of it at once. */
  fail(span: Span, error: ProducerError, count: number, told: boolean): void {
    if (this.#mode === 'drop') return
    span.failures ??= new Failures()
    span.failures.add(error, count)
    if (!told) this.#untold.add(span.failures, count)
  }

  handlerFailed(error: ProducerError): void {
    if (this.#handlerError !== null) return
    this.#handlerError = error
    this.#untold.addHandlerError(error)
  }

  /** Closes the open span and returns it. `settleFlush` is called when it and all before it have settled. */
  flush(settleFlush: (error: ProducerError | null) => void): Span {
    const span = this.open
    span.settleFlush = settleFlush
    span.next = new Span(this)
    this.open = span.next
    this.#called++
    this.advance()
    return span
  }

  advance(): void {
    for (let span = this.#oldest; span.next !== null && span.pendingCohorts === 0; span = this.#oldest) {
      this.#oldest = span.next
      // A delivery that someone keeps must not keep every later span alive.
      span.next = null
      this.#passed++
      if (span.failures !== null) this.#carried.push({ failures: span.failures, lastFlush: Number.POSITIVE_INFINITY })
      span.settleFlush?.(this.#verdict())
      span.settleFlush = null
    }
  }

  #verdict(): ProducerError | null {
    if (this.#carried.length > 0) this.#carried = this.#carried.filter(({ lastFlush }) => lastFlush >= this.#passed)
    if (this.#carried.length === 0) {
      const error = this.#handlerError
      this.#handlerError = null
      if (error !== null) this.#untold.handlerErrors.delete(error)
      return error
    }
    let failedCount = 0
    for (const entry of this.#carried) {
      failedCount += entry.failures.count
      this.#untold.told(entry.failures, entry.failures.count)
      if (this.#mode !== 'stop') entry.lastFlush = Math.min(entry.lastFlush, this.#called)
    }
    return flushFailed(
      this.#carried.map(({ failures }) => failures),
      failedCount,
    )
  }
}
