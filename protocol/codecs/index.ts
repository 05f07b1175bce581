import { viewOf } from '../kernels/blocks.ts'
import { kernelFor } from '../kernels/index.ts'
import { compressToFrame } from './frames.ts'
import { readLz4Frame, readSnappyFrame } from './read-frames.ts'
import { hasZstd, zlibCompress, zlibDecompress } from './zlib.ts'

/** How a batch's records are compressed. */
export type Codec = 'none' | 'gzip' | 'snappy' | 'lz4' | 'zstd'

/** The low three bits of a batch's attributes. */
export const CODEC_IDS: Readonly<Record<Codec, number>> = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 }

/** The whole numbers that each codec takes as its level, ends included. `null` if it has no levels. */
export const CODEC_LEVELS: Readonly<Record<Codec, { readonly min: number; readonly max: number } | null>> = {
  none: null,
  gzip: { min: 1, max: 9 },
  snappy: null,
  lz4: null,
  zstd: { min: -131_072, max: 22 },
}

/**
 * Only zstd can be missing: `node:zlib` has it from Node 22.15. In the built package, naming a function loads its file.
 * So this also loads what the codec needs, and a batch that is split days later does not depend on the disk.
 */
export function isCodecAvailable(codec: Codec): boolean {
  if (codec === 'none') return true
  if (codec === 'zstd') return hasZstd()
  return typeof (codec === 'gzip' ? zlibCompress : readLz4Frame) === 'function'
}

/**
 * Overwrites `bytes[start..end)` with its compressed form, framed as Kafka wants it, and returns the new end. If that
 * would not be smaller, returns -1 and changes nothing. Never writes outside the range.
 */
export function compressInPlace(
  codec: Codec,
  level: number | undefined,
  bytes: Buffer,
  start: number,
  end: number,
): number {
  if (codec === 'none') return -1
  const compressed =
    codec === 'lz4' || codec === 'snappy'
      ? compressToFrame(kernelFor(bytes), codec, bytes, start, end)
      : zlibCompress(codec, level, viewOf(bytes, start, end))
  if (compressed.length >= end - start) return -1
  bytes.set(compressed, start)
  return start + compressed.length
}

/** Gives back, in a new buffer, the `rawBytes` that Millrace compressed. */
export function decompress(codec: Codec, compressed: Uint8Array, rawBytes: number): Buffer {
  const view = Buffer.from(compressed.buffer, compressed.byteOffset, compressed.length)
  const raw = codec === 'none' ? Buffer.from(view) : decompressUpTo(codec, view, rawBytes)
  if (raw.length !== rawBytes) throw new Error(`${codec} data did not hold the ${rawBytes} bytes that were put in`)
  return raw
}

/** Reads what any client compressed, and throws rather than give more than `maxBytes`. */
export function decompressUpTo(codec: Codec, compressed: Buffer, maxBytes: number): Buffer {
  if (codec === 'none') return compressed
  if (codec === 'lz4') return readLz4Frame(compressed, maxBytes)
  if (codec === 'snappy') return readSnappyFrame(compressed, maxBytes)
  return zlibDecompress(codec, compressed, maxBytes)
}
