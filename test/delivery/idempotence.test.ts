import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { OfferedBatch } from '../../lib/testing/requests.ts'
import { fateOf, numbered, ONE_RECORD_PER_BATCH, orders, warmOrders } from './helpers.ts'

const LAST_SEQUENCE = 2 ** 31 - 1

/** Each batch as `epoch:sequence`. */
function stamps(batches: readonly Pick<OfferedBatch, 'epoch' | 'sequence'>[]): string[] {
  return batches.map(({ epoch, sequence }) => `${epoch}:${sequence}`)
}

test('a record whose acknowledgement is lost is retried and stored once', async () => {
  const { cluster, deliver } = orders()
  cluster.onNext('Produce', 'store-then-disconnect')

  const [delivery] = await deliver(['paid'])

  assert.is(cluster.requestCount('Produce'), 2)
  assert.is(delivery.offset, 0n)
  assert.equal(cluster.values('orders'), ['paid'])
})

test('a batch in doubt keeps its epoch and sequence while another partition forces a new epoch', async () => {
  const { cluster, send, deliver, offered, runUntil } = await warmOrders({ brokers: 2, topics: { orders: 2 } })
  cluster.onNext('Produce', 'store-then-silence', { broker: 1 })
  const inDoubt = send('in doubt', { partition: 0 })
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' }, { broker: 2 })

  await deliver(['other'], { partition: 1 })
  await runUntil(inDoubt)

  assert.equal(stamps(cluster.batches('orders', 1)), ['1:0'])
  assert.equal(stamps(offered().filter(({ partition }) => partition === 0)), ['0:0', '0:1', '0:1'])
  assert.equal(cluster.values('orders', { partition: 0 }), ['first', 'in doubt'])
})

test('batches refused behind a retriable error are sent again in order, with no new epoch', async () => {
  const { cluster, deliver, offered } = await warmOrders({ options: ONE_RECORD_PER_BATCH })
  cluster.onNext('Produce', { error: 'NOT_LEADER_OR_FOLLOWER' })

  await deliver(numbered(3))

  assert.equal(stamps(offered().slice(1)), ['0:1', '0:2', '0:3', '0:1', '0:2', '0:3'])
  assert.equal(cluster.values('orders'), ['first', '1', '2', '3'])
})

test('a stored batch that timed out is not stored again when the batch behind it fails for good', async () => {
  const { cluster, send, runUntil } = await warmOrders({
    topics: { orders: { maxMessageBytes: 1000 } },
    options: ONE_RECORD_PER_BATCH,
  })
  cluster.onNext('Produce', { error: 'REQUEST_TIMED_OUT', store: true })

  const fates = await runUntil(Promise.all(['slow', 'x'.repeat(2000), 'last'].map((value) => fateOf(send(value)))))

  assert.equal(fates, ['stored', 'RECORD_TOO_LARGE not-written', 'stored'])
  assert.equal(cluster.values('orders'), ['first', 'slow', 'last'])
})

for (const idempotent of [true, false]) {
  test(`retries keep a partition in order with idempotence ${idempotent ? 'on' : 'off'}`, async () => {
    const { cluster, producer, deliver } = orders({ options: { idempotent, ...ONE_RECORD_PER_BATCH } })
    let requests = 0
    cluster.onRequest(({ api }) =>
      api === 'Produce' && ++requests % 7 === 0 ? { error: 'NOT_ENOUGH_REPLICAS' } : undefined,
    )

    await deliver(numbered(200))

    assert.ok(producer.stats().retries >= 28)
    assert.equal(cluster.values('orders'), numbered(200))
  })
}

test('a retry has the same bytes as the first attempt, though more records came meanwhile', async () => {
  const { cluster, send, deliver, offered, runUntil } = await warmOrders()
  const lost = cluster.onNext('Produce', 'store-then-disconnect')
  const sent = send('early')
  await runUntil(lost.struck)

  await deliver(numbered(3))
  await sent

  const [attempt, retry, ...others] = offered().filter(({ sequence }) => sequence === 1)
  assert.equal(retry.bytes, attempt.bytes)
  assert.equal(others, [])
  assert.equal(cluster.values('orders'), ['first', 'early', '1', '2', '3'])
})

for (const profile of ['4.3', '2.8', '1.0'] as const) {
  test(`a producer that Kafka ${profile} forgot while it was idle carries on`, async () => {
    const { cluster, deliver, advance } = await warmOrders({ profile, options: ONE_RECORD_PER_BATCH })
    await advance(120_000)
    cluster.forgetProducers()

    await deliver(numbered(3))

    assert.equal(cluster.values('orders'), ['first', '1', '2', '3'])
  })
}

