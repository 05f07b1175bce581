import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { PartitionerFunction, PartitionInfo } from '../../lib/index.ts'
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
    fc.assert(property, { seed: 1, numRuns: 2000 })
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

const manual = readFileSync(new URL('../../docs/migrating.md', import.meta.url), 'utf8')
/** In the order of the page. */
const [legacyRecipe, platformaticRecipe]: PartitionerFunction[] = Array.from(
  manual.matchAll(/^function partitioner\([\s\S]*?^}/gm),
  ([code]) => new Function('legacy', `return ${code}`)(millrace.Partitioners.LegacyPartitioner()),
)

const SEVEN = Array.from({ length: 7 }, (_, partition) => ({ partition, leader: 1 }) as PartitionInfo)
/** Where @platformatic/kafka 2.15.0 puts these keys among seven partitions. Java puts the last three elsewhere. */
const PLATFORMATIC = { '': 2, 'o-1': 2, 'o-17': 1, order: 4, '0123456789abcdef': 6, a: 0, 'customer-42': 3, 'clé-é': 3 }

test("the manual's partitioners keep keys where kafkajs 1 and @platformatic/kafka put them", () => {
  const partitionMetadata = partitionsLedBy(Array(7).fill(1))
  for (const [key, partition] of Object.entries(PLATFORMATIC)) {
    const record = { topic: 'orders', key: Buffer.from(key), value: null }
    assert.is(platformaticRecipe(record, SEVEN), partition)
    const legacy = kafkajs.Partitioners.LegacyPartitioner()({ topic: 'orders', partitionMetadata, message: record })
    assert.is(legacyRecipe(record, SEVEN), legacy)
  }
})

test.run()
