import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { decodeResponse, ProtocolError } from '../../protocol/frame.ts'
import { largestAllocation } from './allocations.ts'
import { APIS } from './apis.ts'
import { CAPTURED } from './captured.ts'

/** Lengths and counts at their limits, in both encodings. */
const EXTREMES = [
  '7fffffff',
  '80000000',
  'ffffffff',
  '00ffffff',
  '7fff',
  '8000',
  'ffffffff07',
  'ffffffff0f',
  '00',
  '01',
]

const damage = fc.record({
  at: fc.nat(),
  removed: fc.nat(5),
  inserted: fc.oneof(
    fc.uint8Array({ maxLength: 5 }),
    fc.constantFrom(...EXTREMES).map((hex) => Buffer.from(hex, 'hex')),
  ),
})

/** How many values a response holds, at any depth. */
function countValues(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 1
  const inner = value instanceof Map ? [...value] : Object.values(value)
  return inner.reduce((sum: number, item) => sum + countValues(item), 1)
}

for (const api of Object.values(APIS)) {
  test(`a damaged ${api.name} reply gives a value no larger than its bytes allow, or a ProtocolError`, () => {
    const outcomes = new Set<string>()
    const replies = fc.constantFrom(...CAPTURED.filter((reply) => reply.api === api.name))
    const property = fc.property(
      replies,
      fc.array(damage, { minLength: 1, maxLength: 3 }),
      ({ version, hex }, edits) => {
        let frame = Buffer.from(hex, 'hex')
        for (const { at, removed, inserted } of edits) {
          const start = at % (frame.length + 1)
          frame = Buffer.concat([frame.subarray(0, start), inserted, frame.subarray(start + removed)])
        }
        const largest = largestAllocation(() => {
          try {
            assert.ok(countValues(decodeResponse(api, version, frame)) <= frame.length + 8)
            outcomes.add('decoded')
          } catch (error) {
            if (!(error instanceof ProtocolError)) throw error
            outcomes.add('refused')
          }
        })
        assert.ok(largest <= frame.length)
      },
    )
    fc.assert(property, { seed: 1, numRuns: 1500 })
    assert.is(outcomes.size, 2)
  })
}

test('a count of two billion is refused before any element is read', () => {
  assert.throws(() => decodeResponse(APIS.Metadata, 1, Buffer.from('000000017fffffff', 'hex')), /count of 2147483647/)
})

test.run()
