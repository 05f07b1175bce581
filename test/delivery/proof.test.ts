import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { SimulationOptions } from '../support/simulate.ts'
import { assertFields, fateOf, numbered, ONE_RECORD_PER_BATCH, warmOrders } from './helpers.ts'

/** Five batches are stored, and the lone broker is killed before it answers any. */
async function killedUnderFive(options: SimulationOptions = {}) {
  const world = await warmOrders({ ...options, options: ONE_RECORD_PER_BATCH })
  const { cluster, network, send, runUntil } = world
  cluster.setLatency(100)
  const sent = numbered(5).map((value) => send(value))
  const fates = Promise.all(sent.map(fateOf))
  await runUntil(() => cluster.values('orders').length === 6)
  network.resetLinks()
  cluster.stopBroker(1)
  cluster.startBroker(1)
  cluster.setLatency(0)
  return { ...world, sent, fates }
}

test('while all is well the log is never read', async () => {
  const { cluster, deliver } = await warmOrders({ options: ONE_RECORD_PER_BATCH })
  await deliver(numbered(50))

  assert.equal([cluster.requestCount('Fetch'), cluster.requestCount('ListOffsets')], [0, 0])
})

for (const profile of ['4.4', '2.8', '1.0'] as const) {
  test(`Kafka ${profile}: a broker killed under five batches fails none, and each has its true offset`, async () => {
    const { cluster, sent, runUntil } = await killedUnderFive({ profile })

    const offsets = (await runUntil(Promise.all(sent))).map(({ offset }) => offset)

    assert.equal(offsets, [1n, 2n, 3n, 4n, 5n])
    assert.equal(cluster.values('orders'), ['first', ...numbered(5)])
  })
}

test('a batch found in a LogAppendTime topic has the time that the broker gave it', async () => {
  const { cluster, sent, runUntil } = await killedUnderFive({ topics: { orders: { timestampType: 'LogAppendTime' } } })

  const [first] = await runUntil(Promise.all(sent))

  assert.is(first.timestamp, cluster.records('orders')[1].timestamp)
})

test('without the right to read, only the batch that the broker remembers is delivered', async () => {
  const { cluster, fates, deliver, runUntil } = await killedUnderFive()
  cluster.deny('topicRead', 'orders')

  assert.equal(await runUntil(fates), [...Array(4).fill('BROKER_REFUSED unknown'), 'stored'])
  await deliver(['next'])
  assert.equal(cluster.values('orders'), ['first', ...numbered(5), 'next'])
})

test('a batch in doubt whose retry is out of sequence is found in the log, and is never renumbered', async () => {
  const { cluster, deliver } = await warmOrders()
  cluster.onNext('Produce', 'store-then-disconnect')
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' })

  const [found] = await deliver(['in doubt'])
  await deliver(['next'])

  assert.is(found.offset, 1n)
  assert.equal(cluster.values('orders'), ['first', 'in doubt', 'next'])
})

test('a batch that is not in the log, and whose attempt went unanswered, is unknown', async () => {
  const { cluster, send, failure } = await warmOrders()
  cluster.onNext('Produce', 'disconnect')
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' })

  assertFields(await failure(send('in doubt')), { outcome: 'unknown', kafkaCode: 'OUT_OF_ORDER_SEQUENCE_NUMBER' })
  assert.equal(cluster.values('orders'), ['first'])
})

for (const [mayRead, fate] of [
  [true, 'BROKER_REFUSED not-written'],
  [false, 'BROKER_REFUSED unknown'],
] as const) {
  test(`a follower that a forgetful broker accepts proves nothing of the batch before it: ${fate}`, async () => {
    const { cluster, send, runUntil } = await warmOrders({ profile: '3.9', options: ONE_RECORD_PER_BATCH })
    if (!mayRead) cluster.deny('topicRead', 'orders')
    cluster.forgetProducers()
    cluster.onNext('Produce', { error: 'REQUEST_TIMED_OUT' })

    const fates = await runUntil(Promise.all(['lost', 'follower'].map((value) => fateOf(send(value)))))

    assert.equal(fates, [fate, 'stored'])
    assert.equal(cluster.values('orders'), ['first', 'follower'])
  })
}

test('a batch in doubt for long enough to be forgotten is looked for before it is sent again', async () => {
  const { cluster, send, advance, runUntil } = await warmOrders({ options: { deliveryTimeoutMs: Infinity } })
  const lost = cluster.onNext('Produce', 'store-then-silence')
  const sent = send('once')
  await runUntil(lost.struck)
  cluster.stopBroker(1)
  await advance(600_000)
  cluster.startBroker(1)
  cluster.forgetProducers()

  assert.is((await runUntil(sent)).offset, 1n)
  assert.equal(cluster.values('orders'), ['first', 'once'])
})

test("the search passes over other producers' records", async () => {
  const { cluster, send, newProducer, runUntil } = await warmOrders()
  const other = newProducer(ONE_RECORD_PER_BATCH)
  await runUntil(Promise.all(numbered(30, 100_000).map((value) => other.send({ topic: 'orders', value }))))
  cluster.onNext('Produce', 'store-then-disconnect')
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' })

  assert.is((await runUntil(send('in doubt'))).offset, 31n)
  assert.ok(cluster.requestCount('Fetch') > 1)
})

for (const profile of ['1.0', '4.3'] as const) {
  test(`Kafka ${profile}: a switch to LogAppendTime costs a write-only account one batch`, async () => {
    const { cluster, send, advance, runUntil } = await warmOrders({ profile })
    cluster.deny('topicRead', 'orders')
    cluster.configureTopic('orders', { timestampType: 'LogAppendTime' })
    const fates: string[] = []

    for (const value of numbered(4)) {
      await advance(10)
      fates.push(await runUntil(fateOf(send(value))))
    }

    assert.equal(fates, ['BROKER_REFUSED unknown', 'stored', 'stored', 'stored'])
    assert.equal(cluster.values('orders'), ['first', ...numbered(4)])
  })
}

test.run()
