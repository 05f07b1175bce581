import fc from 'fast-check'
import { createArena, setKernelsEnabled } from '../../protocol/kernels/index.ts'

/** Seeded bytes that no codec can shrink. */
export function noise(length: number, seed = 1): Buffer {
  const bytes = Buffer.alloc(length)
  let state = seed | 1
  for (let at = 0; at < length; at++) {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    bytes[at] = state >>> 24
  }
  return bytes
}

/** JSON lines, which every codec shrinks. */
export function events(length: number, seed = 0): Buffer {
  let text = ''
  for (let id = seed; text.length < length; id++) text += `{"id":${id},"total":${(id * 7919) % 1009},"state":"paid"}\n`
  return Buffer.from(text.slice(0, length))
}

/** Around the points where a format changes how it writes a length or a distance, and around a block's end. */
const edgeLength = fc
  .tuple(fc.constantFrom(4, 12, 15, 19, 60, 64, 68, 256, 270, 274, 2048, 65_536), fc.integer({ min: -3, max: 3 }))
  .map(([edge, offset]) => edge + offset)
const pieceLength = fc.oneof(edgeLength, fc.integer({ min: 1, max: 40 }), fc.integer({ min: 1, max: 5000 }))

/** Runs of noise and repeats of what came before, so that literals and matches take every form. */
export const mixedBytes: fc.Arbitrary<Buffer> = fc
  .array(fc.record({ length: pieceLength, distance: fc.option(pieceLength, { freq: 2 }), seed: fc.integer() }), {
    maxLength: 12,
  })
  .map((pieces) => {
    const bytes = Buffer.alloc(pieces.reduce((sum, { length }) => sum + length, 0))
    let at = 0
    for (const { length, distance, seed } of pieces) {
      if (distance === null || at === 0) bytes.set(noise(length, seed), at)
      else bytes.fill(Buffer.from(bytes.subarray(Math.max(0, at - distance), at)), at, at + length)
      at += length
    }
    return bytes
  })

export const MARGIN_BYTES = 37
export const MARGIN_FILL = 0xa5

/** One of the three routes that bytes can take through the kernels. */
export interface Route {
  readonly name: string
  /** Selects the route, and gives a copy of `content` between two margins, in a buffer that takes it. */
  place(content: Uint8Array): { bytes: Buffer; start: number; end: number }
}

let arena: Buffer | null = null

function inArena(length: number): Buffer {
  arena ??= createArena(4 * 1024 * 1024)
  if (arena === null) throw new Error('these tests need WebAssembly')
  return arena.subarray(arena.length - length)
}

function route(name: string, kernels: boolean, allocate: (length: number) => Buffer): Route {
  return {
    name,
    place(content) {
      setKernelsEnabled(kernels)
      const bytes = allocate(content.length + 2 * MARGIN_BYTES).fill(MARGIN_FILL)
      bytes.set(content, MARGIN_BYTES)
      return { bytes, start: MARGIN_BYTES, end: MARGIN_BYTES + content.length }
    },
  }
}

const atAnOffset = (length: number): Buffer => Buffer.alloc(length + 3).subarray(3)

export const ROUTES: readonly Route[] = [
  route('WebAssembly in an arena', true, inArena),
  route('WebAssembly through scratch', true, atAnOffset),
  route('JavaScript', false, atAnOffset),
]
