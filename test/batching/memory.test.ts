import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerOptions } from '../../lib/api/options.ts'
import type { ProducerRecord } from '../../lib/api/records.ts'
import { Arena } from '../../lib/core/accumulator/arena.ts'
import { BufferPool, sizeClassFor } from '../../lib/core/accumulator/buffer-pool.ts'
import {
  assertBetween,
  assertFields,
  fateOf,
  numbered,
  type Orders,
  orders,
  thrownBy,
  warmOrders,
} from '../delivery/helpers.ts'

const KIB = 1024
const MIB = 1024 * KIB
const VALUE = 'x'.repeat(KIB)

/** `orders` and `audit` are on broker 1, and `healthy` on broker 2. All are known, and broker 1 has stopped answering. */
async function withStuckBroker(options: Partial<ProducerOptions>, partitions = 1): Promise<Orders & { heal(): void }> {
  const stuck = { partitions, leader: 1 }
  const world = orders({ brokers: 2, topics: { orders: stuck, audit: stuck, healthy: { leader: 2 } }, options })
  for (const topic of world.cluster.topics) await world.deliver(['first'], { topic, partition: 0 })
  return { ...world, heal: world.network.blackHole(1) }
}

/** Writes until told to wait, and gives the number of records. */
function writeUntilFalse({ producer }: Orders, topic = 'orders'): number {
  for (let count = 1; count < 100_000; count++) if (!producer.write({ topic, value: VALUE })) return count
  throw new Error('write never returned false')
}

/** Writes without obeying until a record is refused, and gives the number accepted. */
function flood({ producer }: Orders, fields: (index: number) => Partial<ProducerRecord> = () => ({})): number {
  let count = 0
  const error = thrownBy(() => {
    for (; count < 100_000; count++) producer.write({ topic: 'orders', value: VALUE, ...fields(count) })
  })
  assertFields(error, { code: 'BUFFER_FULL', outcome: 'not-written', retriable: true })
  return count
}

test("write returns false at its topic's high-water mark, for that topic alone, and keeps the record", async () => {
  const world = await withStuckBroker({ highWaterMarkBytes: 100 * KIB })

  assertBetween(writeUntilFalse(world), 98, 100)

  assert.ok(world.producer.write({ topic: 'audit', value: VALUE }))
  const { accepted } = world.producer.stats().records
  world.heal()
  await world.runUntil(world.producer.flush())
  assert.is(world.producer.stats().records.delivered, accepted)
})

test('drained waits for its own topic only, and without a topic for all', async () => {
  const world = await withStuckBroker({ highWaterMarkBytes: 100 * KIB })
  writeUntilFalse(world)
  writeUntilFalse(world, 'healthy')
  const woken: unknown[] = []
  for (const topic of ['orders', 'healthy', undefined]) world.producer.drained(topic).then(() => woken.push(topic))

  await world.advance(5000)
  assert.equal(woken, ['healthy'])

  world.heal()
  await world.runUntil(() => woken.length === 3, 100)
})

test('a writer that waits for drained is not kept waiting by lingerMs', async () => {
  const world = await warmOrders({ options: { highWaterMarkBytes: 10 * KIB, lingerMs: 10_000 } })
  const count = writeUntilFalse(world)

  await world.runUntil(world.producer.drained('orders'), 10)

  assert.is(world.cluster.records('orders').length, 1 + count)
})

test("write returns false while the topic's oldest batch is past half its deadline", async () => {
  const { producer, advance, runUntil, heal } = await withStuckBroker({ deliveryTimeoutMs: 10_000 })
  const write = (topic = 'orders') => producer.write({ topic, value: 'small' })
  write()

  await advance(4900)
  assert.ok(write())
  await advance(200)
  assert.equal([write(), write('healthy')], [false, true])

  heal()
  await runUntil(producer.drained('orders'), 100)
  assert.ok(write())
})

test('over half of maxBufferBytes, write returns false for topics that hold more than a batch, and for no other', async () => {
  const world = await withStuckBroker({ maxBufferBytes: MIB, batchBytes: 16 * KIB })

  writeUntilFalse(world)

  assertBetween(world.producer.stats().bufferedBytes, MIB / 2, MIB / 2 + 20 * KIB)
  assertBetween(writeUntilFalse(world, 'audit'), 8, 17)
})

