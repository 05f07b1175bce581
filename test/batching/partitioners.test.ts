import { readFileSync } from 'node:fs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Partitioner, PartitionerFunction } from '../../lib/api/options.ts'
import type { Bytes, Delivery } from '../../lib/api/records.ts'
import { fnv1a, murmur2 } from '../../lib/core/accumulator/partitioners.ts'
import { assertBetween, assertFields, fateOf, numbered, orders, rejectionOf, warmOrders } from '../delivery/helpers.ts'

const vectors = JSON.parse(readFileSync(new URL('../../fixtures/vectors.json', import.meta.url), 'utf8'))

/** Where a key lands, which must be the same before and after the topic is known. */
async function partitionOf(key: Bytes, partitions: number, partitioner?: Partitioner): Promise<number> {
  const { deliver } = orders({ topics: { orders: partitions }, options: { partitioner } })
  const [cold] = await deliver([''], { key })
  const [warm] = await deliver([''], { key })
  assert.is(warm.partition, cold.partition)
  return warm.partition
}

function countsOf(deliveries: readonly Delivery[], partitions: number): number[] {
  const counts = Array<number>(partitions).fill(0)
  for (const { partition } of deliveries) counts[partition]++
  return counts
}

test('murmur2 and FNV-1a give the published hashes', () => {
  const hash = (hasher: typeof murmur2, key: string) => hasher(Buffer.from(`${key}ignored`), Buffer.byteLength(key))
  for (const { key, int32 } of vectors.murmur2_kafka.cases) assert.is(hash(murmur2, key), int32)
  for (const each of vectors.murmur2_librdkafka.cases) assert.is(hash(murmur2, each.key) >>> 0, Number(each.hash))
  for (const each of vectors.fnv1a_abs_librdkafka.cases)
    assert.is(Math.abs(hash(fnv1a, each.key)), Number(each.abs_hash))
})

for (const [partitioner, group] of [
  ['murmur2', 'partitioner_murmur2'],
  ['crc32', 'partitioner_crc32_librdkafka'],
  ['crc32', 'partitioner_crc32_sarama'],
  ['fnv1a', 'partitioner_fnv1a_librdkafka'],
  ['fnv1a', 'partitioner_fnv1a_sarama'],
] as const) {
  test(`${partitioner} places keys as in ${vectors[group].source}`, async () => {
    for (const { key, partitions, partition } of vectors[group].cases) {
      // librdkafka's default takes an empty key for none.
      if (key !== '' || partitioner !== 'crc32')
        assert.is(await partitionOf(key, partitions, partitioner), partition, key)
    }
  })
}

test("by default keys land where Java's do, also where an unsigned or 64-bit hash would differ", async () => {
  assert.is(await partitionOf('100:48069', 12), 9)
  assert.is(await partitionOf('a', 12), 4)
  assert.is(await partitionOf('TT0124', 15), 10)
  assert.is(await partitionOf('TT0124', 15, 'crc32'), 9)
})

test('the one FNV-1a hash that has no positive counterpart still gives a partition', async () => {
  assert.is(await partitionOf(vectors.fnv1a_min_int32.cases[0].key, 50, 'fnv1a'), 2 ** 31 % 50)
})

test('a key is hashed as its UTF-8 bytes', async () => {
  for (const key of ['注文', '😀', 'lone \ud83d', 'é'.repeat(3000)]) {
    assert.is(await partitionOf(key, 97), await partitionOf(Buffer.from(key), 97))
  }
})

test("a record's own partition overrides its key, even among records that wait for metadata", async () => {
  const { send, runUntil } = orders({ topics: { orders: 12 } })

  const deliveries = await runUntil(
    Promise.all([undefined, 7, undefined, 0].map((partition) => send('', { key: 'a', partition }))),
  )

  assert.equal(
    deliveries.map(({ partition }) => partition),
    [4, 7, 4, 0],
  )
})

test('round-robin and random ignore keys, and spread records', async () => {
  const spread = async (partitioner: Partitioner) =>
    countsOf(await orders({ topics: { orders: 4 }, options: { partitioner } }).deliver(numbered(2000), { key: 'a' }), 4)

  assert.equal(await spread('round-robin'), [500, 500, 500, 500])
  for (const count of await spread('random')) assertBetween(count, 400, 600)
})

for (const [who, partitioner, key] of [
  ['keyless records', 'murmur2', null],
  ['records whose key is ignored', 'sticky', ''],
  ["records with an empty key under librdkafka's partitioner", 'crc32', ''],
] as const) {
  test(`${who} fill a whole batch on one partition before they move on, and spread evenly`, async () => {
    const { deliver, offered } = orders({ topics: { orders: 4 }, options: { partitioner, batchBytes: 1151 } })

    const deliveries = await deliver(numbered(4000, 100), { key })

    assert.equal(new Set(offered().map(({ count }) => count)), new Set([10]))
    for (const count of countsOf(deliveries, 4)) assertBetween(count, 800, 1200)
  })
}

test('keyless records that come one at a time move on by bytes, not with each batch', async () => {
  const { deliver } = orders({ topics: { orders: 50 }, options: { batchBytes: 2000 } })
  const partitions: number[] = []

  for (const value of numbered(110, 100)) partitions.push((await deliver([value]))[0].partition)

  // Alone in its batch such a record takes 170 bytes, so eleven make a turn.
  assertBetween(partitions.filter((partition, index) => partition !== partitions[index - 1]).length, 8, 10)
})

