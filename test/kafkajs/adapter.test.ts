// What the comparison with kafkajs on real Kafka cannot show: faults, and the places where the two differ.
import { connect as connectTcp, type Socket } from 'node:net'
import type * as KafkaJs from 'kafkajs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Producer, ProducerError } from '../../lib/index.ts'
import type { MillraceConfig } from '../../lib/kafkajs/index.ts'
import type { ClusterOptions } from '../../lib/testing/index.ts'
import { cleanUp, openCluster } from '../security/support.ts'
import { connected, kafkajs, millrace, newProducer, plainProvider, rejection } from './support.ts'

const { CompressionTypes, logLevel } = millrace
const topic = 'orders'
const PAID = { topic, messages: [{ value: 'paid' }] }
const HASTY = { retries: 1, initialRetryTime: 1 }
const TRANSACTIONAL = { transactionalId: 'billing' }

type Config = KafkaJs.ProducerConfig & { millrace?: MillraceConfig }

async function open(config: Config = {}, client: Partial<KafkaJs.KafkaConfig> = {}, options: ClusterOptions = {}) {
  const cluster = await openCluster(options)
  return { cluster, producer: await connected(millrace, { brokers: [...cluster.brokers], ...client }, config) }
}

function recordingLog(level: KafkaJs.logLevel) {
  const entries: KafkaJs.LogEntry[] = []
  return { entries, logLevel: level, logCreator: () => (entry: KafkaJs.LogEntry) => void entries.push(entry) }
}

const codecOf = ({ bytes }: { bytes: Buffer }): number => bytes.readInt16BE(21) & 7

test.after.each(cleanUp)

test('concurrent single-message sends share batches, and are stored in call order', async () => {
  const { cluster, producer } = await open()
  const values = Array.from({ length: 1000 }, (_, index) => String(index))
  const results = await Promise.all(values.map((value) => producer.send({ topic, messages: [{ value }] })))
  assert.equal([cluster.values(topic), results.map(([{ baseOffset }]) => baseOffset)], [values, values])
  assert.ok(cluster.requestCount('Produce') <= 10, `${cluster.requestCount('Produce')} requests`)
})

test('a call that waits for a new topic is not overtaken on a known one, even behind a call that fails', async () => {
  const { cluster, producer } = await open({}, {}, { topics: { orders: 1, audit: 1 } })
  const both = (other: string, value: string) =>
    producer.sendBatch({ topicMessages: [other, topic].map((name) => ({ topic: name, messages: [{ value }] })) })
  await producer.send(PAID)
  const messages = [{ value: 'third' }]
  const calls = [both('audit', 'second'), rejection(both('no spaces', 'never')), producer.send({ topic, messages })]
  messages.length = 0
  await Promise.all(calls)
  assert.equal(cluster.values(topic), ['paid', 'second', 'third'])
})

test("each call's codec is used, with no codec registered or in spite of one", async () => {
  const { cluster, producer } = await open()
  const { Snappy, LZ4, GZIP, None } = CompressionTypes
  millrace.CompressionCodecs[Snappy] = () => assert.unreachable('it was called')
  for (const compression of [Snappy, LZ4, GZIP, None, undefined]) {
    await producer.send({ topic, compression, messages: [{ value: 'paid'.repeat(100) }] })
  }
  assert.equal(cluster.batches(topic).map(codecOf), [2, 3, 1, 0, 0])
})

test('one bad message, or a partitioner that fails, keeps the whole call from being sent', async () => {
  const createPartitioner: KafkaJs.ICustomPartitioner = () => (args) => JSON.parse(String(args.message.key ?? 0))
  const { cluster, producer } = await open({ createPartitioner })
  const faults = [{ value: 7 }, { key: 0 }, { headers: { a: ['b', 1] } }, { timestamp: 'today' }]
  for (const fault of [...faults, { key: '{' }, { key: 'null' }, { key: '0.5' }]) {
    const messages = [{ value: 'paid' }, { value: 'private', ...fault } as KafkaJs.Message]
    const error = await rejection(producer.send({ topic, messages }))
    assert.is(error.name, 'KafkaJSNonRetriableError')
    assert.not.match(error.message, 'private')
  }
  await producer.send(PAID)
  assert.equal(cluster.values(topic), ['paid'])
})

