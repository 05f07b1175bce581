import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Transaction } from '../../lib/transactions/transactions.ts'
import { assertBetween, assertFields, fateOf } from '../delivery/helpers.ts'
import { billing, consumed, DEADLINE_MS, ID, order, PROTOCOLS, summary } from './support.ts'

const [[, V1], [, V2]] = PROTOCOLS

for (const [name, brokers] of PROTOCOLS) {
  test(`${name}: a late commit does not end the next transaction`, async () => {
    const { cluster, commit, open, runUntil, advance, visible } = billing(brokers)
    const late = cluster.onNext('EndTxn', 'hold')
    await commit('first')
    const next = await open('second')

    late.release()
    await advance(10)

    assert.equal(visible(), ['first'])
    await runUntil(next.abort())
    assert.equal(visible(), ['first'])
  })

  test(`${name}: a late abort does not tear the next transaction`, async () => {
    const { cluster, open, runUntil, advance, visible } = billing(brokers)
    const late = cluster.onNext('EndTxn', 'hold')
    await runUntil((await open('first')).abort())
    const next = await open('second')

    late.release()
    await advance(10)

    next.write(order('third'))
    await runUntil(next.commit())
    assert.equal(visible(), ['second', 'third'])
  })

  test(`${name}: nothing begins until an unanswered commit has been answered`, async () => {
    const { cluster, transact, failure, watch, commit, visible } = billing(brokers)
    const silence = cluster.onNext('EndTxn', 'store-then-silence', { times: Infinity })
    assert.is(summary(await failure(transact(['first']))), 'DELIVERY_TIMEOUT unknown')
    const since = watch()

    assert.is((await failure(transact(['too early']))).code, 'DELIVERY_TIMEOUT')

    assert.ok(since().includes('EndTxn'))
    assert.not.ok(since().includes('Produce') || since().includes('InitProducerId'))
    silence.cancel()
    await commit('second')
    assert.equal(visible(), ['first', 'second'])
  })

  test(`${name}: a commit in doubt never becomes an abort, and asking again gives its outcome`, async () => {
    const { cluster, open, failure, runUntil, ends, visible } = billing(brokers)
    const tx = await open('paid')
    await cluster.stopBroker(1)

    assert.is(summary(await failure(tx.commit())), 'DELIVERY_TIMEOUT unknown')
    assert.is(summary(await failure(tx.abort())), 'DELIVERY_TIMEOUT unknown')
    assert.is(summary(await failure(tx.commit())), 'DELIVERY_TIMEOUT unknown')
    await cluster.startBroker(1)
    await runUntil(tx.commit())

    assert.equal([ends(), visible()], [['commit'], ['paid']])
    assert.is((await failure(tx.abort())).code, 'INVALID_STATE')
  })

  test(`${name}: a commit that nobody waits for any more still goes through, and its outcome is kept`, async () => {
    const { cluster, open, failure, runUntil, visible, advance } = billing(brokers)
    const tx = await open('paid')
    await cluster.stopBroker(1)
    await failure(tx.commit())

    await cluster.startBroker(1)
    await advance(5000)

    assert.equal(visible(), ['paid'])
    await open('unrelated')
    await runUntil(tx.commit())
    assert.equal(visible(), ['paid'])
  })

  test(`${name}: a commit whose reply is lost and whose repeat is fenced is unknown`, async () => {
    const { cluster, open, failure, runUntil, newProducer, visible } = billing(brokers)
    const tx = await open('paid')
    const lost = cluster.onNext('EndTxn', 'store-then-silence')
    const committed = tx.commit()
    await runUntil(lost.struck)

    await runUntil(newProducer().initTransactions())

    assert.is(summary(await failure(committed)), 'FENCED unknown')
    assert.equal(visible(), ['paid'])
  })

  test(`${name}: a commit cut short by close is unknown`, async () => {
    const { producer, cluster, open, runUntil } = billing(brokers)
    const tx = await open('paid')
    cluster.onNext('EndTxn', 'store-then-silence')
    const committed = fateOf(tx.commit())

    await runUntil(producer.close({ timeoutMs: 100 }))

    assert.is(await committed, 'CLOSED unknown')
  })

  test(`${name}: a commit that the coordinator turns down becomes an abort`, async () => {
    const { cluster, transact, failure, commit, ends, visible } = billing(brokers)
    cluster.onNext('EndTxn', { error: 'TRANSACTION_ABORTABLE' })

    assert.is(summary(await failure(transact(['first']))), 'TRANSACTION_ABORTED aborted')

    await commit('second')
    assert.equal([ends(), visible()], [['commit', 'abort', 'commit'], ['second']])
  })

  test(`${name}: an unexplained error on a commit is unknown, and stops the producer`, async () => {
    const { producer, cluster, transact, failure } = billing(brokers)
    cluster.onNext('EndTxn', { error: 'UNKNOWN_SERVER_ERROR', store: true })

    assert.is(summary(await failure(transact(['first']))), 'BROKER_REFUSED unknown')
    assert.is(producer.state, 'stopped')
  })

  test(`${name}: a write that arrives after its abort does not join the next transaction`, async () => {
    const { cluster, transact, failure, open, runUntil, advance, visible } = billing(brokers)
    const late = cluster.onNext('Produce', 'hold', { times: Infinity })
    assert.is((await failure(transact(['late']))).outcome, 'aborted')
    late.cancel()
    const next = await open()
    const own = cluster.onNext('Produce', 'hold')
    next.write(order('own'))
    await runUntil(own.struck)

    late.release()
    await advance(10)
    own.release()

    await runUntil(next.commit())
    assert.equal(visible(), ['own'])
  })

  test(`${name}: after a stored batch is reported failed, the next is not taken for its repeat`, async () => {
    const { producer, cluster, failure, open, runUntil } = billing(brokers)
    const errors = cluster.onNext('Produce', { error: 'REQUEST_TIMED_OUT', store: true }, { times: Infinity })
    let fate = ''
    const first = producer.transaction(async (tx) => {
      const sent = tx.send(order('X'))
      fate = await fateOf(sent)
      await sent
    })
    assert.is(summary(await failure(first)), 'DELIVERY_TIMEOUT aborted')
    assert.is(fate, 'DELIVERY_TIMEOUT unknown')
    errors.cancel()

    const tx = await open()
    const { offset } = await runUntil(tx.send(order('Y')))
    await runUntil(tx.commit())

    assert.equal(
      cluster.records('orders').map((record) => [String(record.value), record.offset]),
      [['Y', offset]],
    )
  })

  test(`${name}: a batch in doubt that was never stored leaves no gap for the next transaction`, async () => {
    const { cluster, transact, failure, commit, visible } = billing(brokers)
    await commit('first')
    const errors = cluster.onNext('Produce', { error: 'REQUEST_TIMED_OUT' }, { times: Infinity })
    assert.is((await failure(transact(['X']))).outcome, 'aborted')
    errors.cancel()

    await commit('Y')

    assert.equal(visible(), ['first', 'Y'])
  })

  test(`${name}: a batch in doubt is retried before the abort`, async () => {
    const { cluster, open, runUntil, watch, commit, visible } = billing(brokers)
    const tx = await open()
    const lost = cluster.onNext('Produce', 'store-then-silence')
    tx.write(order('X'))
    await runUntil(lost.struck)
    const since = watch()

    await runUntil(tx.abort())

    assert.equal(
      since().filter((api) => api === 'Produce' || api === 'EndTxn'),
      ['Produce', 'EndTxn'],
    )
    await commit('Z')
    assert.equal(visible(), ['Z'])
  })

  test(`${name}: send, flush and commit all settle by the deadline when the topic has gone`, async () => {
    const { cluster, commit, open, runUntil, clock, producer } = billing(brokers, { autoCreateTopics: false })
    await commit('first')
    const tx = await open()
    cluster.deleteTopic('orders')
    const startMs = clock.nowMs()

    const fates = await runUntil(Promise.all([tx.send(order('gone')), tx.flush(), tx.commit()].map(fateOf)))

    assertBetween(clock.nowMs() - startMs, 0, DEADLINE_MS + 10)
    assert.not.ok(fates.includes('stored'))
    assert.match(fates[2], / aborted$/)
    await runUntil(producer.transaction((next) => next.write({ topic: 'carts', value: 'alive' })))
    assert.equal(cluster.values('carts'), ['alive'])
  })

  test(`${name}: a denied topic aborts with the remedy, and other topics carry on`, async () => {
    const { cluster, commit, transact, failure, runUntil, producer } = billing(brokers)
    await commit('first')
    cluster.deny('topic', 'orders')

    assert.match((await failure(transact(['denied']))).message, /aborted.*Grant this principal Write/)

    await runUntil(producer.transaction((next) => next.write({ topic: 'carts', value: 'alive' })))
    assert.equal(cluster.values('carts'), ['alive'])
  })

  test(`${name}: a transaction commits though its coordinator dies`, async () => {
    const { cluster, open, runUntil, visible, offsets } = billing(brokers, { brokers: 3 })
    const tx = await open('before')

    await cluster.stopBroker(cluster.coordinatorOf(ID))

    tx.write(order('after'))
    await runUntil(Promise.all([tx.sendOffsets(consumed(5n)), tx.commit()]))
    assert.equal([visible(), offsets()], [['before', 'after'], [5n]])
  })

  test(`${name}: a transaction commits though its coordinator moves`, async () => {
    const { cluster, open, runUntil, visible } = billing(brokers, { brokers: 3 })
    const tx = await open('paid')

    cluster.moveCoordinator((cluster.coordinatorOf(ID) % 3) + 1)

    await runUntil(tx.commit())
    assert.equal(visible(), ['paid'])
  })

  test(`${name}: transactions carry on past the last epoch`, async () => {
    const { cluster, commit, visible } = billing(brokers, { firstEpoch: 32_765 })

    for (const value of ['a', 'b', 'c', 'd']) {
      cluster.onNext('EndTxn', 'store-then-disconnect')
      await commit(value)
    }

    assert.equal(visible(), ['a', 'b', 'c', 'd'])
    assert.is(new Set(cluster.batches('orders').map(({ producerId }) => producerId)).size, 2)
  })

  test(`${name}: a first transaction that timed out does not fence a successor later`, async () => {
    const { cluster, transact, failure, newProducer, runUntil, advance, visible } = billing(brokers)
    await cluster.stopBroker(1)
    assertFields(await failure(transact(['never'])), { code: 'DELIVERY_TIMEOUT', retriable: true })
    await cluster.startBroker(1)
    const successor = newProducer()
    await runUntil(successor.initTransactions())

    await advance(30_000)

    await runUntil(transact(['heir'], successor))
    assert.equal(visible(), ['heir'])
  })
}

