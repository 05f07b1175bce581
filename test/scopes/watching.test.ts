import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerEvents } from '../../lib/index.ts'
import { malformed, numbered, order, recordingLogger, setUp, setUpWarm, thrownBy, type World } from './support.ts'

const EVENTS = ['online', 'offline', 'connect', 'disconnect', 'request', 'batch', 'retry', 'throttle'] as const

function listen({ producer }: World): { [Name in keyof ProducerEvents]: ProducerEvents[Name][0][] } {
  const heard = Object.fromEntries(EVENTS.map((name) => [name, [] as never[]]))
  for (const name of EVENTS) producer.on(name, (event: unknown) => heard[name].push(event as never))
  return heard as never
}

/** Takes the cluster away until the function returned is called. */
function cutOff({ network }: World): () => void {
  network.resetLinks()
  return network.refuseDials()
}

test('state and the online and offline events follow an outage, once each', async () => {
  const world = setUp()
  const { producer, advance, runUntil } = world
  const steps = [`state ${producer.state}`]
  producer.on('online', () => steps.push(`online while ${producer.state}`))
  producer.on('offline', ({ error }) => steps.push(`${error.code} while ${producer.state}`))

  await runUntil(producer.send(order('before')))
  const heal = cutOff(world)
  const buffered = producer.send(order('during'))
  await advance(30_000)
  heal()
  await runUntil(buffered)
  await runUntil(producer.close())

  assert.equal(
    [...steps, `state ${producer.state}`],
    ['state idle', 'online while online', 'CONNECTION_FAILED while offline', 'online while online', 'state closed'],
  )
})

test('one broker that is down does not make the producer offline', async () => {
  const { producer, network, advance } = setUp()
  network.refuseDials(2)
  producer.write({ topic: 'audit', value: '' })
  await advance(30_000)
  assert.is(producer.state, 'online')
})

test("whenOffline 'fail' refuses at once with the cause, keeps what it took, and comes back by itself", async () => {
  const world = await setUpWarm({ whenOffline: 'fail' })
  const { producer, cluster, runUntil } = world
  const heal = cutOff(world)
  producer.write(order('taken'))
  await runUntil(() => producer.state === 'offline', 5000)

  const { code, outcome, retriable, message } = thrownBy(() => producer.write(order('refused')))

  assert.equal([code, outcome, retriable], ['OFFLINE', 'not-written', true])
  assert.match(message, 'ECONNREFUSED')
  heal()
  await runUntil(producer.flush(), 5000)
  await runUntil(producer.send(order('later')))
  assert.equal(cluster.values('orders'), ['taken', 'later'])
})

test("whenOffline 'fail' keeps probing with nothing pending, without holding the process", async () => {
  const world = setUp({ whenOffline: 'fail', deliveryTimeoutMs: 1000 })
  const { producer, host, advance, failureOf, runUntil } = world
  const heal = cutOff(world)
  await failureOf(producer.send(order('')))
  await advance(3_600_000)
  assert.equal([producer.state, host.isProcessHeld], ['offline', false])

  heal()

  await runUntil(() => producer.state === 'online', 5000)
})

test('connect and disconnect come in pairs, and a disconnect has an error unless it was meant', async () => {
  const world = setUp()
  const { producer, cluster, runUntil } = world
  const { connect, disconnect } = listen(world)
  cluster.onNext('Produce', 'disconnect')

  await runUntil(producer.send({ topic: 'audit', value: '' }))
  await runUntil(producer.close())

  assert.equal([connect.length, disconnect.length], Array(2).fill(cluster.acceptedCount()))
  assert.equal(
    disconnect.filter(({ error }) => error).map(({ broker, brokerId, error }) => [broker, brokerId, error?.code]),
    [[cluster.brokers[1], 2, 'CONNECTION_FAILED']],
  )
})

