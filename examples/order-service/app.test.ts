// Unit tests on the embedded cluster and registry, with no mock and no Docker.
//
//   npx tsx --test examples/order-service/app.test.ts
import assert from 'node:assert/strict'
import { type TestContext, test } from 'node:test'
import { Producer } from 'millrace'
import { SchemaRegistry } from 'millrace/schema-registry'
import { startCluster, startSchemaRegistry } from 'millrace/testing'
import { buildApp } from './app.ts'
import { prepareTopics } from './topics.ts'

const ORDER = { method: 'PUT', url: '/orders/o-17', body: { customerId: 'c-1', totalCents: 4200 } } as const

async function setUp(t: TestContext) {
  const [cluster, registry] = await Promise.all([startCluster(), startSchemaRegistry()])
  const producer = new Producer({ brokers: cluster.brokers, whenOffline: 'fail' })
  t.after(() => producer.close().finally(() => Promise.all([cluster.close(), registry.close()])))
  const topics = await prepareTopics(new SchemaRegistry({ url: registry.url }))
  await producer.ensureTopics(Object.values(topics))
  return { cluster, app: buildApp(producer, topics) }
}

test('an order whose acknowledgement is lost is stored once, under its id', async (t) => {
  const { cluster, app } = await setUp(t)
  cluster.onNext('Produce', 'store-then-disconnect')

  assert.equal((await app.inject(ORDER)).statusCode, 201)

  assert.deepEqual(
    cluster.records('orders').map(({ key }) => String(key)),
    ['o-17'],
  )
})

test('a payment that does not fit its schema is refused, and the answer names the field', async (t) => {
  const { cluster, app } = await setUp(t)

  const response = await app.inject({ method: 'POST', url: '/payments', body: { orderId: 'o-17', cents: -1 } })

  assert.equal(response.statusCode, 400)
  assert.match(response.json().reason, /cents/)
  assert.equal(cluster.records('payments').length, 0)
})

test('without one of its topics the service is not ready', async (t) => {
  const { cluster, app } = await setUp(t)
  assert.equal((await app.inject('/ready')).statusCode, 200)

  cluster.deleteTopic('payments')

  assert.equal((await app.inject('/ready')).statusCode, 503)
})

test('while Kafka is down an order fails at once, and can be tried again', async (t) => {
  const { cluster, app } = await setUp(t)
  await cluster.stopBroker(1)

  const response = await app.inject(ORDER)

  assert.deepEqual([response.statusCode, response.json()], [503, { error: 'OFFLINE', outcome: 'not-written' }])
})
