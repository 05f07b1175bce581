import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { kafkajs, millrace } from './support.ts'

const partitionsLedBy = (leaders: number[]) =>
  leaders.map((leader, partitionId) => ({ partitionId, leader, partitionErrorCode: 0, replicas: [], isr: [] }))

for (const name of ['DefaultPartitioner', 'LegacyPartitioner'] as const) {
  test(`${name} places every key where kafkajs's does`, () => {
    const [theirs, ours] = [kafkajs, millrace].map(({ Partitioners }) => Partitioners[name]())
    const keys = fc.oneof(fc.string({ unit: 'binary' }), fc.uint8Array({ maxLength: 70, size: 'max' }).map(Buffer.from))
    const property = fc.property(keys, fc.integer({ min: 1, max: 300 }), (key, count) => {
      const args = {
        topic: 'orders',
        partitionMetadata: partitionsLedBy(Array(count).fill(1)),
        message: { key, value: '' },
      }
      assert.is(ours(args), theirs(args))
    })
    fc.assert(property, { seed: 1, numRuns: 5000 })
  })
}

function sixTurns(leaders: number[]): number[] {
  const partitioner = millrace.Partitioners.DefaultPartitioner()
  const args = { topic: 'orders', partitionMetadata: partitionsLedBy(leaders), message: { value: '' } }
  return Array.from({ length: 6 }, () => partitioner(args)).sort()
}

test('keyless messages pass over a partition with no leader, unless none has one', () => {
  assert.equal(sixTurns([1, -1, 0]), [0, 0, 0, 2, 2, 2])
  assert.equal(sixTurns([-1, -1, -1]), [0, 0, 1, 1, 2, 2])
})

test.run()
