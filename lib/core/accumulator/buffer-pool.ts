import { createArena } from '../../../protocol/kernels/index.ts'
import { Arena } from './arena.ts'

const MIN_BYTES = 256
const MIN_FINE_BYTES = 2048
const MAX_FINE_BYTES = 4096
const MAX_KEPT_BYTES = 24 * 1024 * 1024
/** Buffers that a growing batch leaves behind are seldom wanted again, so few are kept. */
const MAX_KEPT_OUTGROWN = 8
/** Large records vary too much for their own class to be free often, so they may take a buffer this much larger. */
const MAX_OVERSIZE = 3
const MIN_LARGE_BYTES = 96 * 1024
/** Room for the largest window that `'auto'` chooses. Only a budget of the default size or more has an arena. */
const ARENA_BYTES = 80 * 1024 * 1024
const MIN_BUDGET_FOR_ARENA_BYTES = 256 * 1024 * 1024
/** Small buffers come from the arena only while this much is out. */
const ARENA_FROM_BYTES = 1024 * 1024
const MAX_ARENA_PIECE_BYTES = 1024 * 1024

/**
 * The smallest size class that holds `bytes`. There are four to each doubling, so under a fifth is wasted; and eight
 * among the sizes that thousands of quiet partitions hold.
 */
export function sizeClassFor(bytes: number): number {
  if (bytes <= MIN_BYTES) return MIN_BYTES
  const step = 1 << ((bytes > MIN_FINE_BYTES && bytes <= MAX_FINE_BYTES ? 28 : 29) - Math.clz32(bytes - 1))
  return Math.ceil(bytes / step) * step
}

/**
 * Batch buffers by size class. A busy producer's are cut from an arena inside the kernels' memory, where they are
 * checksummed and compressed without a copy.
 */
export class BufferPool {
  readonly #maxKeptBytes: number
  readonly #free = new Map<number, Buffer[]>()
  /** Free buffers, and the unused ends of those that were handed out in part. */
  #keptBytes = 0
  readonly #wholes = new Map<Buffer, Buffer>()
  /** Made on first need. `null` if there is to be none. */
  #arena: Arena | null | undefined
  #outBytes = 0

  /** Free buffers outside the arena take at most an eighth of the budget. */
  constructor(maxBufferBytes: number) {
    this.#maxKeptBytes = Math.min(MAX_KEPT_BYTES, maxBufferBytes / 8)
    if (maxBufferBytes < MIN_BUDGET_FOR_ARENA_BYTES) this.#arena = null
  }

  take(classBytes: number): Buffer {
    this.#outBytes += classBytes
    const piece = classBytes <= MAX_ARENA_PIECE_BYTES && this.#takePiece(classBytes)
    if (piece) return piece
    const largestBytes = classBytes < MIN_LARGE_BYTES ? classBytes : classBytes * MAX_OVERSIZE
    for (let bytes = classBytes; bytes <= largestBytes; bytes = sizeClassFor(bytes + 1)) {
      const kept = this.#free.get(bytes)?.pop()
      if (kept === undefined) continue
      this.#keptBytes -= classBytes
      if (bytes === classBytes) return kept
      const part = kept.subarray(0, classBytes)
      this.#wholes.set(part, kept)
      return part
    }
    return Buffer.allocUnsafeSlow(classBytes)
  }

  give(buffer: Buffer, outgrown: boolean): void {
    this.#outBytes -= buffer.length
    if (this.#arena?.owns(buffer)) {
      this.#arena.give(buffer)
      return
    }
    const whole = this.#wholes.get(buffer) ?? buffer
    this.#wholes.delete(buffer)
    this.#keptBytes -= whole.length - buffer.length
    if (this.#keptBytes + whole.length > this.#maxKeptBytes) return
    const list = this.#free.get(whole.length) ?? []
    if (outgrown && list.length >= MAX_KEPT_OUTGROWN) return
    this.#keptBytes += whole.length
    list.push(whole)
    this.#free.set(whole.length, list)
  }

  /** Lets go of what is free. */
  trim(): void {
    for (const [classBytes, list] of this.#free) this.#keptBytes -= classBytes * list.length
    this.#free.clear()
    if (this.#arena?.isUnused) this.#arena = undefined
  }

  #takePiece(classBytes: number): Buffer | null {
    // A quiet producer's small buffers are quicker to find on a list.
    if (classBytes < MIN_LARGE_BYTES && this.#outBytes <= ARENA_FROM_BYTES) return null
    if (this.#arena === undefined) {
      const memory = createArena(ARENA_BYTES)
      this.#arena = memory && new Arena(memory)
    }
    return this.#arena?.take(classBytes) ?? null
  }
}
