// The framing that Kafka wants around LZ4 and Snappy blocks. Both are written as Java's producer writes them.
import { BLOCK_BYTES, type BlockCodec, type BlockCompressor, OUTPUT_BYTES, viewOf } from '../kernels/blocks.ts'

/** Magic; version 1 with independent blocks, without which Kafka refuses the frame; 64 KiB blocks; header checksum. */
const LZ4_HEADER = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82]
const LZ4_STORED_FLAG = 0x8000_0000
const LZ4_END_MARK = 0
/** The xerial stream's magic, its version and the oldest version that can read it. */
const SNAPPY_HEADER = [0x82, 0x53, 0x4e, 0x41, 0x50, 0x50, 0x59, 0, 0, 0, 0, 1, 0, 0, 0, 1]
/** In both frames, each block follows its size. */
const BLOCK_SIZE_BYTES = 4

/** No frame of `rawBytes` is larger. This is Snappy's worst case, which covers LZ4's, plus headers and sizes. */
export function maxFrameBytes(rawBytes: number): number {
  return rawBytes + Math.ceil(rawBytes / 6) + 64 * (Math.ceil(rawBytes / BLOCK_BYTES) + 1)
}

/** The frame for `bytes[start..end)`, whether or not it is smaller. Valid until the compressor's next use. */
export function compressToFrame(
  compressor: BlockCompressor,
  codec: BlockCodec,
  bytes: Uint8Array,
  start: number,
  end: number,
): Uint8Array {
  const capacityBytes = maxFrameBytes(end - start)
  const out = capacityBytes <= OUTPUT_BYTES ? compressor.output : Buffer.allocUnsafeSlow(capacityBytes)
  const header = codec === 'lz4' ? LZ4_HEADER : SNAPPY_HEADER
  let at = 0
  for (const byte of header) out[at++] = byte

  for (let rawStart = start; rawStart < end; rawStart += BLOCK_BYTES) {
    const rawEnd = Math.min(rawStart + BLOCK_BYTES, end)
    const blockAt = at + BLOCK_SIZE_BYTES
    let blockBytes = compressor.compressBlock(codec, bytes, rawStart, rawEnd, out, blockAt) - blockAt
    if (codec === 'snappy') {
      out.writeUInt32BE(blockBytes, at)
    } else if (blockBytes < rawEnd - rawStart) {
      out.writeUInt32LE(blockBytes, at)
    } else {
      // An LZ4 block may not exceed the size that the header declares, so one that grew is stored as it was.
      blockBytes = rawEnd - rawStart
      out.writeUInt32LE(LZ4_STORED_FLAG + blockBytes, at)
      out.set(viewOf(bytes, rawStart, rawEnd), blockAt)
    }
    at = blockAt + blockBytes
  }
  if (codec === 'lz4') at = out.writeUInt32LE(LZ4_END_MARK, at)
  return viewOf(out, 0, at)
}
