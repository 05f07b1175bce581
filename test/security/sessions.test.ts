import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { SaslOptions } from '../../lib/index.ts'
import { type Simulation, simulate } from '../support/simulate.ts'
import { failure } from './support.ts'

const RECORD = { topic: 'orders', value: 'paid' }
const PLAIN = { mechanism: 'plain', username: 'alice', password: 'alice-secret' } as const
const users = { alice: PLAIN.password }

function withPassword(sessionLifetimeMs: number | bigint = 0, sasl: SaslOptions = PLAIN): Simulation {
  return simulate({ topics: { orders: 1 }, sasl: { users, sessionLifetimeMs }, options: { sasl } })
}

/** Each token names its principal, and `refused` is refused. */
function withTokens(token: () => string | Promise<string>): Simulation {
  const verifyToken = (principal: string) => (principal === 'refused' ? null : { principal, lifetimeMs: 1000 })
  const options = { sasl: { mechanism: 'oauthbearer', token }, deliveryTimeoutMs: 30_000 } as const
  return simulate({ topics: { orders: 1 }, sasl: { verifyToken }, options })
}

/** A record every 5 ms for 5 s. All must be stored once and in order, with no retry and no request out of turn. */
async function assertSteady({ producer, cluster, runUntil, sleep }: Simulation): Promise<void> {
  const values = Array.from({ length: 1000 }, (_, index) => String(index))
  const write = async () => {
    for (const value of values) {
      producer.write({ topic: 'orders', value })
      await sleep(5)
    }
    await producer.flush()
  }
  await runUntil(write())
  assert.equal(cluster.values('orders'), values)
  assert.equal(cluster.protocolErrors, [])
  assert.is(producer.stats().retries, 0)
  assert.ok(cluster.acceptedCount() >= 4 && cluster.acceptedCount() <= 9, `${cluster.acceptedCount()} connections`)
}

test('sessions of one second end under steady load unnoticed', async () => {
  await assertSteady(withPassword(1000, { ...PLAIN, mechanism: 'scram-sha-256' }))
})

test('with requests always in flight, a connection logs in once and never in between them', async () => {
  const simulation = withPassword(1000)
  simulation.network.latencyMs = 20
  await assertSteady(simulation)
  assert.is(simulation.cluster.requestCount('SaslHandshake'), simulation.cluster.acceptedCount())
})

test('a token function that takes half a second delays records and fails none', async () => {
  const simulation = withTokens(() => simulation.sleep(500).then(() => 'alice'))
  await assertSteady(simulation)
})

test('a token function that stops answering fails records at their deadline, and the error points at the login', async () => {
  let calls = 0
  const { producer, runUntil, advance, clock } = withTokens(() => (calls++ === 0 ? 'alice' : new Promise(() => {})))
  await runUntil(producer.send(RECORD))
  await advance(2000)
  const sentAtMs = clock.nowMs()
  const error = await failure(runUntil(producer.send(RECORD)), 'DELIVERY_TIMEOUT', /login/)
  assert.is(error.outcome, 'not-written')
  assert.ok(clock.nowMs() - sentAtMs <= 30_010)
})

test('each token may have a new principal', async () => {
  let calls = 0
  const simulation = withTokens(() => `role-${calls++}`)
  await assertSteady(simulation)
  assert.is(simulation.cluster.connections().at(-1)?.principal, `role-${calls - 1}`)
})

test('a working producer that is refused backs off, asks for other tokens and carries on', async () => {
  let token = 'alice'
  const { producer, cluster, runUntil, advance } = withTokens(() => token)
  await runUntil(producer.send(RECORD))
  await advance(2000)
  token = 'refused'
  const sent = producer.send(RECORD)
  await advance(5000)
  const logins = cluster.requestCount('SaslHandshake')
  assert.ok(logins > 2 && logins < 30, `${logins} logins`)
  token = 'alice'
  await runUntil(sent)
  assert.equal(cluster.values('orders'), ['paid', 'paid'])
})

