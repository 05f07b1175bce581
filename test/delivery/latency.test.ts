import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, numbered, orders, warmOrders } from './helpers.ts'

/** The simulated network's two latencies and its delay in sending. */
const ROUND_TRIP_MS = 2.125

test('awaited sends in a row each take one round trip, and touch no timer', async () => {
  const { clock, host, deliver } = await warmOrders()
  const [startMs, timers] = [clock.nowMs(), host.timersStarted]

  for (const value of numbered(100)) await deliver([value])

  assert.is(clock.nowMs() - startMs, 100 * ROUND_TRIP_MS)
  assert.is(host.timersStarted, timers)
  assert.is(host.timersFired, 0)
})

test('a send settles in the turn that reads its reply', async () => {
  const { cluster, host, send, advance, runUntil } = orders()
  const order: string[] = []
  const dial = host.dial.bind(host)
  host.dial = (address, events) =>
    dial(address, {
      ...events,
      received(bytes, length) {
        if (cluster.requestCount('Produce') > 0) host.defer(() => order.push('end of turn'))
        events.received(bytes, length)
      },
    })

  await runUntil(send('paid').then(() => order.push('settled')))
  await advance(1)

  assert.equal(order, ['settled', 'end of turn'])
})

test('the records of one turn share a batch', async () => {
  const { deliver, offered } = await warmOrders()

  await deliver(numbered(100))

  assert.equal(
    offered().map(({ count }) => count),
    [1, 100],
  )
})

test('while a reply is awaited, a batch fills for at most 5 ms', async () => {
  const { cluster, clock, producer, advance, offered } = await warmOrders()
  cluster.setLatency(100)
  producer.write({ topic: 'orders', value: 'awaited' })
  await advance(1)
  const startMs = clock.nowMs()

  for (const value of numbered(4)) {
    producer.write({ topic: 'orders', value })
    await advance(1)
  }
  await advance(20)

  assert.equal(
    offered().map(({ count }) => count),
    [1, 1, 4],
  )
  assertBetween(cluster.requests('Produce')[2].atMs - startMs, 5, 8)
})

test('a number for lingerMs holds a batch that long, unless it fills or is flushed', async () => {
  const { clock, producer, send, runUntil } = await warmOrders({ options: { lingerMs: 200, batchBytes: 1000 } })
  const durationOf = async (promise: Promise<unknown>) => {
    const startMs = clock.nowMs()
    await runUntil(promise)
    return clock.nowMs() - startMs
  }

  assertBetween(await durationOf(send('lingers')), 200, 205)
  assert.is(await durationOf(send('x'.repeat(1000))), ROUND_TRIP_MS)
  assert.is(await durationOf(Promise.all([send('flushed'), producer.flush()])), ROUND_TRIP_MS)
})

test('a cold send needs one connection and four requests', async () => {
  const { cluster, network, deliver } = orders()

  await deliver(['paid'])

  assert.is(network.dialCount, 1)
  assert.equal(
    cluster
      .requests()
      .map(({ api }) => api)
      .sort(),
    ['ApiVersions', 'InitProducerId', 'Metadata', 'Produce'],
  )
})

test.run()
