// Each of these was first a failing seed in which the cluster was stale, replaced or short of replicas.
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { TopicMetadata } from '../../lib/core/cluster/topic-metadata.ts'
import type { Runtime } from '../../lib/core/runtime.ts'
import { TOPIC_AUTHORIZATION_FAILED } from '../../protocol/error-codes.ts'
import { assertBetween, fateOf, ONE_RECORD_PER_BATCH, orders, warmOrders } from '../delivery/helpers.ts'
import { billing, order } from '../transactions/support.ts'

const KNOWS_NOTHING = { error: 'UNKNOWN_TOPIC_OR_PARTITION' } as const

/** Has the view take one Metadata reply. */
function hear(view: TopicMetadata, topicId: string, errorCode = 0, broker = `broker of ${topicId}`): void {
  const runtime = { host: {}, scheduler: { nowMs: 0 }, settings: {} } as Runtime
  const led = { leaderId: 1, leaderEpoch: 0, replicas: [1], inSyncReplicas: [1], offlineReplicas: [] }
  const partitions = [{ errorCode: 0, partition: 0, ...led }]
  view.update(runtime, { errorCode, name: view.name, topicId, partitions }, broker, true)
}

test('an under-replicated batch is delivered once a later one in the same log is acknowledged', async () => {
  const { cluster, deliver } = await warmOrders({ profile: '3.9', options: ONE_RECORD_PER_BATCH })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS_AFTER_APPEND', store: true })

  const [first] = await deliver(['short of replicas', 'replicated'])

  assert.is(first.offset, 1n)
  assert.equal(cluster.values('orders'), ['first', 'short of replicas', 'replicated'])
})

test('an abort that is refused because the last commit is still completing does not fence the producer', async () => {
  const { cluster, producer, commit, open, runUntil, visible } = billing({ transactionCompletionMs: 50 })
  await commit('first')
  const transaction = await open()
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  cluster.onNext('EndTxn', { error: 'INVALID_TXN_STATE' })
  transaction.write(order('dropped'))
  await runUntil(() => cluster.requestCount('Produce') === 2)

  await runUntil(transaction.abort())

  assert.is(producer.state, 'online')
  await commit('next')
  await runUntil(() => visible().length === 2)
  assert.equal(visible(), ['first', 'next'])
})

test('a transaction does not commit a batch that the broker took for a repeat of a stranger', async () => {
  const { cluster, newProducer, open, transact, failure, runUntil, visible } = billing({ profile: '1.0' })
  const survivor = await open()
  cluster.onNext('Produce', 'silence')
  const stray = survivor.send(order('stranger'))
  await runUntil(() => cluster.requestCount('Produce') === 1)
  cluster.replace()
  await runUntil(stray)

  const error = await failure(transact(['ours'], newProducer({ transactionalId: 'newcomer' })))

  assert.is(error.outcome, 'aborted')
  assert.equal(visible(), [])
})

test('a transaction that names a partition which is gone has the metadata refreshed', async () => {
  const options = { partitioner: 'round-robin', unknownTopicTimeoutMs: 0 } as const
  const { cluster, commit, transact, failure, advance } = billing({ profile: '3.9', topics: { orders: 2 }, options })
  await commit('a', 'b')
  cluster.deleteTopic('orders')
  cluster.createTopic('orders', 1)
  await failure(transact(['c', 'd']))
  await advance(1000)

  await commit('e', 'f')

  assert.equal(cluster.values('orders'), ['e', 'f'])
})

for (const priority of ['normal', 'high'] as const) {
  test(`a leader's ${priority}-priority connection that denies a topic is dialled afresh`, async () => {
    const options = { topics: { orders: { priority }, carts: { priority } } }
    const { cluster, clock, deliver } = await warmOrders({ topics: { orders: 1, carts: 1 }, brokers: 2, options })
    await deliver(['elsewhere'], { topic: 'carts' })
    cluster.addPartitions('orders', 1)
    await deliver(['on broker 2'], { partition: 1 })
    cluster.dropConnections(1)
    await deliver(['second'], { partition: 0 })
    const { id } = cluster.requests('Produce').at(-1)?.connection ?? {}
    cluster.onRequest(({ api, connection }) => (api === 'Metadata' && connection.id === id ? KNOWS_NOTHING : undefined))
    const startMs = clock.nowMs()

    await deliver(['paid'], { topic: 'carts' })

    assertBetween(clock.nowMs() - startMs, 0, 3000)
  })
}