test('a stuck partition leaves the last eighth of maxBufferBytes to the others', async () => {
  const world = await withStuckBroker({ maxBufferBytes: MIB })

  flood(world)

  assertBetween(world.producer.stats().bufferedBytes, (MIB * 3) / 4, (MIB * 7) / 8)
  for (let round = 0; round < 20; round++) await world.deliver(numbered(20, KIB), { topic: 'healthy' })
  assert.is(world.cluster.records('healthy').length, 401)
})

test('a stuck topic of many partitions takes at most half of that eighth', async () => {
  const world = await withStuckBroker({ maxBufferBytes: MIB }, 500)
  flood(world, () => ({ partition: 0 }))

  flood(world, (index) => ({ partition: 1 + index }))

  assertBetween(world.producer.stats().bufferedBytes, (MIB * 29) / 32, (MIB * 15) / 16)
  await world.deliver(numbered(20, KIB), { topic: 'healthy' })
})

test('a high-priority topic may use the reserve beyond one batch, and a normal one may not', async () => {
  const acceptedAs = async (priority: 'high' | 'normal') => {
    const world = await withStuckBroker({ maxBufferBytes: MIB, batchBytes: 8 * KIB, topics: { audit: { priority } } })
    flood(world)
    return flood(world, () => ({ topic: 'audit' }))
  }

  assertBetween(await acceptedAs('normal'), 1, 16)
  assertBetween(await acceptedAs('high'), 40, 64)
})

test('promises count against maxBufferBytes, so tiny sends cannot grow the heap without limit', async () => {
  const { producer, send } = await withStuckBroker({ maxBufferBytes: MIB })

  for (let count = 0; count < 5000; count++) fateOf(send(''))

  assertBetween(producer.stats().records.pending, 1000, 4000)
})

test('a record that could never fit maxBufferBytes is too large, not a reason to wait', () => {
  const { producer } = orders({ options: { maxBufferBytes: MIB } })

  const error = thrownBy(() => producer.write({ topic: 'orders', value: Buffer.alloc(MIB) }))

  assertFields(error, { code: 'RECORD_TOO_LARGE', retriable: false })
  assert.match(error.message, `maxBufferBytes of ${MIB}`)
})

test('ten thousand quiet partitions hold about a kilobyte each', async () => {
  const { producer, heal } = await withStuckBroker({}, 10_000)

  for (let partition = 0; partition < 10_000; partition++)
    producer.write({ topic: 'orders', partition, value: 'small' })

  assertBetween(producer.stats().bufferedBytes, 10_000, 10_000 * KIB)
  heal()
})

const workload = fc.record({
  maxBufferBytes: fc.constantFrom(64 * KIB, 256 * KIB, MIB),
  partitions: fc.constantFrom(1, 12, 200),
  topicCount: fc.integer({ min: 1, max: 4 }),
  valueBytes: fc.constantFrom(0, 100, 1000, 3000),
  compression: fc.constantFrom('none', 'lz4' as const),
  partitioner: fc.constantFrom('murmur2', 'round-robin' as const),
})

for (const isWarm of [true, false]) {
  for (const obeys of [true, false]) {
    const promise = obeys ? 'a writer that obeys never sees BUFFER_FULL' : 'a writer that floods loses nothing accepted'
    test(`from a ${isWarm ? 'warm' : 'cold'} start, ${promise}, and memory keeps to its limit`, async () => {
      await fc.assert(
        fc.asyncProperty(workload, async ({ partitions, topicCount, valueBytes, ...options }) => {
          const topics = numbered(topicCount)
          const spreadBytes = isWarm ? 0 : topicCount * partitions * KIB
          const maxBufferBytes = Math.max(options.maxBufferBytes, obeys ? 4 * spreadBytes : 0)
          const { cluster, producer, sleep, runUntil } = orders({
            topics: Object.fromEntries(topics.map((topic) => [topic, partitions])),
            options: { ...options, maxBufferBytes, failureMode: 'drop' },
          })
          if (isWarm) await runUntil(producer.sendAll(topics.map((topic) => ({ topic, value: 'first' }))))
          let peakBytes = 0
          cluster.onRequest(() => {
            peakBytes = Math.max(peakBytes, producer.stats().bufferedBytes)
          })
          const writeAll = async (topic: string) => {
            for (let count = isWarm ? 2 : 1; count <= 400; count++) {
              if (!producer.write({ topic, value: Buffer.alloc(valueBytes) }) && obeys) await producer.drained(topic)
              if (count === 200) await sleep(6)
            }
          }

          await runUntil(Promise.all(topics.map(writeAll)).then(() => producer.flush()))

          const { records, bufferedBytes } = producer.stats()
          const stored = topics.flatMap((topic) => cluster.records(topic))
          assertBetween(peakBytes, 1, maxBufferBytes + (obeys ? 0 : spreadBytes))
          assert.is(stored.length, 400 * topicCount - (obeys ? 0 : records.dropped))
          assert.is(bufferedBytes, 0)
        }),
        { seed: 1, numRuns: 10 },
      )
    })
  }
}

