import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { defineTopic } from '../../lib/index.ts'
import { setUp } from '../scopes/support.ts'

const fresh = defineTopic('fresh', { partitions: 4, config: { 'cleanup.policy': 'compact', 'retention.ms': 1000 } })

test('a missing topic is created as defined, and a second call finds nothing to do', async () => {
  const { producer, runUntil } = setUp()

  assert.equal(await runUntil(producer.ensureTopics([fresh, 'orders', fresh])), { created: ['fresh'], drift: [] })

  assert.is((await runUntil(producer.partitionsFor(fresh))).length, 4)
  assert.equal(await runUntil(producer.ensureTopics([fresh])), { created: [], drift: [] })
})

test('a topic that differs is reported and left alone', async () => {
  const { producer, cluster, runUntil } = setUp()
  const config = { 'cleanup.policy': 'compact', 'no.such': 1, 'min.cleanable.dirty.ratio': '0.50' }
  const orders = defineTopic('orders', { partitions: 3, replicationFactor: 1, config })

  const { drift } = await runUntil(producer.ensureTopics([orders]))

  assert.equal(
    drift.map((each) => Object.values(each)),
    [
      ['orders', 'partitions', '3', '1'],
      ['orders', 'replicationFactor', '1', '2'],
      ['orders', 'cleanup.policy', 'compact', 'delete'],
      ['orders', 'no.such', '1', null],
    ],
  )
  assert.is(cluster.requestCount('CreateTopics'), 0)
})

test('of twenty instances that start at once, one creates the topic and none fails', async () => {
  const { newProducer, runUntil } = setUp({}, { autoCreateTopics: true })
  const results = await runUntil(Promise.all(Array.from({ length: 20 }, () => newProducer().ensureTopics([fresh]))))
  assert.equal([results.flatMap(({ created }) => created), results.flatMap(({ drift }) => drift)], [['fresh'], []])
})

for (const fault of ['disconnect', 'store-then-disconnect', { error: 'NOT_CONTROLLER' }] as const) {
  test(`the topic is made though CreateTopics meets ${JSON.stringify(fault)}`, async () => {
    const { producer, cluster, runUntil } = setUp()
    cluster.onNext('CreateTopics', fault)
    assert.equal((await runUntil(producer.ensureTopics([fresh]))).drift, [])
    assert.ok(cluster.topics.includes('fresh'))
  })
}

test('it waits until every leader knows the new topic', async () => {
  const { producer, cluster, runUntil, advance } = setUp()
  const thaw = cluster.freezeMetadata(2)
  let isDone = false
  const ensured = producer.ensureTopics([fresh]).then(() => (isDone = true))

  await advance(3000)
  assert.not(isDone)
  thaw()

  await runUntil(ensured, 3000)
})

test('an account that may not create is told so at once', async () => {
  const { producer, cluster, failureOf } = setUp()
  cluster.onNext('CreateTopics', { error: 'TOPIC_AUTHORIZATION_FAILED' })

  const { code, topic, message } = await failureOf(producer.ensureTopics([fresh]))

  assert.equal([code, topic, cluster.requestCount('CreateTopics')], ['AUTHORIZATION_FAILED', 'fresh', 1])
  assert.match(message, 'Grant this principal Create')
})

test('with the cluster down it keeps trying for timeoutMs, and gives the cause', async () => {
  const { producer, cluster, failureOf, host } = setUp()
  for (const id of [1, 2]) cluster.stopBroker(id)
  const startMs = host.nowMs()

  const { message } = await failureOf(producer.ensureTopics([fresh], { timeoutMs: 5000 }))

  assert.match(message, 'ECONNREFUSED')
  assert.ok(host.nowMs() - startMs > 3500 && host.nowMs() - startMs < 5100)
})

test('close ends a call that is waiting to try again', async () => {
  const { producer, cluster, failureOf, advance } = setUp()
  for (const id of [1, 2]) cluster.stopBroker(id)
  const ensured = producer.ensureTopics([fresh]).catch((error) => error)
  await advance(2000)
  producer.close()
  assert.is((await failureOf(ensured.then((error) => Promise.reject(error)))).code, 'CLOSED')
})

test('two definitions of one name that disagree, or a lone definition, are refused', async () => {
  const { producer, failureOf } = setUp()
  assert.match((await failureOf(producer.ensureTopics([fresh, 'fresh']))).message, 'twice')
  assert.match((await failureOf(producer.ensureTopics(fresh as never))).message, 'an array')
})

test('a writable ping creates no topic, and rejects for a missing one', async () => {
  const { producer, cluster, failureOf, advance } = setUp({}, { autoCreateTopics: true })

  const { code, topic } = await failureOf(producer.ping({ topics: ['orders', 'ordres'], writable: true }))
  await advance(600_000)

  assert.equal([code, topic, cluster.topics.includes('ordres')], ['UNKNOWN_TOPIC', 'ordres', false])
})

test('a writable ping rejects while too few replicas are in sync for acks', async () => {
  const { producer, newProducer, cluster, failureOf, runUntil } = setUp(
    {},
    { topics: { safe: { minInSyncReplicas: 2 } } },
  )
  const probe = { topics: ['safe'], writable: true }
  await runUntil(producer.ping(probe))

  cluster.stopBroker(2)

  assert.is((await failureOf(producer.ping(probe))).kafkaCode, 'NOT_ENOUGH_REPLICAS')
  await runUntil(newProducer({ acks: 1 }).ping(probe))
  await runUntil(producer.ping({ ...probe, topics: ['orders'] }))
  cluster.startBroker(2)
  await runUntil(producer.ping(probe))
})

test('where the settings cannot be read, a writable ping passes only with every replica in sync', async () => {
  const { producer, cluster, failureOf, runUntil } = setUp({}, { versions: { DescribeConfigs: null } })
  const probe = { topics: ['orders'], writable: true }
  await runUntil(producer.ping(probe))
  cluster.stopBroker(2)
  assert.match((await failureOf(producer.ping(probe))).message, '1 of 2 replicas in sync, which may be too few')
})

test('a writable ping rejects within its time if a leader has gone silent', async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()
  const probe = { topics: ['split'], writable: true, timeoutMs: 2000 }
  await runUntil(producer.ping(probe))
  cluster.stopReading(2)
  assert.is((await failureOf(producer.ping(probe))).code, 'CONNECTION_FAILED')
})

test.run()