const STEPS = ['FindCoordinator', 'InitProducerId', 'Produce', 'TxnOffsetCommit', 'EndTxn'] as const
const PASSING_FAULTS = [
  'disconnect',
  'store-then-disconnect',
  'store-then-silence',
  { error: 'COORDINATOR_LOAD_IN_PROGRESS' },
] as const

for (const [name, brokers] of PROTOCOLS) {
  for (const api of name === 'v1' ? ([...STEPS, 'AddPartitionsToTxn', 'AddOffsetsToTxn'] as const) : STEPS) {
    test(`${name}: a passing fault in ${api} fails neither its transaction nor the next`, async () => {
      for (const fault of PASSING_FAULTS) {
        const { producer, cluster, runUntil, commit, visible, offsets } = billing(brokers)
        const planned = cluster.onNext(api, fault)

        await runUntil(producer.transaction((tx) => Promise.all([tx.send(order('a')), tx.sendOffsets(consumed(1n))])))
        await commit('b')

        assert.equal([fault, planned.count, visible(), offsets()], [fault, 1, ['a', 'b'], [1n]])
      }
    })
  }
}

test('v1: taking a new epoch never fences a successor', async () => {
  const { cluster, commit, newProducer, runUntil, transact, failure, visible } = billing(V1)
  await commit('first')
  cluster.onNext('EndTxn', 'store-then-disconnect')
  const renewal = cluster.onNext('InitProducerId', 'hold')
  await commit('second')
  await runUntil(renewal.struck)
  const successor = newProducer()
  await runUntil(successor.initTransactions())

  renewal.release()

  assert.is((await failure(transact(['zombie']))).code, 'FENCED')
  await runUntil(transact(['heir'], successor))
  assert.equal(visible(), ['first', 'second', 'heir'])
})

