import { inspect } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { EPOCH_MS } from '../support/virtual-clock.ts'
import { assertBetween, assertFields, fateOf, numbered, ONE_RECORD_PER_BATCH, orders, warmOrders } from './helpers.ts'

test('parallel sends to one partition get distinct offsets, in call order', async () => {
  const { cluster, deliver } = orders()

  const deliveries = await deliver(numbered(20))

  assert.equal(
    deliveries.map(({ offset }) => offset),
    numbered(20).map((_, index) => BigInt(index)),
  )
  assert.equal(cluster.values('orders'), numbered(20))
})

test('more parallel keyless sends than partitions are each stored once, where their delivery says', async () => {
  const { cluster, deliver } = orders({ brokers: 3, topics: { orders: 3 }, options: { batchBytes: 100 } })

  const deliveries = await deliver(numbered(50))

  assert.equal(
    cluster
      .records('orders')
      .map(({ partition, offset, value }) => `${value} ${partition} ${offset}`)
      .sort(),
    deliveries.map(({ partition, offset }, index) => `${index + 1} ${partition} ${offset}`).sort(),
  )
  assert.is(new Set(deliveries.map(({ partition }) => partition)).size, 3)
})

test('a batch that expires while it is being written never lends its buffer to another topic', async () => {
  const { cluster, send, failure, advance, runUntil } = await warmOrders({
    topics: { orders: 1, audit: 1 },
    network: { windowBytes: 1024, chunkBytes: 1024 },
    options: { topics: { orders: { deliveryTimeoutMs: 500 } } },
  })
  const [order, entry] = ['o'.repeat(50_000), 'a'.repeat(50_000)]
  const resume = cluster.stopReading()
  assertFields(await failure(send(order)), { code: 'DELIVERY_TIMEOUT', outcome: 'unknown' })

  const sent = send(entry, { topic: 'audit' })
  await advance(100)
  resume()
  await runUntil(sent)

  assert.equal(cluster.values('orders'), ['first', order])
  assert.equal(cluster.values('audit'), [entry])
  assert.equal(cluster.protocolErrors, [])
})

test('an error for one partition of a request rejects that send and no other', async () => {
  const { cluster, send, runUntil } = orders({ topics: { orders: 2 } })
  cluster.onNext('Produce', { error: 'MESSAGE_TOO_LARGE', partition: 1 })

  const fates = await runUntil(Promise.all([0, 1].map((partition) => fateOf(send(`p${partition}`, { partition })))))

  assert.equal(fates, ['stored', 'RECORD_TOO_LARGE not-written'])
  assert.is(cluster.requestCount('Produce'), 1)
  assert.equal(cluster.values('orders'), ['p0'])
})

test('a record for a partition that does not exist is refused after a refresh, naming both numbers', async () => {
  const { cluster, send, failure } = await warmOrders({ topics: { orders: 3 } })
  const refreshes = cluster.requestCount('Metadata')

  const error = await failure(send('lost', { partition: 7 }))

  assertFields(error, { code: 'UNKNOWN_PARTITION', outcome: 'not-written', topic: 'orders', partition: 7 })
  assert.match(error.message, 'no partition 7: it has 3')
  assert.ok(cluster.requestCount('Metadata') > refreshes)
})

test('a record for a partition that was added a moment ago is stored there', async () => {
  const { cluster, deliver } = await warmOrders({ topics: { orders: 3 } })
  cluster.addPartitions('orders', 5)

  await deliver(['new'], { partition: 7 })

  assert.equal(cluster.values('orders', { partition: 7 }), ['new'])
})

test('with acks 0 a send resolves with no offset, and a later reply is matched to its own request', async () => {
  const { cluster, producer, deliver, runUntil } = orders({ topics: { orders: 1, audit: 4 }, options: { acks: 0 } })

  const [delivery] = await deliver(['paid'])
  const partitions = await runUntil(producer.partitionsFor('audit'))

  assert.is(delivery.offset, null)
  assert.is(partitions.length, 4)
  assert.is(cluster.acceptedCount(), 1)
  assert.is(cluster.requests('Produce')[0].body.acks, 0)
  assert.equal(cluster.values('orders'), ['paid'])
})

