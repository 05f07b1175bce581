import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { ConnectionScaler } from '../../lib/core/sender/connection-scaler.ts'
import { assertBetween, numbered } from '../delivery/helpers.ts'
import { slowOrders } from './helpers.ts'

const SMALL = { batchBytes: 100_000, maxRequestBytes: 100_000, highWaterMarkBytes: 4_000_000 }

test('connections are added while they help, and closed once the load has gone, and are back at once with it', async () => {
  const { saturate, producer, runUntil, advance, network } = slowOrders({ commitMs: 20, options: SMALL })

  // This ends before the first trial of fewer connections.
  const rate = await saturate(3000)
  assert.is(network.openLinks.size, 4)
  assert.ok(rate > (3.5 * 80_000) / 20, `${rate}`)

  await runUntil(producer.flush())
  await advance(5000)
  assert.is(network.openLinks.size, 1)

  await saturate(100)
  assert.is(network.openLinks.size, 4)
})

test('a distant link that bounds each connection gets more of them within seconds, though requests wait long', async () => {
  const windowBytes = 2 * 2 ** 20
  const { saturate, network } = slowOrders({ roundTripMs: 100, partitions: 12, network: { windowBytes } })

  await saturate(6000)

  assertBetween(network.openLinks.size, 4, 8)
})

test('a light load, and a busy event loop, open no second connection', async () => {
  const { trickle, saturate, network, host } = slowOrders({ commitMs: 20, options: SMALL })

  await trickle(2000)
  host.busyShare = 1
  await saturate(2000)

  assert.is(network.dialCount, 1)
})

test('a number of connections shares out whole partitions, and keeps their order', async () => {
  const { send, runUntil, seen, cluster } = slowOrders({
    commitMs: 5,
    retentionBytes: Infinity,
    options: { connectionsPerBroker: 2, batchBytes: 1 },
  })

  await runUntil(Promise.all(numbered(200).map((value, index) => send(value, { partition: index % 4 }))))

  const ways = seen
    .slice(-40)
    .flatMap(({ connection, batches }) => batches.map((it) => `${it.partition} ${connection}`))
  assert.is(new Set(ways).size, 4)
  assert.is(new Set(ways.map((way) => way.split(' ')[1])).size, 2)
  const values = cluster.records('orders', { partition: 1 }).map(({ value }) => String(value))
  assert.equal(
    values,
    numbered(200).filter((_, index) => index % 4 === 1),
  )
})

test('a broker that refuses further connections delays no record', async () => {
  const { saturate, deliver, network, producer } = slowOrders({ commitMs: 20, options: SMALL })
  await deliver(['first'])
  network.refuseDials()

  assertBetween(await saturate(4000), 3800, 4100)
  assert.is(producer.stats().topics.orders.fault, null)
})

test('over ten minutes of a noisy load, the count settles within two seconds and is seldom tried again', () => {
  fc.assert(
    fc.property(fc.constantFrom(1, 2, 4, 8), fc.infiniteStream(fc.integer({ min: 90, max: 110 })), (best, noise) => {
      let nowMs = 0
      const scaler = new ConnectionScaler({ idleMs: () => nowMs })
      let [changes, wrongMs] = [0, 0]
      for (; nowMs < 600_000; nowMs += 20) {
        const { count } = scaler
        const bytes = Math.min(count, best) * noise.next().value
        scaler.answered({ bytes, latencyMs: 20, ownMs: 20, hasBacklog: true }, nowMs, 12)
        if (nowMs < 2000) continue
        if (scaler.count !== count) changes++
        if (scaler.count !== best) wrongMs += 20
      }
      assertBetween(changes, 0, 12)
      assertBetween(wrongMs, 0, 3000)
    }),
    { seed: 1, numRuns: 12 },
  )
})

test.run()
