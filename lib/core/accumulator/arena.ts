/** A stretch of the arena. Together they cover it in order, and no two free ones are neighbours. */
interface Extent {
  start: number
  bytes: number
  previous: Extent | null
  next: Extent | null
  /** Its place in its bin, or -1 if it is in use. */
  slot: number
}

/** Bins go by a free extent's size, four to each doubling. */
function binOf(bytes: number): number {
  const log = 31 - Math.clz32(bytes)
  return log * 4 + ((bytes >> (log - 2)) & 3)
}

/**
 * Cuts buffers of any size from one region, each in constant time. Free neighbours are joined, so memory that served small
 * batches can serve large ones. The untouched end is used last, because only pages that were touched are resident.
 */
export class Arena {
  readonly #memory: Buffer
  readonly #bins: Extent[][]
  readonly #takenByOffset = new Map<number, Extent>()
  #last: Extent | null = null

  constructor(memory: Buffer) {
    this.#memory = memory
    this.#bins = Array.from({ length: binOf(memory.length) + 1 }, () => [])
  }

  get isUnused(): boolean {
    return this.#takenByOffset.size === 0
  }

  owns(buffer: Buffer): boolean {
    return buffer.buffer === this.#memory.buffer
  }

  /** `null` if there is no room. `bytes` must be a multiple of 64, which keeps every buffer aligned. */
  take(bytes: number): Buffer | null {
    const extent = this.#takeFree(bytes) ?? this.#takeFromEnd(bytes)
    if (extent === null) return null
    const buffer = this.#memory.subarray(extent.start, extent.start + bytes)
    this.#takenByOffset.set(buffer.byteOffset, extent)
    return buffer
  }

  give({ byteOffset }: Buffer): void {
    let extent = this.#takenByOffset.get(byteOffset) as Extent
    const { previous, next } = extent
    this.#takenByOffset.delete(byteOffset)
    if (next !== null && next.slot !== -1) this.#join(extent, this.#unlist(next))
    if (previous !== null && previous.slot !== -1) extent = this.#join(this.#unlist(previous), extent)
    if (extent !== this.#last) this.#list(extent)
    else this.#link(extent.previous, null)
  }

  #takeFree(bytes: number): Extent | null {
    for (let bin = binOf(bytes); bin < this.#bins.length; bin++) {
      const extent = this.#bins[bin].at(-1)
      if (extent === undefined || extent.bytes < bytes) continue
      this.#unlist(extent)
      if (extent.bytes > bytes) {
        const rest = { start: extent.start + bytes, bytes: extent.bytes - bytes, previous: null, next: null, slot: -1 }
        this.#link(rest, extent.next)
        this.#link(extent, rest)
        this.#list(rest)
        extent.bytes = bytes
      }
      return extent
    }
    return null
  }

  #takeFromEnd(bytes: number): Extent | null {
    const last = this.#last
    const start = last === null ? 0 : last.start + last.bytes
    if (start + bytes > this.#memory.length) return null
    const extent = { start, bytes, previous: null, next: null, slot: -1 }
    this.#link(last, extent)
    this.#link(extent, null)
    return extent
  }

  #join(first: Extent, second: Extent): Extent {
    first.bytes += second.bytes
    this.#link(first, second.next)
    return first
  }

  #link(first: Extent | null, second: Extent | null): void {
    if (first !== null) first.next = second
    if (second !== null) second.previous = first
    else this.#last = first
  }

  #list(extent: Extent): void {
    extent.slot = this.#bins[binOf(extent.bytes)].push(extent) - 1
  }

  #unlist(extent: Extent): Extent {
    const bin = this.#bins[binOf(extent.bytes)]
    const moved = bin.pop() as Extent
    if (moved !== extent) {
      bin[extent.slot] = moved
      moved.slot = extent.slot
    }
    extent.slot = -1
    return extent
  }
}
