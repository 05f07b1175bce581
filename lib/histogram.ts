/** Times are counted in microseconds, to this many digits. */
const DIGITS = 3
const STEPS_PER_DECADE = 9 * 10 ** (DIGITS - 1)
/** Up to a day. */
const DECADES = 9
/** A percentile skips this many steps at a time, so that reading one is cheap. */
const STEPS_PER_BLOCK = 100

/** Counts times in fixed memory, each rounded up by at most 1%. */
export class Histogram {
  count = 0
  maxMs = 0
  totalMs = 0
  readonly #counts = new Float64Array((DECADES + 1) * STEPS_PER_DECADE)
  readonly #blockCounts = new Float64Array(this.#counts.length / STEPS_PER_BLOCK)

  get meanMs(): number {
    return this.totalMs / (this.count || 1)
  }

  add(ms: number, count: number): void {
    this.count += count
    this.totalMs += ms * count
    this.maxMs = Math.max(this.maxMs, ms)
    const index = indexOf(ms)
    this.#counts[index] += count
    this.#blockCounts[Math.floor(index / STEPS_PER_BLOCK)] += count
  }

  /** The time that this share of the records, from 0 to 1, did not exceed. */
  percentileMs(share: number): number {
    let left = Math.max(1, Math.ceil(share * this.count))
    if (left > this.count) return 0
    let block = 0
    while (left > this.#blockCounts[block]) left -= this.#blockCounts[block++]
    let index = block * STEPS_PER_BLOCK
    while (left > this.#counts[index]) left -= this.#counts[index++]
    return Math.min(limitMsOf(index), this.maxMs)
  }

  /** How many took at most this long. It is exact for a time of up to three digits. */
  countUpTo(ms: number): number {
    const end = indexOf(ms) + 1
    const blocks = Math.floor(end / STEPS_PER_BLOCK)
    const sum = (counts: Float64Array): number => counts.reduce((total, count) => total + count, 0)
    return sum(this.#blockCounts.subarray(0, blocks)) + sum(this.#counts.subarray(blocks * STEPS_PER_BLOCK, end))
  }

  /** The counts between limits of 0.1, 0.2, 0.5, 1, 2… ms, from the first that has any to the last. */
  bands(): { upToMs: number; count: number }[] {
    const bands = Array.from({ length: 3 * (DECADES + 1) }, (_, index) => ({
      upToMs: ([1, 2, 5][index % 3] * 10 ** Math.floor(index / 3)) / 10,
      count: 0,
    }))
    let band = 0
    this.#counts.forEach((count, index) => {
      if (count === 0) return
      while (limitMsOf(index) > bands[band].upToMs) band++
      bands[band].count += count
    })
    const first = bands.findIndex(({ count }) => count > 0)
    return first === -1 ? [] : bands.slice(first, band + 1)
  }
}

function indexOf(ms: number): number {
  let decade = 0
  while (ms * 1000 > 10 ** (DIGITS + decade) && decade < DECADES - 1) decade++
  return decade * STEPS_PER_DECADE + Math.min(Math.ceil((ms * 1000) / 10 ** decade), 10 ** DIGITS)
}

function limitMsOf(index: number): number {
  const decade = Math.max(0, Math.ceil((index - 10 ** DIGITS) / STEPS_PER_DECADE))
  return ((index - decade * STEPS_PER_DECADE) * 10 ** decade) / 1000
}