test('a partition that does not exist is an error', async () => {
  const { producer } = await open({}, { retry: HASTY })
  const error = await rejection(producer.send({ topic, messages: [{ value: 'paid', partition: 5 }] }))
  assert.equal([error.name, error.type], ['KafkaJSProtocolError', 'UNKNOWN_TOPIC_OR_PARTITION'])
})

test("a refusal that lasts exhausts the retries, under kafkajs's name for it and with the outcome", async () => {
  const { cluster, producer } = await open({ millrace: { deliveryTimeoutMs: 3000 } })
  await producer.send(PAID)
  cluster.onNext('Produce', { error: 'NOT_LEADER_OR_FOLLOWER' }, { times: 1000 })
  const error = await rejection(producer.send(PAID))
  const cause = error.cause as KafkaJs.KafkaJSProtocolError
  assert.equal([error.name, cause.type, cause.code], ['KafkaJSNumberOfRetriesExceeded', 'NOT_LEADER_FOR_PARTITION', 6])
  assert.is((cause.cause as ProducerError).code, 'DELIVERY_TIMEOUT')
})

test('an idempotent producer whose acknowledgement is lost stores the message once', async () => {
  const { cluster, producer } = await open({ idempotent: true })
  cluster.onNext('Produce', 'store-then-disconnect')
  await producer.send(PAID)
  assert.equal([cluster.requestCount('Produce'), cluster.values(topic)], [2, ['paid']])
})

test('a silent broker is reported as a request timeout, and the message is retried', async () => {
  const { cluster, producer } = await open({}, { requestTimeout: 1500, retry: { retries: 10 } })
  const names: string[] = []
  producer.on(producer.events.REQUEST_TIMEOUT, ({ payload }) => names.push(payload.apiName))
  cluster.onNext('Produce', 'silence')
  await producer.send(PAID)
  assert.ok(names.includes('Produce'))
})

test('connect retries until the cluster is up, and can be called again after it has failed', async () => {
  const cluster = await openCluster()
  await cluster.stopBroker(1)
  const hasty = newProducer(millrace, { brokers: [...cluster.brokers], retry: HASTY })
  const patient = newProducer(millrace, { brokers: [...cluster.brokers], retry: { retries: 500, maxRetryTime: 50 } })
  const connecting = patient.connect()
  await rejection(hasty.connect())
  await cluster.startBroker(1)
  await Promise.all([connecting, hasty.connect(), hasty.connect()])
  await Promise.all([hasty.send(PAID), patient.send(PAID)])
  assert.is(cluster.values(topic).length, 2)
})

test('disconnect ends a connect that is still trying, however soon it follows', async () => {
  const cluster = await openCluster()
  await cluster.stopBroker(1)
  let offline = (): void => {}
  const onProducer = (made: Producer) => made.on('offline', () => offline())
  const client = { brokers: [...cluster.brokers], retry: { retries: Number.POSITIVE_INFINITY } }
  const producer = newProducer(millrace, client, { millrace: { onProducer } })
  await Promise.all([rejection(producer.connect()), producer.disconnect()])
  const failed = rejection(producer.connect())
  await new Promise<void>((resolve) => {
    offline = resolve
  })
  await Promise.all([failed, producer.disconnect()])
  assert.is((await rejection(producer.send(PAID))).message, 'The producer is disconnected')
})

test('disconnect delivers what was sent before it, even to a topic that it has yet to look up', async () => {
  const { cluster, producer } = await open()
  await Promise.all([producer.send(PAID), producer.disconnect()])
  assert.equal(cluster.values(topic), ['paid'])
})

