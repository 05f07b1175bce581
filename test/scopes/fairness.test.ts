import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerOptions } from '../../lib/index.ts'
import { fillUp, KIB, MIB, numbered, order, setUp, setUpWarm, type World } from './support.ts'

const value = 'x'.repeat(KIB)
const URGENT = { topics: { alerts: { priority: 'high' } } } as const

/** The virtual time that a send takes. */
async function timeSend({ producer, clock, runUntil }: World, topic: string): Promise<number> {
  const startMs = clock.nowMs()
  await runUntil(producer.send({ topic, value: '' }))
  return clock.nowMs() - startMs
}

const OUTAGES: Record<string, (world: World) => unknown> = {
  'has no leader': ({ cluster }) => cluster.moveLeader('audit', 0, -1),
  'has a leader that is cut off': ({ network }) => network.blackHole(2),
  'is refused by the broker that it shares': ({ cluster }) => {
    cluster.moveLeader('audit', 0, 1)
    cluster.onRequest(({ api }) => (api === 'Produce' ? { error: 'NOT_ENOUGH_REPLICAS', topic: 'audit' } : undefined))
  },
}

for (const [outage, begin] of Object.entries(OUTAGES)) {
  test(`a topic that ${outage} and has filled the buffer does not delay, block or fail another`, async () => {
    const world = await setUpWarm({ maxBufferBytes: 4 * MIB })
    const { producer, cluster, advance, runUntil } = world
    const usualMs = await timeSend(world, 'orders')
    begin(world)
    assert.is(fillUp(producer, { topic: 'audit', value }).error.code, 'BUFFER_FULL')
    await advance(2000)

    const besideMs = await timeSend(world, 'orders')
    await runUntil(producer.sendAll(numbered(5000).map(() => order(value))), 1000)

    assert.ok(besideMs <= usualMs * 2, `${besideMs} ms against ${usualMs}`)
    assert.is(cluster.values('orders').length, 5002)
  })
}

test('a stuck topic with a thousand partitions leaves room for another', async () => {
  const world = await setUpWarm(
    { maxBufferBytes: 4 * MIB, failureMode: 'drop' },
    { topics: { wide: { partitions: 1000, leader: 2 } } },
  )
  const { producer, network, runUntil } = world
  await timeSend(world, 'wide')
  network.blackHole(2)
  for (let count = 0; count < 6000; count++) producer.write({ topic: 'wide', partition: count % 1000, value })
  assert.ok(producer.stats().records.dropped > 0)

  await runUntil(producer.send(order(value.repeat(100))), 100)
})

test('10,000 partitions with 3 KB pending each are charged under 48 MiB, and all of it is stored', async () => {
  const { producer, runUntil } = await setUpWarm({}, { topics: { wide: 10_000 } })
  await runUntil(producer.send({ topic: 'wide', value: '' }))

  for (let count = 0; count < 30_000; count++)
    producer.write({ topic: 'wide', partition: count % 10_000, value: value.slice(0, 1000) })

  const { bufferedBytes, topics } = producer.stats()
  assert.is(topics.wide.queueDepth, 10_000)
  assert.ok(bufferedBytes > 30_000_000 && bufferedBytes < 48 * MIB, `${bufferedBytes} bytes`)
  await runUntil(producer.close())
})

/** One broker on a 2 MB/s link, with seconds of bulk records queued for it. */
async function setUpSaturated(options: Partial<ProducerOptions>): Promise<World> {
  const world = await setUpWarm(options, { topics: { alerts: 1 }, network: { bytesPerMs: 2000 } })
  await timeSend(world, 'alerts')
  for (let count = 0; count < 8000; count++) world.producer.write(order(value))
  await world.advance(500)
  return world
}

test('a high-priority record does not queue behind bulk ones, as a normal one does', async () => {
  const normalMs = await timeSend(await setUpSaturated({}), 'alerts')
  const urgentMs = await timeSend(await setUpSaturated(URGENT), 'alerts')
  assert.ok(urgentMs < 5 && normalMs > 100, `${urgentMs} ms against ${normalMs}`)
})

test('a flood of high-priority records does not starve a normal topic', async () => {
  const world = await setUpSaturated({ topics: { orders: { priority: 'high' } } })
  await world.runUntil(world.producer.send({ topic: 'alerts', value: '' }), 100)
  assert.ok(world.producer.stats().records.pending > 1000)
})

test('a high-priority topic may use the reserve beyond its first batch', async () => {
  const roomFor = async (options: Partial<ProducerOptions>): Promise<number> => {
    const { producer } = await setUpWarm(
      { ...options, maxBufferBytes: 4 * MIB, batchBytes: 16 * KIB },
      { topics: { alerts: 1 } },
    )
    fillUp(producer, order(value))
    return fillUp(producer, { topic: 'alerts', value }).accepted
  }

  const [normal, urgent] = [await roomFor({}), await roomFor(URGENT)]

  assert.ok(normal > 0 && urgent > normal * 4, `${urgent} records against ${normal}`)
})

test('a heartbeat keeps the connections of both priorities alive through an idle hour', async () => {
  const world = await setUpWarm(URGENT, { topics: { alerts: 1 }, muteIdleMs: 100_000 })
  const { cluster, advance } = world
  await timeSend(world, 'alerts')
  const dials = cluster.acceptedCount(1)

  await advance(3_600_000)
  await timeSend(world, 'alerts')
  await timeSend(world, 'orders')

  const [urgent, normal] = cluster.requests('Produce').slice(-2)
  assert.is.not(urgent.connection, normal.connection)
  assert.equal([cluster.acceptedCount(1), world.producer.stats().retries], [dials, 0])
})

test('topics that come and go leave nothing behind', async () => {
  const { producer, cluster, advance, runUntil } = setUp()
  for (const topic of numbered(200).map((number) => `daily-${number}`)) {
    cluster.createTopic(topic)
    await runUntil(producer.send({ topic, value: '' }))
    await advance(30_000)
    cluster.deleteTopic(topic)
  }

  const { topics, bufferedBytes } = producer.stats()

  assert.ok(Object.keys(topics).length <= 15 && bufferedBytes === 0, `${Object.keys(topics).length} topics`)
  assert.ok(
    cluster
      .requests('Metadata')
      .slice(-20)
      .every(({ sizeBytes }) => sizeBytes < 600),
  )
})

test("a topic's own options hold for it alone, and priorityOf and serializers read them back", async () => {
  const serializers = { value: String }
  const { producer, cluster, advance } = await setUpWarm({
    serializers,
    topics: { orders: { compression: 'gzip', lingerMs: 500, priority: 'high' } },
  })

  for (const topic of ['orders', 'audit']) producer.write({ topic, value })
  await advance(400)
  assert.equal([cluster.values('orders'), cluster.values('audit')], [[], [value]])
  await advance(200)

  assert.equal(
    ['orders', 'audit'].map((topic) => [cluster.batches(topic)[0].codec, producer.priorityOf(topic)]),
    [
      ['gzip', 'high'],
      ['none', 'normal'],
    ],
  )
  assert.equal(producer.serializers, { key: undefined, ...serializers })
})

test.run()
