import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerError } from '../../lib/api/errors.ts'
import type { Transaction } from '../../lib/transactions/transactions.ts'
import { assertFields, fateOf, numbered, orders, thrownBy } from '../delivery/helpers.ts'
import { billing, consumed, order, PROTOCOLS, summary } from './support.ts'

const ALL_BROKERS = [...PROTOCOLS, ['Kafka 2.8', { profile: '2.8' }], ['Kafka 1.0', { profile: '1.0' }]] as const

for (const [name, brokers] of ALL_BROKERS) {
  test(`${name}: a callback that resolves commits its records on every broker, and gives its result`, async () => {
    const { producer, cluster, runUntil } = billing(brokers, { brokers: 3, topics: { orders: 3, carts: 1 } })

    const result = await runUntil(
      producer.transaction(async (tx) => {
        for (const partition of [0, 1, 2]) tx.write({ ...order(`o${partition}`), partition })
        tx.write({ topic: 'carts', value: 'emptied' })
        return 42
      }),
    )

    assert.is(result, 42)
    assert.equal([cluster.values('orders'), cluster.values('carts')], [['o0', 'o1', 'o2'], ['emptied']])
    assert.equal(cluster.protocolErrors, [])
  })

  test(`${name}: a callback that throws aborts, its error comes back as it is, and the next commits`, async () => {
    const { producer, runUntil, commit, visible, cluster } = billing(brokers)
    const own = new Error('no stock')

    const aborted = producer.transaction(async (tx) => {
      await tx.send(order('dropped'))
      throw own
    })

    assert.is(await runUntil(aborted.catch((thrown) => thrown)), own)
    await commit('kept')
    assert.equal(visible(), ['kept'])
    assert.equal(cluster.values('orders', { isolation: 'read_uncommitted' }), ['dropped', 'kept'])
  })

  test(`${name}: a record that the broker refuses aborts the rest, and the next commits`, async () => {
    const world = billing(brokers, { topics: { orders: { maxMessageBytes: 1000 } } })

    const error = await world.failure(world.transact(['small', 'x'.repeat(2000), 'small too']))

    assertFields(error, { code: 'TRANSACTION_ABORTED', outcome: 'aborted', retriable: false })
    assert.is((error.cause as ProducerError).code, 'RECORD_TOO_LARGE')
    await world.commit('next')
    assert.equal(world.visible(), ['next'])
  })

  test(`${name}: empty transactions send no EndTxn`, async () => {
    const { open, commit, runUntil, ends, visible } = billing(brokers)

    await runUntil((await open()).abort())
    await commit()
    await commit('real')

    assert.equal([ends(), visible()], [['commit'], ['real']])
  })

  test(`${name}: a successor aborts what its predecessor left open, and fences it`, async () => {
    const { open, newProducer, runUntil, transact, failure, visible } = billing(brokers, {
      transactionCompletionMs: 30,
    })
    const left = await open('orphan')

    await runUntil(transact(['heir'], newProducer()))

    assert.is(summary(await failure(left.commit())), 'FENCED aborted')
    await runUntil(() => visible().length > 0)
    assert.equal(visible(), ['heir'])
  })
}

