import { createArena } from '../../../protocol/kernels/index.ts'

const MIN_BYTES = 256
const MIN_FINE_BYTES = 2048
const MAX_FINE_BYTES = 4096
const MAX_KEPT_BYTES = 24 * 1024 * 1024
/** Buffers that a growing batch leaves behind are seldom wanted again, so few are kept. */
const MAX_KEPT_OUTGROWN = 8
/** Large records vary too much for their own class to be free often, so they may take a buffer this much larger. */
const MAX_OVERSIZE = 3
const ARENA_BYTES = 32 * 1024 * 1024
const MIN_ARENA_PIECE_BYTES = 96 * 1024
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
 * Batch buffers by size class. Full-size ones are cut from an arena inside the kernels' memory, where they are
 * checksummed and compressed without a copy.
 */
export class BufferPool {
  readonly #maxKeptBytes: number
  readonly #free = new Map<number, Buffer[]>()
  readonly #freePieces = new Map<number, Buffer[]>()
  /** Free buffers, and the unused ends of those that were handed out in part. */
  #keptBytes = 0
  readonly #wholes = new Map<Buffer, Buffer>()
  /** Made on first need. `null` if there is to be none. */
  #arena: Buffer | null | undefined
  #arenaUsedBytes = 0
  #piecesOut = 0

  /** Free buffers take at most an eighth of the budget, and the arena another. */
  constructor(maxBufferBytes: number) {
    this.#maxKeptBytes = Math.min(MAX_KEPT_BYTES, maxBufferBytes / 8)
    if (maxBufferBytes / 8 < ARENA_BYTES) this.#arena = null
  }

  take(classBytes: number): Buffer {
    const piece =
      classBytes >= MIN_ARENA_PIECE_BYTES && classBytes <= MAX_ARENA_PIECE_BYTES && this.#takePiece(classBytes)
    if (piece) return piece
    const largestBytes = classBytes < MIN_ARENA_PIECE_BYTES ? classBytes : classBytes * MAX_OVERSIZE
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
    if (buffer.length >= MIN_ARENA_PIECE_BYTES && buffer.buffer === this.#arena?.buffer) {
      this.#piecesOut--
      listIn(this.#freePieces, buffer.length).push(buffer)
      return
    }
    const whole = this.#wholes.get(buffer) ?? buffer
    this.#wholes.delete(buffer)
    this.#keptBytes -= whole.length - buffer.length
    if (this.#keptBytes + whole.length > this.#maxKeptBytes) return
    const list = listIn(this.#free, whole.length)
    if (outgrown && list.length >= MAX_KEPT_OUTGROWN) return
    this.#keptBytes += whole.length
    list.push(whole)
  }

  /** Lets go of what is free. */
  trim(): void {
    for (const [classBytes, list] of this.#free) this.#keptBytes -= classBytes * list.length
    this.#free.clear()
    if (this.#piecesOut > 0 || !this.#arena) return
    this.#arena = undefined
    this.#resetArena()
  }

  #takePiece(classBytes: number): Buffer | null {
    if (this.#arena === undefined) this.#arena = createArena(ARENA_BYTES)
    if (this.#arena === null) return null
    let piece = this.#freePieces.get(classBytes)?.pop()
    if (piece === undefined) {
      if (this.#piecesOut === 0) this.#resetArena()
      if (this.#arenaUsedBytes + classBytes > ARENA_BYTES) return null
      piece = this.#arena.subarray(this.#arenaUsedBytes, this.#arenaUsedBytes + classBytes)
      this.#arenaUsedBytes += classBytes
    }
    this.#piecesOut++
    return piece
  }

  #resetArena(): void {
    this.#freePieces.clear()
    this.#arenaUsedBytes = 0
  }
}

function listIn(lists: Map<number, Buffer[]>, classBytes: number): Buffer[] {
  let list = lists.get(classBytes)
  if (list === undefined) {
    list = []
    lists.set(classBytes, list)
  }
  return list
}
