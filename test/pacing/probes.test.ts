// Growing must cost no record that fixed sizes would have delivered.
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertFields } from '../delivery/helpers.ts'
import { largest, type SlowOrders, slowOrders, VALUE } from './helpers.ts'

const SMALL_REQUESTS = { commitMs: 40, partitions: 1, maxRequestBytes: 524_288 }
const WINDOW = { highWaterMarkBytes: 3_000_000 }

async function assertAllStored({ producer, runUntil, cluster }: SlowOrders): Promise<void> {
  await runUntil(producer.flush())
  const { records } = producer.stats()
  assertFields(records, { delivered: records.accepted, failed: 0 })
  assert.is(Number(cluster.logOf('orders', 0)?.endOffset), records.accepted)
}

test('a batch that the broker hangs up on is cut, and its records are stored', async () => {
  const world = slowOrders({ ...SMALL_REQUESTS, options: WINDOW })

  await world.saturate(3000)

  await assertAllStored(world)
  assert.ok(world.network.dialCount > 1)
})

test('records that are short of time risk no hang-up', async () => {
  const world = slowOrders({ ...SMALL_REQUESTS, options: { ...WINDOW, deliveryTimeoutMs: 5000 } })

  await world.saturate(3000)

  await assertAllStored(world)
  assert.is(world.network.dialCount, 1)
})

test('nor do records with old timestamps, which could not be repeated', async () => {
  const world = slowOrders({ ...SMALL_REQUESTS, options: WINDOW })

  await world.saturate(3000, { timestamp: world.clock.wallClockMs() - 72 * 3_600_000 })

  await assertAllStored(world)
  assert.is(world.network.dialCount, 1)
})

test('their batches do grow once the broker has answered a request of that size', async () => {
  const { saturate, seen, clock } = slowOrders({ commitMs: 40, options: { connectionsPerBroker: 1 } })

  await saturate(3000, { timestamp: clock.wallClockMs() - 72 * 3_600_000 })

  assert.ok(largest(seen, 'batch') > 900_000)
})

test("a lost probe over the topic's limit is not overtaken, though the broker forgets the producer", async () => {
  const world = slowOrders({ roundTripMs: 100, partitions: 1, topicDefaults: { maxMessageBytes: 300_000 } })
  let isStruck = false
  world.cluster.onRequest(({ sizeBytes }) => {
    if (isStruck || sizeBytes < 400_000) return undefined
    isStruck = true
    world.cluster.forgetProducers()
    return 'disconnect'
  })

  await world.saturate(4000)

  assert.ok(isStruck)
  await assertAllStored(world)
})

for (const [megabytes, topicCount] of [
  [16, 16],
  [64, 64],
]) {
  test(`${topicCount} writers that heed backpressure fit in ${megabytes} MiB, when a broker stalls after a backlog`, async () => {
    const names = Array.from({ length: topicCount }, (_, index) => `topic-${index}`)
    const options = { maxBufferBytes: megabytes * 2 ** 20, highWaterMarkBytes: 3_000_000 }
    const topics = Object.fromEntries(names.map((name) => [name, 1]))
    const { producer, runUntil, network, sleep } = slowOrders({ commitMs: 30, topics, options, retentionBytes: 1 })
    const write = async (topic: string, count: number): Promise<void> => {
      for (; count > 0; count--) if (!producer.write({ topic, value: VALUE })) await producer.drained(topic)
    }
    for (const name of names) await runUntil(write(name, 300))
    await runUntil(producer.flush())

    const heal = network.blackHole()
    await runUntil(Promise.all([sleep(1000).then(heal), ...names.map((name) => write(name, 100))]))

    assert.is(producer.stats().records.accepted, topicCount * 400)
  })
}

test.run()
