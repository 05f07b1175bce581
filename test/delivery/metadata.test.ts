import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, assertFields, numbered, orders, warmOrders } from './helpers.ts'

test('a send follows the election after its leader dies', async () => {
  const { cluster, deliver } = await warmOrders({ brokers: 3 })
  cluster.stopBroker(1)

  await deliver(['next'])

  assert.is(cluster.requests('Produce').at(-1)?.broker, cluster.leaderOf('orders', 0))
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('a leader that goes mute costs one timeout, and its socket is destroyed', async () => {
  const { cluster, clock, network, deliver } = await warmOrders({ brokers: 2, options: { requestTimeoutMs: 5000 } })
  const [link] = network.openLinks
  network.blackHole(1)
  cluster.moveLeader('orders', 0, 2)

  await deliver(['next'])

  assertBetween(clock.nowMs(), 5000, 6500)
  assert.not.ok(network.openLinks.has(link))
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('when every broker has a new address, the seed is looked up again', async () => {
  const { cluster, network, deliver } = orders({ brokers: 2, options: { brokers: 'kafka.internal:9092' } })
  network.names.set('kafka.internal', 'broker-1')
  await deliver(['first'])
  for (const id of [1, 2]) cluster.stopBroker(id)
  for (const id of [1, 2]) cluster.startBroker(id, { host: `replacement-${id}` })
  network.names.set('kafka.internal', 'replacement-2')

  await deliver(['next'])

  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('when every seed fails, the brokers function is asked again', async () => {
  let seeds = 'broker-1:9092'
  const { cluster, deliver } = await warmOrders({ options: { brokers: () => seeds } })
  cluster.stopBroker(1)
  cluster.startBroker(1, { host: 'replacement' })
  seeds = 'replacement:9092'

  await deliver(['next'])

  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('told to rebootstrap, the producer drops its brokers and starts from the seeds', async () => {
  let lookUps = 0
  const brokers = () => {
    lookUps++
    return 'broker-1:9092'
  }
  const { cluster, deliver } = await warmOrders({ topics: { orders: 1, audit: 1 }, options: { brokers } })
  const [before] = cluster.connections()
  cluster.onNext('Metadata', { editReply: (body) => Object.assign(body, { errorCode: 129 }) })

  await deliver(['entry'], { topic: 'audit' })
  await deliver(['next'])

  assert.is(lookUps, 2)
  assert.not.ok(cluster.connections().some(({ id }) => id === before.id))
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('a broker that comes back on another port under the same id is followed there', async () => {
  const { cluster, network, deliver } = await warmOrders({ brokers: 2, topics: { orders: { replicationFactor: 1 } } })
  cluster.stopBroker(1)
  cluster.startBroker(1, { port: 19_092 })

  await deliver(['next'])

  assert.ok(network.dials.some(({ host, port }) => host === 'broker-1' && port === 19_092))
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test("a refusal's leader hint is followed at once, with no Metadata reply and no backoff", async () => {
  const { cluster, clock, deliver } = await warmOrders({ brokers: 2 })
  cluster.freezeMetadata()
  cluster.moveLeader('orders', 0, 2)
  const startMs = clock.nowMs()

  await deliver(['next'])

  assert.equal(
    cluster.requests('Produce').map(({ broker }) => broker),
    [1, 1, 2],
  )
  assertBetween(clock.nowMs() - startMs, 0, 20)
})

test('a leader hint can name a broker that Metadata never listed', async () => {
  const { cluster, deliver } = orders({ brokers: 2 })
  cluster.stopBroker(2)
  await deliver(['first'])
  cluster.freezeMetadata()
  cluster.startBroker(2, { host: 'newcomer' })
  cluster.moveLeader('orders', 0, 2)
  cluster.onNext('Metadata', { delayMs: 20_000, times: Infinity })

  await deliver(['next'])

  assert.equal(
    cluster.requests('Produce').map(({ broker }) => broker),
    [1, 1, 2],
  )
})

test('a broker that gives no hints has its successor found through Metadata', async () => {
  const { cluster, deliver, advance } = await warmOrders({ brokers: 2, profile: '2.8' })
  await advance(1000)
  cluster.moveLeader('orders', 0, 2)

  await deliver(['next'])

  // The last checks the ids behind the new connection.
  assert.equal(
    cluster.requests('Metadata').map(({ broker }) => broker),
    [1, 1, 2],
  )
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('a recreated topic is followed to its new leader despite a lower epoch, and sequences restart', async () => {
  const { cluster, deliver, offered } = orders({ brokers: 2 })
  for (let moves = 1; moves <= 9; moves++) cluster.moveLeader('orders', 0, 2 - (moves % 2))
  await deliver(['first'])
  cluster.deleteTopic('orders')
  cluster.createTopic('orders', { leader: 2 })

  await deliver(['next'])
  await deliver(['last'])

  assert.is(cluster.requests('Produce').at(-1)?.broker, 2)
  assert.is(cluster.batches('orders')[0].sequence, 0)
  assert.is.not(cluster.batches('orders')[0].producerId, offered()[0].producerId)
  assert.equal(cluster.values('orders'), ['next', 'last'])
})

for (const [where, broker] of [
  ['Kafka 4.3', { profile: '4.3' }],
  ['Kafka 2.8', { profile: '2.8' }],
  ['Metadata v5, which has no ids or epochs', { versions: { Metadata: 5 } }],
] as const) {
  test(`a send outlasts its topic being deleted and created again, on ${where}`, async () => {
    const { cluster, send, advance, runUntil } = await warmOrders({ brokers: 2, autoCreateTopics: false, ...broker })
    cluster.deleteTopic('orders')
    const sent = send('next')
    await advance(2000)

    cluster.createTopic('orders', { leader: 2 })

    assert.is((await runUntil(sent)).offset, 0n)
    assert.equal(cluster.values('orders'), ['next'])
  })
}

test('on Kafka 1.0, which takes only sequence 0 for a recreated topic, a batch in doubt fails and the next is stored', async () => {
  const { cluster, send, deliver, failure, advance } = await warmOrders({ profile: '1.0', autoCreateTopics: false })
  cluster.deleteTopic('orders')
  const inDoubt = send('in doubt')
  await advance(2000)
  cluster.createTopic('orders')

  assertFields(await failure(inDoubt), { outcome: 'unknown', kafkaCode: 'UNKNOWN_PRODUCER_ID' })
  await deliver(['next'])

  assert.equal(cluster.values('orders'), ['next'])
})

test('metadata with an older leader epoch does not move a partition back', async () => {
  const { cluster, deliver, advance } = await warmOrders({ brokers: 2, options: { metadataMaxAgeMs: 1000 } })
  cluster.freezeMetadata()
  cluster.moveLeader('orders', 0, 2)
  await deliver(['moved'])
  const refreshes = cluster.requestCount('Metadata')
  await advance(5000)

  await deliver(['next'])

  assert.ok(cluster.requestCount('Metadata') > refreshes)
  assert.equal(
    cluster.requests('Produce').map(({ broker }) => broker),
    [1, 1, 2, 2],
  )
})

test('a deleted topic fails its own records and holds up no other', async () => {
  const { cluster, clock, send, deliver, failure, advance } = await warmOrders({
    topics: { orders: 1, audit: 1 },
    autoCreateTopics: false,
    options: { metadataMaxAgeMs: 1000 },
  })
  await deliver(['entry'], { topic: 'audit' })
  cluster.deleteTopic('audit')
  await advance(2000)
  const doomed = send('entry', { topic: 'audit' })
  const startMs = clock.nowMs()

  await deliver(['next'])

  assertBetween(clock.nowMs() - startMs, 0, 10)
  assertFields(await failure(doomed), { code: 'UNKNOWN_TOPIC', topic: 'audit' })
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('added partitions get records once the metadata has aged', async () => {
  const { cluster, deliver, advance } = await warmOrders({
    topics: { orders: 2 },
    options: { partitioner: 'round-robin' },
  })
  const partitionsUsed = async () => (await deliver(numbered(4))).map(({ partition }) => partition).sort()
  cluster.addPartitions('orders', 2)
  assert.equal(await partitionsUsed(), [0, 0, 1, 1])

  await advance(181_000)

  assert.equal(await partitionsUsed(), [0, 1, 2, 3])
})

test('the first send to a topic that is still being created succeeds, and logs nothing', async () => {
  const { cluster, deliver, logs } = orders({ topics: {} })
  const creating = cluster.onNext('Metadata', { error: 'LEADER_NOT_AVAILABLE', times: 3 })

  await deliver(['paid'])

  assert.is(creating.count, 3)
  assert.equal(cluster.values('orders'), ['paid'])
  assert.equal(logs, [])
})

test('autoCreateTopics: false keeps the broker from creating a topic', async () => {
  const { cluster, send, failure } = orders({ topics: {}, options: { autoCreateTopics: false } })

  assertFields(await failure(send('paid')), { code: 'UNKNOWN_TOPIC' })
  assert.equal(cluster.topics, [])
})

test('metadata that cannot be refreshed never fails or delays a batch', async () => {
  const { cluster, clock, deliver, advance } = await warmOrders({
    options: { metadataMaxAgeMs: 100, deliveryTimeoutMs: 1000 },
  })
  const refusals = cluster.onNext('Metadata', {
    editReply: (body) => Object.assign(body, { brokers: [], topics: [] }),
    times: Infinity,
  })

  for (const value of numbered(20)) {
    await advance(5000)
    const startMs = clock.nowMs()
    await deliver([value])
    assertBetween(clock.nowMs() - startMs, 0, 10)
  }

  assert.ok(refusals.count >= 20)
})

test('a batch that waits longer than metadataMaxAgeMs for its broker is still stored', async () => {
  const { cluster, send, advance, runUntil } = await warmOrders({
    options: { metadataMaxAgeMs: 1000, deliveryTimeoutMs: Infinity },
  })
  cluster.stopBroker(1)
  const sent = send('patient')
  await advance(900_000)

  cluster.startBroker(1)

  assert.is((await runUntil(sent, 2000)).offset, 1n)
})

test.run()