test('with acks 0 many batches arrive once and in order', async () => {
  const { cluster, deliver, advance } = orders({ options: { acks: 0, ...ONE_RECORD_PER_BATCH } })

  await deliver(numbered(100))
  await advance(100)

  assert.equal(cluster.values('orders'), numbered(100))
})

test('with acks 0 a moved leader is found when the old one hangs up', async () => {
  const { cluster, deliver, advance } = await warmOrders({ brokers: 2, options: { acks: 0 } })
  await advance(10)
  cluster.moveLeader('orders', 0, 2)
  await deliver(['unheard'])
  await advance(1000)

  await deliver(['later'])
  await advance(1000)

  assert.equal(cluster.values('orders'), ['first', 'later'])
})

test('with acks 0 a broker that merely closed an idle connection is still given as the leader, and used', async () => {
  const { cluster, producer, deliver, advance, runUntil } = await warmOrders({
    closeIdleMs: 5000,
    options: { acks: 0 },
  })
  await advance(10_000)

  const [{ leader }] = await runUntil(producer.partitionsFor('orders'))
  await deliver(['later'])
  await advance(10)

  assert.is(leader, 1)
  assert.equal(cluster.values('orders'), ['first', 'later'])
})

test('with acks 1 a send gets its offset, and no producer id is asked for', async () => {
  const { cluster, deliver, offered } = await warmOrders({ options: { acks: 1 } })

  const [delivery] = await deliver(['paid'])

  assert.is(delivery.offset, 1n)
  assert.is(cluster.requests('Produce')[1].body.acks, 1)
  assert.is(cluster.requestCount('InitProducerId'), 0)
  assertFields(offered()[1], { producerId: -1n, epoch: -1, sequence: -1 })
})

test('offsets beyond 2^53 are exact, and survive JSON and the console', async () => {
  const { cluster, deliver } = orders()
  cluster.setStartOffset('orders', 0, 2n ** 53n + 1n)

  const deliveries = await deliver(numbered(3))

  assert.equal(
    deliveries.map(({ offset }) => offset),
    [9007199254740993n, 9007199254740994n, 9007199254740995n],
  )
  assert.is(JSON.parse(JSON.stringify(deliveries))[2].offset, '9007199254740995')
  assert.match(inspect(deliveries[0]), 'offset: 9007199254740993n')
})

test('when the broker gives no base offset, no record of the batch gets one', async () => {
  const { cluster, deliver } = orders()
  cluster.onNext('Produce', { editReply: (body) => Object.assign(body.topics[0].partitions[0], { baseOffset: -1n }) })

  const deliveries = await deliver(numbered(3))

  assert.equal(
    deliveries.map(({ offset }) => offset),
    [null, null, null],
  )
})

test("on a LogAppendTime topic the delivery carries the broker's timestamp", async () => {
  const { cluster, deliver } = orders({ topics: { orders: { timestampType: 'LogAppendTime' } } })

  const [{ timestamp, logAppendTime }] = await deliver(['paid'], { timestamp: 5 })

  assertBetween(timestamp, EPOCH_MS, EPOCH_MS + 100)
  assert.is(logAppendTime, timestamp)
  assert.is(cluster.records('orders')[0].timestamp, timestamp)
})

test('no Produce request is ever empty, though records are withdrawn, expire or have nowhere to go', async () => {
  const { cluster, producer, send, advance, runUntil } = await warmOrders({
    topics: { orders: 2 },
    options: { lingerMs: 50, deliveryTimeoutMs: 1000 },
  })
  cluster.moveLeader('orders', 1, -1)
  const signal = new AbortController()
  const withdrawn = fateOf(producer.send({ topic: 'orders', partition: 0, value: 'withdrawn' }, signal))
  await advance(10)
  signal.abort()
  await runUntil(Promise.all([producer.sendAll([]), fateOf(producer.flush())]))

  const others = [1, 9].map((partition) => fateOf(send('stranded', { partition })))
  await runUntil(Promise.all(others))
  await advance(200_000)

  assert.is(await withdrawn, 'ABORTED not-written')
  assert.equal(cluster.values('orders'), ['first'])
  for (const { batches } of cluster.requests('Produce')) {
    assert.ok(batches.length > 0 && batches.every(({ count }) => count > 0))
  }
})

test.run()
