import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { assertBetween, assertFields, type Orders, orders, warmOrders } from './helpers.ts'

const HOUR_MS = 3_600_000

/** The next record is stored within a few round trips, at its first attempt. */
async function assertSendsPromptly({ clock, producer, deliver }: Orders): Promise<void> {
  const startMs = clock.nowMs()
  await deliver(['next'])
  assertBetween(clock.nowMs() - startMs, 0, 20)
  assert.is(producer.stats().retries, 0)
}

for (const idleMs of [241_000, 351_000]) {
  test(`a send after ${idleMs / 1000} s does not wait on a flow that a proxy dropped in silence`, async () => {
    const world = await warmOrders()
    world.network.loseLinks()

    await world.advance(idleMs)

    await assertSendsPromptly(world)
    assert.is(world.network.dialCount, 2)
  })
}

test('heartbeats keep a connection alive through a balancer that mutes idle ones', async () => {
  const world = await warmOrders({ muteIdleMs: 70_000 })

  await world.advance(HOUR_MS)

  await assertSendsPromptly(world)
  assert.is(world.network.dialCount, 1)
})

test('a connection that was silent through a frozen process is replaced before use', async () => {
  const world = await warmOrders({ muteIdleMs: 240_000 })

  world.host.freeze(300_000)
  await world.advance(300_001)

  await assertSendsPromptly(world)
  assert.is(world.network.dialCount, 2)
})

test('a send reconnects by itself after the broker has closed an idle connection', async () => {
  const world = await warmOrders({ closeIdleMs: 10_000 })

  await world.advance(20_000)

  assert.equal(world.cluster.connections(), [])
  await assertSendsPromptly(world)
  assert.equal(world.logs, [])
})

for (const api of ['ApiVersions', 'Produce'] as const) {
  test(`a reply to ${api} that came during a long stall is read before any timeout is declared`, async () => {
    const { cluster, host, network, producer, send, runUntil } = orders()
    const request = cluster.onNext(api, { replyDelayMs: 5 })
    const sent = send('paid')
    await runUntil(request.struck)

    host.stall(60_000)
    await runUntil(sent)

    assert.is(producer.stats().brokers['broker-1:9092'].timeouts, 0)
    assert.is(network.dialCount, 1)
  })
}

test('a stall past connectTimeoutMs in mid-handshake is not blamed on the broker', async () => {
  const { cluster, host, network, send, runUntil, logs } = orders()
  const sent = send('paid')
  await runUntil(() => network.dialCount === 1)

  host.stall(60_000)
  await runUntil(sent)

  assert.equal(cluster.values('orders'), ['paid'])
  assert.is(network.dialCount, 1)
  assert.equal(logs, [])
})

test('a broker that is mute in the handshake still times out, however often the process stalls', async () => {
  const { cluster, host, network, send, advance } = orders({ options: { deliveryTimeoutMs: Infinity } })
  cluster.onNext('ApiVersions', 'silence')
  send('paid')
  await advance(10)

  for (let stalls = 0; stalls < 2; stalls++) {
    host.stall(15_000)
    await advance(15_100)
  }

  assert.is(network.dialCount, 2)
})

test('an idle producer runs no timer for seconds on end, and few in an hour', async () => {
  const { host, advance } = await warmOrders()

  // The timer that guarded the first dial is left to run out.
  await advance(2000)
  assertBetween(host.timersFired, 0, 1)
  const fired = host.timersFired
  await advance(50_000)
  assert.is(host.timersFired, fired)

  await advance(HOUR_MS)
  assertBetween(host.timersFired, 1, 200)
})

test('a producer that was never used starts no timer and dials nothing', async () => {
  const { host, network, advance } = orders()

  await advance(HOUR_MS)

  assert.is(host.timersStarted, 0)
  assert.is(network.dialCount, 0)
})

for (const [direction, shiftMs] of [
  ['forward', HOUR_MS],
  ['back', -HOUR_MS],
] as const) {
  test(`setting the system time ${direction} an hour moves no deadline`, async () => {
    const { cluster, clock, host, send, failure } = await warmOrders({ options: { deliveryTimeoutMs: 5000 } })
    cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS', times: Infinity })
    clock.startTimer(1000, () => host.shiftWallClock(shiftMs))
    const startMs = clock.nowMs()

    assertFields(await failure(send('late')), { code: 'DELIVERY_TIMEOUT' })

    assertBetween(clock.nowMs() - startMs, 5000, 5002)
  })

  test(`setting the system time ${direction} an hour does not disturb a request in flight`, async () => {
    const { cluster, host, send, runUntil } = await warmOrders()
    const request = cluster.onNext('Produce', { replyDelayMs: 1000 })
    const sent = send('next')
    await runUntil(request.struck)

    host.shiftWallClock(shiftMs)
    await runUntil(sent, 1010)

    assert.is(cluster.requestCount('Produce'), 2)
  })
}

test.run()
