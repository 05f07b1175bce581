import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, assertFields, fateOf, orders, warmOrders } from './helpers.ts'

test('with the cluster down, send rejects at its deadline and close returns with it', async () => {
  const { cluster, clock, producer, send, advance, runUntil } = await warmOrders({
    options: { deliveryTimeoutMs: 500 },
  })
  cluster.stopBroker(1)
  await advance(10)
  const startMs = clock.nowMs()

  const [fate] = await runUntil(Promise.all([fateOf(send('late')), producer.close()]))

  assert.is(fate, 'DELIVERY_TIMEOUT not-written')
  assertBetween(clock.nowMs() - startMs, 500, 510)
})

test('close waits for a record that is backing off, until it is stored', async () => {
  const { cluster, clock, producer, advance, runUntil } = await warmOrders()
  cluster.stopBroker(1)
  producer.write({ topic: 'orders', value: 'patient' })
  await advance(2000)
  clock.startTimer(3000, () => cluster.startBroker(1))

  const storedAtClose = await runUntil(producer.close().then(() => cluster.values('orders')))

  assert.equal(storedAtClose, ['first', 'patient'])
})

test('close settles a send that nobody awaited, and leaves no socket, timer or later dial', async () => {
  const { host, network, producer, send, advance, runUntil } = orders({ brokers: 3, topics: { orders: 3 } })
  let fate = 'pending'
  fateOf(send('paid')).then((result) => {
    fate = result
  })

  await runUntil(producer.close())
  assert.is(fate, 'stored')
  assert.is(network.openLinks.size, 0)
  assertFields(host, { timersPending: 0, isDisposed: true })

  const dials = network.dialCount
  await advance(600_000)
  assert.is(network.dialCount, dials)
})

test("what misses close's time limit fails with CLOSED, and says whether it may be stored", async () => {
  const { cluster, clock, producer, send, runUntil } = await warmOrders({ options: { maxInFlight: 1 } })
  const silence = cluster.onNext('Produce', 'store-then-silence')
  const inFlight = fateOf(send('in flight'))
  await runUntil(silence.struck)
  const queued = fateOf(send('queued'))
  const startMs = clock.nowMs()

  await runUntil(producer.close({ timeoutMs: 200 }))

  assertBetween(clock.nowMs() - startMs, 200, 210)
  assert.equal(await Promise.all([inFlight, queued]), ['CLOSED unknown', 'CLOSED not-written'])
})

for (const api of ['ApiVersions', 'Metadata', 'InitProducerId', 'Produce'] as const) {
  for (const fault of ['disconnect', 'store-then-disconnect'] as const) {
    const when = fault === 'disconnect' ? 'before' : 'after'
    test(`each record settles once if the broker hangs up ${when} acting on ${api}`, async () => {
      const reported: unknown[] = []
      const { cluster, producer, send, runUntil } = orders({
        options: { onBatches: (reports) => void reported.push(...reports.flatMap(({ contexts }) => contexts)) },
      })
      const planned = cluster.onNext(api, fault)

      await runUntil(Promise.all([send('a', { context: 'a' }), send('b', { context: 'b' }), producer.close()]))

      assert.is(planned.count, 1)
      assert.equal(reported, ['a', 'b'])
      assert.equal(cluster.values('orders'), ['a', 'b'])
    })
  }

  test(`a send rejects by its deadline if the broker hangs up on every ${api}`, async () => {
    const { cluster, send, failure } = orders({ options: { deliveryTimeoutMs: 5000 } })
    cluster.onNext(api, 'disconnect', { times: Infinity })

    const error = await failure(send('paid'))

    assertFields(error, { code: 'DELIVERY_TIMEOUT', outcome: api === 'Produce' ? 'unknown' : 'not-written' })
    assert.match(error.message, 'Lost the connection to broker-1:9092')
  })
}

for (const direction of ['request', 'reply'] as const) {
  test(`a record is stored once wherever a reset cuts the ${direction} stream`, async () => {
    for (let bytes = 0, wasCut = true; wasCut; bytes++) {
      const { cluster, network, deliver } = orders()
      network.resetAfter(bytes, direction)

      await deliver(['paid'])

      assert.equal(cluster.values('orders'), ['paid'], `cut after ${bytes} bytes`)
      wasCut = network.dialCount > 1
      assert.ok(wasCut || bytes > 150, `the exchange cannot be only ${bytes} bytes`)
    }
  })
}

test('a pending record holds the process, during backoff too, and an idle connection does not', async () => {
  const { cluster, host, send, advance, runUntil } = await warmOrders()
  assert.not.ok(host.isProcessHeld)
  cluster.stopBroker(1)

  const sent = send('patient')
  await advance(5000)
  assert.ok(host.isProcessHeld)

  cluster.startBroker(1)
  await runUntil(sent)
  assert.not.ok(host.isProcessHeld)
})

test.run()
