import { clearTimeout, setTimeout } from './borrowed.ts'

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

/** Runs at most so many tasks at once, in the order of their calls. */
export class Gate {
  #free: number
  readonly #waiting = new Set<() => void>()

  constructor(width = 1) {
    this.#free = width
  }

  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.#free > 0) this.#free--
    else await new Promise<void>((resolve) => this.#waiting.add(resolve))
    try {
      return await task()
    } finally {
      const [next] = this.#waiting
      if (this.#waiting.delete(next)) next()
      else this.#free++
    }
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