test('disconnect gives up on an unreachable cluster after requestTimeout, and the sends reject', async () => {
  const { cluster, producer } = await open({ retry: { retries: Number.MAX_SAFE_INTEGER } }, { requestTimeout: 1500 })
  await producer.send(PAID)
  await cluster.stopBroker(1)
  const sends = [producer.send(PAID), producer.send({ ...PAID, topic: 'audit' })].map(rejection)
  await producer.disconnect()
  for (const error of await Promise.all(sends)) assert.instance(error, millrace.KafkaJSError)
})

test('a commit includes sends that were not awaited', async () => {
  const { cluster, producer } = await open(TRANSACTIONAL)
  const transaction = await producer.transaction()
  await Promise.all([transaction.send(PAID), transaction.commit()])
  assert.equal(cluster.values(topic), ['paid'])
})

for (const [name, call] of Object.entries({
  'is refused by the broker': { topic, messages: [{ value: Buffer.alloc(2_000_000) }] },
  'is invalid': { topic, messages: [{} as KafkaJs.Message] },
  'fails to find its topic': { ...PAID, topic: 'denied' },
})) {
  test(`if a send ${name}, the commit rejects, abort resolves and the next transaction works`, async () => {
    const { cluster, producer } = await open(TRANSACTIONAL)
    cluster.deny('topic', 'denied')
    const transaction = await producer.transaction()
    await transaction.send({ topic, messages: [{ value: 'half' }] })
    await Promise.all([transaction.send(call), transaction.commit()].map(rejection))
    await transaction.abort()
    const next = await producer.transaction()
    await next.send(PAID)
    await next.commit()
    assert.equal(cluster.values(topic), ['paid'])
  })
}

for (const [name, topics] of [
  ['has no topics', undefined],
  ['has no partitions', [{ topic }]],
  ['names no partition', [{ topic, partitions: [{ partition: null, offset: '1' }] }]],
  ['has no offset', [{ topic, partitions: [{ partition: 0 }] }]],
] as const) {
  test(`if a sendOffsets ${name}, the commit rejects and no message becomes visible`, async () => {
    const { cluster, producer } = await open(TRANSACTIONAL)
    const transaction = await producer.transaction()
    await transaction.send(PAID)
    const offsets = { consumerGroupId: 'billing', topics } as never
    await Promise.all([transaction.sendOffsets(offsets), transaction.commit()].map(rejection))
    await transaction.abort()
    assert.equal(cluster.values(topic), [])
  })
}

test("a transaction takes its codec from the millrace option, and otherwise warns once of a call's", async () => {
  for (const compression of [undefined, 'gzip'] as const) {
    const { entries, ...logging } = recordingLog(logLevel.WARN)
    const { cluster, producer } = await open({ ...TRANSACTIONAL, millrace: { compression } }, logging)
    const transaction = await producer.transaction()
    const call = { topic, compression: CompressionTypes.GZIP, messages: [{ value: 'paid'.repeat(100) }] }
    await transaction.send(call)
    await transaction.send(call)
    const warnings = entries.filter(({ log }) => /millrace: \{ compression: 'gzip'/.test(log.message))
    assert.equal([codecOf(cluster.batches(topic)[0]), warnings.length], compression ? [1, 0] : [0, 1])
  }
})

test('the aws mechanism and OAuth extensions reach the broker as kafkajs sends them', async () => {
  const seen: string[] = []
  const note = () => (message: Buffer) => {
    seen.push(message.toString())
    return { principal: 'app' }
  }
  const cluster = await openCluster({ profile: '3.9', sasl: { custom: { AWS: note, OAUTHBEARER: note } } })
  const logins: KafkaJs.SASLOptions[] = [
    { mechanism: 'aws', authorizationIdentity: 'id', accessKeyId: 'MADE_UP', secretAccessKey: 'made-up' },
    { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: 'token', extensions: { pool: 'a' } }) },
  ]
  for (const sasl of logins) {
    for (const library of [kafkajs, millrace])
      await connected(library, { brokers: [...cluster.brokers], sasl: { ...sasl } })
    assert.ok(seen.length >= 2)
    assert.is(new Set(seen.splice(0)).size, 1)
  }
})

