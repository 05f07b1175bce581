import type { ProducerError } from '../api/errors.ts'
import type { FailureMode } from '../api/options.ts'
import type { Topic } from '../core/engine.ts'
import { CarriedFailures, Failures, type UnreportedFailures } from './failures.ts'

/** A call of `flush` that waits. */
export interface PendingFlush {
  /** Its promise, if another call may be given the same. */
  readonly shared: Promise<void> | null
  settle(error: ProducerError | null): void
}

/** The records that a scope accepted between two flushes. */
export class FlushPoint {
  readonly tracker: FlushTracker
  /** Of the flush that closes it, from 1. */
  readonly number: number
  /** Groups of its records, one for each scope and flush, that have not settled. */
  pendingGroups = 0
  failures: Failures | null = null
  /** The flush that closed the flush point. `null` while it is open, or once that flush is aborted. */
  flush: PendingFlush | null = null
  previous: FlushPoint | null
  next: FlushPoint | null = null

  constructor(tracker: FlushTracker, previous: FlushPoint | null) {
    this.tracker = tracker
    this.number = (previous?.number ?? 0) + 1
    this.previous = previous
  }

  /** It gives a flush nothing to wait for, and nothing to reject with. */
  get isEmpty(): boolean {
    return this.pendingGroups === 0 && this.failures === null
  }

  retain(topic: Topic): void {
    this.pendingGroups++
    this.tracker.lastTopic = topic
  }

  release(): void {
    if (--this.pendingGroups === 0 && this.next !== null) this.tracker.review(this)
  }
}

/** One scope's flushes: which records each waits for, and which failures each must hear of. */
export class FlushTracker {
  /** Where new records are counted. */
  open = new FlushPoint(this, null)
  /** A topic that the scope wrote to lately. A flush that waits is charged to it. */
  lastTopic: Topic | null = null
  readonly #mode: FailureMode
  readonly #unreported: UnreportedFailures
  #oldest = this.open
  #carried: CarriedFailures | null = null
  /** The newest flush that had been called when one last rejected. */
  #lastRejectedFlush = 0
  #handlerError: ProducerError | null = null

  constructor(mode: FailureMode, unreported: UnreportedFailures) {
    this.#mode = mode
    this.#unreported = unreported
  }

  /** `told` says that the caller, or a handler, hears of it at once. */
  fail(point: FlushPoint, errorAt: (index: number) => ProducerError, count: number, told: boolean): void {
    if (this.#mode === 'drop') return
    point.failures ??= new Failures()
    point.failures.add(errorAt, count)
    if (!told) this.#unreported.add(point.failures, count)
  }

  handlerFailed(error: ProducerError): void {
    if (this.#handlerError !== null) return
    this.#handlerError = error
    this.#unreported.addHandlerError(error)
  }

  /** The promise of a waiting flush that must end as a new one would. Flushes with no record between them cost nothing. */
  sharedFlush(): Promise<void> | null {
    const { previous, isEmpty } = this.open
    return isEmpty && previous !== null && previous.number > this.#lastRejectedFlush
      ? (previous.flush?.shared ?? null)
      : null
  }

  /** Closes the open flush point. `flush` is settled when that and all before it have. */
  close(flush: PendingFlush): void {
    const point = this.open
    point.flush = flush
    point.next = new FlushPoint(this, point)
    this.open = point.next
    this.review(point)
  }

  /** The flush point's flush waits no more. */
  abort(point: FlushPoint): void {
    point.flush = null
    this.review(point)
  }

  /** A closed flush point has changed. */
  review(point: FlushPoint): void {
    const { previous, next } = point
    if (previous === null) this.#advance()
    else if (next !== null && point.flush === null && point.isEmpty) {
      // Flushes that time out behind one stuck record must not pile up.
      previous.next = next
      next.previous = previous
      point.previous = null
      point.next = null
    }
  }

  #advance(): void {
    for (let point = this.#oldest; point.next !== null && point.pendingGroups === 0; point = this.#oldest) {
      this.#oldest = point.next
      this.#oldest.previous = null
      // A scope that someone keeps must not keep every later flush point alive.
      point.next = null
      if (point.failures !== null) {
        this.#carried ??= new CarriedFailures(this.#unreported)
        this.#carried.add(point.failures)
      }
      point.flush?.settle(this.#errorFor(point))
      point.flush = null
    }
  }

  #errorFor({ number }: FlushPoint): ProducerError | null {
    const newestFlush = this.open.number - 1
    const failed = this.#carried?.errorFor(number, this.#mode === 'stop' ? Number.POSITIVE_INFINITY : newestFlush)
    if (failed) {
      this.#lastRejectedFlush = newestFlush
      return failed
    }
    const error = this.#handlerError
    this.#handlerError = null
    if (error !== null) this.#unreported.handlerErrors.delete(error)
    return error
  }
}
