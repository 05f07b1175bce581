import type { VirtualClock } from '../support/virtual-clock.ts'
import type { VirtualHost } from '../support/virtual-host.ts'

/** Stalls one process, and keeps account of the time that it loses. */
export class Stalls {
  /** The length of every stall so far, the current one included. */
  totalMs = 0
  readonly #host: VirtualHost
  readonly #clock: VirtualClock
  #lastMs = 0
  #untilMs = 0

  constructor(host: VirtualHost, clock: VirtualClock) {
    this.#host = host
    this.#clock = clock
  }

  /** The length of the stall that ends at this moment, if one does. */
  get justEndedMs(): number {
    return this.#clock.nowMs() <= this.#untilMs ? this.#lastMs : 0
  }

  strike(durationMs: number, freezes: boolean): void {
    const nowMs = this.#clock.nowMs()
    if (nowMs <= this.#untilMs) return
    this.#untilMs = nowMs + durationMs
    this.#lastMs = durationMs
    this.totalMs += durationMs
    if (freezes) this.#host.freeze(durationMs)
    else this.#host.stall(durationMs)
  }
}
