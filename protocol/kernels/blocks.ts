/** The codecs whose blocks Millrace compresses itself. */
export type BlockCodec = 'lz4' | 'snappy'

/** The most input that one block takes. */
export const BLOCK_BYTES = 64 * 1024

/** Frames of batches up to 1 MiB, however little they compress, fit in this and so need no allocation. */
export const OUTPUT_BYTES = 1280 * 1024

/** Compresses single blocks, with no framing. */
export interface BlockCompressor {
  /** `OUTPUT_BYTES` of scratch: the cheapest `out` to give to `compressBlock`. Any later call may overwrite it. */
  readonly output: Buffer
  /** Writes one independent block for 1 to `BLOCK_BYTES` of input at `out[at]`, and returns its end. */
  compressBlock(codec: BlockCodec, bytes: Uint8Array, start: number, end: number, out: Buffer, at: number): number
}

/** A plain view of a range, at a third of the cost of `Buffer.subarray`. */
export function viewOf(bytes: Uint8Array, start: number, end: number): Uint8Array {
  return new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start)
}
