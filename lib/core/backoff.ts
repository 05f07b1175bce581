import type { Scheduler } from './scheduler.ts'

const MAX_BACKOFF_MS = 1000

export function backoffMs(failures: number, baseMs = 50): number {
  return Math.min(MAX_BACKOFF_MS, baseMs * 2 ** Math.min(failures - 1, 16))
}

/** A run of failures, and the wait before the next try. The wait doubles with each, up to a second, with jitter. */
export class Backoff {
  readonly #scheduler: Scheduler
  #failures = 0
  #untilMs = Number.NEGATIVE_INFINITY

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler
  }

  get failures(): number {
    return this.#failures
  }

  get untilMs(): number {
    return this.#untilMs
  }

  /** Counts a failure, and starts the wait. With a `baseMs` of 0 there is none. */
  fail(baseMs?: number): void {
    this.#untilMs = this.#scheduler.nowMs + backoffMs(++this.#failures, baseMs) * this.#scheduler.jitter()
  }

  /** Ends the run. A wait that has begun goes on. */
  succeed(): void {
    this.#failures = 0
  }

  endWait(): void {
    this.#untilMs = Number.NEGATIVE_INFINITY
  }

  /** Returns true, and has the pump run when the wait is over, if it is not over yet. */
  postpones(): boolean {
    if (this.#scheduler.nowMs >= this.#untilMs) return false
    this.#scheduler.pumpBy(this.#untilMs)
    return true
  }
}