test('v1: a transaction that the coordinator timed out fences the producer, and the error gives both causes', async () => {
  const { open, advance, failure, visible } = billing(V1, { options: { transactionTimeoutMs: 2000 } })
  const tx = await open('slow')
  await advance(3000)

  const error = await failure(tx.commit())

  assert.equal([summary(error), visible()], ['FENCED aborted', []])
  assert.match(error.message, /another producer.*transactionTimeoutMs/)
})

const LAST_STEPS: Record<string, (tx: Transaction) => unknown> = {
  'the commit': () => {},
  'a write': (tx) => tx.write(order('more')),
  'a send': (tx) => tx.send(order('more')),
  offsets: (tx) => tx.sendOffsets(consumed(1n)),
}

for (const [name, lastStep] of Object.entries(LAST_STEPS)) {
  test(`v2: a timeout found by ${name} is a retriable abort, and the producer carries on`, async () => {
    const { producer, cluster, clock, failure, commit, visible } = billing({
      ...V2,
      options: { transactionTimeoutMs: 5000 },
    })

    const error = await failure(
      producer.transaction(async (tx) => {
        await tx.send(order('slow'))
        await clock.sleep(4600)
        cluster.expireTransaction(ID)
        await lastStep(tx)
      }),
    )

    assertFields(error, { code: 'TRANSACTION_ABORTED', outcome: 'aborted', retriable: true })
    assert.match(error.message, 'transactionTimeoutMs')
    await commit('next')
    assert.equal(visible(), ['next'])
  })

  test(`v2: an abort long before the timeout, found by ${name}, is a rival's, and the producer gives way`, async () => {
    const { producer, cluster, failure, transact, visible } = billing(V2)

    const error = await failure(
      producer.transaction(async (tx) => {
        await tx.send(order('cut short'))
        cluster.expireTransaction(ID)
        await lastStep(tx)
      }),
    )

    assertFields(error, { code: 'FENCED', outcome: 'aborted', retriable: false })
    assert.is((await failure(transact(['next']))).code, 'FENCED')
    assert.is(cluster.requestCount('InitProducerId'), 1)
    assert.equal(visible(), [])
  })
}

