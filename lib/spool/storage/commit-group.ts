import { createArena } from '../../../protocol/kernels/index.ts'
import { EntryWriter, type Fields } from './entry.ts'
import type { EntryFile } from './layout.ts'

/** All spools in the process share these blocks. A reused one causes no page faults, and is checksummed in place. */
const SHARED_BLOCK_BYTES = 256 * 1024
const SHARED_BLOCK_COUNT = 64
/** When no shared block will do, a group allocates its own. They start small and double, so a quiet topic is cheap. */
const FIRST_BLOCK_BYTES = 1024
const MAX_BLOCK_BYTES = 2 ** 20

let freeBlocks: Buffer[] | undefined

/** Without WebAssembly there are none. A block takes memory only once it has been used. */
function makeSharedBlocks(): Buffer[] {
  const arena = createArena(SHARED_BLOCK_COUNT * SHARED_BLOCK_BYTES)
  const starts = Array.from({ length: SHARED_BLOCK_COUNT }, (_, index) => index * SHARED_BLOCK_BYTES)
  return starts.flatMap((start) => arena?.subarray(start, start + SHARED_BLOCK_BYTES) ?? [])
}

/** Entries for one segment that share a write and a sync. */
export class CommitGroup {
  readonly segment: EntryFile
  count = 0
  bytes = 0
  /** How many of its records came by `write`, and so have no promise to tell them of a failure. */
  unwatched = 0
  /** That of its last record that has one. */
  position: string | null = null
  /** When its first record was appended. */
  firstAtMs = 0
  largestEntryBytes = 0
  readonly #filled: Buffer[] = []
  readonly #borrowed: Buffer[] = []
  #writer: EntryWriter | null = null
  #synced: Promise<void> | null = null
  #settle: ((error?: Error) => void) | null = null

  constructor(segment: EntryFile, header: Buffer | null) {
    this.segment = segment
    if (header !== null) this.#filled.push(header)
    this.bytes = header?.length ?? 0
  }

  /** Resolves when the group is on disk, and rejects if it never will be. */
  get synced(): Promise<void> {
    this.#synced ??= new Promise((resolve, reject) => {
      this.#settle = (error) => (error === undefined ? resolve() : reject(error))
    })
    return this.#synced
  }

  get pieces(): Buffer[] {
    return this.#writer === null ? this.#filled : [...this.#filled, this.#writer.written]
  }

  add(index: number, fields: Fields, maxBytes: number): void {
    if (this.#writer === null || this.#writer.end + maxBytes > this.#writer.bytes.length) {
      if (this.#writer !== null) this.#filled.push(this.#writer.written)
      this.#writer = new EntryWriter(this.#newBlock(maxBytes))
    }
    const entryBytes = this.#writer.write(this.segment.marker, index, fields)
    this.bytes += entryBytes
    if (entryBytes > this.largestEntryBytes) this.largestEntryBytes = entryBytes
    if (this.count++ === 0) this.firstAtMs = fields.appendedAtMs ?? fields.timestamp
    this.position = fields.position ?? this.position
  }

  /** Call it once, when the group is synced or has failed. No write may still be reading its blocks. */
  finish(error?: Error): void {
    freeBlocks?.push(...this.#borrowed)
    this.#settle?.(error)
  }

  #newBlock(neededBytes: number): Buffer {
    freeBlocks ??= makeSharedBlocks()
    const shared = neededBytes <= SHARED_BLOCK_BYTES ? freeBlocks.pop() : undefined
    if (shared !== undefined) this.#borrowed.push(shared)
    const usualBytes = Math.min(Math.max(FIRST_BLOCK_BYTES, 2 * this.bytes), MAX_BLOCK_BYTES)
    return shared ?? Buffer.allocUnsafe(Math.max(usualBytes, neededBytes))
  }
}