for (const error of ['UNKNOWN_PRODUCER_ID', 'OUT_OF_ORDER_SEQUENCE_NUMBER'] as const) {
  test(`a broker that answers ${error} gets the record once, under a new epoch`, async () => {
    const { cluster, deliver } = await warmOrders()
    cluster.forgetProducers()
    cluster.onNext('Produce', { error })

    await deliver(['next'])

    assert.equal(stamps(cluster.batches('orders')), ['0:0', '1:0'])
    assert.equal(cluster.values('orders'), ['first', 'next'])
  })
}

test('when the broker has lost acknowledged records the producer warns of it and carries on', async () => {
  const { cluster, deliver, logs } = await warmOrders({ options: ONE_RECORD_PER_BATCH })
  await deliver(numbered(3))
  cluster.rollBack('orders', 0, 3)

  await deliver(['next'])

  assert.equal(cluster.values('orders'), ['first', 'next'])
  assert.is(logs.length, 1)
  assert.match(logs[0], /^warn: .*partition 0 of topic orders.*may have lost acknowledged records/)
})

test('one sequence error raises the epoch once, and each partition restarts at sequence 0', async () => {
  const { cluster, host, send, runUntil } = orders({ topics: { orders: 3 } })
  const round = () => runUntil(Promise.all([0, 1, 2].map((partition) => send('paid', { partition }))))
  await round()
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER', partition: 1 })

  for (let rounds = 0; rounds < 3; rounds++) await round()

  assert.is(host.branches.get('epoch-bump'), 1)
  assert.equal(stamps(cluster.batches('orders', 0)), ['0:0', '0:1', '1:0', '1:1'])
  assert.equal(stamps(cluster.batches('orders', 1)), ['0:0', '1:0', '1:1', '1:2'])
  assert.equal(stamps(cluster.batches('orders', 2)), ['0:0', '0:1', '1:0', '1:1'])
})

test('sequences wrap inside a batch', async () => {
  const { deliver, offered } = orders({ host: { firstSequence: LAST_SEQUENCE - 2 } })

  await deliver(numbered(5))
  await deliver(['next'])

  assert.equal(stamps(offered()), [`0:${LAST_SEQUENCE - 2}`, '0:2'])
})

test('sequences wrap between batches with no gap', async () => {
  const { deliver, offered } = orders({ host: { firstSequence: LAST_SEQUENCE - 1 }, options: ONE_RECORD_PER_BATCH })

  await deliver(numbered(3))

  assert.equal(stamps(offered()), [`0:${LAST_SEQUENCE - 1}`, `0:${LAST_SEQUENCE}`, '0:0'])
})

test('at the top epoch a new producer id is taken, and no epoch is negative', async () => {
  const { cluster, deliver, offered } = await warmOrders({ firstEpoch: 32_767 })
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' })

  await deliver(['next'])

  const [before, after] = cluster.batches('orders')
  assert.is.not(after.producerId, before.producerId)
  assert.equal(stamps(offered()), ['32767:0', '32767:1', '32767:0'])
})

test('a failure on one broker sends nothing twice to another', async () => {
  const { cluster, send, runUntil } = orders({ brokers: 2, topics: { orders: 2 }, options: { idempotent: false } })
  cluster.onNext('Produce', 'disconnect', { broker: 1 })

  await runUntil(Promise.all([0, 1].map((partition) => send(`p${partition}`, { partition }))))

  assert.equal(
    cluster
      .requests('Produce')
      .map(({ broker }) => broker)
      .sort(),
    [1, 1, 2],
  )
  assert.equal(cluster.values('orders'), ['p0', 'p1'])
})

for (const [how, options, window] of [
  ['five batches, once one is acknowledged', {}, 5],
  ['five batches, whatever maxInFlight allows', { maxInFlight: 50 }, 5],
  ['no more batches than maxInFlight', { maxInFlight: 2 }, 2],
  ['one batch without idempotence', { idempotent: false }, 1],
] as const) {
  test(`a partition has in flight ${how}`, async () => {
    const { cluster, send, advance, runUntil } = orders({ options: { ...options, ...ONE_RECORD_PER_BATCH } })
    cluster.setLatency(1000)
    const sent = Promise.all(numbered(20).map((value) => send(value)))
    await runUntil(() => cluster.requestCount('Produce') > 0)

    await advance(500)
    assert.is(cluster.requestCount('Produce'), 1)
    await advance(1000)
    assert.is(cluster.requestCount('Produce'), 1 + window)

    await runUntil(sent)
    assert.equal(cluster.values('orders'), numbered(20))
  })
}

test.run()