test('a login that goes unanswered is tried again', async () => {
  const { producer, cluster, runUntil } = withPassword()
  cluster.onNext('SaslAuthenticate', 'silence')
  await runUntil(producer.send(RECORD))
  assert.is(cluster.requestCount('SaslAuthenticate'), 2)
})

test('a wrong password at the start fails at once, and the right one then works', async () => {
  let password = 'wrong'
  const { producer, cluster, runUntil } = withPassword(0, { ...PLAIN, password: () => password })
  await failure(runUntil(producer.send(RECORD), 100), 'AUTHENTICATION_FAILED', /credentials/)
  assert.is(cluster.requestCount('SaslAuthenticate'), 1)
  password = PLAIN.password
  await runUntil(producer.send(RECORD))
  assert.equal(cluster.values('orders'), ['paid'])
})

for (const [name, react] of [
  ['is slow to report it', (error: Error) => Promise.reject(error)],
  ['swallows it', () => {}],
] as const) {
  test(`a refusal outlives the broker's hanging up, when a mechanism ${name}`, async () => {
    const simulation = withPassword(0, {
      mechanism: 'PLAIN',
      async authenticate({ exchange }) {
        await exchange(Buffer.from('\0alice\0wrong')).catch((error) => simulation.sleep(50).then(() => react(error)))
      },
    })
    const sent = simulation.runUntil(simulation.producer.send(RECORD), 100)
    await failure(sent, 'AUTHENTICATION_FAILED', /refused the login/)
  })
}

test('a process frozen past its idle and session limits reconnects once', async () => {
  const { producer, cluster, host, runUntil, advance } = withPassword(60_000)
  await runUntil(producer.send(RECORD))
  host.freeze(600_000)
  await advance(600_000)
  await runUntil(producer.send(RECORD), 100)
  assert.equal([cluster.acceptedCount(), cluster.protocolErrors, producer.stats().retries], [2, [], 0])
})

for (const sessionMs of [90 * 86_400_000, 2n ** 63n - 1n]) {
  test(`a session of ${sessionMs} ms is not taken for one that has ended`, async () => {
    const { producer, cluster, runUntil, advance } = withPassword(sessionMs)
    await runUntil(producer.send(RECORD))
    await advance(600_000)
    await runUntil(producer.send(RECORD))
    assert.is(cluster.requestCount('SaslAuthenticate'), 1)
  })
}

test("a mechanism that is refused gets the broker's list, and the error has no secret", async () => {
  const sasl = { users, mechanisms: ['SCRAM-SHA-256', 'SCRAM-SHA-512'] }
  const { producer, runUntil } = simulate({ sasl, options: { sasl: PLAIN } })
  const sent = runUntil(producer.send(RECORD), 100)
  const error = await failure(sent, 'AUTHENTICATION_FAILED', /PLAIN.*offers SCRAM-SHA-256, SCRAM-SHA-512/)
  assert.not.match(JSON.stringify(error), PLAIN.password)
})

test('each send without SASL to a listener that requires it fails soon, with the mechanisms', async () => {
  const { producer, runUntil } = simulate({ sasl: { users, mechanisms: ['PLAIN'] } })
  for (let round = 0; round < 2; round++) {
    await failure(runUntil(producer.send(RECORD), 2000), 'AUTHENTICATION_FAILED', /requires SASL.*PLAIN/)
  }
})

test('a broker without SASL that hangs up at first, and again when asked about SASL, is still used', async () => {
  const { producer, cluster, runUntil } = simulate({ topics: { orders: 1 } })
  cluster.onNext('Metadata', 'disconnect')
  cluster.onNext('SaslHandshake', 'disconnect', { times: 100 })
  await runUntil(producer.send(RECORD))
  assert.is(cluster.requestCount('SaslHandshake'), 1)
})

test.run()