test('keyless records favour the faster broker', async () => {
  const { cluster, send, advance, runUntil } = await warmOrders({
    brokers: 2,
    topics: { orders: 2 },
    options: { batchBytes: 1000 },
  })
  cluster.setLatency(200, 2)
  const sends: Promise<Delivery>[] = []

  for (let step = 0; step < 500; step++) {
    sends.push(...numbered(8, 100).map((value) => send(value)))
    await advance(2)
  }

  const [fast, slow] = countsOf(await runUntil(Promise.all(sends)), 2)
  assert.ok(slow > 0 && fast > 4 * slow, `${fast} went to the fast broker, and ${slow} to the slow`)
})

test('keyless records reach beyond the first partitions of a very wide topic', async () => {
  const { deliver } = orders({ topics: { orders: 1000 }, options: { batchBytes: 1 } })

  const counts = countsOf(await deliver(numbered(1000)), 1000)

  assertBetween(counts.filter((count) => count > 0).length, 600, 1000)
})

for (const partitioner of ['murmur2', 'round-robin', 'random'] as const) {
  test(`under ${partitioner}, keyless records avoid a partition that has no leader`, async () => {
    const { cluster, deliver } = orders({ topics: { orders: 3 }, options: { partitioner, batchBytes: 1 } })
    cluster.moveLeader('orders', 1, -1)

    const counts = countsOf(await deliver(numbered(100)), 3)

    assert.equal(
      counts.map((count) => count > 0),
      [true, false, true],
    )
  })
}

test('a keyed record waits for its leader, and is never rerouted', async () => {
  const { cluster, send, advance, runUntil } = orders({ topics: { orders: 12 } })
  cluster.moveLeader('orders', 4, -1)
  const sent = send('patient', { key: 'a' })
  await advance(30_000)
  assert.is(cluster.requestCount('Produce'), 0)

  cluster.moveLeader('orders', 4, 1)

  assert.is((await runUntil(sent)).partition, 4)
})

for (const [when, start] of [
  ['before', orders],
  ['after', warmOrders],
] as const) {
  const withFunction = (partitioner: PartitionerFunction) => start({ topics: { orders: 3 }, options: { partitioner } })

  test(`${when} the topic is known, a function gets bytes and the partitions, once for each record despite retries`, async () => {
    const calls: unknown[] = []
    const { cluster, deliver } = await withFunction((record, partitions) => {
      calls.push([record, partitions.length])
      return 2
    })
    cluster.onNext('Produce', 'disconnect')

    await deliver(['é'], { key: Uint8Array.of(7) })

    assert.equal(calls, [[{ topic: 'orders', key: Buffer.of(7), value: Buffer.from('é') }, 3]])
    assert.equal(cluster.values('orders', { partition: 2 }), ['é'])
  })

  test(`${when} the topic is known, a function that throws or gives no partition fails only that record`, async () => {
    const { cluster, send, runUntil } = await withFunction(({ value }) => JSON.parse(String(value)))

    const fates = await runUntil(
      Promise.all(['1', '3', '-1', '0.5', '"1"', 'throws', ' 1'].map((value) => fateOf(send(value)))),
    )

    const [stray, invalid] = ['UNKNOWN_PARTITION not-written', 'INVALID_RECORD not-written']
    assert.equal(fates, ['stored', stray, stray, invalid, invalid, invalid, 'stored'])
    assert.equal(cluster.values('orders', { partition: 1 }), ['1', ' 1'])
  })

  test(`${when} the topic is known, an async function is refused, and its rejection ends nothing`, async () => {
    const { send, runUntil } = await withFunction((() => Promise.reject(new Error('late'))) as never)

    const error = await runUntil(rejectionOf(send('paid')))

    assertFields(error, { code: 'INVALID_RECORD' })
    assert.match(error.message, 'returned a Promise')
  })

  test(`${when} the topic is known, a function may itself send a record`, async () => {
    const world = await withFunction(({ value }) => {
      if (String(value) === 'outer') world.producer.write({ topic: 'orders', key: 'inner key', value: 'inner' })
      return 1
    })

    await world.deliver(['outer'], { key: 'outer key' })
    await world.runUntil(world.producer.flush())

    const stored = world.cluster.records('orders', { partition: 1 }).map(({ key, value }) => `${key}: ${value}`)
    assert.equal(stored.sort(), ['inner key: inner', 'outer key: outer'])
  })
}

test('a burst before the partitions are known is spread over them, with each key in its place', async () => {
  const { producer, cluster, runUntil } = orders({ topics: { orders: 12 }, options: { batchBytes: 1000 } })
  const values = numbered(600, 50)
  const isKeyed = (index: number) => index % 100 === 50
  for (const [index, value] of values.entries()) {
    producer.write({ topic: 'orders', value, key: isKeyed(index) ? 'a' : null })
  }
  await runUntil(producer.flush())

  const stored = cluster.records('orders')
  const numbersIn = (records: typeof stored) => records.map(({ value }) => Number.parseInt(String(value), 10))
  assert.equal(stored.map(({ value }) => String(value)).sort(), values.toSorted())
  assert.equal(numbersIn(stored.filter(({ key, partition }) => key && partition === 4)), [51, 151, 251, 351, 451, 551])
  for (let partition = 0; partition < 12; partition++) {
    const numbers = numbersIn(stored.filter((record) => record.partition === partition))
    assert.equal(
      numbers,
      numbers.toSorted((a, b) => a - b),
    )
  }
  assert.ok(new Set(stored.map(({ partition }) => partition)).size >= 9)
  assert.is(producer.stats().bufferedBytes, 0)
})

test('after a ping for its topic, the first record is placed at the call', async () => {
  const counts: number[] = []
  const partitioner: PartitionerFunction = (_record, partitions) => counts.push(partitions.length)
  const { producer, runUntil } = orders({ topics: { orders: 3 }, options: { partitioner } })
  await runUntil(producer.ping({ topics: ['orders'] }))

  producer.write({ topic: 'orders', value: 'paid' })

  assert.equal(counts, [3])
})

test.run()
