import type { Throttled } from '../../protocol/api/api.ts'
import { closedError, ProducerError } from '../api/errors.ts'
import type { BrokerCall, Reply } from '../core/engine.ts'
import type { Lifecycle } from '../producer/lifecycle.ts'

const FIRST_PAUSE_MS = 20
const MAX_PAUSE_MS = 1000

/** The requests of one task, such as `ensureTopics`, over the producer's own connections and within one time limit. */
export class AdminSession {
  readonly #lifecycle: Lifecycle
  readonly #deadlineMs: number
  /** A pause is served by the next request, so that `close` ends it too. */
  #notBeforeMs = 0

  constructor(lifecycle: Lifecycle, timeoutMs: number) {
    this.#lifecycle = lifecycle
    this.#deadlineMs = this.#nowMs + timeoutMs
  }

  get timeLeftMs(): number {
    return Math.max(0, this.#deadlineMs - this.#nowMs)
  }

  get #nowMs(): number {
    return this.#lifecycle.engine.host.nowMs()
  }

  ask<Request, Response extends Throttled>(call: BrokerCall<Request, Response>): Promise<Reply<Response>> {
    return new Promise((resolve, reject) => {
      if (this.#lifecycle.phase !== 'open') throw closedError()
      const times = { notBeforeMs: this.#notBeforeMs, deadlineMs: this.#deadlineMs }
      this.#lifecycle.engine.call(call, times, (result) =>
        result instanceof ProducerError ? reject(result) : resolve(result),
      )
    })
  }

  /** Runs `attempt`, which must ask something, again after each retriable error. When time is up, the last of those is thrown. */
  async retrying<Result>(attempt: () => Promise<Result>): Promise<Result> {
    let earlier: unknown
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(MAX_PAUSE_MS, pauseMs * 2)) {
      try {
        return await attempt()
      } catch (error) {
        if (!(error instanceof ProducerError && error.retriable)) throw error
        // An attempt that was cut short says less than the one before it.
        if (this.timeLeftMs <= pauseMs) throw this.timeLeftMs === 0 ? (earlier ?? error) : error
        earlier = error
        this.#notBeforeMs = this.#nowMs + pauseMs
      }
    }
  }
}
