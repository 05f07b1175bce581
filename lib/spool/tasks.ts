import { clearTimeout, onAbort, setTimeout } from './borrowed.ts'

export interface Deferred {
  readonly promise: Promise<void>
  resolve(): void
  reject(error: unknown): void
}

export function deferred(): Deferred {
  let settlers: Omit<Deferred, 'promise'> | undefined
  const promise = new Promise<void>((resolve, reject) => {
    settlers = { resolve, reject }
  })
  return { promise, ...(settlers as Omit<Deferred, 'promise'>) }
}

interface Waiter {
  resolve(): void
  next: Waiter | null
}

/** Runs at most so many tasks at once, in the order of their calls. */
export class Semaphore {
  #free: number
  #first: Waiter | null = null
  #last: Waiter | null = null

  constructor(width = 1) {
    this.#free = width
  }

  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.#free > 0) this.#free--
    else await new Promise<void>((resolve) => this.#enqueue({ resolve, next: null }))
    try {
      return await task()
    } finally {
      const first = this.#first
      this.#first = first?.next ?? null
      if (first === null) this.#free++
      else first.resolve()
    }
  }

  #enqueue(waiter: Waiter): void {
    if (this.#first === null || this.#last === null) this.#first = waiter
    else this.#last.next = waiter
    this.#last = waiter
  }
}

/** Runs a task once for all who asked before it began, and never twice at once. The task must not reject. */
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

/** A count that only grows. Unlike a `Watch`, a step or an abort costs nothing for the waiters that it leaves waiting. */
export class Progress {
  #value: number
  #hasEnded = false
  readonly #waiters = new Map<number, Set<() => void>>()

  constructor(value: number) {
    this.#value = value
  }

  get value(): number {
    return this.#value
  }

  advanceTo(value: number): void {
    for (let passed = this.#value + 1; passed <= value && this.#waiters.size > 0; passed++) {
      for (const finish of this.#waiters.get(passed) ?? []) finish()
    }
    this.#value = value
  }

  end(): void {
    this.#hasEnded = true
    for (const waiters of this.#waiters.values()) for (const finish of waiters) finish()
  }

  /** Resolves once the count has reached `target`, or has ended, or `signal` aborts. */
  async until(target: number, signal: AbortSignal | undefined): Promise<void> {
    if (this.#value >= target || this.#hasEnded || signal?.aborted) return
    const waiters = this.#waiters.get(target) ?? new Set()
    this.#waiters.set(target, waiters)
    await new Promise<void>((resolve) => {
      const finish = (): void => {
        waiters.delete(finish)
        if (waiters.size === 0) this.#waiters.delete(target)
        stopListening?.()
        resolve()
      }
      const stopListening = signal && onAbort(signal, finish)
      waiters.add(finish)
    })
  }
}

/** Lets tasks wait for conditions on state whose owner calls `changed`. */
export class Watch {
  readonly #checks = new Set<() => void>()

  changed(): void {
    for (const check of this.#checks) check()
  }

  /** Resolves once `holds()`, or after `timeoutMs`. */
  until(holds: () => boolean, timeoutMs = Number.POSITIVE_INFINITY): Promise<void> {
    if (holds()) return Promise.resolve()
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer)
        this.#checks.delete(check)
        resolve()
      }
      const check = (): void => {
        if (holds()) finish()
      }
      const timer = Number.isFinite(timeoutMs) ? setTimeout(finish, timeoutMs) : undefined
      this.#checks.add(check)
    })
  }
}
