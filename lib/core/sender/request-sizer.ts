/** Every Kafka service takes a request of this size by default. */
export const USUAL_REQUEST_BYTES = 1_000_000
const MAX_REQUEST_BYTES = 8 * 1024 * 1024
const MIN_REQUEST_BYTES = 16 * 1024
/** The wait after a probe has been hung up on. It grows fourfold each time, up to a day. */
const FIRST_PAUSE_MS = 60_000
const MAX_PAUSE_MS = 86_400_000

/**
 * Sizes the Produce requests to one broker, for `maxRequestBytes: 'auto'`. It is given times and sizes.
 *
 * A broker does not tell its size limit, and hangs up on a request over it. So requests grow by probes, one at a time, each
 * at most twice the largest that has been answered. They shrink when they take too long for `requestTimeoutMs`.
 */
export class RequestSizer {
  /** Since a request was last lost. */
  largestAnsweredBytes = 0
  /** A request is sized to take a third of the time that it may. */
  readonly #allowedMs: number
  #provenBytes = USUAL_REQUEST_BYTES
  /** What the link carries in the time allowed. */
  #inTimeBytes = USUAL_REQUEST_BYTES
  #isProbing = false
  #probeAtMs = 0
  #pauseMs = FIRST_PAUSE_MS

  constructor(requestTimeoutMs: number) {
    this.#allowedMs = requestTimeoutMs / 3
  }

  /** The largest request that is no probe. */
  get safeBytes(): number {
    return Math.min(this.#provenBytes, this.#inTimeBytes)
  }

  limitBytes(nowMs: number, mayProbe: boolean): number {
    if (!mayProbe || this.#isProbing || nowMs < this.#probeAtMs) return this.safeBytes
    return Math.min(this.#provenBytes * 2, this.#inTimeBytes, MAX_REQUEST_BYTES)
  }

  /** Returns whether the request is a probe. */
  sent(bytes: number): boolean {
    const isProbe = bytes > this.#provenBytes && !this.#isProbing
    this.#isProbing ||= isProbe
    return isProbe
  }

  answered(bytes: number, serviceMs: number, wasProbe: boolean): void {
    if (wasProbe) this.#isProbing = false
    this.largestAnsweredBytes = Math.max(this.largestAnsweredBytes, bytes)
    this.#provenBytes = Math.max(this.#provenBytes, Math.min(bytes, MAX_REQUEST_BYTES))
    const inTimeBytes = (bytes * this.#allowedMs) / Math.max(serviceMs, 1)
    // A slow answer may be a slow commit, which smaller requests would only multiply. It takes a timeout to go lower.
    this.#inTimeBytes =
      serviceMs > this.#allowedMs
        ? Math.min(this.#inTimeBytes, Math.max(inTimeBytes, USUAL_REQUEST_BYTES))
        : Math.max(this.#inTimeBytes, inTimeBytes)
  }

  lost(bytes: number, nowMs: number, timedOut: boolean, wasProbe: boolean): void {
    if (wasProbe) {
      this.#isProbing = false
      this.#probeAtMs = nowMs + this.#pauseMs
      this.#pauseMs = Math.min(MAX_PAUSE_MS, this.#pauseMs * 4)
    }
    // The broker may be back with a lower limit, or the address may lead to another.
    if (!wasProbe) {
      this.#provenBytes = USUAL_REQUEST_BYTES
      this.largestAnsweredBytes = 0
    }
    if (timedOut) {
      this.#inTimeBytes = Math.max(MIN_REQUEST_BYTES, Math.min(this.#inTimeBytes, USUAL_REQUEST_BYTES, bytes / 4))
    }
  }
}
