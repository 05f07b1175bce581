import type { ProducerError } from '../api/errors.ts'
import type { FailureMode } from '../api/options.ts'
import type { Topic } from '../core/accumulator/topic.ts'
import { CarriedFailures, Failures, type Untold } from './failures.ts'

/** A call of `flush` that waits. */
export interface PendingFlush {
  /** Its promise, if another call may be given the same. */
  readonly shared: Promise<void> | null
  settle(error: ProducerError | null): void
}

/** The records that a scope accepted between two flushes. */
export class Span {
  readonly ledger: Ledger
  /** Of the flush that closes it, from 1. */
  readonly number: number
  /** Groups of its records, one for each scope and flush, that have not settled. */
  pendingCohorts = 0
  failures: Failures | null = null
  /** The flush that closed the span. `null` while it is open, or once that flush is aborted. */
  flush: PendingFlush | null = null
  previous: Span | null
  next: Span | null = null

  constructor(ledger: Ledger, previous: Span | null) {
    this.ledger = ledger
    this.number = (previous?.number ?? 0) + 1
    this.previous = previous
  }

  /** It gives a flush nothing to wait for, and nothing to reject with. */
  get isEmpty(): boolean {
    return this.pendingCohorts === 0 && this.failures === null
  }

  retain(topic: Topic): void {
    this.pendingCohorts++
    this.ledger.lastTopic = topic
  }

  release(): void {
    if (--this.pendingCohorts === 0 && this.next !== null) this.ledger.review(this)
  }
}

/** One scope's flushes: which records each waits for, and which failures each must hear of. */
export class Ledger {
  /** Where new records are counted. */
  open = new Span(this, null)
  /** A topic that the scope wrote to lately. A flush that waits is charged to it. */
  lastTopic: Topic | null = null
  readonly #mode: FailureMode
  readonly #untold: Untold
  #oldest = this.open
  #carried: CarriedFailures | null = null
  /** The newest flush that had been called when one last rejected. */
  #lastDoomedFlush = 0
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

  /** The promise of a waiting flush that must end as a new one would. Flushes with no record between them cost nothing. */
  sharedFlush(): Promise<void> | null {
    const { previous, isEmpty } = this.open
    return isEmpty && previous !== null && previous.number > this.#lastDoomedFlush
      ? (previous.flush?.shared ?? null)
      : null
  }

  /** Closes the open span. `flush` is settled when that and all before it have. */
  close(flush: PendingFlush): void {
    const span = this.open
    span.flush = flush
    span.next = new Span(this, span)
    this.open = span.next
    this.review(span)
  }

  /** The span's flush waits no more. */
  abort(span: Span): void {
    span.flush = null
    this.review(span)
  }

  /** A closed span has changed. */
  review(span: Span): void {
    const { previous, next } = span
    if (previous === null) this.#advance()
    else if (next !== null && span.flush === null && span.isEmpty) {
      // Flushes that time out behind one stuck record must not pile up.
      previous.next = next
      next.previous = previous
      span.previous = null
      span.next = null
    }
  }

  #advance(): void {
    for (let span = this.#oldest; span.next !== null && span.pendingCohorts === 0; span = this.#oldest) {
      this.#oldest = span.next
      this.#oldest.previous = null
      // A scope that someone keeps must not keep every later span alive.
      span.next = null
      if (span.failures !== null) {
        this.#carried ??= new CarriedFailures(this.#untold)
        this.#carried.add(span.failures)
      }
      span.flush?.settle(this.#errorFor(span))
      span.flush = null
    }
  }

  #errorFor({ number }: Span): ProducerError | null {
    const newestFlush = this.open.number - 1
    const failed = this.#carried?.errorFor(number, this.#mode === 'stop' ? Number.POSITIVE_INFINITY : newestFlush)
    if (failed) {
      this.#lastDoomedFlush = newestFlush
      return failed
    }
    const error = this.#handlerError
    this.#handlerError = null
    if (error !== null) this.#untold.handlerErrors.delete(error)
    return error
  }
}
