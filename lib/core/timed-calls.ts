import type { ProducerError } from '../api/errors.ts'
import { NEVER, type Scheduler } from './scheduler.ts'

/** Answers a call: with `null` for success. */
export type Done = (error: ProducerError | null) => void

/** Calls that wait on the cluster. Each is answered once, by its time limit at the latest. */
export class TimedCalls {
  readonly #scheduler: Scheduler
  readonly #open = new Set<Done>()

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler
  }

  get size(): number {
    return this.#open.size
  }

  /** Returns the function that answers the call. At the time limit, `expire` gives the error to answer with. */
  add(limitMs: number, done: Done, expire: () => ProducerError): Done {
    // An earlier alarm of the same pump may have answered it.
    const alarm = this.#scheduler.after(limitMs, () => this.#open.has(answer) && answer(expire()))
    const answer: Done = (error) => {
      if (!this.#open.delete(answer)) return
      this.#scheduler.set(alarm, NEVER)
      done(error)
    }
    this.#open.add(answer)
    return answer
  }

  failAll(error: ProducerError): void {
    for (const answer of this.#open) answer(error)
  }
}