for (const [name, brokers] of PROTOCOLS) {
  test(`${name}: a delivery is provisional until the commit`, async () => {
    const { open, runUntil, visible, cluster } = billing(brokers)
    const tx = await open()

    const { offset } = await runUntil(tx.send(order('paid')))

    assert.equal(visible(), [])
    await runUntil(tx.commit())
    assert.equal(
      cluster.records('orders').map((record) => record.offset),
      [offset],
    )
  })

  test(`${name}: concurrent calls run in turn and in call order, past one that aborts`, async () => {
    const { producer, runUntil, sleep, visible } = billing(brokers)
    let running = 0

    const fates = numbered(10).map((value) =>
      producer.transaction(async (tx) => {
        assert.is(++running, 1)
        await tx.send(order(value))
        await sleep(5)
        running--
        if (value === '4') throw new Error('not this one')
      }),
    )

    const results = await runUntil(Promise.allSettled(fates))
    assert.is(results.filter(({ status }) => status === 'rejected').length, 1)
    assert.equal(visible(), ['1', '2', '3', '5', '6', '7', '8', '9', '10'])
  })

  test(`${name}: initTransactions fences a predecessor before first use`, async () => {
    const { commit, newProducer, runUntil, transact, failure, visible } = billing(brokers)
    await commit('before')

    await runUntil(newProducer().initTransactions())

    assert.is(summary(await failure(transact(['after']))), 'FENCED aborted')
    assert.equal(visible(), ['before'])
  })

  test(`${name}: a fenced producer sends nothing more, and never takes its id back`, async () => {
    const { producer, open, newProducer, runUntil, transact, failure, watch, advance, visible } = billing(brokers)
    const tx = await open('mine')
    const rival = newProducer()
    await runUntil(rival.initTransactions())
    const error = await failure(tx.commit())
    const since = watch()

    const later = [transact(['again']), producer.initTransactions(), producer.beginTransaction(), tx.send(order('x'))]
    const codes = await runUntil(Promise.all(later.map((call) => call.catch(({ code }) => code))))
    await advance(30_000)

    assert.equal([codes, since(), producer.state], [Array(4).fill('FENCED'), [], 'stopped'])
    assert.match(error.message, /another producer.*transactionTimeoutMs/)
    await runUntil(transact(['theirs'], rival))
    assert.equal(visible(), ['theirs'])
  })

  test(`${name}: a callback whose record fails through fencing rejects with the fencing`, async () => {
    const { producer, newProducer, failure } = billing(brokers)

    const fenced = producer.transaction(async (tx) => {
      await tx.send(order('first'))
      await newProducer().initTransactions()
      await tx.send(order('second'))
    })

    assert.is(summary(await failure(fenced)), 'FENCED aborted')
  })

  test(`${name}: close aborts the open transaction, and refuses those that wait their turn`, async () => {
    const { producer, runUntil, sleep, transact, ends, cluster, visible } = billing(brokers)
    const running = fateOf(producer.transaction((tx) => tx.send(order('cut short')).then(() => sleep(500))))
    const waiting = fateOf(transact(['never']))
    await runUntil(() => cluster.requestCount('Produce') > 0)

    await runUntil(producer.close())

    assert.equal([ends(), visible()], [['abort'], []])
    assert.is(await runUntil(running), 'CLOSED aborted')
    assert.match(await runUntil(waiting), /^CLOSED/)
  })

  test(`${name}: close lets a commit that has been called finish`, async () => {
    const { producer, open, runUntil, visible } = billing(brokers)
    const tx = await open()
    tx.write(order('last'))

    await runUntil(Promise.all([tx.commit(), producer.close()]))

    assert.equal(visible(), ['last'])
  })
}

test('a nested transaction rejects at once, and the outer one still commits', async () => {
  const { producer, runUntil, sleep, transact, visible, clock } = billing()

  const codes = await runUntil(
    producer.transaction(async (tx) => {
      tx.write(order('outer'))
      await sleep(1)
      return Promise.all(
        [transact(['inner']), producer.beginTransaction()].map((call) => call.catch(({ code }) => code)),
      )
    }),
  )

  assert.equal([codes, visible()], [['INVALID_STATE', 'INVALID_STATE'], ['outer']])
  assert.ok(clock.nowMs() < 100, `ended at ${clock.nowMs()} ms`)
})

test('work that a callback started may run a transaction once the first has ended', async () => {
  const { producer, runUntil, sleep, transact, visible } = billing()

  const { later } = await runUntil(producer.transaction(() => ({ later: sleep(100).then(() => transact(['later'])) })))
  await runUntil(later)

  assert.equal(visible(), ['later'])
})

test('a handle that is never ended fails those behind it after transactionTimeoutMs', async () => {
  const { open, transact, failure, clock } = billing({ options: { transactionTimeoutMs: 4000 } })
  await open()
  const startMs = clock.nowMs()

  const error = await failure(transact(['behind']))

  assert.is(error.code, 'INVALID_STATE')
  assert.is(Math.round((clock.nowMs() - startMs) / 100), 40)
})

test('sending outside a transaction is refused by every route, even while one is open', async () => {
  const { producer, open, runUntil, failure, visible } = billing()
  const tx = await open('inside')

  const errors = [
    thrownBy(() => producer.write(order('a'))),
    await failure(producer.send(order('b'))),
    await failure(producer.scope().send(order('c'))),
    await failure(producer.sendAll([order('d')])),
  ]

  assert.equal(errors.map(summary), Array(4).fill('INVALID_STATE not-written'))
  await runUntil(tx.commit())
  assert.equal(visible(), ['inside'])
})

test('transactions without a transactionalId name the option', async () => {
  const { producer, failure } = orders()

  for (const call of [
    () => producer.transaction(() => {}),
    () => producer.beginTransaction(),
    () => producer.initTransactions(),
  ]) {
    const error = await failure(call())
    assert.is(error.code, 'INVALID_STATE')
    assert.match(error.message, 'transactionalId')
  }
})

test('an ended handle cannot add to the next transaction, or end it', async () => {
  const { open, runUntil, failure, visible, offsets, ends } = billing()
  const old = await open('first')
  await runUntil(old.commit())
  const next = await open('second')

  const errors = [
    thrownBy(() => old.write(order('stray'))),
    await failure(old.sendOffsets(consumed(1n))),
    await failure(old.abort()),
  ]
  await runUntil(old.commit())

  assert.equal(
    [errors.map(({ code }) => code), old.isActive, ends()],
    [Array(3).fill('INVALID_STATE'), false, ['commit']],
  )
  await runUntil(next.commit())
  assert.equal([visible(), offsets()], [['first', 'second'], []])
})

