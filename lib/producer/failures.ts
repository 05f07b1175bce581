import { ProducerError } from '../api/errors.ts'
import type { Host } from '../host.ts'

/** A `FLUSH_FAILED` lists this many errors. */
const MAX_LISTED_ERRORS = 100

/** Some failed records. */
export class Failures {
  count = 0
  /** How many of them nobody has heard of, by a rejection or a report. */
  unreported = 0
  readonly errors: ProducerError[] = []
  mayBeWritten = false
  retriable = true

  /** The records failed alike, and their errors differ only in `context`. */
  add(errorAt: (index: number) => ProducerError, count: number): void {
    const error = errorAt(0)
    this.count += count
    this.mayBeWritten ||= error.outcome === 'unknown'
    this.retriable &&= error.retriable
    for (let index = 0; index < Math.min(count, MAX_LISTED_ERRORS) && this.errors.length < MAX_LISTED_ERRORS; index++) {
      const each = index === 0 ? error : errorAt(index)
      if (this.errors.at(-1) !== each) this.errors.push(each)
    }
  }

  absorb(later: Failures): void {
    this.count += later.count
    this.unreported += later.unreported
    this.mayBeWritten ||= later.mayBeWritten
    this.retriable &&= later.retriable
    list(this.errors, later)
  }
}

function list(errors: ProducerError[], failures: Failures): void {
  for (const error of failures.errors) if (errors.length < MAX_LISTED_ERRORS) errors.push(error)
}

function flushFailed(
  { count, errors, retriable, mayBeWritten }: Pick<Failures, 'count' | 'errors' | 'retriable' | 'mayBeWritten'>,
  preface = '',
): ProducerError {
  const [first] = errors
  const summary = count === 1 ? 'A record failed' : `${count} records failed`
  return new ProducerError('FLUSH_FAILED', `${summary}${preface}. ${first?.message ?? ''}`.trimEnd(), {
    failedCount: count,
    errors,
    cause: first,
    retriable,
    outcome: mayBeWritten ? 'unknown' : 'not-written',
  })
}

/** The failures that nobody has heard of, across all scopes. `close` rejects with them. */
export class UnreportedFailures {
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
    failures.unreported += count
    this.count += count
    if (this.#samples.size < MAX_LISTED_ERRORS) this.#samples.add(failures)
  }

  told(failures: Failures, count: number): void {
    const told = Math.min(count, failures.unreported)
    failures.unreported -= told
    this.count -= told
    if (this.count === 0) this.#host.warnAtExit?.(null)
    if (failures.unreported === 0) this.#samples.delete(failures)
  }

  merge(kept: Failures, later: Failures): void {
    kept.absorb(later)
    if (this.#samples.delete(later)) this.#samples.add(kept)
  }

  addHandlerError(error: ProducerError): void {
    if (this.handlerErrors.size < MAX_LISTED_ERRORS) this.handlerErrors.add(error)
  }

  toError(): ProducerError | null {
    if (this.count === 0) return [...this.handlerErrors][0] ?? null
    const all = new Failures()
    for (const failures of this.#samples) all.absorb(failures)
    return flushFailed({ ...all, count: this.count }, ', and no send, flush or onBatches handler was told')
  }
}

interface Carried {
  readonly failures: Failures
  /** The last flush that they reject. */
  readonly lastFlush: number
  next: Carried | null
}

/**
 * The failures that one scope's flushes have yet to hear of. A failure rejects the first flush that covers it, and every
 * other that had been called by then. So failures leave in the order in which they came, and running totals keep the
 * cost of a flush the same however many are carried.
 */
export class CarriedFailures {
  readonly #unreported: UnreportedFailures
  /** Those that no flush has rejected with. */
  #unheard: Failures | null = null
  #oldest: Carried | null = null
  #newest: Carried | null = null
  #failedCount = 0
  #unknownGroups = 0
  #finalGroups = 0

  constructor(unreported: UnreportedFailures) {
    this.#unreported = unreported
  }

  add(failures: Failures): void {
    if (this.#unheard === null) this.#unheard = failures
    else this.#unreported.merge(this.#unheard, failures)
  }

  /** The error for flush number `flush`, if any. Failures that it is first to hear go on rejecting up to `lastFlush`. */
  errorFor(flush: number, lastFlush: number): ProducerError | null {
    while (this.#oldest !== null && this.#oldest.lastFlush < flush) {
      this.#count(this.#oldest.failures, -1)
      this.#oldest = this.#oldest.next
    }
    if (this.#oldest === null) this.#newest = null
    if (this.#unheard !== null) this.#hear(this.#unheard, lastFlush)
    if (this.#oldest === null) return null
    const errors: ProducerError[] = []
    for (
      let each: Carried | null = this.#oldest;
      each !== null && errors.length < MAX_LISTED_ERRORS;
      each = each.next
    ) {
      list(errors, each.failures)
    }
    const retriable = this.#finalGroups === 0
    return flushFailed({ count: this.#failedCount, errors, retriable, mayBeWritten: this.#unknownGroups > 0 })
  }

  #hear(failures: Failures, lastFlush: number): void {
    const carried: Carried = { failures, lastFlush, next: null }
    if (this.#newest === null) this.#oldest = carried
    else this.#newest.next = carried
    this.#newest = carried
    this.#unheard = null
    this.#count(failures, 1)
    this.#unreported.told(failures, failures.count)
  }

  #count({ count, mayBeWritten, retriable }: Failures, sign: 1 | -1): void {
    this.#failedCount += sign * count
    if (mayBeWritten) this.#unknownGroups += sign
    if (!retriable) this.#finalGroups += sign
  }
}
