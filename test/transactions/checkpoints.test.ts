import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { setUp } from '../scopes/support.ts'

const HOUR_MS = 3_600_000
const GROUP = 'millrace-checkpoint/relay/outbox'

for (const profile of ['4.3', '3.9'] as const) {
  const world = (more = {}, options = {}) => {
    const made = setUp({ transactionalId: 'relay', ...options }, { profile, ...more })
    const relay = (value: string, name = 'outbox') =>
      made.producer.transaction((tx) => {
        tx.write({ topic: 'orders', value })
        tx.checkpoint(name, 'overtaken')
        tx.checkpoint(name, value)
      })
    return { ...made, relay, last: (name = 'outbox') => made.runUntil(made.newProducer().lastCheckpoint(name)) }
  }

  test(`${profile}: a checkpoint takes effect with its records or not at all`, async () => {
    const { producer, relay, last, runUntil, failureOf } = world()
    assert.is(await runUntil(producer.lastCheckpoint('outbox')), null)
    await runUntil(relay('1'))
    await runUntil(relay('', 'other'))
    await failureOf(
      relay('2').then(() =>
        producer.transaction((tx) => [tx.checkpoint('outbox', '3'), tx.write({ topic: 'keyed', value: '' })]),
      ),
    )

    assert.equal([await last(), await last('other'), await last('none')], ['2', '', null])
  })

  test(`${profile}: committedOffsets has a partition's first offset as soon as its commit has resolved`, async () => {
    const { producer, runUntil } = world({ transactionCompletionMs: 3000 })
    const offset = { topic: 'orders', partition: 0, nextOffset: 9n, leaderEpoch: -1, metadata: '' }
    await runUntil(producer.transaction((tx) => tx.sendOffsets({ groupId: 'billing', offsets: [offset] })))

    assert.equal(await runUntil(producer.committedOffsets('billing')), [offset])
  })

  test(`${profile}: where and how a checkpoint is stored does not change`, async () => {
    const { cluster, relay, runUntil } = world()
    await runUntil(relay('17'))
    assert.equal(cluster.committedOffsets(GROUP), [
      { topic: 'millrace-checkpoints', partition: 0, offset: 0n, metadata: 'millrace1:17' },
    ])
  })

  test(`${profile}: reading waits for a predecessor's commit that is decided and not yet complete`, async () => {
    const { relay, last, runUntil } = world({ transactionCompletionMs: 3000 })
    await runUntil(relay('1'))
    assert.is(await last(), '1')
  })

  test(`${profile}: reading waits for a commit of its own that nobody awaits`, async () => {
    const { producer, cluster, runUntil } = world()
    const tx = await runUntil(producer.beginTransaction())
    cluster.onNext('TxnOffsetCommit', { delayMs: 2000 })
    tx.checkpoint('outbox', '1')
    tx.commit()
    assert.is(await runUntil(producer.lastCheckpoint('outbox')), '1')
  })

  test(`${profile}: a checkpoint outlives the topic of its records`, async () => {
    const { cluster, relay, last, runUntil } = world()
    await runUntil(relay('1'))
    cluster.deleteTopic('orders')
    assert.is(await last(), '1')
  })

  test(`${profile}: a checkpoint is committed again when it is first read, and hourly while idle`, async () => {
    const { cluster, relay, newProducer, runUntil, advance, hostOf } = world()
    await runUntil(relay('1'))
    const successor = newProducer()
    await runUntil(successor.lastCheckpoint('outbox'))
    assert.is(cluster.requestCount('TxnOffsetCommit'), 2)

    await advance(4.5 * HOUR_MS)

    assert.equal([cluster.committedOffsets(GROUP)[0].metadata, hostOf(successor).isProcessHeld], ['millrace1:1', false])
    assert.ok(cluster.requestCount('EndTxn') >= 4)
    assert.is(successor.state, 'online')
  })

  test(`${profile}: offsets wait for a stable read after each transaction only where KAFKA-17507 may strike`, async () => {
    const { cluster, relay, runUntil } = world()
    await runUntil(relay('1'))
    const seen = cluster.requests().length
    await runUntil(relay('2'))
    const apis = cluster
      .requests()
      .slice(seen)
      .map(({ api }) => api)
      .filter((api) => /^(OffsetFetch|TxnOffsetCommit)$/.test(api))
    assert.equal(apis, profile === '3.9' ? ['OffsetFetch', 'TxnOffsetCommit'] : ['TxnOffsetCommit'])
  })

  for (const [resource, name] of [
    ['group', GROUP],
    ['topic', 'millrace-checkpoints'],
  ] as const) {
    test(`${profile}: without a right on the ${resource}, reading rejects and nothing commits`, async () => {
      const { producer, cluster, relay, failureOf } = world()
      cluster.deny(resource, name)
      assert.is((await failureOf(producer.lastCheckpoint('outbox'))).code, 'AUTHORIZATION_FAILED')
      const { outcome, message } = await failureOf(relay('1'))
      assert.equal([outcome, cluster.values('orders')], ['aborted', []])
      assert.match(message, name)
    })
  }
}

test('a checkpoint that is kept under another topic is not taken for none', async () => {
  const { producer, newProducer, runUntil, failureOf } = setUp({ transactionalId: 'relay' })
  await runUntil(producer.transaction((tx) => tx.checkpoint('outbox', '1')))
  const { message } = await failureOf(newProducer({ checkpointTopic: 'audit' }).lastCheckpoint('outbox'))
  assert.match(message, 'kept under topic millrace-checkpoints')
})

test('a broker without stable offset reads is refused, and a required checkpoint must exist', async () => {
  const old = setUp({ transactionalId: 'relay' }, { profile: '2.8', versions: { OffsetFetch: 6 } })
  assert.is((await old.failureOf(old.producer.lastCheckpoint('outbox'))).code, 'UNSUPPORTED')
  assert.match(
    (await old.failureOf(old.producer.transaction((tx) => tx.checkpoint('outbox', '1')))).message,
    'Kafka 2.5',
  )
  const { producer, failureOf } = setUp({ transactionalId: 'relay' })
  assert.match(
    (await failureOf(producer.lastCheckpoint('outbox', { required: true }))).message,
    'has no checkpoint outbox',
  )
})

for (const value of [17, 'x'.repeat(4001), '\ud800']) {
  test(`a checkpoint of ${String(value).length} characters that cannot be kept aborts, even if that is caught`, async () => {
    const { producer, cluster, failureOf } = setUp({ transactionalId: 'relay' })
    const { outcome } = await failureOf(
      producer.transaction((tx) => {
        tx.write({ topic: 'orders', value: 'paid' })
        assert.throws(() => tx.checkpoint('outbox', value as string), /A checkpoint must be/)
      }),
    )
    assert.equal([outcome, cluster.values('orders')], ['aborted', []])
  })
}

test("committedOffsets waits out another producer's open transaction", async () => {
  const { producer, newProducer, runUntil, advance } = setUp({ transactionalId: 'relay' })
  const offsets = (nextOffset: bigint) => ({
    groupId: 'billing',
    offsets: [{ topic: 'orders', partition: 0, nextOffset }],
  })
  await runUntil(producer.transaction((tx) => tx.sendOffsets(offsets(1n))))
  const tx = await runUntil(producer.beginTransaction())
  await runUntil(tx.sendOffsets(offsets(2n)))

  const reading = newProducer({ transactionalId: undefined }).committedOffsets('billing')
  await advance(3000)
  await runUntil(tx.commit())

  assert.equal(
    (await runUntil(reading)).map(({ nextOffset }) => nextOffset),
    [2n],
  )
})

test.run()