test('an abort drops what was never sent, and no commit can follow it', async () => {
  const { open, runUntil, failure, cluster } = billing()
  const tx = await open()
  const unsent = fateOf(tx.send(order('unsent')))

  await runUntil(tx.abort())

  assert.is(await unsent, 'TRANSACTION_ABORTED not-written')
  assert.is(summary(await failure(tx.commit())), 'TRANSACTION_ABORTED aborted')
  assert.is(cluster.requestCount('Produce'), 0)
})

test('a callback may abort by itself and still give its result', async () => {
  const { producer, runUntil, ends } = billing()

  const result = producer.transaction(async (tx) => {
    await tx.send(order('trial'))
    await tx.abort()
    return 'dry run'
  })

  assert.equal([await runUntil(result), ends()], ['dry run', ['abort']])
})

function* brokenSource(): Generator<{ topic: string; value: string }> {
  yield order('half')
  throw new Error('the source broke')
}

const SWALLOWED: Record<string, (tx: Transaction) => unknown> = {
  'a write that threw': (tx) => thrownBy(() => tx.write({ topic: 'orders' } as never)),
  'a send that was withdrawn': (tx) => {
    const controller = new AbortController()
    const sent = fateOf(tx.send(order('withdrawn'), { signal: controller.signal }))
    controller.abort()
    return sent
  },
  'a source that broke': (tx) => fateOf(tx.sendAll(brokenSource())),
  'a sendAll that was not awaited': (tx) => void fateOf(tx.sendAll(numbered(5000).map(order))),
  'a stream that failed': (tx) =>
    new Promise((resolve) => tx.stream().on('error', resolve).destroy(new Error('upstream broke'))),
  'a stream that was not ended': (tx) => tx.stream().write(order('half')),
  'a stream whose source has given nothing yet': (tx) => void tx.stream(),
  'a stream that was destroyed without an error': (tx) => void tx.stream().destroy().end(),
  'a record that a stream refused': (tx) =>
    void tx
      .stream()
      .on('error', () => {})
      .end({ topic: 'orders' }),
  'a record after the end of a stream': (tx) =>
    tx
      .stream()
      .on('error', () => {})
      .end()
      .write(order('late')),
  'offsets that were refused': (tx) => fateOf(tx.sendOffsets(consumed('many'))),
}

for (const [name, mishap] of Object.entries(SWALLOWED)) {
  test(`a part never commits as the whole: ${name} aborts, though its error is swallowed`, async () => {
    const { producer, failure, commit, visible } = billing()

    const partial = producer.transaction(async (tx) => {
      await tx.send(order('part'))
      await mishap(tx)
    })

    assert.is(summary(await failure(partial)), 'TRANSACTION_ABORTED aborted')
    await commit('next')
    assert.equal(visible(), ['next'])
  })
}

test("a record's failure aborts under failureMode 'drop' too", async () => {
  const { cluster, transact, failure } = billing({ options: { failureMode: 'drop' } })
  cluster.onNext('Produce', { error: 'INVALID_RECORD' })

  assert.is(summary(await failure(transact(['bad']))), 'TRANSACTION_ABORTED aborted')
})

test('a transaction larger than the buffer commits whole through sendAll', async () => {
  const { producer, runUntil, visible } = billing({ options: { maxBufferBytes: 2 ** 20, batchBytes: 16_384 } })
  const values = numbered(3000, 1000)

  await runUntil(producer.transaction((tx) => tx.sendAll(values.map(order))))

  assert.equal(visible(), values)
})

test('a stream that was ended commits whole, though nobody waited for it to finish', async () => {
  const { producer, runUntil, visible } = billing()
  const values = numbered(3000)

  await runUntil(
    producer.transaction((tx) => {
      const stream = tx.stream()
      for (const value of values) stream.write(order(value))
      stream.end()
    }),
  )

  assert.equal(visible(), values)
})

test('a commit ends the linger', async () => {
  const { commit, clock } = billing({ options: { lingerMs: 3000 } })

  await commit('prompt')

  assert.ok(clock.nowMs() < 100, `committed at ${clock.nowMs()} ms`)
})

test('a denied transactional id fails at once with the remedy, and works once granted', async () => {
  const { cluster, transact, failure, commit, visible, clock } = billing()
  const grant = cluster.deny('transactionalId', 'biller')

  const error = await failure(transact(['denied']))

  assert.equal([error.code, clock.nowMs() < 100], ['AUTHORIZATION_FAILED', true])
  assert.match(error.message, 'Grant')
  grant()
  await commit('granted')
  assert.equal(visible(), ['granted'])
})

test("a transactionTimeoutMs over the broker's limit is named", async () => {
  const { producer, failure } = billing({ options: { transactionTimeoutMs: 3_600_000 } })

  assert.match((await failure(producer.initTransactions())).message, 'Lower transactionTimeoutMs')
})

test.run()
