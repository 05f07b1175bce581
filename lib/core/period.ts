import type { Host } from '../host.ts'

/** At this share of its time the event loop is what limits the rate. */
export const SATURATED_SHARE = 0.9

export type LoopClock = Pick<Host, 'idleMs'>

/** What a period came to. */
export interface Reading {
  readonly durationMs: number
  /** The amount counted, for each millisecond. */
  readonly perMs: number
  /** The share of the time in which the event loop was at work. */
  readonly busyShare: number
}

/** Counts an amount over a stretch of time, beside how busy the event loop was. */
export class Period {
  readonly #clock: LoopClock
  #startMs = Number.NaN
  #idleAtStartMs = 0
  #amount = 0

  constructor(clock: LoopClock) {
    this.#clock = clock
  }

  /** The next `add` begins a new period. What it adds was earned before that, and is not counted. */
  reset(): void {
    this.#startMs = Number.NaN
  }

  /** Once the period has lasted `minMs`, gives its reading and begins the next. */
  add(amount: number, nowMs: number, minMs: number): Reading | null {
    const durationMs = nowMs - this.#startMs
    this.#amount += amount
    if (durationMs < minMs) return null
    const idleMs = this.#clock.idleMs()
    const busyShare = 1 - (idleMs - this.#idleAtStartMs) / durationMs
    const reading = { durationMs, perMs: this.#amount / durationMs, busyShare }
    this.#startMs = nowMs
    this.#idleAtStartMs = idleMs
    this.#amount = 0
    return Number.isNaN(durationMs) ? null : reading
  }
}
