import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, assertFields, fateOf } from '../delivery/helpers.ts'
import { billing, consumed, order, PROTOCOLS, summary } from './support.ts'

const MEMBER = { generationId: 7, memberId: 'consumer-1', groupInstanceId: 'pod-1' }

for (const [name, brokers] of [...PROTOCOLS, ['Kafka 1.0', { profile: '1.0' }]] as const) {
  test(`${name}: offsets take effect with a commit, and not with an abort`, async () => {
    const { open, runUntil, offsets } = billing(brokers)
    const first = await open('invoice')
    await runUntil(first.sendOffsets(consumed(18n)))
    assert.equal(offsets(), [])
    await runUntil(first.commit())

    const second = await open()
    await runUntil(second.sendOffsets(consumed(19n)))
    await runUntil(second.abort())

    assert.equal(offsets(), [18n])
  })
}

for (const [name, brokers] of PROTOCOLS) {
  test(`${name}: a commit waits for offsets that were not awaited, of several groups, in call order`, async () => {
    const { producer, cluster, runUntil, offsets } = billing(brokers, { brokers: 3 })

    await runUntil(
      producer.transaction((tx) => {
        tx.sendOffsets(consumed(1n))
        tx.sendOffsets(consumed(9n, { groupId: 'audit' }))
        tx.sendOffsets(consumed(2n))
      }),
    )

    assert.equal([offsets(), cluster.committedOffsets('audit')[0].offset], [[2n], 9n])
  })

  test(`${name}: the offsets of a current member are taken`, async () => {
    const { producer, cluster, runUntil, offsets } = billing(brokers)
    cluster.setGroupMember('billing', MEMBER)

    await runUntil(producer.transaction((tx) => tx.sendOffsets(consumed(3n, MEMBER))))

    assert.equal(offsets(), [3n])
    assertFields(cluster.requests('TxnOffsetCommit')[0].body, MEMBER)
  })

  for (const [stale, kafkaCode] of [
    [{ generationId: 6 }, 'ILLEGAL_GENERATION'],
    [{ memberId: 'consumer-0', groupInstanceId: null }, 'UNKNOWN_MEMBER_ID'],
    [{ memberId: 'consumer-0' }, 'FENCED_INSTANCE_ID'],
  ] as const) {
    test(`${name}: a consumer that has lost its place (${kafkaCode}) commits nothing, and the producer carries on`, async () => {
      const { producer, cluster, failure, commit, offsets, visible } = billing(brokers)
      cluster.setGroupMember('billing', MEMBER)

      const error = await failure(
        producer.transaction(async (tx) => {
          await tx.send(order('doubled'))
          await tx.sendOffsets(consumed(3n, { ...MEMBER, ...stale }))
        }),
      )

      assertFields(error, { code: 'BROKER_REFUSED', kafkaCode, outcome: 'aborted' })
      assert.match(error.message, /consumer|consume again/)
      await commit('next')
      assert.equal([offsets(), visible()], [[], ['next']])
    })
  }

  test(`${name}: offsets that arrive after their abort do not join the next transaction`, async () => {
    const { cluster, open, runUntil, advance, offsets } = billing(brokers)
    const late = cluster.onNext('TxnOffsetCommit', 'hold')
    const first = await open()
    await runUntil(first.sendOffsets(consumed(50n)))
    await runUntil(first.abort())
    const second = await open()
    await runUntil(second.sendOffsets(consumed(10n)))

    late.release()
    await advance(10)

    await runUntil(second.commit())
    assert.equal(offsets(), [10n])
  })

  test(`${name}: newer offsets that a late copy could undo abort their transaction`, async () => {
    const { cluster, open, runUntil, failure, offsets } = billing(brokers)
    cluster.onNext('TxnOffsetCommit', 'hold')
    const tx = await open()
    await runUntil(tx.sendOffsets(consumed(5n)))

    assert.not.equal(await runUntil(fateOf(tx.sendOffsets(consumed(6n)))), 'stored')

    assertFields(await failure(tx.commit()), { outcome: 'aborted', retriable: true })
    assert.equal(offsets(), [])
  })

  test(`${name}: offsets that are never taken fail by the deadline, and the transaction aborts`, async () => {
    const { cluster, open, failure, visible, ends } = billing(brokers)
    cluster.onNext('TxnOffsetCommit', { error: 'COORDINATOR_LOAD_IN_PROGRESS' }, { times: Infinity })
    const tx = await open('invoice')

    const error = await failure(tx.sendOffsets(consumed(1n)))

    assert.match(error.message, /ran out.*COORDINATOR_LOAD_IN_PROGRESS/)
    assert.is(summary(await failure(tx.commit())), 'TRANSACTION_ABORTED aborted')
    assert.equal([visible(), ends()], [[], ['abort']])
  })

  test(`${name}: offsets of a topic that does not exist name it after unknownTopicTimeoutMs`, async () => {
    const options = { topics: { orders: 1 }, options: { unknownTopicTimeoutMs: 2000 } }
    const { producer, failure, clock, commit, visible } = billing(brokers, options)

    const error = await failure(producer.transaction((tx) => tx.sendOffsets(consumed(1n))))

    assertFields(error, { code: 'UNKNOWN_TOPIC', topic: 'carts', partition: 0, outcome: 'aborted' })
    assertBetween(clock.nowMs(), 2000, 3100)
    await commit('next')
    assert.equal(visible(), ['next'])
  })

  test(`${name}: offsets of a topic that appears in time are taken`, async () => {
    const { producer, cluster, clock, runUntil, offsets } = billing(brokers, { topics: { orders: 1 } })
    clock.startTimer(3000, () => cluster.createTopic('carts'))

    await runUntil(producer.transaction((tx) => tx.sendOffsets(consumed(1n))))

    assert.equal(offsets(), [1n])
  })

  test(`${name}: a denied group is named with the remedy`, async () => {
    const { producer, cluster, failure } = billing(brokers)
    cluster.deny('group', 'billing')

    const error = await failure(producer.transaction((tx) => tx.sendOffsets(consumed(1n))))

    assert.is(summary(error), 'AUTHORIZATION_FAILED aborted')
    assert.match(error.message, /billing.*Grant this principal Read/)
  })
}

