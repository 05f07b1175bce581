import { Writable } from 'node:stream'
import pino from 'pino'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import winston from 'winston'
import type { Logger } from '../../lib/index.ts'
import { withRig } from '../spool/rig.ts'
import { doomed, order, setUp, setUpWarm, sound, thrownBy } from './support.ts'

function recording() {
  const calls: unknown[][] = []
  const note = (...args: unknown[]) => void calls.push(args)
  return { calls, logger: { debug() {}, info() {}, warn: note, error: note } satisfies Logger }
}

test("a misspelt field is warned of once, and a field of the caller's own never", async () => {
  const { calls, logger } = recording()
  const { producer, runUntil } = setUp({ logger })
  producer.write({ ...order(''), rowId: 1, key: 'k', keyId: 2 } as never)
  for (let n = 0; n < 5000; n++) producer.write(order(''))
  for (let n = 0; n < 1000; n++) producer.write({ ...order(''), ...(n % 2 ? { Key: 'k' } : { header: {} }) })
  await runUntil(producer.flush())

  assert.equal(calls.map(([line]) => /It has (.*)/.exec(line as string)?.[1]).sort(), [
    'Key: did you mean key?',
    'header: did you mean headers?',
  ])
})

test('without a logger, a misspelt field is a process warning', () => {
  const { emitWarning } = process
  const warnings: unknown[] = []
  process.emitWarning = (message) => void warnings.push(message)
  try {
    setUp().producer.write({ ...order(''), timeStamp: 1 } as never)
  } finally {
    process.emitWarning = emitWarning
  }
  assert.match(String(warnings), 'did you mean timestamp?')
})

for (const [record, advice] of [
  [{ topic: 'orders', messages: [{ value: '' }] }, /kafkajs's \{ topic, messages \}/],
  [{ topic: 'orders', Value: '' }, /did you mean value\?/],
  [{ topicName: 'orders', value: '' }, /did you mean topic\?/],
  [[order('')], /give them all to sendAll/],
] as const) {
  test(`a record of another shape is told ${advice}`, () => {
    assert.match(thrownBy(() => setUp({ logger: recording().logger }).producer.write(record as never)).message, advice)
  })
}

test('the spool tells of the same mistakes', () =>
  withRig({}, async (rig) => {
    const { calls, logger } = recording()
    const spool = await rig.open({ logger })
    await spool.append({ topic: 'events', value: '', Key: 'k' } as never)
    const error = thrownBy(() => spool.write({ topic: 'events', messages: [], context: 7 } as never))
    assert.match(`${calls} ${error.message} ${error.context}`, /did you mean key.*kafkajs.* 7$/)
  }))

test("each failed record's error has its own context, which no log shows", async () => {
  const { producer, failureOf } = await setUpWarm()
  const loop: Record<string, unknown> = {}
  loop.self = loop
  const sent = producer.send({ ...doomed(), context: loop })
  for (const record of [doomed('a'), sound('b'), doomed('c')]) producer.write(record)
  const flushed = producer.flush().catch((error) => error)

  const error = await failureOf(sent)

  assert.is(error.context, loop)
  assert.not.match(JSON.stringify(error), 'context')
  const { errors = [] } = await failureOf(flushed.then((thrown) => Promise.reject(thrown)))
  assert.equal(errors.map(({ context }) => context).slice(1), ['a', 'c'])
  assert.is(thrownBy(() => producer.write({ topic: 'orders', value: 1, context: 'd' } as never)).context, 'd')
})

test("sendAll's error still has the context to resume from, and not the failed record's", async () => {
  const { producer, failureOf } = await setUpWarm()
  assert.is((await failureOf(producer.sendAll([sound('a'), doomed('b')]))).context, 'a')
  assert.is((await failureOf(producer.sendAll([doomed('b')]))).context, undefined)
})

test('losing a plaintext broker that has worked suggests neither SASL nor TLS', async () => {
  const { calls, logger } = recording()
  const { producer, cluster, advance, runUntil } = await setUpWarm({ logger }, { brokers: 1, topics: { audit: 1 } })
  producer.on('disconnect', ({ error }) => logger.warn(error?.message))
  for (const api of ['Metadata', 'ApiVersions'] as const) cluster.onNext(api, 'disconnect', { times: 6 })
  cluster.dropConnections()

  producer.write(order('kept'))
  await advance(1000)
  await runUntil(producer.flush())

  assert.match(String(calls), 'Lost the connection')
  assert.not.match(String(calls), /SASL|TLS/i)
})

test("under whenOffline 'fail', the first send after the last broker dies fails at once", async () => {
  const { producer, cluster, failureOf, advance, host, runUntil } = await setUpWarm({ whenOffline: 'fail' })
  const held = cluster.onNext('Produce', 'store-then-hold')
  const inDoubt = producer.send(order('in doubt')).catch((error) => error)
  await runUntil(held.struck)
  for (const id of [1, 2]) cluster.stopBroker(id)
  await advance(5)
  const startMs = host.nowMs()

  const { code, outcome } = await failureOf(producer.send(order('first')))

  assert.equal([code, outcome, (await inDoubt).outcome], ['OFFLINE', 'not-written', 'unknown'])
  assert.ok(host.nowMs() - startMs < 1000)
  for (const id of [1, 2]) cluster.startBroker(id)
  await advance(10_000)
  assert.equal(cluster.values('orders'), ['in doubt'])
})

function jsonLines(lines: Record<string, unknown>[]): Writable {
  return new Writable({ write: (line, _, done) => done(void lines.push(JSON.parse(line))) })
}

for (const [name, make] of Object.entries({
  pino: (stream: Writable) => pino(stream),
  winston: (stream: Writable) => winston.createLogger({ transports: new winston.transports.Stream({ stream }) }),
})) {
  test(`${name} gets a line's topic, partition, broker and code as fields`, async () => {
    const lines: Record<string, unknown>[] = []
    const { producer, cluster, failureOf, advance } = await setUpWarm({ logger: make(jsonLines(lines)) })
    await failureOf(producer.send(doomed()))
    await advance(10)

    const [{ topic, partition, broker, code, kafkaCode, msg, message }] = lines
    assert.equal(
      [topic, partition, broker, code, kafkaCode],
      ['keyed', 0, cluster.brokers[0], 'BROKER_REFUSED', 'INVALID_RECORD'],
    )
    assert.match(String(msg ?? message), /^millrace: A record failed/)
  })
}

test('any other logger gets the line alone, even if its child means something else', async () => {
  const { calls, logger } = recording()
  const { producer, failureOf } = await setUpWarm({
    logger: { ...logger, child: () => assert.unreachable() } as Logger,
  })
  await failureOf(producer.send(doomed()))
  assert.equal(
    calls.map(({ length }) => length),
    [1],
  )
})

test.run()
