import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Limit } from '../../lib/api/stats.ts'
import { type Conditions, type SlowOrders, slowOrders } from './helpers.ts'

const ONE_CONNECTION = { connectionsPerBroker: 1 }
const CASES: [Limit, string, Conditions, ((world: SlowOrders) => unknown)?][] = [
  ['commit', 'a slow broker', { commitMs: 200, partitions: 16, options: ONE_CONNECTION }],
  ['network', 'a distant broker', { roundTripMs: 800, partitions: 16 }],
  ['network', 'a slow link', { network: { bytesPerMs: 300, windowBytes: 65_536 }, partitions: 16 }],
  ['partition', 'one partition on a distant broker', { roundTripMs: 200, partitions: 1 }],
  ['partition', 'one partition on a slow broker', { commitMs: 50, partitions: 1 }],
  ['event-loop', 'a busy process', { commitMs: 100 }, ({ host }) => Object.assign(host, { busyShare: 1 })],
  [
    'fault',
    'a stopped broker',
    { commitMs: 100 },
    ({ cluster, sleep }) => sleep(3000).then(() => cluster.stopBroker(1)),
  ],
  ['quota', 'a throttle', {}, ({ cluster }) => cluster.onRequest(() => ({ throttleMs: 200 }))],
  ['option', 'maxInFlight', { roundTripMs: 200, partitions: 16, options: { maxInFlight: 1, ...ONE_CONNECTION } }],
  ['option', 'maxRequestBytes', { commitMs: 100, options: { maxRequestBytes: 300_000, ...ONE_CONNECTION } }],
  ['option', 'batchBytes', { commitMs: 100, options: { batchBytes: 50_000 } }],
  ['option', 'highWaterMarkBytes', { roundTripMs: 200, options: { highWaterMarkBytes: 500_000 } }],
  ['option', 'no idempotence', { roundTripMs: 200, options: { idempotent: false } }],
]

for (const [limit, what, conditions, arrange] of CASES) {
  test(`limitedBy is '${limit}' for ${what}`, async () => {
    const world = slowOrders(conditions)
    arrange?.(world)

    await world.saturate(7013)

    assert.is(world.producer.stats().topics.orders.limitedBy, limit)
  })
}

test("limitedBy is 'old-timestamps' for those, and null once the backlog has gone", async () => {
  const { saturate, trickle, producer, clock, runUntil } = slowOrders({ roundTripMs: 200 })

  await saturate(3000, { timestamp: clock.wallClockMs() - 13 * 3_600_000 })
  assert.is(producer.stats().topics.orders.limitedBy, 'old-timestamps')

  await runUntil(producer.flush())
  await trickle(1500)
  producer.write({ topic: 'orders', value: 'pending' })
  assert.is(producer.stats().topics.orders.limitedBy, null)
})

test.run()