test('Kafka 2.8: a write that may still arrive stops the producer, as the broker would take it into the next', async () => {
  const { cluster, transact, failure } = billing({ profile: '2.8' })
  cluster.onNext('Produce', 'hold', { times: Infinity })
  assert.is((await failure(transact(['late']))).outcome, 'aborted')

  const error = await failure(transact(['next']))

  assert.is(error.code, 'UNSUPPORTED')
  assert.match(error.message, 'Kafka 3.7')
})

test('Kafka 1.0: a commit that may still arrive stops the producer, as its epoch cannot be raised', async () => {
  const { cluster, commit, transact, failure, visible } = billing({ profile: '1.0' })
  cluster.onNext('EndTxn', 'hold')
  await commit('first')

  const error = await failure(transact(['next']))

  assert.equal([error.code, visible()], ['UNSUPPORTED', ['first']])
  assert.match(error.message, 'Kafka 2.5')
})

test('Kafka 1.0: a broker that has lost track of the sequences stops the producer, rather than fail every commit', async () => {
  const { producer, cluster, commit, transact, failure } = billing({ profile: '1.0' })
  await commit('first')
  cluster.onNext('Produce', { error: 'OUT_OF_ORDER_SEQUENCE_NUMBER' })

  assert.is((await failure(transact(['refused']))).outcome, 'aborted')

  assert.equal([(await failure(transact(['next']))).code, producer.state], ['UNSUPPORTED', 'stopped'])
})

test('Kafka 1.0: a write whose retry is acknowledged stops nothing', async () => {
  const { cluster, commit, visible } = billing({ profile: '1.0' })
  cluster.onNext('Produce', 'store-then-disconnect')

  await commit('first')
  await commit('second')

  assert.equal(visible(), ['first', 'second'])
})

test.run()
