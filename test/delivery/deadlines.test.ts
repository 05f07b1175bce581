import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerError, WaitingFor } from '../../lib/api/errors.ts'
import { assertBetween, assertFields, numbered, type Orders, orders, rejectionOf, warmOrders } from './helpers.ts'

const options = { deliveryTimeoutMs: 2000 }

interface Obstacle {
  readonly name: string
  readonly waitingFor: WaitingFor
  readonly outcome: 'not-written' | 'unknown'
  readonly cause: RegExp
  readonly isCold?: true
  raise(world: Orders): unknown
}

const OBSTACLES: Obstacle[] = [
  {
    name: 'no broker is up',
    waitingFor: 'metadata',
    outcome: 'not-written',
    cause: /Cannot connect to broker-\d:9092.*ECONNREFUSED/,
    isCold: true,
    raise: ({ network }) => network.refuseDials(),
  },
  {
    name: 'the partition has no leader',
    waitingFor: 'leader',
    outcome: 'not-written',
    cause: /no live leader/,
    isCold: true,
    raise: ({ cluster }) => cluster.moveLeader('orders', 0, -1),
  },
  {
    name: 'the leader refuses connections',
    waitingFor: 'connection',
    outcome: 'not-written',
    cause: /Cannot connect to broker-1:9092.*ECONNREFUSED/,
    isCold: true,
    raise: ({ network }) => network.refuseDials(1),
  },
  {
    name: 'no producer id is given',
    waitingFor: 'producer-id',
    outcome: 'not-written',
    cause: /COORDINATOR_LOAD_IN_PROGRESS/,
    isCold: true,
    raise: ({ cluster }) =>
      cluster.onNext('InitProducerId', { error: 'COORDINATOR_LOAD_IN_PROGRESS', times: Infinity }),
  },
  {
    name: 'too few replicas are in sync',
    waitingFor: 'retry',
    outcome: 'not-written',
    cause: /NOT_ENOUGH_REPLICAS.*min\.insync\.replicas/,
    raise: ({ cluster }) => cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS', times: Infinity }),
  },
  {
    name: 'the broker never answers',
    waitingFor: 'acknowledgement',
    outcome: 'unknown',
    cause: /broker-1:9092 has left a request unanswered/,
    raise: ({ cluster }) => cluster.onNext('Produce', 'silence'),
  },
  {
    name: 'the client is throttled',
    waitingFor: 'throttle',
    outcome: 'not-written',
    cause: /over its quota on broker broker-1:9092/,
    raise: ({ cluster, deliver }) => {
      cluster.onNext('Produce', { throttleMs: 10_000 })
      return deliver(['over quota'])
    },
  },
]

for (const { name, waitingFor, outcome, cause, isCold, raise } of OBSTACLES) {
  test(`when ${name}, a record fails on time and says what it waited for`, async () => {
    const world = await (isCold ? orders : warmOrders)({ brokers: 2, options })
    await raise(world)
    const startMs = world.clock.nowMs()

    const error = await world.failure(world.send('late'))

    assertBetween(world.clock.nowMs() - startMs, 2000, 2002)
    assertFields(error, { code: 'DELIVERY_TIMEOUT', retriable: true, topic: 'orders', waitingFor, outcome })
    assert.match((error.cause as ProducerError).message, cause)
    assert.match(error.message, 'deliveryTimeoutMs (2000)')
  })
}

test('a record that expires behind others on a slow link blames the backlog', async () => {
  const { network, send, failure } = await warmOrders({ options: { ...options, batchBytes: 1000 } })
  network.bytesPerMs = 10
  for (const value of numbered(100, 900)) send(value).catch(() => {})

  const error = await failure(send('late'))

  assertFields(error, { code: 'DELIVERY_TIMEOUT', waitingFor: 'backlog', outcome: 'not-written' })
  assert.match(error.message, 'drained()')
})

test('deadlines fire in call order, none late and none more than a tenth early', async () => {
  const { cluster, clock, send, advance, runUntil } = await warmOrders({ options })
  cluster.stopBroker(1)
  const expired: { value: string; afterMs: number }[] = []
  for (const value of numbered(100)) {
    const startMs = clock.nowMs()
    rejectionOf(send(value)).then(() => expired.push({ value, afterMs: clock.nowMs() - startMs }))
    await advance(37)
  }

  await runUntil(() => expired.length === 100)

  assert.equal(
    expired.map(({ value }) => value),
    numbered(100),
  )
  for (const { afterMs } of expired) assertBetween(afterMs, 1800, 2002)
})

test("each topic's records expire by its own deadline, whichever was sent first", async () => {
  const topics = { slow: { deliveryTimeoutMs: 3000 }, quick: { deliveryTimeoutMs: 500 } }
  const { clock, network, send, runUntil } = orders({ options: { ...options, topics } })
  network.refuseDials()
  const expiry = (topic: string) => rejectionOf(send('late', { topic })).then(() => Math.round(clock.nowMs() / 10) * 10)

  assert.equal(await runUntil(Promise.all(['slow', 'orders', 'quick'].map(expiry))), [3000, 2000, 500])
})

test('a record that expired unsent stays out of the log when the broker returns', async () => {
  const { cluster, send, deliver, failure, advance } = await warmOrders({ options })
  cluster.stopBroker(1)
  await advance(10)
  assertFields(await failure(send('late')), { outcome: 'not-written' })

  cluster.startBroker(1)
  await deliver(['next'])

  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('the record after one that expired in doubt is not taken for a repeat of it', async () => {
  const { cluster, send, deliver, failure } = await warmOrders({ options })
  cluster.onNext('Produce', { error: 'REQUEST_TIMED_OUT', store: true, times: Infinity })
  assertFields(await failure(send('in doubt')), { outcome: 'unknown' })
  cluster.clearFaults()

  const [{ offset }] = await deliver(['next'])

  assert.is(offset, 2n)
  assert.equal(cluster.values('orders'), ['first', 'in doubt', 'next'])
})

test('requestTimeoutMs does not count the time that a record lingers or waits for a connection', async () => {
  const { cluster, clock, network, deliver } = orders({ options: { requestTimeoutMs: 100, lingerMs: 3000 } })
  clock.startTimer(2000, network.refuseDials())

  await deliver(['patient'])

  assert.is(cluster.requestCount('Produce'), 1)
})

test('a missing topic fails after unknownTopicTimeoutMs, long before the deadline, and is named', async () => {
  const { clock, send, failure } = orders({ autoCreateTopics: false, options: { unknownTopicTimeoutMs: 3000 } })

  const error = await failure(send('paid', { topic: 'odrers' }))

  assertBetween(clock.nowMs(), 3000, 3100)
  assertFields(error, { code: 'UNKNOWN_TOPIC', topic: 'odrers', outcome: 'not-written' })
  assert.match(error.message, 'odrers')
})

test.run()
