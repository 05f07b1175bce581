import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { sizeAlone } from '../../lib/core/accumulator/batch.ts'
import { RecordStager } from '../../lib/core/accumulator/record-stager.ts'
import { isCodecAvailable } from '../../protocol/codecs/index.ts'
import { recordBodyBytes, recordBytes, writeRecord } from '../../protocol/record.ts'
import { events, noise } from '../codecs/samples.ts'
import { assertBetween, assertFields, fateOf, numbered, orders, rejectionOf, warmOrders } from '../delivery/helpers.ts'

const CODECS = (['gzip', 'snappy', 'lz4', 'zstd'] as const).filter(isCodecAvailable)
const LENGTH_PREFIX_BYTES = 4

const length = fc.oneof(fc.nat(70), fc.integer({ min: 8180, max: 8200 }))
const field = fc.oneof(
  fc.constant(null),
  length.map((count) => 'x'.repeat(count)),
  length.map((count) => noise(count)),
  fc.string({ unit: fc.constantFrom('a', 'é', '注', '😀', '\ud83d'), maxLength: 70, size: 'max' }),
)
const anyRecord = fc.record({
  key: field,
  value: field,
  headers: fc.array(fc.tuple(fc.string({ unit: 'grapheme' }), field), { maxLength: 3 }),
  timestamp: fc.oneof(fc.nat(200), fc.integer({ min: 0, max: 2 ** 40 })),
})
const toBytes = (given: string | Buffer | null) => (given === null ? null : Buffer.from(given))

test("a record's predicted size is its written size, at any place in a batch", () => {
  const stager = new RecordStager(Infinity)
  const target = Buffer.alloc(64 * 1024)
  const place = fc.tuple(fc.nat(), fc.maxSafeInteger())
  fc.assert(
    fc.property(anyRecord, place, ({ key, value, headers }, [offsetDelta, timestampDeltaMs]) => {
      stager.stage(key, value, headers)
      stager.measureValue()
      const bodyBytes = recordBodyBytes(stager.fields, offsetDelta, timestampDeltaMs)
      assert.is(
        writeRecord(target, 0, target.length, stager.fields, offsetDelta, timestampDeltaMs),
        recordBytes(bodyBytes),
      )
    }),
    { seed: 1, numRuns: 1000 },
  )
})

test('any records arrive whole, in batches of the size predicted that keep to batchBytes', async () => {
  const run = fc.record({
    records: fc.array(anyRecord, { minLength: 1, maxLength: 80, size: 'max' }),
    batchBytes: fc.oneof(fc.integer({ min: 1, max: 2000 }), fc.integer({ min: 2000, max: 300_000 })),
    isWarm: fc.boolean(),
  })
  await fc.assert(
    fc.asyncProperty(run, async ({ records, batchBytes, isWarm }) => {
      const { cluster, producer, offered, runUntil } = await (isWarm ? warmOrders : orders)({ options: { batchBytes } })
      const earlier = isWarm ? 1 : 0
      for (const record of records) producer.write({ topic: 'orders', ...record })
      const predictedBytes = producer.stats().topics.orders.pendingBytes

      await runUntil(producer.flush())

      const batches = offered().slice(earlier)
      assert.is(
        batches.reduce((sum, { bytes }) => sum + bytes.length, 0),
        predictedBytes,
      )
      assert.ok(batches.every(({ bytes, count }) => count === 1 || (count > 1 && bytes.length <= batchBytes)))
      assert.equal(
        cluster
          .records('orders')
          .slice(earlier)
          .map(({ key, value, headers, timestamp }) => hexOf([key, value, headers, timestamp])),
        records.map(({ key, value, headers, timestamp }) =>
          hexOf([toBytes(key), toBytes(value), headers.map(([name, each]) => [name, toBytes(each)]), timestamp]),
        ),
      )
    }),
    { seed: 1, numRuns: 60 },
  )
})

/** Comparing buffers byte by byte is slow. */
function hexOf(part: unknown): unknown {
  if (Array.isArray(part)) return part.map(hexOf)
  return Buffer.isBuffer(part) ? part.toString('hex') : part
}

test('a batch fills to the last byte of batchBytes, and not one beyond', async () => {
  const countsWith = async (batchBytes: number) => {
    const { deliver, offered } = await warmOrders({ options: { batchBytes } })
    await deliver(numbered(12, 10))
    return offered()
      .slice(1)
      .map(({ count }) => count)
  }
  // The header takes 61 bytes, and each of these records 17.
  assert.equal(await countsWith(61 + 10 * 17), [10, 2])
  assert.equal(await countsWith(61 + 10 * 17 - 1), [9, 3])
})

for (const Produce of [3, 8, 9, 13]) {
  test(`a Produce v${Produce} request fills to the last byte of maxRequestBytes, and not one beyond`, async () => {
    const requestsWith = async (maxRequestBytes: number) => {
      const topics = { orders: 3, audit: 3 }
      const { cluster, send, runUntil } = orders({ topics, versions: { Produce }, options: { maxRequestBytes } })
      const sends = Object.keys(topics).flatMap((topic) =>
        [0, 1, 2].map((partition) => send(noise(300), { topic, partition })),
      )
      await runUntil(Promise.all(sends))
      return cluster.requests('Produce')
    }
    const [{ sizeBytes }] = await requestsWith(1_000_000)
    const countsWith = async (limit: number) => (await requestsWith(limit)).map(({ batches }) => batches.length)

    assert.equal(await countsWith(LENGTH_PREFIX_BYTES + sizeBytes), [6])
    assert.equal(await countsWith(LENGTH_PREFIX_BYTES + sizeBytes - 1), [5, 1])
  })
}

