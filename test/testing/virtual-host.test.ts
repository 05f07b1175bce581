import { gunzipSync } from 'node:zlib'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { virtualWorld, type WorldOptions } from '../support/virtual-world.ts'
import { numbered, produceBody, RawClient, requestFrame } from './raw-client.ts'

const frameOf = (sequence: number) => requestFrame('Produce', 5, produceBody(numbered(sequence)))

/** A link to broker 1, and everything that its owner is told. */
function dialled(options: WorldOptions = {}, name = 'broker-1') {
  const world = virtualWorld({ topics: { orders: 1 }, ...options })
  const host = world.newHost()
  const told: string[] = []
  const dial = () =>
    host.dial(
      { host: name, port: 9092 },
      {
        opened: () => told.push('opened'),
        received: (_, length) => told.push(`received ${length}`),
        closed: (fault) => told.push(`closed ${(fault as NodeJS.ErrnoException | null)?.code}`),
      },
    )
  const link = dial()
  const write = (bytes: Buffer) => link.write([bytes], (written) => told.push(`released ${written}`))
  return { ...world, host, told, link, write, dial }
}

async function failureOf(promise: Promise<unknown>): Promise<string> {
  return promise.then(() => '', String)
}

test('a request is released, stored and answered, and never from inside a call', async () => {
  const { cluster, told, write, advance } = dialled()
  write(frameOf(0))
  assert.equal(told, [])

  await advance(10)

  assert.equal([told, cluster.values('orders')], [['opened', 'released true', 'received 58'], ['0']])
})

test('a buffer that changes before its release fails the run', async () => {
  const { write, advance } = dialled()
  const frame = frameOf(0)
  write(frame)
  frame.fill(0)

  assert.match(await failureOf(advance(10)), 'changed before the link had released it')
})

test('a reset at any byte stores only a whole request', async () => {
  const { length } = frameOf(0)
  for (let bytes = 0; bytes <= length; bytes++) {
    const { cluster, network, told, write, advance } = dialled()
    network.resetAfter(bytes)
    write(frameOf(0))
    write(frameOf(1))
    await advance(10)

    assert.equal(cluster.values('orders'), bytes === length ? ['0'] : [])
    assert.ok(told.includes('closed ECONNRESET') && told.includes(`released ${bytes === length}`))
    assert.equal(cluster.connections(), [])
  }
})

test('writes back up while the broker does not read, and a destroyed link releases them', async () => {
  const { cluster, told, link, write, advance } = dialled({ network: { windowBytes: 50 } })
  cluster.stopReading()
  write(frameOf(0))
  await advance(100)
  assert.equal(told, ['opened'])

  link.destroy()
  await advance(10)

  assert.equal(told, ['opened', 'released false'])
})

test('a black hole delivers late, and a lost link never', async () => {
  const { cluster, network, write, advance } = dialled()
  await advance(10)
  const heal = network.blackHole(1)
  write(frameOf(0))
  await advance(100)
  assert.equal(cluster.values('orders'), [])
  heal()
  await advance(10)
  network.loseLinks()
  write(frameOf(1))
  await advance(100)

  assert.equal(cluster.values('orders'), ['0'])
})

test('each dial looks the name up afresh', async () => {
  const { network, told, dial, advance } = dialled({}, 'seed')
  network.names.set('seed', 'broker-1')
  const allow = network.refuseDials()
  dial()
  await advance(10)
  allow()
  dial()
  await advance(10)

  assert.equal(told, ['closed ENOTFOUND', 'closed ECONNREFUSED', 'opened'])
})

test('after a stall timers fire before sockets are read, and deferred work comes last', async () => {
  const { host, told, advance } = dialled()
  host.stall(100)
  host.startTimer(50, () => {
    told.push(`timer at ${host.nowMs()}`)
    host.defer(() => told.push('deferred'))
  })

  await advance(100)

  assert.equal(told, ['timer at 100', 'opened', 'deferred'])
})

test('a freeze moves the wall clock and not the monotonic one', async () => {
  const { host, clock, runUntil } = dialled()
  const fired = new Promise<void>((resolve) => host.startTimer(50, resolve))
  host.freeze(1000)

  await runUntil(fired)

  assert.equal([host.nowMs(), clock.nowMs()], [50, 1050])
})

test('the same seed gives the same run, and another seed another', async () => {
  const traces = []
  for (const seed of [1, 1, 2]) {
    const { told, write, clock, runUntil, cluster } = dialled({ seed, network: { jitterMs: 5, chunkBytes: 'random' } })
    for (let sequence = 0; sequence < 5; sequence++) write(frameOf(sequence))
    await runUntil(() => cluster.requestCount() === 5)
    traces.push(`${told} ${clock.nowMs()}`)
  }

  assert.is(traces[0], traces[1])
  assert.is.not(traces[0], traces[2])
})

test('runUntil says when nothing is left to happen, or time is up', async () => {
  const { runUntil, sleep } = virtualWorld()

  assert.match(await failureOf(runUntil(new Promise(() => {}))), 'nothing is left to happen')
  assert.match(await failureOf(runUntil(sleep(200), 100)), '100 ms of virtual time have passed')
})

test('a SCRAM login takes no virtual time, though it waits for a real thread', async () => {
  const { cluster, clock, newHost, runUntil, sleep } = virtualWorld({ sasl: { users: { 'a,b=c': 'p=,é' } } })
  const { login } = newHost({ sasl: { mechanism: 'scram-sha-512', username: 'a,b=c', password: 'p=,é' } })
  const client = new RawClient(cluster)
  client.ask('SaslHandshake', 1, { mechanism: login?.mechanism })
  const exchange = (message: Uint8Array, reply: (result: Buffer) => void) =>
    reply(client.ask('SaslAuthenticate', 2, { message: Buffer.from(message) }).message)
  sleep(1)

  const fault = await runUntil(new Promise((done) => login?.start({ host: 'broker-1', port: 9092 }, exchange, done)))

  assert.equal([fault, clock.nowMs(), cluster.connections()[0].principal], [null, 0, 'a,b=c'])
})

test('offloaded compression finishes later', async () => {
  const { newHost, advance } = virtualWorld()
  const job = { codec: 'gzip', level: undefined, bytes: Buffer.alloc(500, 'a') } as const
  const results: Buffer[] = []
  newHost({}, { offloadChance: 1 }).offloadCompression(job, (compressed) => results.push(gunzipSync(compressed ?? '')))
  assert.equal(results, [])

  await advance(4)

  assert.equal(results, [job.bytes])
})

test.run()
