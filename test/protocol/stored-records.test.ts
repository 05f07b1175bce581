import fc from 'fast-check'
import lz4js from 'lz4js'
import snappyjs from 'snappyjs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { startCluster } from '../../lib/testing/index.ts'
import { decompressUpTo } from '../../protocol/codecs/index.ts'
import { crc32c } from '../../protocol/kernels/index.ts'
import { readStoredBatches, readStoredRecords } from '../../protocol/stored-records.ts'

const RUNS = { seed: 19, numRuns: 300 }

test("other writers' LZ4 frames and bare Snappy blocks are read, up to the limit and no further", () => {
  const text = fc.tuple(fc.uint8Array({ minLength: 1 }), fc.integer({ min: 1, max: 3000 }))
  const property = fc.property(text, ([unit, times]) => {
    const raw = Buffer.alloc(unit.length * times, unit)
    for (const [codec, packed] of [
      ['lz4', lz4js.compress(raw)],
      ['snappy', snappyjs.compress(raw)],
    ] as const) {
      assert.ok(decompressUpTo(codec, Buffer.from(packed), raw.length).equals(raw))
      assert.throws(() => decompressUpTo(codec, Buffer.from(packed), raw.length - 1))
    }
  })
  fc.assert(property, RUNS)
})

/** One batch of three records, as the producer sends it. */
async function sentBatch(compression): Promise<Buffer> {
  const cluster = await startCluster({ topics: { t: 1 } })
  const producer = new Producer({ brokers: cluster.brokers, compression })
  let bytes: Buffer
  cluster.onRequest(({ api, body }) => {
    if (api === 'Produce') bytes = Buffer.from(body.topics[0].partitions[0].records)
  })
  for (const key of ['a', 'b', 'c']) producer.write({ topic: 't', key, value: key.repeat(99), headers: { h: key } })
  await producer.close()
  await cluster.close()
  return bytes
}

const recordsIn = (records: Buffer) =>
  [...readStoredBatches({ records, abortedTransactions: [] } as never)].flatMap((batch) => [
    ...readStoredRecords(batch),
  ])

for (const codec of ['none', 'lz4', 'snappy', 'gzip']) {
  test(`a batch with ${codec} that is cut short is left out, and a malformed one gives an error or bounded records`, async () => {
    const batch = await sentBatch(codec)
    for (let length = 0; length < batch.length; length++) {
      assert.equal(
        recordsIn(Buffer.concat([batch, batch.subarray(0, length)])).map(({ key }) => String(key)),
        ['a', 'b', 'c'],
      )
    }
    let refusals = 0
    const edits = fc.array(fc.tuple(fc.integer({ min: 57, max: batch.length - 1 }), fc.nat(255)), { minLength: 1 })
    const property = fc.property(edits, (changes) => {
      const marred = Buffer.from(batch)
      for (const [at, byte] of changes) marred[at] = byte
      marred.writeUInt32BE(crc32c(marred, 21, marred.length), 17)
      try {
        return recordsIn(marred).length <= 3
      } catch {
        return ++refusals > 0
      }
    })
    fc.assert(property, RUNS)
    assert.ok(refusals > 50)
  })
}

test.run()
