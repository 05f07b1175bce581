import { NEVER } from '../scheduler.ts'

/** A broker that takes this long over a request is slow enough for a queue in front of it to be felt. */
const SLOW_SERVICE_MS = 2
/** From this round trip on, a partition's five batches in flight must be spread out. */
const DISTANT_MS = 25
const BATCHES_IN_FLIGHT = 5
/** The weight of the newest answer in an average. */
const GAIN = 0.2
/** A broker that worked on one request at a time is asked again after this long. */
const PROBE_INTERVAL_MS = 30_000
/** Two answers can come together by chance, so it takes this many probes in a row. */
const PROBES_TO_CONVINCE = 2

interface Sent {
  readonly atMs: number
  readonly isProbe: boolean
}

/**
 * Says when a connection's next Produce request should go. It is given times, and has no clock of its own.
 *
 * Apache Kafka reads a connection's next request only after it has answered the last. A request that arrives sooner stands
 * in line, too early to take more records. So the next is timed to arrive as the last one ends. Some compatible brokers work
 * on a connection's requests together. A probe, sent right behind another request, finds those out, and requests to them are only spread evenly.
 */
export class Pacer {
  /** What a request takes beyond the round trip and its wait in line: its transmission and its commit. */
  serviceMs = 0
  roundTripMs = 0
  readonly #inFlight: Sent[] = []
  #lastSentAtMs = Number.NEGATIVE_INFINITY
  #answeredAtMs = Number.NEGATIVE_INFINITY
  #last = { sentAtMs: 0, serviceMs: Number.NaN }
  #probeAtMs = 0
  #quickProbes = 0
  /** While the broker seems to work on requests together: the average time that they take, waiting included. */
  #concurrentMs = 0

  get inFlight(): number {
    return this.#inFlight.length
  }

  /** If not, the broker is so quick that requests may go as they come. */
  get isPacing(): boolean {
    return this.serviceMs >= SLOW_SERVICE_MS || !this.isNear
  }

  get isNear(): boolean {
    return this.roundTripMs < DISTANT_MS
  }

  /** Enough requests to cover the network, if all are full. */
  get maxInFlight(): number {
    return Math.max(5, Math.min(32, 2 + Math.ceil(this.roundTripMs / Math.max(this.serviceMs, 1))))
  }

  get #isConcurrent(): boolean {
    return this.#quickProbes >= PROBES_TO_CONVINCE
  }

  /** Whether requests stand in line at the broker for long enough to be felt. */
  get isSerial(): boolean {
    return this.serviceMs >= SLOW_SERVICE_MS && !this.#isConcurrent
  }

  /** `NEVER` means after the next answer. Waiting cannot add to what a flush waits for, so that is not spread out. */
  nextSendAtMs(nowMs: number, isFlushing: boolean): number {
    if (this.#inFlight.length === 0 || this.#mayProbe(nowMs)) return nowMs
    const isSpread = !isFlushing && this.#inFlight.length > 1 && (this.#isConcurrent || !this.isNear)
    const spreadAtMs = isSpread ? this.#lastSentAtMs + (this.roundTripMs + this.serviceMs) / BATCHES_IN_FLIGHT : nowMs
    if (!this.isSerial) return spreadAtMs
    // To cover so short a round trip would gain less than a wrong guess loses.
    if (this.roundTripMs * 4 < this.serviceMs) return NEVER
    let answerAtMs = this.#answeredAtMs
    for (const { atMs } of this.#inFlight) {
      answerAtMs = Math.max(nowMs, Math.max(answerAtMs, atMs + this.roundTripMs) + this.serviceMs)
    }
    return Math.max(spreadAtMs, answerAtMs - this.roundTripMs)
  }

  sent(nowMs: number): void {
    this.#inFlight.push({ atMs: nowMs, isProbe: this.#mayProbe(nowMs) })
    this.#lastSentAtMs = nowMs
  }

  /** The oldest request has its answer. Returns the time that it took, as in `serviceMs`. */
  answered(nowMs: number, roundTripMs: number): number {
    const { atMs, isProbe } = this.#inFlight.shift() as Sent
    const serviceMs = Math.max(0, nowMs - Math.max(atMs + roundTripMs, this.#answeredAtMs))
    const wasAlone = atMs + roundTripMs >= this.#answeredAtMs
    if (this.#isConcurrent) {
      if (wasAlone) this.serviceMs += GAIN * (serviceMs - this.serviceMs)
      this.#concurrentMs += GAIN * (nowMs - atMs - roundTripMs - this.#concurrentMs)
      if (this.#concurrentMs > this.serviceMs * 1.5 + SLOW_SERVICE_MS) this.#quickProbes = 0
    } else if (isProbe && serviceMs * 2 < atMs - this.#last.sentAtMs + this.#last.serviceMs) {
      this.#quickProbes++
      this.#concurrentMs = this.serviceMs
    } else {
      if (isProbe) {
        this.#quickProbes = 0
        this.#probeAtMs = nowMs + PROBE_INTERVAL_MS
      }
      this.serviceMs += (Number.isNaN(this.#last.serviceMs) ? 1 : GAIN) * (serviceMs - this.serviceMs)
    }
    this.roundTripMs = roundTripMs
    this.#answeredAtMs = nowMs
    this.#last.sentAtMs = atMs
    this.#last.serviceMs = serviceMs
    return serviceMs
  }

  /** The oldest request was lost with its connection, or needs no answer. */
  dropped(): void {
    this.#inFlight.shift()
  }

  #mayProbe(nowMs: number): boolean {
    const isRightBehind = this.#inFlight.length === 1 && nowMs - this.#lastSentAtMs < this.serviceMs / 2
    return isRightBehind && this.isSerial && nowMs >= this.#probeAtMs
  }
}
