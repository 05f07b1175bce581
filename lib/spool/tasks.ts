// Ways for asynchronous tasks to wait for each other.
import { onAbort } from '../api/signals.ts'
import type { Clock } from './host.ts'

/** Runs at most `width` tasks at once, in the order of their calls. */
export class Semaphore {
  /** Negative while tasks wait. */
  #free: number
  readonly #arrived: (() => void)[] = []
  /** The oldest waiters, in reverse. One array would need `shift`, which slows with the array's length. */
  #next: (() => void)[] = []

  constructor(width = 1) {
    this.#free = width
  }

  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.#free-- <= 0) await new Promise<void>((resolve) => this.#arrived.push(resolve))
    try {
      return await task()
    } finally {
      if (this.#free++ < 0 && this.#next.length === 0) this.#next = this.#arrived.splice(0).reverse()
      this.#next.pop()?.()
    }
  }
}

/** Callers that ask before the task has begun share one run, and runs never overlap. The task must not reject. */
export function coalesce(task: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve()
  let isQueued = false
  return () => {
    if (isQueued) return last
    isQueued = true
    last = last.then(() => {
      isQueued = false
      return task()
    })
    return last
  }
}

/** A number that only grows. Waiters are kept by target, so a step or an abort touches only those that it wakes. */
export class Progress {
  value: number
  readonly #waiters = new Map<number, Set<() => void>>()

  constructor(value: number) {
    this.value = value
  }

  advanceTo(value: number): void {
    for (let passed = this.value + 1; passed <= value && this.#waiters.size > 0; passed++) {
      for (const wake of this.#waiters.get(passed) ?? []) wake()
    }
    this.value = value
  }

  wakeAll(): void {
    for (const waiters of this.#waiters.values()) for (const wake of waiters) wake()
  }

  /** Resolves when the number reaches `target`, on `wakeAll`, or when `signal` aborts. */
  async until(target: number, signal: AbortSignal | undefined): Promise<void> {
    if (this.value >= target || signal?.aborted) return
    const waiters = this.#waiters.get(target) ?? new Set()
    this.#waiters.set(target, waiters)
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        waiters.delete(wake)
        if (waiters.size === 0) this.#waiters.delete(target)
        stopListening?.()
        resolve()
      }
      const stopListening = signal && onAbort(signal, wake)
      waiters.add(wake)
    })
  }
}

/** Lets a few tasks wait for conditions. Whoever changes the state behind them calls `changed`. */
export class Watch {
  readonly #checks = new Set<() => void>()
  readonly #clock: Clock

  constructor(clock: Clock) {
    this.#clock = clock
  }

  changed(): void {
    for (const check of this.#checks) check()
  }

  /** Resolves once `holds()`, or after `timeoutMs`. */
  until(holds: () => boolean, timeoutMs?: number): Promise<void> {
    if (holds()) return Promise.resolve()
    return new Promise((resolve) => {
      const check = (isLate = false): void => {
        if (!isLate && !holds()) return
        this.#clock.clearTimeout(timer)
        this.#checks.delete(check)
        resolve()
      }
      const timer = timeoutMs === undefined ? undefined : this.#clock.setTimeout(() => check(true), timeoutMs)
      this.#checks.add(check)
    })
  }
}
