import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { billing, ID } from '../transactions/support.ts'
import { assertFields, fateOf, numbered, warmOrders } from './helpers.ts'

const WITHOUT_TOPIC_IDS = { versions: { Metadata: 9, Produce: 8 } } as const

for (const [how, options, changes] of [
  ['another cluster id', {}, { clusterId: 'green' }],
  ['another cluster id, on Kafka 4.4', { profile: '4.4' }, { clusterId: 'green' }],
  ['the same cluster id', { profile: '3.9' }, {}],
  ['the same cluster id and no topic ids', WITHOUT_TOPIC_IDS, {}],
] as const) {
  for (const order of [
    ['survivor', 'newcomer'],
    ['newcomer', 'survivor'],
  ] as const) {
    test(`a cluster replaced with ${how} holds every acknowledged record when the ${order[0]} writes first`, async () => {
      const { cluster, producer, newProducer, advance, runUntil } = await warmOrders({ brokers: 3, ...options })
      cluster.replace(changes)
      await advance(10)
      const producers = { survivor: producer, newcomer: newProducer() }
      const values = numbered(10).flatMap((number) => order.map((name) => `${name} ${number}`))

      for (const [index, value] of values.entries()) {
        await runUntil(producers[order[index % 2]].send({ topic: 'orders', value }))
      }

      assert.equal(cluster.values('orders'), values)
    })
  }
}

for (const [sign, options, changes] of [
  ['cluster id', {}, { clusterId: 'green' }],
  ['topic id', { profile: '3.9' }, {}],
  ['producer id given twice', WITHOUT_TOPIC_IDS, {}],
] as const) {
  test(`a batch in doubt is unknown, and is not sent again, once the ${sign} shows a replacement`, async () => {
    const { cluster, send, deliver, runUntil } = await warmOrders(options)
    const lost = cluster.onNext('Produce', 'store-then-silence')
    const fate = fateOf(send('in doubt'))
    await runUntil(lost.struck)

    cluster.replace(changes)

    assert.is(await runUntil(fate), 'BROKER_REFUSED unknown')
    await deliver(['next'])
    assert.equal(cluster.values('orders'), ['next'])
  })
}

test("an acknowledgement of a stranger's batch under the same id is not taken for ours", async () => {
  const { cluster, network, send, newProducer, advance, runUntil } = await warmOrders(WITHOUT_TOPIC_IDS)
  const lost = cluster.onNext('Produce', 'silence')
  const fate = fateOf(send('in doubt'))
  await runUntil(lost.struck)
  network.loseLinks()
  cluster.replace()
  await advance(100)
  const newcomer = newProducer()
  for (const value of numbered(2)) await runUntil(newcomer.send({ topic: 'orders', value }))

  assert.is(await runUntil(fate), 'BROKER_REFUSED unknown')
  assert.equal(cluster.values('orders'), numbered(2))
})

test('a producer keeps its id while any connection survives, and takes a new one when none has', async () => {
  const { cluster, deliver, advance } = await warmOrders({ brokers: 2, topics: { orders: 2 } })
  await deliver(['second'], { partition: 1 })

  cluster.dropConnections(1)
  await advance(10)
  await deliver(['heard from the survivor'], { partition: 1 })
  await deliver(['same id'], { partition: 0 })
  assert.is(cluster.requestCount('InitProducerId'), 1)

  cluster.dropConnections()
  await advance(10)
  await deliver(['new id'], { partition: 0 })
  assert.is(new Set(cluster.batches('orders', 0).map(({ producerId }) => producerId)).size, 2)
})

test('a late copy of an expired batch cannot land behind the next, though the producer has a new id', async () => {
  const { cluster, send, deliver, advance, runUntil } = await warmOrders({ options: { deliveryTimeoutMs: 1000 } })
  const late = cluster.onNext('Produce', 'hold')
  assert.is(await runUntil(fateOf(send('expired'))), 'DELIVERY_TIMEOUT unknown')
  cluster.dropConnections()
  await advance(10)

  await deliver(['next'])
  late.release()
  await advance(10)
  await deliver(['last'])

  assert.equal(cluster.values('orders'), ['first', 'next', 'last'])
  assert.is.not(cluster.batches('orders')[2].producerId, cluster.batches('orders')[0].producerId)
})

test('an epoch error that the producer did not cause has it take a new id', async () => {
  const { cluster, deliver } = await warmOrders()
  cluster.onNext('Produce', { error: 'INVALID_PRODUCER_EPOCH' })

  await deliver(['next'])

  const [before, after] = cluster.batches('orders')
  assert.is.not(after.producerId, before.producerId)
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('a broker whose address leads to another cluster gets no record while ours still answers', async () => {
  const { cluster, send, advance, runUntil, logs } = await warmOrders({ brokers: 2, topics: { orders: 2 } })
  const editReply = (body: object) => Object.assign(body, { clusterId: 'stranger' })
  const misrouting = cluster.onNext('Metadata', { editReply, broker: 2, times: Infinity })
  const sent = send('ours', { partition: 1 })
  await advance(10_000)

  assert.equal(cluster.values('orders'), ['first'])
  assert.ok(logs.some((line) => line.includes('leads to cluster stranger')))
  misrouting.cancel()
  await runUntil(sent)
})

for (const [sign, changes] of [
  ['cluster id', { clusterId: 'green' }],
  ['topic id', {}],
] as const) {
  test(`a transactional producer is fenced for good by a new ${sign} after all its connections were lost`, async () => {
    const { cluster, commit, transact, failure, advance } = billing()
    await commit('before')
    cluster.replace(changes)
    await advance(10)

    assertFields(await failure(transact(['after'])), { code: 'FENCED', retriable: false })
    assertFields(await failure(transact(['later'])), { code: 'FENCED' })
    assert.equal(cluster.batches('orders'), [])
  })
}

test('a recreated topic does not fence a transactional producer that has kept a connection throughout', async () => {
  const { cluster, producer, commit, visible, advance, runUntil } = billing({ brokers: 2 })
  const fillCart = (partition: number) =>
    runUntil(producer.transaction((tx) => tx.send({ topic: 'carts', partition, value: 'item' })))
  const spare = 3 - cluster.coordinatorOf(ID)
  cluster.moveLeader('carts', 0, spare)
  await commit('before')
  await fillCart(0)
  cluster.dropConnections(spare)
  await advance(10)
  await fillCart(0)

  cluster.deleteTopic('orders')
  cluster.createTopic('orders')
  await commit('after')

  assert.equal(visible(), ['after'])
})

test.run()