for (const compression of CODECS) {
  for (const [where, offloadChance] of [
    ['on the spot', 0],
    ['in the background', 1],
  ] as const) {
    test(`3 MB over 12 partitions travel in one request, when ${compression} shrinks them well ${where}`, async () => {
      const { cluster, producer, runUntil } = orders({
        topics: { orders: 12 },
        options: { compression, batchBytes: 256 * 1024 },
        host: { offloadChance },
      })
      const value = '{"state":"paid"}'.repeat(125)
      for (let index = 0; index < 1500; index++) producer.write({ topic: 'orders', partition: index % 12, value })

      await runUntil(producer.flush())

      assert.is(cluster.requestCount('Produce'), 1)
      assert.equal(
        cluster.requests('Produce')[0].batches.map(({ codec }) => codec),
        Array(12).fill(compression),
      )
      assert.is(cluster.values('orders').join('').length, 3_000_000)
    })
  }

  test(`a record over the topic's limit is stored if ${compression} brings it under`, async () => {
    const { cluster, send, runUntil } = orders({
      topics: { orders: { maxMessageBytes: 50_000 } },
      options: { compression },
    })

    await runUntil(send(events(100_000)))

    assert.is(cluster.values('orders')[0], events(100_000).toString())
  })

  test(`a ${compression} batch that is refused for its size is split, and its pieces compressed`, async () => {
    const { cluster, send, runUntil } = orders({
      topics: { orders: { maxMessageBytes: 3000 } },
      options: { compression },
    })
    const values = numbered(100).map((seed) => events(2000, 1000 * Number(seed)).toString())

    await runUntil(Promise.all(values.map((value) => send(value))))

    assert.equal(cluster.values('orders'), values)
    assert.ok(cluster.batches('orders').every(({ codec }) => codec === compression))
  })

  test(`a batch that ${compression} cannot shrink goes uncompressed`, async () => {
    const { send, offered, runUntil } = orders({ options: { compression } })

    await runUntil(send(noise(5000)))

    assert.is(offered()[0].codec, 'none')
  })
}

test('3,000 records of 1 KB in one call are stored in order, with none refused on the way', async () => {
  const { cluster, producer, offered, runUntil } = orders()
  const values = numbered(3000, 1000)

  await runUntil(producer.sendAll(values.map((value) => ({ topic: 'orders', value }))))

  assert.is(cluster.values('orders').join(), values.join())
  assert.is(offered().length, cluster.batches('orders').length)
  assertBetween(offered().length, 13, 14)
})

test("one record over the topic's limit fails alone, with its size and whose limit that is", async () => {
  const { cluster, send, runUntil } = orders({ topics: { orders: { maxMessageBytes: 2000 } } })
  const stager = new RecordStager(Infinity)
  stager.stage(null, noise(3000), null)

  const [a, error, b] = await runUntil(Promise.all([send('a'), rejectionOf(send(noise(3000))), send('b')]))

  assertFields(error, { code: 'RECORD_TOO_LARGE', outcome: 'not-written', retriable: false, topic: 'orders' })
  assert.match(error.message, `${sizeAlone(stager.fields)} bytes as sent, over the topic's max.message.bytes`)
  assert.equal([a.offset, b.offset], [0n, 1n])
  assert.equal(cluster.values('orders'), ['a', 'b'])
})

test("a topic's limit is learned, so later batches fit at once, and is let go after it is raised", async () => {
  const { cluster, deliver, offered, advance } = orders({ topics: { orders: { maxMessageBytes: 5000 } } })
  const refusals = () => offered().length - cluster.batches('orders').length
  await deliver(numbered(200, 100))
  const whileLearning = refusals()

  await deliver(numbered(200, 100))
  assert.ok(whileLearning > 0)
  assert.is(refusals(), whileLearning)

  cluster.configureTopic('orders', { maxMessageBytes: 1_000_000 })
  await advance(250_000)
  await deliver(numbered(200, 100))
  assert.is(offered().at(-1)?.count, 200)
})

test('a record larger than maxRequestBytes travels alone, for the broker to judge', async () => {
  const { cluster, deliver, offered } = orders({ topics: { orders: { maxMessageBytes: 5_000_000 } } })

  await deliver(['a', 'x'.repeat(3_000_000), 'b'])

  assert.equal(
    offered().map(({ count }) => count),
    [1, 1, 1],
  )
  assert.is(cluster.values('orders')[1]?.length, 3_000_000)
})

for (const [what, atLimit, over] of [
  ['an ASCII value', { value: 'x'.repeat(100) }, { value: 'x'.repeat(101) }],
  ['a value of two-byte letters', { value: 'é'.repeat(50) }, { value: `${'é'.repeat(50)}x` }],
  ['a key and a value together', { key: noise(50), value: noise(50) }, { key: noise(51), value: noise(50) }],
] as const) {
  test(`maxRecordBytes counts the bytes of ${what}, and its error blames no broker`, async () => {
    const { send, runUntil } = await warmOrders({ options: { maxRecordBytes: 100 } })

    const [, error, fate] = await runUntil(
      Promise.all([send('opens a batch'), rejectionOf(send('', over)), fateOf(send('', atLimit))]),
    )

    assertFields(error, { code: 'RECORD_TOO_LARGE', outcome: 'not-written', broker: undefined })
    assert.match(error.message, "101 bytes, over this producer's maxRecordBytes of 100")
    assert.is(fate, 'stored')
  })
}

test('headers count towards maxRecordBytes', async () => {
  const { send, failure } = orders({ options: { maxRecordBytes: 100 } })

  for (const size of [200, 20_000])
    assert.is((await failure(send('', { headers: { h: noise(size) } }))).code, 'RECORD_TOO_LARGE')
})

test.run()
