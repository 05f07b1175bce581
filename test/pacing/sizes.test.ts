import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { readProducerOptions, toSettings } from '../../lib/config/settings.ts'
import { TopicSizer } from '../../lib/core/accumulator/topic-sizer.ts'
import { assertBetween, assertFields } from '../delivery/helpers.ts'
import { type Conditions, largest, slowOrders, VALUE } from './helpers.ts'

const FIXED = {
  batchBytes: 245_760,
  maxRequestBytes: 1_000_000,
  highWaterMarkBytes: 16 * 2 ** 20,
  connectionsPerBroker: 1,
}

test('under a backlog, batches and requests grow, and carry over twice what fixed sizes do', async () => {
  const auto = slowOrders({ commitMs: 100, options: { connectionsPerBroker: 1 } })
  const fixed = slowOrders({ commitMs: 100, options: FIXED })

  const [autoRate, fixedRate] = [await auto.saturate(6000), await fixed.saturate(6000)]

  assert.ok(autoRate > 2 * fixedRate, `${autoRate} against ${fixedRate}`)
  assertBetween(largest(auto.seen, 'batch'), 950_000, 1_000_000)
  assertBetween(largest(fixed.seen, 'batch'), 1, 245_760)
  assertBetween(largest(fixed.seen, 'request'), 1, 1_000_000)
})

test('a pause between two bursts is not taken for a slow link', () => {
  const settings = toSettings(readProducerOptions({ brokers: 'broker:9092' }))
  let nowMs = 0
  const sizer = new TopicSizer(settings, settings.topicDefaults, { idleMs: () => nowMs })
  const deliver = (count: number): number => {
    for (const acceptedAtMs = nowMs; count > 0; count--) {
      nowMs += 1
      sizer.delivered({ rawBytes: 200_000, attempts: 1, acceptedAtMs }, nowMs, 10, sizer.windowBytes, 4)
    }
    return sizer.windowBytes / 2 ** 20
  }
  assert.is(deliver(1000), 64)

  nowMs += 60_000

  assert.is(deliver(10), 64)
})

test('without idempotence nothing grows, as a probe could not be repeated in safety', async () => {
  const { saturate, seen } = slowOrders({ commitMs: 100, partitions: 12, options: { idempotent: false } })

  await saturate(3000)

  assertBetween(largest(seen, 'batch'), 200_000, 245_760)
  assertBetween(largest(seen, 'request'), 900_000, 1_000_000)
})

for (const [what, conditions] of Object.entries({
  'Event Hubs, which hangs up on large requests,': { profile: 'event-hubs' },
  'a topic whose limit is just above the usual batch': { topicDefaults: { maxMessageBytes: 300_000 } },
} as const)) {
  test(`${what} stores each record once with the defaults, and is seldom probed`, async () => {
    const { saturate, producer, runUntil, cluster, logs } = slowOrders({ commitMs: 100, ...conditions })

    await saturate(5000)
    await runUntil(producer.flush())

    const { records, brokers } = producer.stats()
    const stored = [0, 1, 2, 3].reduce(
      (sum, partition) => sum + Number(cluster.logOf('orders', partition)?.endOffset),
      0,
    )
    assertFields(records, { delivered: records.accepted, failed: 0 })
    assert.is(stored, records.accepted)
    assertBetween(Object.values(brokers)[0].errors, 1, 25)
    assert.not.match(logs.join(), 'batchBytes')
  })
}

test('on a link of 25 kB a second, requests shrink until they are answered in time', async () => {
  const { producer, runUntil, cluster } = slowOrders({
    network: { bytesPerMs: 25, windowBytes: 65_536 },
    options: { deliveryTimeoutMs: Infinity },
    retentionBytes: Infinity,
  })
  for (let count = 0; count < 100; count++) producer.write({ topic: 'orders', partition: count % 4, value: VALUE })

  await runUntil(producer.flush(), 200_000)

  assert.is(cluster.values('orders').length, 100)
})

