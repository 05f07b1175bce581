import { type LoopClock, Period, type Reading, SATURATED_SHARE } from '../period.ts'

const MAX_AUTO_CONNECTIONS = 8
/** A rate is taken over at least this long, and over at least this many times what a request takes without its wait in line. */
const PERIOD_MS = 200
const PERIOD_LATENCIES = 4
/** Twice the connections must carry this much more. */
const MIN_GAIN = 1.15
/** Half the connections do as well if they carry this share. The gap to `MIN_GAIN` keeps the count from swinging. */
const AS_GOOD_SHARE = 0.95
/** The wait after a trial that changed nothing. It grows fourfold each time, up to ten minutes. */
const FIRST_PAUSE_MS = 2000
const MAX_PAUSE_MS = 600_000
/** Connections are given back after this long without a backlog, if fewer have carried the present rate. */
export const CALM_MS = 2000

/** What the broker's queues say when a request is answered. */
export interface Answer {
  readonly bytes: number
  readonly latencyMs: number
  /** The part of that which a request takes by itself: the round trip and the broker's time over it. */
  readonly ownMs: number
  /** Whether a topic in the request has most of its window pending. */
  readonly hasBacklog: boolean
}

/**
 * Chooses the number of connections to one broker, for `connectionsPerBroker: 'auto'`. It is given times and sizes.
 *
 * Under a backlog it tries twice as many, or now and then half as many, and keeps whichever the measured rate favours.
 */
export class ConnectionScaler {
  count = 1
  readonly #period: Period
  /** By count: the rate in bytes a millisecond, when that count last had a backlog. */
  readonly #rates = new Map<number, number>()
  /** During a trial: the count to go back to. */
  #previousCount: number | null = null
  /** Partitions are moving, or sizes are, so the next reading says little. */
  #isSettling = true
  #sawBacklog = false
  #answeredAtMs = 0
  #backlogAtMs = 0
  #trialAtMs = 0
  #pauseMs = FIRST_PAUSE_MS
  #triesFewerNext = false
  /** What the last backlog ended with. The next begins with that. */
  #countBeforeCalm = 1

  constructor(clock: LoopClock) {
    this.#period = new Period(clock)
  }

  /** A connection takes whole partitions, so there are never more than `partitionCount`. */
  answered({ bytes, latencyMs, ownMs, hasBacklog }: Answer, nowMs: number, partitionCount: number): void {
    // A pause of the writer's says nothing of the broker's rate.
    if (nowMs - latencyMs - this.#answeredAtMs > PERIOD_MS) this.interrupted()
    this.#answeredAtMs = nowMs
    if (hasBacklog && this.#countBeforeCalm > this.count) {
      this.#change(this.#countBeforeCalm)
      this.#period.reset()
      this.#backlogAtMs = nowMs
    }
    if (hasBacklog) this.#countBeforeCalm = 1
    this.#sawBacklog ||= hasBacklog
    const reading = this.#period.add(bytes, nowMs, Math.max(PERIOD_MS, latencyMs, ownMs * PERIOD_LATENCIES))
    if (reading === null) return
    if (this.#sawBacklog) this.#followBacklog(reading, nowMs, partitionCount)
    else this.#followCalm(reading.perMs, nowMs)
    this.#sawBacklog = false
  }

  /** Nothing has been answered for `CALM_MS`, and nothing waits. */
  idle(nowMs: number): void {
    this.#period.reset()
    this.#followCalm(0, nowMs)
  }

  /** A request was lost, so the rate is not the broker's. */
  interrupted(): void {
    this.#period.reset()
    this.#isSettling = true
  }

  #followBacklog({ perMs, busyShare }: Reading, nowMs: number, partitionCount: number): void {
    const { count } = this
    const previousCount = this.#previousCount
    const lastPerMs = this.#rates.get(count) ?? 0
    this.#backlogAtMs = nowMs
    this.#rates.set(count, perMs)
    // A rate that is still rising by itself would be put down to the trial.
    if (this.#isSettling || (previousCount === null && perMs > lastPerMs * MIN_GAIN)) this.#isSettling = false
    else if (previousCount !== null) {
      this.#previousCount = null
      const share = perMs / (this.#rates.get(previousCount) as number)
      if (share >= (count > previousCount ? MIN_GAIN : AS_GOOD_SHARE)) return
      this.#change(previousCount)
      this.#triesFewerNext = count > previousCount
      this.#trialAtMs = nowMs + this.#pauseMs
      this.#pauseMs = Math.min(MAX_PAUSE_MS, this.#pauseMs * 4)
    } else if (nowMs >= this.#trialAtMs) {
      const mayGrow = busyShare < SATURATED_SHARE && count < Math.min(MAX_AUTO_CONNECTIONS, partitionCount)
      if (count > 1 && !mayGrow && !this.#triesFewerNext) {
        this.#triesFewerNext = true
        this.#trialAtMs = nowMs + this.#pauseMs
      } else if (count > 1 && this.#triesFewerNext) this.#try(count / 2)
      else if (mayGrow) this.#try(count * 2)
    }
  }

  #followCalm(perMs: number, nowMs: number): void {
    // A trial that ends the backlog has helped.
    this.#previousCount = null
    this.#isSettling = true
    if (nowMs - this.#backlogAtMs < CALM_MS) return
    this.#countBeforeCalm = Math.max(this.#countBeforeCalm, this.count)
    while (this.count > 1 && perMs * 2 < (this.#rates.get(this.count / 2) as number)) this.count /= 2
    if (this.count > 1) return
    this.#trialAtMs = 0
    this.#triesFewerNext = false
  }

  #try(count: number): void {
    this.#previousCount = this.count
    this.#change(count)
  }

  #change(count: number): void {
    this.count = count
    this.#isSettling = true
  }
}
