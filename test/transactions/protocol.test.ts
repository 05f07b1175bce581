import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween } from '../delivery/helpers.ts'
import { type Billing, billing, consumed, order, PROTOCOLS } from './support.ts'

const [[, V1], [, V2]] = PROTOCOLS

function withOffsets({ producer, runUntil }: Billing): Promise<void> {
  return runUntil(
    producer.transaction((tx) => {
      tx.write(order('invoice'))
      return tx.sendOffsets(consumed(1n))
    }),
  )
}

for (const [name, brokers, apis] of [
  ['v1', V1, ['AddPartitionsToTxn', 'Produce', 'EndTxn']],
  ['v2', V2, ['Produce', 'EndTxn']],
] as const) {
  test(`${name}: a transaction costs ${apis.length} round trips and waits for no timer`, async () => {
    const { commit, watch, clock } = billing(brokers, { network: { latencyMs: 0.1, sendDelayMs: 0 } })
    await commit('warm')
    const [since, startMs] = [watch(), clock.nowMs()]

    await commit('a', 'b', 'c')

    assert.equal(since(), apis)
    assertBetween(clock.nowMs() - startMs, 0, apis.length * 0.2 + 0.01)
  })

  test(`${name}: the next transaction follows closely on a slow completion, and nothing is logged`, async () => {
    const { commit, clock, logs, advance, visible } = billing(brokers, { transactionCompletionMs: 10 })
    await commit('first')
    const startMs = clock.nowMs()

    await commit('second')

    assertBetween(clock.nowMs() - startMs, 10, 25)
    await advance(10)
    assert.equal([visible(), logs], [['first', 'second'], []])
  })

  test(`${name}: a coordinator is looked up once`, async () => {
    const world = billing(brokers, { brokers: 3 })

    for (let count = 0; count < 3; count++) await withOffsets(world)

    assert.is(world.cluster.requestCount('FindCoordinator'), 2)
  })
}

test('v1: the partitions written in one turn are added in one request', async () => {
  const { producer, cluster, runUntil } = billing(V1, { topics: { orders: 6 }, brokers: 3 })

  await runUntil(
    producer.transaction((tx) => {
      for (let partition = 0; partition < 6; partition++) tx.write({ ...order('x'), partition })
    }),
  )

  assert.equal([cluster.requestCount('AddPartitionsToTxn'), cluster.values('orders').length], [1, 6])
})

for (const [cluster, options, expected] of [
  ['at transaction version 2', V2, [13, 5, 5]],
  ['that lists the newest versions but is at transaction version 1', { ...V2, transactionVersion: 1 }, [11, 4, 4]],
  ['that lists Produce 0 to 12 and no features', { ...V1, versions: { Produce: [0, 12] } }, [11, 4, 4]],
] as const) {
  test(`a cluster ${cluster} is sent the versions that mean its protocol`, async () => {
    const world = billing(options)

    await withOffsets(world)

    const versions = (['Produce', 'TxnOffsetCommit', 'EndTxn'] as const).map(
      (api) => world.cluster.requests(api)[0].version,
    )
    assert.equal([versions, world.visible(), world.offsets()], [expected, ['invoice'], [1n]])
  })
}

test('a service without transactions is named as such', async () => {
  const { transact, failure } = billing({ versions: { FindCoordinator: 0 } })

  const error = await failure(transact(['x']))

  assert.is(error.code, 'UNSUPPORTED')
  assert.match(error.message, 'Transactions need')
})

test.run()
