import { BLOCK_BYTES, type BlockCodec, type BlockCompressor, OUTPUT_BYTES, viewOf } from './blocks.ts'
import { KERNELS_BASE64 } from './wasm.generated.ts'

/** See `assembly/` for each function's contract. */
interface KernelExports {
  firstFreeAddress(): number
  crc32cInit(): void
  crc32c(input: number, length: number): number
  crc32cBegin(): void
  crc32cFold(input: number, length: number): void
  crc32cFinish(input: number, length: number): number
  lz4Block(block: number, length: number, output: number): number
  snappyBlock(block: number, length: number, output: number): number
}

/** The part of the global that is used here. Node's types leave it out, and `--jitless` removes it. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object
  Memory: new (pages: { initial: number; maximum: number }) => { buffer: ArrayBuffer }
  Instance: new (module: object, imports: object) => { exports: KernelExports }
}

// One instance's memory: the kernels' tables, input scratch, output scratch, the arena, slack. Pages that are never
// touched cost address space only.
const PAGE_BYTES = 64 * 1024
/** The compressors reach up to 16 bytes past a range. This keeps that inside the memory, and the arena aligned. */
const SLACK_BYTES = 64
const INPUT_ADDRESS = PAGE_BYTES
const OUTPUT_ADDRESS = INPUT_ADDRESS + BLOCK_BYTES + SLACK_BYTES
const ARENA_ADDRESS = OUTPUT_ADDRESS + OUTPUT_BYTES + SLACK_BYTES

/** What `crc32cFinish` needs at least. */
const CRC_HISTORY_BYTES = 3344
/** Copied in and folded while it is still in the first-level cache. A multiple of 16. */
const CRC_PIECE_BYTES = 16 * 1024
/** Up to here a loop copies faster than a view can be made. */
const LOOP_COPY_BYTES = 32

let compiled: object | undefined

/** One instance of the WebAssembly kernels. Its memory never grows, because growing would empty every view of it. */
export class Kernel implements BlockCompressor {
  readonly output: Buffer
  /** Bytes in here are read where they lie. All others are copied in first. */
  readonly arena: Buffer
  readonly #memory: ArrayBuffer
  readonly #heap: Uint8Array
  readonly #exports: KernelExports

  /** `null` where WebAssembly or its SIMD is missing, or the memory cannot be had. */
  static create(arenaBytes: number): Kernel | null {
    try {
      return new Kernel(arenaBytes)
    } catch {
      return null
    }
  }

  private constructor(arenaBytes: number) {
    compiled ??= new WebAssembly.Module(Buffer.from(KERNELS_BASE64, 'base64'))
    const pages = Math.ceil((ARENA_ADDRESS + arenaBytes + SLACK_BYTES) / PAGE_BYTES)
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages })
    this.#exports = new WebAssembly.Instance(compiled, { env: { memory } }).exports
    if (this.#exports.firstFreeAddress() > INPUT_ADDRESS) throw new RangeError('the tables overlap the input scratch')
    this.#exports.crc32cInit()
    this.#memory = memory.buffer
    this.#heap = new Uint8Array(memory.buffer)
    this.output = Buffer.from(memory.buffer, OUTPUT_ADDRESS, OUTPUT_BYTES)
    this.arena = Buffer.from(memory.buffer, ARENA_ADDRESS, arenaBytes)
  }

  crc32c(bytes: Uint8Array, start: number, end: number): number {
    const kernels = this.#exports
    if (end - start <= BLOCK_BYTES || bytes.buffer === this.#memory) {
      return kernels.crc32c(this.#addressOf(bytes, start, end), end - start) >>> 0
    }
    const foldEnd = end - CRC_HISTORY_BYTES - ((end - start - CRC_HISTORY_BYTES) % 16)
    kernels.crc32cBegin()
    for (let at = start; at < foldEnd; at += CRC_PIECE_BYTES) {
      const pieceEnd = Math.min(at + CRC_PIECE_BYTES, foldEnd)
      kernels.crc32cFold(this.#addressOf(bytes, at, pieceEnd), pieceEnd - at)
    }
    return kernels.crc32cFinish(this.#addressOf(bytes, foldEnd, end), end - foldEnd) >>> 0
  }

  compressBlock(codec: BlockCodec, bytes: Uint8Array, start: number, end: number, out: Buffer, at: number): number {
    const compress = codec === 'lz4' ? this.#exports.lz4Block : this.#exports.snappyBlock
    const block = this.#addressOf(bytes, start, end)
    if (out === this.output) return at + compress(block, end - start, OUTPUT_ADDRESS + at)
    const blockBytes = compress(block, end - start, OUTPUT_ADDRESS)
    out.set(viewOf(this.output, 0, blockBytes), at)
    return at + blockBytes
  }

  /** Where the kernels can read a range. One from outside, of at most `BLOCK_BYTES`, is there until the next call. */
  #addressOf(bytes: Uint8Array, start: number, end: number): number {
    const heap = this.#heap
    if (end - start <= LOOP_COPY_BYTES) {
      for (let at = start; at < end; at++) heap[INPUT_ADDRESS + at - start] = bytes[at]
    } else if (bytes.buffer === this.#memory) {
      return bytes.byteOffset + start
    } else {
      heap.set(viewOf(bytes, start, end), INPUT_ADDRESS)
    }
    return INPUT_ADDRESS
  }
}