test('a login that lacks a part, and a provider that is refused or omits the length, are named', async () => {
  const { brokers } = await openCluster({ sasl: { users: { alice: 'secret' } } })
  const unframed: KafkaJs.Mechanism['authenticationProvider'] = ({ saslAuthenticate }) => ({
    authenticate: () => saslAuthenticate({ request: { encode: () => Buffer.from('\0alice\0secret') } }),
  })
  const cases: [object, RegExp][] = [
    [{ mechanism: 'plain', username: 'alice' }, /Set sasl\.password/],
    [{ mechanism: 'gssapi' }, /Set sasl\.authenticationProvider/],
    [plainProvider('alice', 'wrong'), /refused the login/],
    [{ mechanism: 'plain', authenticationProvider: unframed }, /starts with the length/],
  ]
  for (const [sasl, message] of cases) {
    const error = await rejection(connected(millrace, { brokers: [...brokers], sasl: sasl as never }))
    assert.is(error.name, 'KafkaJSSASLAuthenticationError')
    assert.match(error.message, message)
  }
})

test("a factory's socket that is never reported as connected is destroyed", async () => {
  const { brokers } = await openCluster()
  const closed: Promise<unknown>[] = []
  const socketFactory: KafkaJs.ISocketFactory = ({ host, port }): Socket => {
    const socket = connectTcp(port, host)
    closed.push(new Promise((resolve) => socket.on('close', resolve)))
    return socket
  }
  const limits = { connectionTimeout: 20, authenticationTimeout: 20, retry: { retries: 0 } }
  const error = await rejection(connected(millrace, { brokers: [...brokers], socketFactory, ...limits }))
  assert.is(error.cause?.name, 'KafkaJSConnectionError')
  assert.ok((await Promise.all(closed)).length > 0)
})

test("a listener's failure is logged and fails nothing", async () => {
  const { entries, ...logging } = recordingLog(logLevel.ERROR)
  const { producer } = await open({}, logging)
  producer.on(producer.events.DISCONNECT, () => assert.unreachable('the listener is broken'))
  await producer.disconnect()
  assert.match(entries[0].log.message, 'the listener is broken')
})

test('the logger gives the same entries and console lines as kafkajs', () => {
  const [theirs, ours] = [kafkajs, millrace].map(({ Kafka }) => {
    const { entries, logCreator } = recordingLog(logLevel.INFO)
    const printed: string[] = []
    const saved = { ...console }
    for (const method of ['error', 'warn', 'info', 'log'] as const)
      console[method] = (line) => printed.push(method + line)
    try {
      for (const logging of [{ logCreator }, {}]) {
        const root = new Kafka({ brokers: [], ...logging }).logger()
        const loggers = [root, root.namespace('billing'), root.namespace('loud', logLevel.DEBUG)]
        for (const level of [logLevel.INFO, logLevel.ERROR]) {
          for (const logger of loggers)
            for (const at of ['error', 'warn', 'info', 'debug'] as const) logger[at](at, { level })
          root.setLogLevel(logLevel.ERROR)
        }
      }
    } finally {
      Object.assign(console, saved)
    }
    return JSON.stringify([entries, printed]).replace(/\d{4}-[\d\-:.T]+Z/g, 'then')
  })
  assert.match(ours, '[billing] warn')
  assert.is(ours, theirs)
})

test("the constants equal kafkajs's, and each error class has its name and parent", () => {
  const { default: all } = millrace as unknown as { default: Record<string, new (...args: unknown[]) => Error> }
  assert.equal([all.logLevel, all.CompressionTypes], [kafkajs.logLevel, kafkajs.CompressionTypes])
  const names = Object.keys(all).filter((name) => name.startsWith('KafkaJS'))
  assert.is(names.length, 18)
  const describe = (library: typeof all, name: string) => {
    const error = new library[name](new Error('failed'), {}) as KafkaJs.KafkaJSError
    return [error.name, error.retriable, names.filter((other) => error instanceof library[other])]
  }
  for (const name of names) assert.equal(describe(all, name), describe(kafkajs as never, name))
})

test.run()
