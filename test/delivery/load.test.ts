import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, assertFields, fateOf, numbered, orders, warmOrders } from './helpers.ts'

const KIB = 1024

test('thousands of sends during a short outage cause only a few dials and Metadata requests', async () => {
  const { cluster, network, send, advance, runUntil } = await warmOrders({ brokers: 3, topics: { orders: 12 } })
  for (const id of [1, 2, 3]) cluster.stopBroker(id, { elect: false })
  const sends: Promise<unknown>[] = []
  for (let step = 0; step < 500; step++) {
    for (const key of numbered(10)) sends.push(send('paid', { key: `${step}-${key}` }))
    await advance(4)
  }

  for (const id of [1, 2, 3]) cluster.startBroker(id)
  await runUntil(Promise.all(sends))

  assert.is(cluster.records('orders').length, 5001)
  assertBetween(network.dialCount, 4, 48)
  assertBetween(cluster.requestCount('Metadata'), 2, 12)
})

test('50,000 sends on a cold producer all succeed, after one Metadata request', async () => {
  const { cluster, deliver } = orders()

  await deliver(numbered(50_000))

  assert.is(cluster.requestCount('Metadata'), 1)
  assert.is(cluster.requestCount('InitProducerId'), 1)
  assert.is(cluster.values('orders').join(), numbered(50_000).join())
})

test('ten times maxBufferBytes passes through send alone', async () => {
  const { cluster, producer, deliver } = orders({ options: { maxBufferBytes: 256 * KIB } })

  for (let round = 0; round < 40; round++) await deliver(numbered(64, KIB))

  assert.is(cluster.records('orders').length, 2560)
  assert.is(producer.stats().bufferedBytes, 0)
})

test('rejected sends leave nothing buffered or pending', async () => {
  const { cluster, producer, send, runUntil } = await warmOrders()
  cluster.deny('topic', 'orders')
  const fates = Promise.all(numbered(10_000, 100).map((value) => fateOf(send(value))))
  assert.ok(producer.stats().bufferedBytes > 1_000_000)

  assert.equal(new Set(await runUntil(fates)), new Set(['AUTHORIZATION_FAILED not-written']))

  const { records, bufferedBytes } = producer.stats()
  assertFields(records, { accepted: 10_001, failed: 10_000, pending: 0 })
  assert.is(bufferedBytes, 0)
})

test('past maxBufferBytes a send is refused, and what was accepted is still stored', async () => {
  const { cluster, producer, send, runUntil } = orders({ options: { maxBufferBytes: 256 * KIB } })
  const values = numbered(1000, KIB)

  const sent = Promise.all(values.map((value) => fateOf(send(value))))
  assertBetween(producer.stats().bufferedBytes, 128 * KIB, 256 * KIB)
  const fates = await runUntil(sent)

  assert.equal(new Set(fates), new Set(['stored', 'BUFFER_FULL not-written']))
  assert.equal(
    cluster.values('orders'),
    values.filter((_, index) => fates[index] === 'stored'),
  )
})

test('a throttled connection pauses for the time asked, while other brokers carry on', async () => {
  const { cluster, clock, producer, send, deliver, runUntil } = orders({ brokers: 2, topics: { orders: 2 } })
  await deliver(['warm'], { partition: 1 })
  const pauses: unknown[] = []
  producer.on('throttle', (event) => pauses.push(event))
  cluster.onNext('Produce', { throttleMs: 300 }, { broker: 1 })
  await deliver(['over quota'], { partition: 0 })
  const startMs = clock.nowMs()

  const paused = send('paused', { partition: 0 })
  await deliver(['elsewhere'], { partition: 1 })

  assertBetween(clock.nowMs() - startMs, 0, 10)
  await runUntil(() => producer.stats().brokers['broker-1:9092'].inFlight > 0)
  assertBetween(clock.nowMs() - startMs, 300, 305)
  await runUntil(paused)
  assert.equal(pauses, [{ broker: 'broker-1:9092', brokerId: 1, throttleTimeMs: 300 }])
})

test('a pause longer than requestTimeoutMs does not time out the requests behind it', async () => {
  const { cluster, producer, deliver } = await warmOrders({ options: { requestTimeoutMs: 1000, batchBytes: 1 } })
  cluster.onNext('Produce', { throttleMs: 5000 })

  await deliver(numbered(3))

  assertFields(producer.stats().brokers['broker-1:9092'], { timeouts: 0, connects: 1, throttleTimeMs: 5000 })
})

test('a broker that throttles by answering late gets no second pause', async () => {
  const { cluster, clock, deliver } = await warmOrders({ profile: '1.0' })
  cluster.onNext('Produce', { throttleMs: 300 })
  const startMs = clock.nowMs()

  await deliver(['late'])
  await deliver(['prompt'])

  assertBetween(clock.nowMs() - startMs, 300, 310)
})

test.run()
