import fc from 'fast-check'
import encodeRecord from 'kafkajs/src/protocol/recordBatch/record/v0/index.js'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { RecordStager } from '../../lib/core/accumulator/record-stager.ts'
import { RECORD_SLACK_BYTES, recordBodyBytes, recordBytes, writeRecord } from '../../protocol/record.ts'

const SETTINGS = { seed: 63, numRuns: 500 }
/** Around each point at which a varint grows. */
const edge = (...points: number[]) => fc.constantFrom(...points.flatMap((point) => [point - 1, point, point + 1]))
const field = fc.option(fc.oneof(edge(1, 12, 57, 64), edge(8186, 8192)).map((length) => Buffer.alloc(length, 'ab')))
/** Few, so that records often repeat their predecessor's at the same place, or at another. */
const text = fc.constantFrom('', 'a', 'b', 'ab', 'é', 'ba', 'x'.repeat(64), 'y'.repeat(300), 'z'.repeat(3000))
const headerValue = fc.oneof({ arbitrary: text, weight: 4 }, text.map(Buffer.from), fc.constant(null))

function written(stager: RecordStager, offsetDelta: number, timestampDelta: number): Buffer {
  const size = recordBytes(recordBodyBytes(stager.fields, offsetDelta, timestampDelta))
  const bytes = Buffer.alloc(size + RECORD_SLACK_BYTES)
  assert.is(writeRecord(bytes, 0, size - 1, stager.fields, offsetDelta, timestampDelta), -1)
  assert.is(writeRecord(bytes, 0, size, stager.fields, offsetDelta, timestampDelta), size)
  return bytes.subarray(0, size)
}

test('a record has the bytes that kafkajs gives it, and fits exactly its predicted size', () => {
  const deltas = fc.oneof(edge(0, -64, 64, 8192), edge(2 ** 31, 2 ** 32))
  fc.assert(
    fc.property(field, field, edge(1, 64, 8192), deltas, edge(1, 64), (key, value, offsetDelta, delta, count) => {
      const stager = new RecordStager(2 ** 20)
      const headers = { name: Array(count).fill('v') }
      stager.stage(key, value, headers)
      const expected = encodeRecord({ key, value, headers, offsetDelta, timestampDelta: delta }).buffer
      assert.is(written(stager, offsetDelta, delta).toString('hex'), expected.toString('hex'))
    }),
    SETTINGS,
  )
})

test("a record's headers do not depend on those before it, refused ones included", () => {
  const change = fc.record({ at: fc.nat(3), pair: fc.tuple(text, headerValue), length: fc.nat(4), bad: fc.nat(5) })
  fc.assert(
    fc.property(fc.array(change, { minLength: 20, maxLength: 40 }), (changes) => {
      const used = new RecordStager(2 ** 20)
      const pairs: unknown[] = Array(4).fill(['a', 'b'])
      for (const { at, pair, length, bad } of changes) {
        pairs[at] = pair
        const headers = pairs.slice(0, length)
        if (bad === 0) {
          assert.throws(() => used.stage(null, null, [...headers, ['a', 7]]), /must be a string/)
          continue
        }
        const fresh = new RecordStager(2 ** 20)
        for (const stager of [used, fresh]) stager.stage(null, null, headers)
        assert.ok(written(used, 0, 0).equals(written(fresh, 0, 0)))
      }
    }),
    SETTINGS,
  )
})

test.run()
