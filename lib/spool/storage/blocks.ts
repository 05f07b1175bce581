// Buffers for entries on their way to disk. Reused ones cause no page faults, and the checksum reads these in place.
import { createArena } from '../borrowed.ts'

export const BLOCK_BYTES = 256 * 1024
/** Shared by all spools in the process. A block takes memory only once it has been used. */
const BLOCK_COUNT = 64

let free: Buffer[] | undefined

/** `undefined` if all are in use, or there is no WebAssembly. */
export function takeBlock(): Buffer | undefined {
  if (free === undefined) {
    const arena = createArena(BLOCK_COUNT * BLOCK_BYTES)
    const blockAt = (start: number) => arena?.subarray(start, start + BLOCK_BYTES) ?? []
    free = Array.from({ length: BLOCK_COUNT }, (_, index) => index * BLOCK_BYTES).flatMap(blockAt)
  }
  return free.pop()
}

/** No write may still be reading them. */
export function returnBlocks(blocks: readonly Buffer[]): void {
  free?.push(...blocks)
}
