import { AsyncLocalStorage } from 'node:async_hooks'

/** One call of an `onBatches` handler. */
export interface HandlerCall {
  isRunning: boolean
  /** The handler is about to wait for room, so its reports must not be what takes the room. */
  waitsForRoom(): void
}

/**
 * Knows when every `onBatches` handler is done, and whether one of them is the caller. Tracing a call slows every
 * promise in the process, so only those are traced that hear of a failure or begin during `close`.
 */
export class HandlerCalls {
  /** Reporters that have a call running or reports waiting. */
  busy = 0
  onIdle: (() => void) | null = null
  tracesAll = false
  readonly #trace = new AsyncLocalStorage<HandlerCall>()
  #traced = 0
  #untraced = 0

  /** The traced call that the running code belongs to. */
  caller(): HandlerCall | null {
    const call = this.#traced > 0 ? this.#trace.getStore() : undefined
    return call?.isRunning ? call : null
  }

  /** An untraced call cannot be told from other callers. */
  mayBeCaller(): boolean {
    return this.#untraced > 0 || this.caller() !== null
  }

  async run(call: HandlerCall, hearsOfFailure: boolean, handle: () => unknown): Promise<void> {
    const isTraced = hearsOfFailure || this.tracesAll
    if (isTraced) this.#traced++
    else this.#untraced++
    try {
      await (isTraced ? this.#trace.run(call, handle) : handle())
    } finally {
      call.isRunning = false
      if (!isTraced) this.#untraced--
      else if (--this.#traced === 0) this.#trace.disable()
    }
  }
}
