import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Reader } from '../../protocol/reader.ts'
import { uvarintSize, varintSize, varlongSize, writeUvarint, writeVarint, writeVarlong } from '../../protocol/varint.ts'

const vectors = JSON.parse(readFileSync(new URL('../../fixtures/vectors.json', import.meta.url), 'utf8'))

function written(size: (value: number) => number, write: typeof writeVarint, value: number): string {
  const bytes = Buffer.alloc(16, 0xee)
  const end = write(bytes, 3, value)
  assert.is(end - 3, size(value), `the size of ${value}`)
  assert.equal([bytes[2], bytes[end]], [0xee, 0xee], 'the neighbours')
  return bytes.toString('hex', 3, end)
}

test("unsigned varints are written and read as in Kafka's vectors", () => {
  for (const { value, hex } of vectors.unsigned_varint.cases) {
    assert.is(written(uvarintSize, writeUvarint, value), hex)
    assert.is(new Reader(Buffer.from(hex, 'hex')).uvarint(), value)
  }
})

test("zigzag varints are written as in Kafka's vectors", () => {
  for (const { value, hex } of vectors.varint_zigzag.cases) assert.is(written(varintSize, writeVarint, value), hex)
})

test("varlongs that are safe integers are written as in Kafka's vectors", () => {
  const cases = vectors.varlong_zigzag.cases.filter(({ value }) => Number.isSafeInteger(Number(value)))
  assert.ok(cases.length > 30)
  for (const { value, hex } of cases) assert.is(written(varlongSize, writeVarlong, Number(value)), hex)
})

test('every safe integer is written as exact 64-bit arithmetic would write it', () => {
  const nearPowers = fc
    .tuple(fc.nat(52), fc.integer({ min: -2, max: 2 }), fc.constantFrom(1, -1))
    .map(([power, step, sign]) => sign * 2 ** power + step)
  const property = fc.property(fc.oneof(fc.maxSafeInteger(), nearPowers), (value) => {
    const bytes: number[] = []
    let rest = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n)
    for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128)
    assert.is(written(varlongSize, writeVarlong, value), Buffer.from([...bytes, Number(rest)]).toString('hex'))
  })
  fc.assert(property, { seed: 1, numRuns: 3000, examples: [[Number.MAX_SAFE_INTEGER], [Number.MIN_SAFE_INTEGER]] })
})

test('a varint of more than 32 bits is refused', () => {
  for (const hex of ['ffffffff1f', '808080808000']) {
    assert.throws(() => new Reader(Buffer.from(hex, 'hex')).uvarint(), /past 32 bits/)
  }
})

test.run()