test('request events match what the broker read, and tell a timeout', async () => {
  const world = setUp({ requestTimeoutMs: 2000 }, { network: { latencyMs: 10, sendDelayMs: 0 } })
  const { producer, cluster, runUntil } = world
  const { request } = listen(world)
  cluster.onNext('Produce', 'silence')

  await runUntil(producer.send(order('')))

  const produces = request.filter(({ api }) => api === 'Produce')
  assert.equal(
    produces.map(({ apiKey, version, bytes, brokerId }) => [apiKey, version, bytes, brokerId]),
    cluster.requests('Produce').map(({ version, sizeBytes, broker }) => [0, version, 4 + sizeBytes, broker]),
  )
  assert.equal(
    produces.map(({ timedOut, error, durationMs }) => [timedOut, error?.code, Math.round(durationMs / 10) * 10]),
    [
      [true, 'CONNECTION_FAILED', 2000],
      [false, undefined, 20],
    ],
  )
})

test('retry, throttle and batch events tell the story of a batch of several scopes', async () => {
  const world = await setUpWarm({ compression: 'lz4' })
  const { producer, cluster, runUntil } = world
  const { retry, throttle, batch } = listen(world)
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS', throttleMs: 300 })

  for (const scope of [producer, producer.scope()]) scope.write(order('x'.repeat(1000)))
  await runUntil(producer.flush())

  const place = { topic: 'orders', partition: 0, count: 2 }
  const [{ bytes, latencyMs, ...stored }] = batch
  const wireBytes = cluster.batches('orders')[0].bytes.length
  assert.equal(
    retry.map(({ error, ...event }) => ({ ...event, kafkaCode: error.kafkaCode })),
    [{ ...place, attempts: 1, kafkaCode: 'NOT_ENOUGH_REPLICAS' }],
  )
  assert.equal(throttle, [{ broker: cluster.brokers[0], brokerId: 1, throttleTimeMs: 300 }])
  assert.equal(stored, { ...place, wireBytes, baseOffset: 0n, attempts: 2, error: undefined })
  assert.ok(bytes > 2000 && latencyMs >= 300 && batch.length === 1)
})

test('a failure is a batch event, and never an error event', async () => {
  const world = setUp()
  const { batch } = listen(world)
  let errorEvents = 0
  world.producer.on('error' as never, (() => errorEvents++) as never)

  const error = await world.failureOf(world.producer.send({ topic: 'keyed', value: '' }))

  assert.equal([batch.length, batch[0].error === error, errorEvents], [1, true, 0])
})

test('each diagnostics channel gets the same facts as its event, and the producer', async () => {
  const world = setUp()
  const { producer, cluster, advance, runUntil } = world
  const heard = listen(world)
  const published = new Map<unknown, unknown[]>(EVENTS.map((name) => [`millrace:${name}`, []]))
  const onMessage = (message: unknown, name: unknown) => published.get(name)?.push(message)
  for (const name of EVENTS) subscribe(`millrace:${name}`, onMessage)
  const heal = cutOff(world)
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS', throttleMs: 10 })

  producer.write(order(''))
  await advance(2000)
  heal()
  await runUntil(producer.close())
  for (const name of EVENTS) unsubscribe(`millrace:${name}`, onMessage)

  for (const name of EVENTS) {
    assert.ok(heard[name].length > 0, name)
    assert.equal(
      published.get(`millrace:${name}`),
      heard[name].map((event) => ({ ...event, producer })),
    )
  }
})

test('a diagnostics channel needs no listener on the producer', async () => {
  const { producer, runUntil } = setUp()
  let batches = 0
  const onMessage = () => batches++
  subscribe('millrace:batch', onMessage)
  await runUntil(producer.send(order(''))).finally(() => unsubscribe('millrace:batch', onMessage))
  assert.is(batches, 1)
})

test('a listener may write and close', async () => {
  const { producer, cluster, runUntil } = setUp()
  const closed = new Promise((resolve) => {
    producer.once('batch', () => {
      producer.write(order('second'))
      resolve(producer.close())
    })
  })
  producer.write(order('first'))
  await runUntil(closed)
  assert.equal(cluster.values('orders'), ['first', 'second'])
})

