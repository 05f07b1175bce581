import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { areKernelsInUse, crc32c, crc32Ieee, createArena, setKernelsEnabled } from '../../protocol/kernels/index.ts'
import { noise, ROUTES } from './samples.ts'

const vectors = JSON.parse(readFileSync(new URL('../../fixtures/vectors.json', import.meta.url), 'utf8'))

/** The definition, one bit at a time. */
function bitwiseCrc32c(bytes: Uint8Array): number {
  let crc = ~0
  for (const byte of bytes) {
    crc ^= byte
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0)
  }
  return ~crc >>> 0
}

/** Around each size at which the method changes: the copy loop, the fold, its strides, and the copy in pieces. */
const lengths = fc.oneof(
  fc.nat(200_000),
  fc
    .tuple(fc.constantFrom(17, 32, 4096, 16_384 + 3344, 65_536, 81_920 + 3344), fc.integer({ min: -17, max: 17 }))
    .map(([edge, offset]) => edge + offset),
)

test.after.each(() => setKernelsEnabled(true))

for (const { name, place } of ROUTES) {
  const checksum = (content: Uint8Array): number => {
    const { bytes, start, end } = place(content)
    return crc32c(bytes, start, end)
  }

  test(`CRC32C gives the published values (${name})`, () => {
    for (const { hex, text, crc } of [...vectors.crc32c_rfc3720.cases, ...vectors.crc32c_kafka.cases]) {
      assert.is(checksum(text === undefined ? Buffer.from(hex, 'hex') : Buffer.from(text)), Number(crc))
    }
    assert.is(checksum(Buffer.alloc(0)), 0)
  })

  test(`CRC32C of any length equals the bitwise definition (${name})`, () => {
    const property = fc.property(lengths, fc.integer(), (length, seed) => {
      const content = noise(length, seed)
      assert.is(checksum(content), bitwiseCrc32c(content))
    })
    fc.assert(property, { seed: 1, numRuns: 150, examples: [[3_000_001, 1]] })
  })
}

test("CRC-32 of a range gives librdkafka's values", () => {
  for (const { key, crc32 } of vectors.partitioner_crc32_librdkafka.cases) {
    assert.is(crc32Ieee(Buffer.from(`<${key}>`), 1, key.length + 1), Number(crc32))
  }
})

test('an arena has the size asked for, is aligned, and can be read to its last byte', () => {
  const arena = createArena(100_001)
  assert.ok(arena)
  assert.is(arena.length, 100_001)
  assert.is(arena.byteOffset % 64, 0)
  assert.ok(arena.buffer.byteLength - arena.byteOffset - arena.length >= 16)
  arena.set(noise(arena.length))
  assert.is(crc32c(arena, 0, arena.length), bitwiseCrc32c(arena))
})

test('an arena is read in place, with no copy in its memory', () => {
  const arena = createArena(8192)
  assert.ok(arena)
  const content = noise(1000)
  arena.set(content)
  crc32c(arena, 0, content.length)
  assert.is(Buffer.from(arena.buffer).indexOf(content), arena.byteOffset)
})

test('an arena beyond what WebAssembly can address is refused, and the kernels go on', () => {
  assert.is(createArena(2 ** 32), null)
  assert.ok(areKernelsInUse())
})

test('with the kernels turned off there is no arena', () => {
  setKernelsEnabled(false)
  assert.is(createArena(1024), null)
  assert.not.ok(areKernelsInUse())
})

test.run()