test('an idle topic is forgotten, and its next record is not taken for a repeat of its first', async () => {
  const { cluster, producer, deliver, advance } = await warmOrders()

  await advance(600_000)
  assert.equal(producer.stats().topics, {})

  await deliver(['next'])
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('a size class holds its bytes and wastes under a fifth', () => {
  fc.assert(
    fc.property(fc.integer({ min: 256, max: 2 ** 30 + 2 ** 20 }), (bytes) => {
      const classBytes = sizeClassFor(bytes)
      return classBytes >= bytes && classBytes * 0.8 < bytes && sizeClassFor(classBytes) === classBytes
    }),
    { seed: 1, numRuns: 1000 },
  )
})

test('a large record borrows a larger free buffer, whose unused end still counts against what the pool keeps', () => {
  const pool = new BufferPool(64 * MIB)
  const [first, second] = [pool.take(6 * MIB), pool.take(6 * MIB)]
  pool.give(first, false)

  const part = pool.take(2 * MIB)
  pool.give(second, false)

  assert.ok(part.buffer === first.buffer && part.length === 2 * MIB)
  assert.ok(pool.take(6 * MIB) !== second)
  pool.give(part, false)
  assert.ok(pool.take(6 * MIB) === first)
})

test('an arena joins what is given back, in any order, and so can give all of itself again', () => {
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.integer({ min: 1, max: 40 }), fc.nat(2)), { maxLength: 300, size: 'max' }),
      (steps) => {
        const arena = new Arena(Buffer.alloc(64 * 1000))
        const out: [Buffer, number][] = []
        const giveBack = (index: number): void => {
          for (const [buffer, mark] of out.splice(index, 1)) {
            assert.ok(
              buffer.every((byte) => byte === mark),
              'another buffer has overwritten this one',
            )
            arena.give(buffer)
          }
        }
        for (const [index, [units, kind]] of steps.entries()) {
          const buffer = kind === 0 ? null : arena.take(units * 64)
          if (buffer === null) giveBack(units % out.length)
          else out.push([buffer.fill(index % 256), index % 256])
        }
        while (out.length > 0) giveBack(out.length >> 1)

        assert.is(arena.take(64 * 1000)?.length, 64 * 1000)
        assert.is(arena.take(64), null)
      },
    ),
    { seed: 1, numRuns: 50 },
  )
})

test('buffers that are out never overlap, whatever is taken, given back and trimmed', () => {
  const size = fc.constantFrom(256, 4096, 96 * KIB, 256 * KIB, MIB, 2 * MIB, 4 * MIB)
  const step = fc.oneof(size, fc.record({ give: fc.nat() }), fc.constant('trim' as const))
  fc.assert(
    fc.property(fc.array(step, { maxLength: 100, size: 'max' }), (steps) => {
      const pool = new BufferPool(256 * MIB)
      const out: Buffer[] = []
      for (const each of steps) {
        if (each === 'trim') pool.trim()
        else if (typeof each === 'object')
          for (const buffer of out.splice(each.give % out.length, 1)) pool.give(buffer, false)
        else {
          const taken = pool.take(each)
          const overlaps = ({ buffer, byteOffset, length }: Buffer) =>
            buffer === taken.buffer && byteOffset < taken.byteOffset + each && taken.byteOffset < byteOffset + length
          assert.is(taken.length, each)
          assert.not.ok(out.some(overlaps))
          out.push(taken)
        }
      }
    }),
    { seed: 1, numRuns: 30 },
  )
})

test.run()