test("a topic's true id comes back though a stale broker's answers alternate with it", () => {
  const view = new TopicMetadata('orders')
  hear(view, 'true')

  for (const id of ['stale', 'true', 'stale', 'true', 'stale', 'true']) hear(view, id)
  view.confirmId('broker of true')
  for (const id of ['stale', 'true', 'stale', 'true', 'stale', 'true', 'stale']) hear(view, id)

  assert.is(view.id, 'true')
})

test("a new cluster's records do not fail for the old one's refusal", () => {
  const view = new TopicMetadata('orders')
  hear(view, 'old', TOPIC_AUTHORIZATION_FAILED)

  view.forgetCluster()

  assert.equal([view.fault, view.faultIsFinal], [null, false])
})

test('a connection that died unseen does not keep the producer from a new cluster', async () => {
  const options = { topics: { carts: { priority: 'high' } } } as const
  const { cluster, network, clock, deliver, advance } = await warmOrders({ topics: { orders: 1, carts: 1 }, options })
  await deliver(['urgent'], { topic: 'carts' })
  Array.from(network.openLinks).at(-1)?.lose()
  cluster.replace({ clusterId: 'green' })
  await advance(10)
  const [startMs, dials] = [clock.nowMs(), network.dialCount]

  await deliver(['next'])

  assertBetween(clock.nowMs() - startMs, 0, 5000)
  assertBetween(network.dialCount - dials, 1, 20)
})

test('a stale broker that gives only dead addresses has the brokers function asked again', async () => {
  const world = orders({ brokers: 2, topics: { orders: { leader: 2 } }, options: { brokers: () => cluster.brokers } })
  const { clock, deliver } = world
  const cluster: typeof world.cluster = world.cluster
  await deliver(['first'])
  cluster.freezeMetadata(1)
  cluster.stopBroker(2, { elect: false })
  cluster.startBroker(2, { host: 'moved' })
  const startMs = clock.nowMs()

  await deliver(['next'])

  assertBetween(clock.nowMs() - startMs, 0, 5000)
})

test('a denied topic fails each record once, though a batch is sifted meanwhile', async () => {
  const topics = { orders: { compacted: true } }
  const { cluster, producer, send, deliver, runUntil } = orders({ topics, options: { batchBytes: 200, lingerMs: 0 } })
  await deliver(['first'], { key: 'k' })
  cluster.onRequest(({ batches }) => (batches[0]?.count === 1 ? { error: 'UNKNOWN_TOPIC_ID' } : undefined))
  cluster.onNext('Metadata', { error: 'TOPIC_AUTHORIZATION_FAILED', times: Infinity })

  const fates = [send('x'.repeat(300), { key: 'k' }), send('sound', { key: 'k' }), send('keyless')].map(fateOf)

  const denied = 'AUTHORIZATION_FAILED not-written'
  assert.equal(await runUntil(Promise.all(fates)), [denied, denied, 'BROKER_REFUSED not-written'])
  assert.is(producer.state, 'online')
})

test("a leader's acknowledgement does not prove a stale topic id that this leader goes on to deny", () => {
  const view = new TopicMetadata('orders')
  for (const id of ['true', 'stale']) hear(view, id)

  for (const id of ['true', 'stale', 'true', 'stale', 'true', 'stale']) {
    view.confirmId('broker of true')
    hear(view, id)
  }

  assert.is(view.id, 'true')
})

test('a stale answer does not fail records for an older refusal', () => {
  const view = new TopicMetadata('orders')
  for (const id of ['former', 'true']) hear(view, id)
  view.confirmId('broker of true')
  hear(view, 'true', 29)
  assert.is(view.faultIsFinal, true)

  hear(view, 'former')

  assert.equal([view.id, view.faultIsFinal], ['true', false])
})

test("a stale broker's id for a topic does not fence a producer that has yet to write", async () => {
  const world = billing({ profile: '3.9', brokers: 2, options: { brokers: 'broker-1:9092' } })
  const { cluster, producer, commit, advance, runUntil, visible } = world
  const thaw = cluster.freezeMetadata(1)
  cluster.deleteTopic('orders')
  cluster.createTopic('orders', { leader: 2 })
  await runUntil(producer.initTransactions())
  await runUntil(producer.partitionsFor('orders'))
  cluster.dropConnections()
  thaw()
  await advance(10)

  await commit('paid')

  assert.equal(visible(), ['paid'])
})