test('a listener that throws is logged, and harms neither records nor the listeners after it', async () => {
  const logger = recordingLogger()
  const { producer, runUntil } = setUp({ logger })
  let heard = 0
  producer.on('batch', () => assert.unreachable('broken listener'))
  producer.on('batch', () => heard++)

  await runUntil(producer.send(order('')))

  assert.equal([heard, logger.lines.error], [1, ['millrace: A listener for the batch event threw: broken listener']])
})

const BROKEN_LOGGING = {
  throws: () => assert.unreachable('disk full'),
  rejects: async () => assert.unreachable('disk full'),
}
for (const [how, debug] of Object.entries(BROKEN_LOGGING)) {
  test(`a logger that ${how} costs one process warning and no record`, async () => {
    const { emitWarning } = process
    const warnings: unknown[] = []
    const logger = { ...recordingLogger(), debug }
    const { producer, runUntil } = setUp({ logger })
    process.emitWarning = (warning) => void warnings.push(warning)

    await runUntil(Promise.all(['orders', 'audit'].map((topic) => producer.send({ topic, value: '' })))).finally(() => {
      process.emitWarning = emitWarning
    })

    assert.equal(warnings, ['The logger threw: disk full'])
  })
}

test('a healthy producer logs only at debug', async () => {
  const logger = recordingLogger()
  const { producer, advance, runUntil } = setUp({ logger })
  await runUntil(producer.send(order('')))
  await advance(3_600_000)
  await runUntil(producer.close())
  const { debug, ...louder } = logger.lines
  assert.equal([debug.length > 0, louder], [true, { info: [], warn: [], error: [] }])
})

test('a long outage costs a few warnings, and its end one line of info', async () => {
  const logger = recordingLogger()
  const world = await setUpWarm({ logger })
  const heal = cutOff(world)
  const sent = world.producer.send(order(''))
  await world.advance(100_000)
  heal()
  await world.runUntil(sent)

  const { warn, info, error } = logger.lines
  assert.ok(warn.length <= 6, warn.join('\n'))
  assert.match(warn.join(), /No broker can be reached.*ECONNREFUSED/)
  assert.equal([info.length, error], [1, []])
})

test('a flood is cut to 20 lines a second, and the next line counts those left out', async () => {
  const logger = recordingLogger()
  const { producer, advance } = setUp({ logger, failureMode: 'drop' })

  for (const _ of numbered(100)) producer.write(malformed)
  await advance(1000)
  producer.write(malformed)
  await advance(1)

  assert.is(logger.lines.warn.length, 21)
  assert.match(logger.lines.warn[20], '80 earlier lines were left out')
})

test("a logger that writes to the producer does not feed on its own records' failures", async () => {
  let lines = 0
  const log = () => ++lines && producer.write(malformed)
  const { producer, advance } = setUp({ failureMode: 'drop', logger: { debug: log, info: log, warn: log, error: log } })
  producer.write(malformed)
  await advance(60_000)
  assert.is(lines, 20)
})

test('ping gives the cluster, and rejects with the cause while a leader cannot be reached', async () => {
  const { producer, cluster, network, failureOf, runUntil } = setUp()
  network.refuseDials(2)

  const { clusterId, brokers } = await runUntil(producer.ping({ topics: ['orders'] }))

  assert.equal([clusterId, brokers.map(({ host, port }) => `${host}:${port}`)], ['millrace-embedded', cluster.brokers])
  assert.match((await failureOf(producer.ping({ topics: ['audit'], timeoutMs: 2000 }))).message, 'ECONNREFUSED')
})

test('an async listener or hook that rejects is logged, and does not end the process', async () => {
  const logger = recordingLogger()
  const { producer, runUntil, advance } = setUp({ logger })
  producer.on('batch', async () => assert.unreachable('broken listener'))
  producer.intercept(() => ({ onSettled: async () => assert.unreachable('broken hook') }))

  await runUntil(producer.send(order('')))
  await advance(1)

  assert.equal(logger.lines.error.sort(), [
    'millrace: A listener for the batch event threw: broken listener',
    'millrace: An onSettled hook threw: broken hook',
  ])
})

test.run()
