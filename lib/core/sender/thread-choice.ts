import type { Host } from '../../host.ts'
import { Period, SATURATED_SHARE } from '../period.ts'

const PERIOD_MS = 100
/** A thread costs the event loop a copy and two messages for each batch, so it must take this share of its time away. */
const MIN_COMPRESSING_SHARE = 0.25
const MIN_IDLE_CORES = 0.5
/** The thread is used until it has had under half the work that started it, for this long. */
const CALM_MS = 2000

/**
 * Decides, for `compressionThreads: 'auto'`, whether LZ4 and Snappy go to a worker thread. They do once compression has
 * saturated the event loop for two periods in a row, in which a core was free.
 */
export class ThreadChoice {
  readonly #host: Pick<Host, 'idleMs' | 'idleCores'>
  readonly #period: Period
  #compressingMs = 0
  #wasSaturated = false
  /** In bytes a millisecond, when the thread was last chosen. */
  #saturatingRate = 0
  #usesThreadUntilMs = Number.NEGATIVE_INFINITY

  constructor(host: Pick<Host, 'idleMs' | 'idleCores'>) {
    this.#host = host
    this.#period = new Period(host)
  }

  usesThread(nowMs: number): boolean {
    return nowMs < this.#usesThreadUntilMs
  }

  /** The event loop has compressed a batch. */
  compressed(bytes: number, startMs: number, endMs: number): void {
    this.#compressingMs += endMs - startMs
    this.offloaded(bytes, endMs)
  }

  offloaded(bytes: number, nowMs: number): void {
    const reading = this.#period.add(bytes, nowMs, PERIOD_MS)
    if (reading === null) return
    const { perMs, busyShare, durationMs } = reading
    const isSaturated = busyShare > SATURATED_SHARE && this.#compressingMs > durationMs * MIN_COMPRESSING_SHARE
    if (this.usesThread(nowMs)) {
      if (perMs * 2 > this.#saturatingRate) this.#usesThreadUntilMs = nowMs + CALM_MS
    } else if (isSaturated && this.#host.idleCores() >= MIN_IDLE_CORES && this.#wasSaturated) {
      this.#saturatingRate = perMs
      this.#usesThreadUntilMs = nowMs + CALM_MS
    }
    this.#wasSaturated = isSaturated
    this.#compressingMs = 0
  }
}
