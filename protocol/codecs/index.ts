import { viewOf } from '../kernels/blocks.ts'
import { kernelFor } from '../kernels/index.ts'
import { loadLz4js, loadSnappyjs } from '../kernels/packages.cjs'
import { BLOCK_SIZE_BYTES, compressToFrame, SNAPPY_HEADER } from './frames.ts'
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
  return typeof (codec === 'gzip' ? zlibCompress : codec === 'lz4' ? loadLz4js : loadSnappyjs) === 'function'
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

/** Gives back, in a new buffer, the `rawBytes` that Millrace compressed. Not hardened for others' frames. */
export function decompress(codec: Codec, compressed: Uint8Array, rawBytes: number): Buffer {
  const raw = decode(codec, Buffer.from(compressed.buffer, compressed.byteOffset, compressed.length), rawBytes)
  if (raw.length !== rawBytes) throw new Error(`${codec} data did not hold the ${rawBytes} bytes that were put in`)
  return raw
}

function decode(codec: Codec, compressed: Buffer, maxBytes: number): Buffer {
  if (codec === 'none') return Buffer.from(compressed)
  if (codec === 'lz4') return decodeLz4(compressed, maxBytes)
  if (codec === 'snappy') return decodeSnappy(compressed, maxBytes)
  return zlibDecompress(codec, compressed, maxBytes)
}

function decodeLz4(frame: Buffer, maxBytes: number): Buffer {
  // lz4js drops what does not fit, so one spare byte shows that there was too much.
  const raw = Buffer.alloc(maxBytes + 1)
  return raw.subarray(0, loadLz4js().decompressFrame(frame, raw))
}

function decodeSnappy(frame: Buffer, maxBytes: number): Buffer {
  const pieces: Uint8Array[] = []
  for (let at = SNAPPY_HEADER.length; at < frame.length; ) {
    const blockAt = at + BLOCK_SIZE_BYTES
    at = blockAt + frame.readUInt32BE(at)
    pieces.push(loadSnappyjs().uncompress(frame.subarray(blockAt, at), maxBytes))
  }
  return Buffer.concat(pieces)
}