test('offsets beyond 2^53 are exact, as a bigint or a decimal string, and keep their metadata', async () => {
  const { producer, cluster, runUntil } = billing()
  const offsets = [
    { topic: 'carts', partition: 0, nextOffset: 2n ** 53n + 1n, metadata: 'naïve' },
    { topic: 'carts', partition: 1, nextOffset: '9007199254740995' },
  ]

  await runUntil(producer.transaction((tx) => tx.sendOffsets({ groupId: 'billing', offsets })))

  const [first, second] = cluster.committedOffsets('billing')
  assert.equal([first.offset, first.metadata, second.offset], [9007199254740993n, 'naïve', 9007199254740995n])
})

test('group metadata is never dropped for a broker too old to check it', async () => {
  const { producer, cluster, failure } = billing({ profile: '1.0' })

  const error = await failure(producer.transaction((tx) => tx.sendOffsets(consumed(3n, MEMBER))))

  assert.equal([summary(error), cluster.requestCount('TxnOffsetCommit')], ['UNSUPPORTED aborted', 0])
})

test('malformed offsets are refused by name before anything is sent', async () => {
  const { producer, cluster, failure } = billing()
  const entry = (fields: object) => ({ groupId: 'billing', offsets: [{ topic: 'carts', partition: 0, ...fields }] })
  const cases: [unknown, RegExp][] = [
    [undefined, /object/],
    [{ offsets: [] }, /groupId/],
    [{ groupId: 'billing' }, /offsets/],
    [consumed(1n, { generationId: 3 }), /memberId/],
    [entry({ offset: 4n }), /nextOffset, the last offset processed plus one/],
    [entry({ nextOffset: -1n }), /offsets\[0\]\.nextOffset/],
    [entry({ nextOffset: 2n ** 63n }), /offsets\[0\]\.nextOffset/],
    [entry({ nextOffset: '1e3' }), /offsets\[0\]\.nextOffset/],
    [entry({ nextOffset: 2 ** 53 }), /offsets\[0\]\.nextOffset/],
    [entry({ nextOffset: 1n, partition: undefined }), /offsets\[0\]\.partition/],
    [entry({ nextOffset: 1n, topic: 'a b' }), /offsets\[0\]\.topic/],
    [entry({ nextOffset: 1n, metadata: 'é'.repeat(20_000) }), /offsets\[0\]\.metadata/],
    [consumed(1n, { groupId: 'é'.repeat(20_000) }), /groupId/],
  ]

  for (const [offsets, named] of cases) {
    const error = await failure(producer.transaction((tx) => tx.sendOffsets(offsets as never)))
    assert.is(error.code, 'INVALID_CONFIG', error.message)
    assert.match(error.message, named)
  }

  assert.is(cluster.requestCount('TxnOffsetCommit'), 0)
})

test.run()
