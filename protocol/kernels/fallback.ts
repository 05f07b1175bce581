import { type BlockCodec, type BlockCompressor, OUTPUT_BYTES, viewOf } from './blocks.ts'
import { loadCrc32c, loadLz4js, loadSnappyjs } from './packages.cjs'

const LZ4_NO_MATCH_START_BYTES = 12
/** lz4js starts matches as late as 10 bytes before the end of what it is shown, so it is shown this much less. */
const LZ4_WITHHELD_BYTES = LZ4_NO_MATCH_START_BYTES - 10
const LZ4_TOKEN_LIMIT = 15

/** The kernels' work in plain JavaScript, for where WebAssembly is missing. */
export class Fallback implements BlockCompressor {
  #output: Buffer | undefined
  #lz4Positions: Uint32Array | undefined

  get output(): Buffer {
    this.#output ??= Buffer.allocUnsafeSlow(OUTPUT_BYTES)
    return this.#output
  }

  crc32c(bytes: Uint8Array, start: number, end: number): number {
    return loadCrc32c().buf(viewOf(bytes, start, end)) >>> 0
  }

  compressBlock(codec: BlockCodec, bytes: Uint8Array, start: number, end: number, out: Buffer, at: number): number {
    if (codec === 'lz4') return at + this.#lz4Block(viewOf(bytes, start, end), viewOf(out, at, out.length))
    // snappyjs tests with `instanceof`, which only a Buffer passes in every realm.
    const block = loadSnappyjs().compress(Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start))
    out.set(block, at)
    return at + block.length
  }

  /**
   * lz4js alone breaks the rule that no match starts in a block's last 12 bytes, and liblz4 then refuses the block.
   * So the last bytes are withheld from it, and its closing run of literals is written again with them.
   */
  #lz4Block(block: Uint8Array, out: Uint8Array): number {
    this.#lz4Positions ??= new Uint32Array(1 << 16)
    const shownBytes = Math.max(0, block.length - LZ4_WITHHELD_BYTES)
    const size = loadLz4js().compressBlock(block, out, 0, shownBytes, this.#lz4Positions.fill(0))
    // A size of 0 means that it found no match and wrote nothing.
    const last = size === 0 ? { tokenAt: 0, literalBytes: shownBytes } : findLastSequence(out, size)
    return writeLastSequence(out, last.tokenAt, block.subarray(shownBytes - last.literalBytes))
  }
}

function findLastSequence(block: Uint8Array, size: number): { tokenAt: number; literalBytes: number } {
  let at = 0
  const readLength = (length: number): number => {
    if (length < LZ4_TOKEN_LIMIT) return length
    do length += block[at]
    while (block[at++] === 255)
    return length
  }
  for (;;) {
    const tokenAt = at++
    const literalBytes = readLength(block[tokenAt] >> 4)
    at += literalBytes
    if (at >= size) return { tokenAt, literalBytes }
    at += 2 // The match's distance.
    readLength(block[tokenAt] & LZ4_TOKEN_LIMIT)
  }
}

function writeLastSequence(out: Uint8Array, at: number, literals: Uint8Array): number {
  out[at++] = Math.min(literals.length, LZ4_TOKEN_LIMIT) << 4
  for (let rest = literals.length - LZ4_TOKEN_LIMIT; rest >= 0; rest -= 255) out[at++] = Math.min(rest, 255)
  out.set(literals, at)
  return at + literals.length
}
