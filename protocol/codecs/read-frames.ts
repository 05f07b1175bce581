// LZ4 and Snappy as any of Kafka's clients frame them. Each reader throws rather than give more than `maxBytes`.
import { loadLz4js, loadSnappyjs } from '../kernels/packages.cjs'

const LZ4_MAGIC = 0x184d_2204
const LZ4_HAS_BLOCK_CHECKSUMS = 0x10
const LZ4_HAS_CONTENT_SIZE = 0x08
const LZ4_SIZE_MASK = 0x7fff_ffff
/** No byte of a block stands for more. */
const LZ4_MAX_RATIO = 255
const XERIAL_MAGIC = 0x8253_4e41
const XERIAL_HEADER_BYTES = 16

/** Blocks must be independent, as Kafka demands. Checksums are passed over, as the batch has its own. */
export function readLz4Frame(frame: Buffer, maxBytes: number): Buffer {
  if (frame.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame')
  const [flags, maxBlockBytes] = [frame[4], 1 << (8 + 2 * ((frame[5] >> 4) & 7))]
  const blocks: Buffer[] = []
  let roomBytes = maxBytes
  for (let at = flags & LZ4_HAS_CONTENT_SIZE ? 15 : 7; ; ) {
    const header = frame.readUInt32LE(at)
    const storedBytes = header & LZ4_SIZE_MASK
    if (storedBytes === 0) return Buffer.concat(blocks)
    const stored = frame.subarray(at + 4, at + 4 + storedBytes)
    const block = header > LZ4_SIZE_MASK ? stored : readLz4Block(stored, maxBlockBytes)
    roomBytes -= block.length
    if (roomBytes < 0) throw new Error(`it holds over ${maxBytes} bytes`)
    blocks.push(block)
    at += 4 + storedBytes + (flags & LZ4_HAS_BLOCK_CHECKSUMS ? 4 : 0)
  }
}

function readLz4Block(stored: Buffer, maxBlockBytes: number): Buffer {
  const raw = Buffer.alloc(Math.min(maxBlockBytes, stored.length * LZ4_MAX_RATIO))
  // lz4js drops what does not fit, and still counts it.
  const rawBytes = loadLz4js().decompressBlock(stored, raw, 0, stored.length, 0)
  if (!(rawBytes <= raw.length)) throw new Error('an LZ4 block is larger than its frame allows')
  return raw.subarray(0, rawBytes)
}

/** Java writes xerial's frame, and librdkafka one bare block. */
export function readSnappyFrame(frame: Buffer, maxBytes: number): Buffer {
  const { uncompress } = loadSnappyjs()
  if (frame.length < XERIAL_HEADER_BYTES || frame.readUInt32BE(0) !== XERIAL_MAGIC) {
    return Buffer.concat([uncompress(frame, maxBytes)])
  }
  const blocks: Uint8Array[] = []
  let roomBytes = maxBytes
  for (let at = XERIAL_HEADER_BYTES; at < frame.length; ) {
    const blockAt = at + 4
    at = blockAt + frame.readUInt32BE(at)
    const block = uncompress(frame.subarray(blockAt, at), roomBytes)
    roomBytes -= block.length
    blocks.push(block)
  }
  return Buffer.concat(blocks)
}