test('a connection to the wrong broker is given up though it is asked only to read the log', async () => {
  const options = { topics: { orders: { priority: 'high' } } } as const
  const { cluster, network, clock, send, runUntil } = await warmOrders({ brokers: 2, profile: '3.9', options })
  const lost = cluster.onNext('Produce', 'store-then-silence')
  const fate = fateOf(send('old', { timestamp: clock.wallClockMs() - 120_000 }))
  await runUntil(lost.struck)
  network.names.set('broker-1', 'broker-2')
  network.resetLinks()
  cluster.onRequest(({ api }) => void (api === 'Fetch' && network.names.clear()))
  const startMs = clock.nowMs()

  assert.is(await runUntil(fate), 'stored')
  assertBetween(clock.nowMs() - startMs, 0, 5000)
})

for (const [when, isReplacedAgain] of [
  ['a topic that has an id', false],
  ['a topic that is then lost', true],
] as const) {
  test(`a write-only account does not take a stranger's acknowledgement for its own on ${when}`, async () => {
    const { cluster, clock, send, deliver, offered, advance, runUntil } = orders({ topics: { orders: 2 } })
    await deliver(['first'], { partition: 0 })
    await advance(100)
    cluster.deny('topicRead', 'orders')
    // The broker's answer to a repeat: nothing is stored, and the offset and time are those of the batch that it holds.
    const repeat = { errorCode: 0, baseOffset: 0n, logAppendTimeMs: BigInt(clock.wallClockMs() - 50) }
    cluster.onNext('Produce', {
      error: 'NOT_ENOUGH_REPLICAS',
      editReply: (body) => Object.assign(body.topics[0].partitions[0], repeat),
    })
    if (isReplacedAgain) {
      cluster.onNext('Fetch', 'silence').struck.then(() => {
        cluster.replace({ clusterId: 'green' })
        cluster.deny('topicRead', 'orders')
      })
    }

    assert.is(await runUntil(fateOf(send('dropped', { partition: 1 }))), 'BROKER_REFUSED unknown')
    assert.is(offered().length, 2)
  })
}

test('a new topic id fences a producer whose first transaction was open, though it had sent no batch', async () => {
  const { cluster, transact, failure, runUntil } = billing({ profile: '3.9' })
  const added = cluster.onNext('AddPartitionsToTxn', 'store-then-silence')
  const result = transact(['paid'])
  await runUntil(added.struck)

  cluster.replace()

  assert.is((await failure(result)).code, 'FENCED')
  assert.is(cluster.requestCount('Produce'), 0)
})

test('a commit that a new cluster has never heard of fences its producer, which leaves the successor alone', async () => {
  const { cluster, producer, newProducer, failure, runUntil } = billing({ profile: '3.9' })
  const transaction = await runUntil(producer.beginTransaction())
  await runUntil(transaction.send({ topic: 'orders', value: 'lost' }))
  cluster.replace()
  await runUntil(newProducer().initTransactions())

  const error = await failure(transaction.commit())

  assert.equal([error.code, error.outcome], ['FENCED', 'aborted'])
})

test('a stale epoch ends a producer that cannot renew it, though the coordinator has no objection', async () => {
  const { cluster, transact, failure } = billing({ profile: '1.0' })
  cluster.onNext('Produce', { error: 'INVALID_PRODUCER_EPOCH' })

  assert.is((await failure(transact(['paid']))).code, 'FENCED')
})

test('a broker that leaves itself out of its answer is not believed about the others', async () => {
  const { cluster, deliver, producer, runUntil } = await warmOrders({ brokers: 2, topics: { orders: 1, other: 1 } })
  const brokers = [{ nodeId: 2, host: 'gone', port: 9092, rack: null }]
  cluster.onNext('Metadata', { editReply: (body) => Object.assign(body, { brokers }) })

  await runUntil(producer.partitionsFor('other'))

  assert.equal(Object.keys(producer.stats().brokers).sort(), ['broker-1:9092', 'broker-2:9092'])
  await deliver(['next'])
})

test('a connection that denies being the coordinator is given up, though it has taken records', async () => {
  const { cluster, commit, visible } = billing({ options: { deliveryTimeoutMs: 30_000 } })
  let misrouted: number | undefined
  cluster.onRequest(({ api, connection }) => {
    if (api === 'Produce') misrouted ??= connection.id
    return api === 'EndTxn' && connection.id === misrouted ? { error: 'NOT_COORDINATOR' } : undefined
  })

  await commit('paid')

  assert.equal(visible(), ['paid'])
})

test.run()
