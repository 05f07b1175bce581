import { ProducerError } from '../api/errors.ts'
import type { Runtime } from './runtime.ts'
import { Alarm, NEVER } from './scheduler.ts'

export type Done = (error: ProducerError | null) => void

/** The calls that wait on a coordinator. Each is answered once, by `deliveryTimeoutMs` at the latest. */
export class TimedCalls {
  readonly #runtime: Runtime
  readonly #lastFault: () => ProducerError | null
  readonly #open = new Set<Done>()

  constructor(runtime: Runtime, lastFault: () => ProducerError | null) {
    this.#runtime = runtime
    this.#lastFault = lastFault
  }

  get size(): number {
    return this.#open.size
  }

  /** Gives the function that answers the call. `expired` acts on a timeout, and gives the error to answer with. */
  add(waitingFor: string, done: Done, expired?: (error: ProducerError) => ProducerError): Done {
    const { scheduler, host, settings } = this.#runtime
    const limitMs = settings.topicDefaults.deliveryTimeoutMs
    const alarm = new Alarm(() => {
      // An earlier alarm of the same pump may have answered it.
      if (!this.#open.has(answer)) return
      const cause = this.#lastFault() ?? undefined
      const message = `deliveryTimeoutMs (${limitMs}) ran out while waiting for ${waitingFor}. ${cause?.message ?? ''}`
      const details = { retriable: true, waitingFor: 'transaction', cause } as const
      const error = new ProducerError('DELIVERY_TIMEOUT', message.trimEnd(), details)
      answer(expired?.(error) ?? error)
    })
    const answer: Done = (error) => {
      if (!this.#open.delete(answer)) return
      scheduler.set(alarm, NEVER)
      done(error)
    }
    this.#open.add(answer)
    scheduler.set(alarm, host.nowMs() + limitMs)
    scheduler.requestPump()
    return answer
  }

  failAll(error: ProducerError): void {
    for (const answer of this.#open) answer(error)
  }
}
