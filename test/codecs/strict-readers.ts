// Readers written from the formats' descriptions, which share no code with the compressors and forgive nothing.
import { ok } from 'node:assert/strict'
import zlib from 'node:zlib'
import snappyjs from 'snappyjs'

const MAX_BLOCK_BYTES = 65_536

export const STRICT_READERS = {
  lz4: readLz4Frame,
  snappy: readXerialStream,
  gzip: (frame: Buffer): Buffer => zlib.gunzipSync(frame),
  zstd: (frame: Buffer): Buffer => zlib.zstdDecompressSync(frame),
}

function readLz4Frame(frame: Buffer): Buffer {
  ok(frame.toString('hex', 0, 7) === '04224d18604082', 'the header declares independent blocks of 64 KiB')
  const blocks: Buffer[] = []
  let at = 7
  for (let word = frame.readUInt32LE(at); word !== 0; word = frame.readUInt32LE(at)) {
    const size = word & 0x7fff_ffff
    ok(size <= MAX_BLOCK_BYTES, 'a stored size is within the declared maximum')
    const block = frame.subarray(at + 4, at + 4 + size)
    blocks.push(word >>> 31 ? block : readLz4Block(block))
    at += 4 + size
  }
  ok(at + 4 === frame.length, 'nothing follows the end mark')
  return Buffer.concat(blocks)
}

export function readLz4Block(block: Buffer): Buffer {
  const raw = Buffer.alloc(MAX_BLOCK_BYTES)
  let at = 0
  let size = 0
  let lastMatchStart = -1
  const readLength = (nibble: number): number => {
    let length = nibble
    for (let more = nibble === 15; more; more = block[at++] === 255) length += block.readUInt8(at)
    return length
  }
  for (;;) {
    const token = block.readUInt8(at++)
    const literalBytes = readLength(token >> 4)
    ok(at + literalBytes <= block.length && size + literalBytes <= raw.length, 'literals lie within the block')
    size += block.copy(raw, size, at, at + literalBytes)
    at += literalBytes
    if (at === block.length) {
      ok(lastMatchStart < 0 || literalBytes >= 5, 'the last 5 bytes are literals')
      ok(lastMatchStart < 0 || size - lastMatchStart >= 12, 'no match starts in the last 12 bytes')
      return raw.subarray(0, size)
    }
    const distance = block.readUInt16LE(at)
    at += 2
    const matchEnd = size + readLength(token & 15) + 4
    ok(distance > 0 && distance <= size && matchEnd <= raw.length, 'a match lies within its own block')
    for (lastMatchStart = size; size < matchEnd; size++) raw[size] = raw[size - distance]
  }
}

function readXerialStream(frame: Buffer): Buffer {
  ok(frame.toString('hex', 0, 16) === '82534e41505059000000000100000001', 'the header is that of snappy-java')
  const blocks: Buffer[] = []
  for (let at = 16; at < frame.length; ) {
    const end = at + 4 + frame.readInt32BE(at)
    ok(end <= frame.length, 'a chunk lies within the stream')
    blocks.push(snappyjs.uncompress(frame.subarray(at + 4, end)))
    at = end
  }
  return Buffer.concat(blocks)
}
