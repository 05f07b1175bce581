import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { billing } from '../transactions/support.ts'
import { assertBetween, assertFields, fateOf, numbered, orders, warmOrders } from './helpers.ts'

const NO_BROKERS = { editReply: (body: object) => Object.assign(body, { brokers: [], topics: [] }), times: Infinity }

for (const connected of [
  [0, 1, 2],
  [0, 1],
]) {
  test(`a broker with stale metadata is left for another, with ${connected.length} of 3 connected`, async () => {
    const { cluster, clock, deliver } = orders({ brokers: 3, topics: { orders: 3 } })
    for (const partition of connected) await deliver(['before'], { partition })
    cluster.freezeMetadata(1)
    cluster.stopBroker(2)
    cluster.moveLeader('orders', 1, 3)
    const startMs = clock.nowMs()

    await deliver(['after'], { partition: 1 })

    assertBetween(clock.nowMs() - startMs, 0, 4000)
  })
}

test('a seed that lists no brokers is left for the next', async () => {
  const { cluster, clock, deliver } = orders({ brokers: 2 })
  let first: number | undefined
  cluster.onRequest(({ api, broker }) => {
    first ??= broker
    return api === 'Metadata' && broker === first ? { editReply: NO_BROKERS.editReply } : undefined
  })
  cluster.moveLeader('orders', 0, 2)
  const startMs = clock.nowMs()

  await deliver(['paid'])

  assertBetween(clock.nowMs() - startMs, 0, 2000)
})

test('a lone seed that lists no brokers is dialled afresh, ever less often', async () => {
  const { cluster, send, advance, runUntil } = orders()
  const empty = cluster.onNext('Metadata', NO_BROKERS)
  const sent = send('paid')

  await advance(60_000)

  assertBetween(cluster.acceptedCount(), 3, 6)
  empty.cancel()
  await runUntil(sent)
})

