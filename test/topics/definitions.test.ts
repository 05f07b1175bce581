import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { defineTopic, json } from '../../lib/index.ts'
import { setUp, thrownBy } from '../scopes/support.ts'
import { withRig } from '../spool/rig.ts'

const orders = defineTopic<number, { total: number }>('orders', { key: (id) => `o-${id}`, value: json })
const order = (total: number) => ({ topic: orders, key: total, value: { total } })
const shout = { key: () => 'KEY', value: () => 'VALUE' }

test("a definition's serializers replace the producer's on every route", async () => {
  const { producer, cluster, runUntil } = setUp({ serializers: shout })

  await runUntil(producer.send(order(1)))
  producer.write(order(2))
  await runUntil(producer.sendAll([order(3)]))
  await runUntil(pipeline(Readable.from([order(4)]), producer.stream()))
  await runUntil(producer.scope({ serializers: shout }).send(order(5)))
  await runUntil(producer.send({ topic: defineTopic('orders'), key: 'as', value: 'given' }))
  await runUntil(producer.send({ topic: orders, key: 7, value: null }))

  assert.equal(
    cluster.records('orders').map(({ key, value }) => `${key} ${value}`),
    [...[1, 2, 3, 4, 5].map((n) => `o-${n} {"total":${n}}`), 'as given', 'o-7 null'],
  )
})

test('a definition works in a transaction', async () => {
  const { producer, cluster, runUntil } = setUp({ transactionalId: 'typed' })
  await runUntil(producer.transaction((tx) => tx.write(order(1))))
  assert.equal(cluster.values('orders'), ['{"total":1}'])
})

test('a definition works in the spool', () =>
  withRig({ topics: { orders: 1 } }, async (rig) => {
    const spool = await rig.open({ producer: rig.producer({ serializers: shout }) })
    await spool.append(order(1), { position: 'first' })
    await spool.flush()
    assert.equal([rig.cluster.values('orders'), spool.lastPosition(orders)], [['{"total":1}'], 'first'])
    assert.equal(await spool.discard({ topic: orders }), { count: 0 })
  }))

test('interceptors, partitioners, serializers, reports and errors get the name', async () => {
  const seen: unknown[] = []
  const note = (topic: unknown) => seen.push(topic) * 0
  const { producer, runUntil, advance } = setUp({
    partitioner: ({ topic }) => note(topic),
    onBatches: ([{ topic }]) => note(topic),
  })
  const topic = defineTopic('orders', { value: (_, name) => String(note(name)) })
  const remove = producer.intercept((record) => void note(record.topic))

  note((await runUntil(producer.send({ topic, value: 'paid' }))).topic)
  await advance(10)
  remove()
  note(thrownBy(() => producer.write({ topic: orders, value: { total: 1n } } as never)).topic)

  assert.equal(seen, Array(6).fill('orders'))
})

test('drained, partitionsFor, priorityOf and ping take a definition', async () => {
  const { producer, cluster, runUntil } = setUp({ topics: { orders: { priority: 'high', highWaterMarkBytes: 1 } } })
  await runUntil(producer.ping({ topics: [orders] }))
  assert.equal([(await runUntil(producer.partitionsFor(orders))).length, producer.priorityOf(orders)], [1, 'high'])

  assert.is(producer.write(order(1)), false)
  await runUntil(producer.drained(orders))

  assert.is(cluster.values('orders').length, 1)
})

test('a copy of a definition that lacks its mark is refused', () => {
  const { producer } = setUp()
  assert.match(thrownBy(() => producer.write({ topic: { name: 'orders' }, value: '' } as never)).message, 'defineTopic')
})

for (const [given, message] of [
  [['or ders'], /not a valid topic name/],
  [[{ name: 'orders' }], /name first/],
  [['orders', { partition: 3 }], /Did you mean partitions/],
  [['orders', { partitions: 0 }], /partitions must be a whole number/],
  [['orders', { compression: 'lz4' }], /producer's topics option/],
  [['orders', { value: Promise.resolve(json) }], /Await it first/],
  [['orders', { config: { 'cleanup.policy': ['compact'] } }], /config.cleanup.policy must be/],
  [['orders', { config: new Map() }], /config must be an object/],
] as const) {
  test(`defineTopic refuses with ${message}`, () => {
    const error = thrownBy(() => defineTopic(...(given as never as [string])))
    assert.is(error.code, 'INVALID_CONFIG')
    assert.match(error.message, message)
  })
}

test.run()
