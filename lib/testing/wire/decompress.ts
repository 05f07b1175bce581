import zlib from 'node:zlib'
import { ByteReader, MalformedBytes } from './bytes.ts'
import { loadLz4, loadSnappy, loadXxh32 } from './readers.cjs'

/** Indexed by the low three bits of a batch's attributes. */
export const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
/** The compression of a batch. */
export type Codec = (typeof CODECS)[number]

const MAX_DECODED_BYTES = 256 * 1024 * 1024
const XERIAL_MAGIC = '82534e4150505900'
const XERIAL_HEADER_BYTES = 16
const LZ4_MAGIC = 0x184d2204

/** Accepts the framings that a broker does, and throws on any other. */
export function decompress(codec: Codec, payload: Buffer): Buffer {
  switch (codec) {
    case 'none':
      return payload
    case 'gzip':
      return zlib.gunzipSync(payload, { maxOutputLength: MAX_DECODED_BYTES })
    case 'snappy':
      return readSnappy(payload)
    case 'lz4':
      return readLz4Frame(payload)
    case 'zstd':
      return zlib.zstdDecompressSync(payload, { maxOutputLength: MAX_DECODED_BYTES })
  }
}

/** zstd came to `node:zlib` in Node 22.15. */
export function canDecompress(codec: Codec): boolean {
  return codec !== 'zstd' || typeof zlib.zstdDecompressSync === 'function'
}

function expect(holds: boolean, fault: string): void {
  if (!holds) throw new MalformedBytes(fault)
}

function readSnappy(payload: Buffer): Buffer {
  const framed = payload.length >= XERIAL_HEADER_BYTES && payload.toString('hex', 0, 8) === XERIAL_MAGIC
  const from = new ByteReader(payload, framed ? XERIAL_HEADER_BYTES : 0)
  const blocks: Uint8Array[] = []
  let room = MAX_DECODED_BYTES
  while (from.remaining > 0) {
    const block = from.take(framed ? payload.readInt32BE(from.skip(4)) : from.remaining)
    const decoded: Uint8Array = loadSnappy().uncompress(block, room)
    room -= decoded.length
    blocks.push(decoded)
  }
  return Buffer.concat(blocks)
}

function readLz4Frame(payload: Buffer): Buffer {
  const from = new ByteReader(payload)
  const xxh32 = loadXxh32()
  const uint32 = (): number => payload.readUInt32LE(from.skip(4))
  expect(uint32() === LZ4_MAGIC, 'no LZ4 frame magic')
  const [flags, descriptor] = from.take(2)
  expect((flags & 0xc3) === 0x40, 'an LZ4 frame of another version, or with a dictionary')
  expect((flags & 0x20) !== 0, 'an LZ4 frame whose blocks are not independent')
  expect((descriptor & 0xcf) === 0x40, 'an invalid LZ4 block size')
  if (flags & 0x08) from.skip(8)
  const headerHash = (xxh32.hash(0, payload, 4, from.position - 4) >>> 8) & 0xff
  expect(payload[from.skip(1)] === headerHash, 'a wrong LZ4 header checksum')

  const maxBlockBytes = 1 << (8 + 2 * (descriptor >> 4))
  const blocks: Buffer[] = []
  let total = 0
  for (let header = uint32(); (header & 0x7fffffff) !== 0; header = uint32()) {
    const stored = from.take(header & 0x7fffffff)
    if (flags & 0x10) expect(uint32() === xxh32.hash(0, stored, 0, stored.length) >>> 0, 'a wrong LZ4 block checksum')
    const isRaw = header >>> 31 === 1
    const size = isRaw ? stored.length : measureLz4Block(stored)
    total += size
    expect(Math.max(size, stored.length) <= maxBlockBytes, 'an LZ4 block above the size that its frame declares')
    expect(total <= MAX_DECODED_BYTES, `an LZ4 frame of over ${MAX_DECODED_BYTES} bytes`)
    const block = isRaw ? stored : Buffer.allocUnsafe(size)
    if (!isRaw) loadLz4().decompressBlock(stored, block, 0, stored.length, 0)
    blocks.push(block)
  }
  if (flags & 0x04) from.skip(4)
  return Buffer.concat(blocks)
}

/** The decoded size. lz4js checks nothing, so the bounds are checked here. */
function measureLz4Block(block: Buffer): number {
  const from = new ByteReader(block)
  const extended = (nibble: number): number => {
    let length = nibble
    for (let more = nibble === 15; more; more = block[from.position - 1] === 255) length += block[from.skip(1)]
    return length
  }
  for (let size = 0; ; ) {
    const token = block[from.skip(1)]
    const literals = extended(token >> 4)
    from.skip(literals)
    if (from.remaining === 0) {
      expect(size === 0 || literals >= 5, 'an LZ4 block that ends in fewer than 5 literals')
      return size + literals
    }
    size += literals
    const distance = block.readUInt16LE(from.skip(2))
    expect(distance > 0 && distance <= size, 'an LZ4 match that starts outside its block')
    size += extended(token & 15) + 4
  }
}