test("a batchBytes above the topic's limit is said once, and costs a few refusals in all", async () => {
  const { saturate, seen, logs } = slowOrders({
    commitMs: 50,
    topicDefaults: { maxMessageBytes: 100_000 },
    options: { batchBytes: 500_000 },
  })

  await saturate(4000)

  assert.is(logs.filter((line) => /^warn.*batchBytes/.test(line)).length, 1)
  assertBetween(seen.flatMap(({ batches }) => batches).filter(({ sizeBytes }) => sizeBytes > 100_000).length, 1, 40)
})

test('a backlog of old timestamps is said once', async () => {
  const { saturate, logs, clock } = slowOrders({ commitMs: 50 })

  await saturate(1000, { timestamp: clock.wallClockMs() - 13 * 3_600_000 })

  assert.is(logs.filter((line) => /^warn.*over 12 hours old/.test(line)).length, 1)
})

test("the writer's window grows for a distant broker, and stays within a quarter of maxBufferBytes", async () => {
  const pendingAfterLoad = async (maxBufferBytes?: number): Promise<number> => {
    const { saturate, producer } = slowOrders({ roundTripMs: 400, partitions: 12, options: { maxBufferBytes } })
    await saturate(5000)
    while (producer.write({ topic: 'orders', value: VALUE }));
    return producer.stats().topics.orders.pendingBytes / 2 ** 20
  }

  assertBetween(await pendingAfterLoad(), 32, 65)
  assertBetween(await pendingAfterLoad(80 * 2 ** 20), 16, 21)
})

test("the writer's window shrinks while the event loop is the limit", async () => {
  const { saturate, producer, host } = slowOrders({ commitMs: 5, options: { maxRequestBytes: 250_000 } })
  host.busyShare = 1

  await saturate(1500)
  while (producer.write({ topic: 'orders', value: VALUE }));

  assertBetween(producer.stats().topics.orders.pendingBytes / 2 ** 20, 7.9, 8.2)
})

/** Saturates 1,000 partitions from an event loop that is always busy. */
async function spreadThin(conditions: Conditions) {
  const { saturate, seen, host } = slowOrders({ partitions: 1000, retentionBytes: 1000, ...conditions })
  host.busyShare = 1
  const rate = await saturate(800, { value: VALUE.subarray(18_000) })
  const late = seen.slice(seen.length >> 1)
  const batches = late.flatMap((request) => request.batches)
  const batchBytes = batches.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0) / batches.length
  return { rate, batchBytes }
}

test('a busy event loop keeps the window of many partitions in their batches, rather than in flight', async () => {
  const network = { bytesPerMs: 200_000 }

  const auto = await spreadThin({ network })
  const fixed = await spreadThin({ network, options: { maxInFlight: 5 } })
  assert.ok(auto.batchBytes > 1.5 * fixed.batchBytes, `${auto.batchBytes} against ${fixed.batchBytes}`)
  assert.ok(auto.rate > 0.95 * fixed.rate, `${auto.rate} against ${fixed.rate}`)
})

test('that does not starve a slow broker', async () => {
  const auto = await spreadThin({ commitMs: 40 })
  const fixed = await spreadThin({ commitMs: 40, options: { maxInFlight: 5 } })

  assert.ok(auto.rate > 0.9 * fixed.rate, `${auto.rate} against ${fixed.rate}`)
})

test('many partitions have their whole window in flight again once the event loop waits, and keep it', () => {
  const settings = toSettings(readProducerOptions({ brokers: 'broker:9092', highWaterMarkBytes: 2 ** 24 }))
  let [nowMs, idleMs] = [0, 0]
  const sizer = new TopicSizer(settings, settings.topicDefaults, { idleMs: () => idleMs })
  const sparesAfter = (durationMs: number, busyShare: number, partitions = 1000): boolean => {
    for (const endMs = nowMs + durationMs; nowMs < endMs; nowMs++) {
      idleMs += 1 - busyShare
      sizer.delivered({ rawBytes: 200_000, attempts: 1, acceptedAtMs: nowMs }, nowMs, 2, 2 ** 24, partitions)
    }
    return sizer.sparingBytes !== null
  }

  assert.is(sparesAfter(300, 1, 12), false)
  assert.is(sparesAfter(300, 1), true)
  assert.is(sparesAfter(300, 0.5), false)
  assert.is(sparesAfter(20_000, 1), false)
  assert.is(sparesAfter(20_000, 1), true)
})

test.run()
