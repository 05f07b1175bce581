// Unit tests of code that produces, on the embedded cluster: no mock, no Docker.
//
//   node --test examples/unit-test.mjs
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { json, Producer } from 'millrace'
import { startCluster } from 'millrace/testing'

/** The code under test. */
async function placeOrder(producer, order) {
  try {
    await producer.send({ topic: 'orders', key: order.id, value: order })
    return 'placed'
  } catch (error) {
    if (error.outcome === 'not-written') return 'refused'
    throw error
  }
}

async function setUp(t) {
  const cluster = await startCluster({ topics: { orders: 3 } })
  const producer = new Producer({ brokers: cluster.brokers, serializers: { value: json } })
  t.after(() => producer.close().finally(() => cluster.close()))
  return { cluster, producer }
}

test('an order is stored under its id', async (t) => {
  const { cluster, producer } = await setUp(t)

  assert.equal(await placeOrder(producer, { id: 'o-17', total: 42 }), 'placed')

  const [{ key, value }] = cluster.records('orders')
  assert.equal(String(key), 'o-17')
  assert.deepEqual(JSON.parse(value), { id: 'o-17', total: 42 })
})

test('an order whose acknowledgement is lost is stored once', async (t) => {
  const { cluster, producer } = await setUp(t)
  cluster.onNext('Produce', 'store-then-disconnect')

  assert.equal(await placeOrder(producer, { id: 'o-17', total: 42 }), 'placed')

  assert.equal(cluster.records('orders').length, 1)
})

test('an order that Kafka will not take is refused', async (t) => {
  const { cluster, producer } = await setUp(t)
  cluster.onNext('Produce', { error: 'TOPIC_AUTHORIZATION_FAILED' })

  assert.equal(await placeOrder(producer, { id: 'o-17', total: 42 }), 'refused')

  assert.equal(cluster.records('orders').length, 0)
})
