import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, assertFields, orders, warmOrders } from './helpers.ts'

test('partitionsFor gives leaders and replicas, the second time from its cache', async () => {
  const { cluster, producer, runUntil } = orders({ brokers: 2, topics: { orders: 2 } })
  cluster.moveLeader('orders', 1, -1)

  const partitions = await runUntil(producer.partitionsFor('orders'))

  assert.equal(partitions[0], {
    partition: 0,
    leader: 1,
    replicas: [1, 2],
    inSyncReplicas: [1, 2],
    offlineReplicas: [],
  })
  assertFields(partitions[1], { partition: 1, leader: null })
  assert.equal(await runUntil(producer.partitionsFor('orders')), partitions)
  assert.is(cluster.requestCount('Metadata'), 1)
})

test('partitionsFor names a missing topic after unknownTopicTimeoutMs, and finds it once it is created', async () => {
  const { cluster, clock, producer, failure, runUntil } = orders({ autoCreateTopics: false })

  assertFields(await failure(producer.partitionsFor('audit')), { code: 'UNKNOWN_TOPIC', topic: 'audit' })
  assertBetween(clock.nowMs(), 10_000, 10_100)

  cluster.createTopic('audit', { partitions: 3 })
  assert.is((await runUntil(producer.partitionsFor('audit'))).length, 3)
})

test('ping takes nothing from the cache, so it notices a cluster that has gone silent', async () => {
  const { clock, network, producer, failure } = await warmOrders()
  network.blackHole()
  const startMs = clock.nowMs()

  assertFields(await failure(producer.ping({ timeoutMs: 3000 })), { code: 'CONNECTION_FAILED', retriable: true })

  assertBetween(clock.nowMs() - startMs, 3000, 3002)
})

test('ping rejects as soon as every address has refused, not at its time limit', async () => {
  const { clock, network, producer, failure } = orders({ brokers: 3 })
  network.refuseDials()

  assert.match((await failure(producer.ping())).message, 'ECONNREFUSED')

  assertBetween(clock.nowMs(), 0, 20)
})

test('ping names a partition that has no leader', async () => {
  const { cluster, producer, failure } = orders({ topics: { orders: 3 } })
  cluster.moveLeader('orders', 2, -1)

  const error = await failure(producer.ping({ topics: ['orders'], timeoutMs: 1000 }))

  assertFields(error, { kafkaCode: 'LEADER_NOT_AVAILABLE', topic: 'orders', partition: 2 })
})

test('a hundred pings at once share one Metadata request', async () => {
  const { cluster, producer, runUntil } = orders()

  await runUntil(Promise.all(Array.from({ length: 100 }, () => producer.ping({ topics: ['orders'] }))))

  assert.is(cluster.requestCount('Metadata'), 1)
})

test.run()
