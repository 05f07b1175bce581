export interface Checksum {
  /** Signed. */
  buf(bytes: Uint8Array): number
}

export function loadCrc32(): Checksum
export function loadCrc32c(): Checksum

export function loadLz4js(): {
  /** Writes from the start of `out` and returns the size. `positions` has 65,536 entries and starts as zeros. */
  compressBlock(bytes: Uint8Array, out: Uint8Array, start: number, length: number, positions: Uint32Array): number
  /** Returns the end of what it wrote, or would have. */
  decompressBlock(block: Uint8Array, out: Uint8Array, start: number, length: number, outAt: number): number
}

export function loadSnappyjs(): {
  compress(bytes: Uint8Array): Uint8Array
  uncompress(block: Uint8Array, maxBytes: number): Uint8Array
}