test('a connection that only says that it is not the leader is dialled afresh', async () => {
  const { cluster, deliver } = await warmOrders()
  const [{ id }] = cluster.connections()
  cluster.onRequest(({ api, connection }) =>
    api === 'Produce' && connection.id === id ? { error: 'NOT_LEADER_OR_FOLLOWER' } : undefined,
  )

  await deliver(['next'])

  assert.is.not(cluster.requests('Produce').at(-1)?.connection.id, id)
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('a connection that takes records is kept while another topic is missing', async () => {
  const { cluster, send, deliver, advance } = await warmOrders({ autoCreateTopics: false })
  const [{ id }] = cluster.connections()
  const missing = fateOf(send('lost', { topic: 'missing' }))
  await advance(120_000)
  await deliver(['next'])

  assert.is(await missing, 'UNKNOWN_TOPIC not-written')
  assert.is(cluster.requests('Produce').at(-1)?.connection.id, id)
})

test('a broker that gives no producer id is left for another', async () => {
  const { cluster, deliver } = orders({ brokers: 2 })
  let first: number | undefined
  cluster.onRequest(({ api, broker }) => {
    if (api === 'InitProducerId') first ??= broker
    return api === 'InitProducerId' && broker === first ? { error: 'COORDINATOR_LOAD_IN_PROGRESS' } : undefined
  })

  await deliver(['paid'])

  assert.is.not(cluster.requests('InitProducerId').at(-1)?.broker, first)
})

test('a broker that names no coordinator is left for another', async () => {
  const { cluster, commit, visible } = billing({ brokers: 2 })
  let first: number | undefined
  cluster.onRequest(({ api, broker }) => {
    if (api === 'FindCoordinator') first ??= broker
    return api === 'FindCoordinator' && broker === first ? { error: 'COORDINATOR_NOT_AVAILABLE' } : undefined
  })

  await commit('paid')

  assert.equal(visible(), ['paid'])
})

for (const [limit, size] of [
  [1_046_528, 2_000_000],
  [50_000, 100_000],
]) {
  test(`a record of ${size} bytes that makes the broker hang up fails as too large, and its neighbours go on`, async () => {
    const { cluster, send, failure, runUntil } = await warmOrders({
      maxRequestBytes: limit,
      options: { compression: 'none' },
    })
    const [before, big, after] = [send('before'), send(Buffer.alloc(size)), send('after')]

    assertFields(await failure(big), { code: 'RECORD_TOO_LARGE', outcome: 'unknown', retriable: false })
    await runUntil(Promise.all([before, after]))
    assert.equal(cluster.values('orders'), ['first', 'before', 'after'])
  })
}

test('records that make the broker hang up only together are all stored, once', async () => {
  const { cluster, deliver } = await warmOrders({ maxRequestBytes: 50_000, options: { compression: 'none' } })

  await deliver(numbered(20, 10_000))

  assert.equal(cluster.values('orders'), ['first', ...numbered(20, 10_000)])
})

test('hang-ups that strike small requests too are not laid at a record', async () => {
  const { cluster, send, advance, runUntil } = await warmOrders({ options: { compression: 'none' } })
  const trouble = cluster.onNext('Produce', 'disconnect', { times: Infinity })
  const sent = send(Buffer.alloc(100_000))
  await advance(60_000)

  trouble.cancel()

  assert.is((await runUntil(sent)).offset, 1n)
})

test('scattered bad records cost a few requests for their batch, and the rest keep their order and offsets', async () => {
  const { cluster, send, runUntil } = orders({ topics: { orders: { compacted: true } } })
  const values = numbered(500)
  const isBad = (index: number) => index % 5 === 2

  const sent = values.map((value, index) => send(value, { key: isBad(index) ? null : 'key' }))
  const results = await runUntil(Promise.allSettled(sent))

  const sound = values.filter((_, index) => !isBad(index))
  assert.equal(
    results.map(({ status }) => status === 'rejected'),
    values.map((_, index) => isBad(index)),
  )
  assert.equal(
    results.flatMap((result) => (result.status === 'fulfilled' ? [result.value.offset] : [])),
    sound.map((_, index) => BigInt(index)),
  )
  assert.equal(cluster.values('orders'), sound)
  assertBetween(cluster.requestCount('Produce'), 2, 3)
})

for (const [kind, options] of [
  ['an idempotent producer', {}],
  ['a producer without idempotence', { idempotent: false }],
] as const) {
  test(`the first batch of ${kind} is halved until the broker stops hanging up, and no record fails`, async () => {
    const { cluster, deliver } = orders({ maxRequestBytes: 50_000, options: { compression: 'none', ...options } })

    await deliver(numbered(150, 1000))

    assert.equal(cluster.values('orders'), numbered(150, 1000))
  })
}

test('a piece of a batch that was stored before the hang-ups began is not stored again', async () => {
  const { cluster, send, runUntil } = await warmOrders({ options: { compression: 'none' } })
  cluster.deny('topicRead', 'orders')
  cluster.onNext('Produce', 'store-then-disconnect')
  cluster.onRequest(({ sizeBytes }) =>
    sizeBytes > 5000 && cluster.values('orders').length > 1 ? 'disconnect' : undefined,
  )
  const values = ['big'.padEnd(10_000), 'small']

  const fates = await runUntil(Promise.all(values.map((value) => fateOf(send(value)))))

  assert.is(cluster.values('orders').filter((value) => value === 'small').length, 1)
  assert.equal(fates, ['RECORD_TOO_LARGE unknown', 'BROKER_REFUSED unknown'])
})

test("under failureMode 'stop', nothing is written after a piece that makes the broker hang up", async () => {
  const { cluster, send, runUntil } = orders({
    maxRequestBytes: 5000,
    options: { compression: 'none', failureMode: 'stop' },
  })

  const fates = await runUntil(Promise.all(['big'.padEnd(10_000), 'after'].map((value) => fateOf(send(value)))))

  assert.equal(cluster.values('orders'), [])
  assert.equal(fates, ['RECORD_TOO_LARGE unknown', 'STOPPED unknown'])
})

test.run()
