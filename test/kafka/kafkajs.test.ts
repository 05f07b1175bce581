// Each program runs through kafkajs and through millrace/kafkajs, on topics of its own. What it returns, and what
// Java's consumer then reads, must be the same.
import { connect as connectTcp } from 'node:net'
import type * as KafkaJs from 'kafkajs'
import * as assert from 'uvu/assert'
import {
  connected,
  kafkajs,
  type Library,
  millrace,
  newProducer,
  plainProvider,
  rejection,
} from '../kafkajs/support.ts'
import { cleanUp } from '../security/support.ts'
import {
  freePort,
  type KafkaCluster,
  kafkaAtLeast,
  needs,
  readWithJava,
  SECURE,
  sharedKafka,
  startKafka,
  type TopicOptions,
  uniqueName,
  unsignedToken,
} from '../support/kafka/index.ts'

const test = needs('kafka', 'java', 'openssl')
const timestamp = String(Date.now())
/** For a coordinator that is still creating its topic, on a busy machine. */
const PATIENT = { retries: 100, initialRetryTime: 100, maxRetryTime: 500 }
const HASTY = { retries: 1, initialRetryTime: 10 }

interface Run {
  library: Library
  brokers: string[]
  topic: string
  other: string
  open(config?: KafkaJs.ProducerConfig, client?: Partial<KafkaJs.KafkaConfig>): Promise<KafkaJs.Producer>
}

/** What a program can tell of an error, other than its wording. */
async function kindOfFailure(library: Library, call: Promise<unknown>) {
  const error = await rejection(call)
  const { name, retriable, type, code } = error
  const parents = (['KafkaJSError', 'KafkaJSNonRetriableError'] as const).filter(
    (each) => error instanceof library[each],
  )
  // Millrace's own error is one more link at the end of the chain.
  const cause = error.cause instanceof library.KafkaJSProtocolError ? error.cause.type : undefined
  return { name, retriable, type, code, parents, cause }
}

async function withAdmin(brokers: string[], task: (admin: KafkaJs.Admin) => Promise<unknown>): Promise<void> {
  const admin = new kafkajs.Kafka({ brokers, logLevel: 0, connectionTimeout: 20_000, retry: PATIENT }).admin()
  await admin.connect()
  await task(admin).finally(() => admin.disconnect())
}

/** kafkajs lists a call's results in whichever order the brokers answer. */
function byPartition(_name: string, value: unknown): unknown {
  return Array.isArray(value) && value[0]?.topicName ? value.toSorted((a, b) => a.partition - b.partition) : value
}

/** `stored` is how many records the first topic must hold, so that two empty results cannot agree unnoticed. */
function same(name: string, stored: number, program: (run: Run) => Promise<unknown>, options: TopicOptions = {}): void {
  test(name, async () => {
    const { brokers, createTopic } = await sharedKafka()
    const outcomeWith = async (library: Library) => {
      const [topic, other] = await Promise.all([createTopic(options), createTopic(options)])
      // kafkajs stores a call's messages twice if one of its partitions is not ready. A read waits for them all.
      await Promise.all([topic, other].map((name) => readWithJava(brokers, name)))
      const open: Run['open'] = (config, client) => connected(library, { brokers, retry: PATIENT, ...client }, config)
      const returned = JSON.stringify((await program({ library, brokers, topic, other, open })) ?? null, byPartition)
      await cleanUp()
      const records = await settledRecords(brokers, topic, stored)
      return { returned: JSON.parse(returned.replaceAll(topic, 'first').replaceAll(other, 'other')), records }
    }
    let expected = await outcomeWith(kafkajs)
    // kafkajs is not idempotent, and on a busy machine now and then stores a message twice. Millrace gets no second try.
    if (expected.records.length > stored) expected = await outcomeWith(kafkajs)
    assert.is(expected.records.length, stored)
    assert.equal(await outcomeWith(millrace), expected)
  })
}

/** Records without acks, and a transaction's markers, land a moment after the call. Times of the clock count as equal. */
async function settledRecords(brokers: string[], topic: string, count: number) {
  const endMs = Date.now() + 30_000
  for (;;) {
    const records = await readWithJava(brokers, topic, { readCommitted: true })
    if (records.length < count && Date.now() < endMs) continue
    return records.map((record) => JSON.stringify({ ...record, timestamp: Math.min(record.timestamp, +timestamp + 1) }))
  }
}

const keyed = (count: number): KafkaJs.Message[] =>
  Array.from({ length: count }, (_, index) => ({ key: `clé-${index ** 3}`, value: `value ${index} `.repeat(5) }))

function registerSending(): void {
  same('strings, bytes, nulls, empties, headers and timestamps are stored alike', 5, async ({ open, topic }) => {
    const headers = { text: 'é', bytes: Buffer.from([0, 255]), repeated: ['a', Buffer.from('b')], empty: '' }
    const messages = [
      { value: 'paid', timestamp },
      { key: Buffer.from([1, 2]), value: Buffer.from([255, 0]), headers, timestamp: String(+timestamp - 5) },
      { key: 'gone', value: null },
      { key: '', value: '', headers: {} },
      { key: null, value: '😀', timestamp: (+timestamp - 9) as never },
    ]
    const producer = await open()
    return [await producer.send({ topic, messages }), await producer.send({ topic, messages: [] })]
  })

  for (const name of [undefined, 'LegacyPartitioner', 'JavaCompatiblePartitioner'] as const) {
    same(
      `keys and chosen partitions land alike with ${name ?? 'no partitioner named'}`,
      202,
      async ({ open, topic, library }) => {
        const producer = await open({ createPartitioner: name && library.Partitioners[name] })
        const chosen = [3, 0].map((partition) => ({ key: 'k', value: 'chosen', partition }))
        return [await producer.send({ topic, messages: keyed(200) }), await producer.send({ topic, messages: chosen })]
      },
      { partitions: 7 },
    )
  }

  same(
    'keyless messages take the partitions in turn',
    12,
    async ({ open, topic }) => {
      const producer = await open()
      for (let index = 0; index < 4; index++) await producer.send({ topic, messages: [{ value: 'job' }] })
      return producer.send({ topic, messages: Array(8).fill({ value: 'job' }) })
    },
    { partitions: 4 },
  )

  same(
    "a custom partitioner sees the caller's message and the partitions, and has the last word",
    2,
    async ({ open, topic }) => {
      const seen: unknown[] = []
      const createPartitioner: KafkaJs.ICustomPartitioner = () => (args) => {
        seen.push({
          ...args,
          partitionMetadata: args.partitionMetadata.toSorted((a, b) => a.partitionId - b.partitionId),
        })
        return Number(args.message.headers?.shard)
      }
      const messages = ['2', '1'].map((shard) => ({ value: 'paid', partition: 0, headers: { shard } }))
      return [await (await open({ createPartitioner })).send({ topic, messages }), seen]
    },
    { partitions: 3 },
  )

  same('sendBatch merges the entries of a topic and allows empty lists', 3, async ({ open, topic, other }) => {
    const producer = await open({ idempotent: true })
    const [one, ...rest] = keyed(3)
    const topicMessages = [
      { topic, messages: [one] },
      { topic: other, messages: [one] },
      { topic, messages: [] },
      { topic, messages: rest },
    ]
    const results = await producer.sendBatch({ topicMessages })
    const byTopic = [topic, other].map((name) => results.filter(({ topicName }) => topicName === name))
    return [byTopic, await producer.sendBatch({}), producer.isIdempotent()]
  })

  same('acks, timeout and compression may change with each call', 80, async ({ open, topic, library }) => {
    const producer = await open()
    const { GZIP, None } = library.CompressionTypes
    const results = []
    for (const call of [
      { compression: GZIP },
      { acks: 1, timeout: 20_000 },
      { acks: -1, compression: None },
      { acks: 0 },
    ]) {
      results.push(await producer.send({ topic, messages: keyed(20), ...call }))
    }
    return results
  })

  same('concurrent sends each get their own offset', 300, async ({ open, topic }) => {
    const producer = await open({ idempotent: true })
    const results = await Promise.all(Array.from({ length: 300 }, () => producer.send({ topic, messages: keyed(1) })))
    return results.map(([{ baseOffset }]) => Number(baseOffset)).sort((a, b) => a - b)
  })

  same(
    'a topic that stamps its own time reports it',
    1,
    async ({ open, topic }) => {
      const [{ logAppendTime }] = await (await open()).send({ topic, messages: [{ value: 'paid', timestamp: '5' }] })
      return [typeof logAppendTime, Number(logAppendTime) > +timestamp]
    },
    { configs: { 'message.timestamp.type': 'LogAppendTime' } },
  )

  same('a brokers function and a socket factory are used', 1, async ({ open, topic, brokers }) => {
    const given = new Set<string>()
    const socketFactory: KafkaJs.ISocketFactory = ({ host, port, ssl, onConnect }) => {
      given.add(`${host}:${port} ${Boolean(ssl)}`)
      return connectTcp({ host, port }, onConnect)
    }
    const producer = await open({}, { brokers: async () => brokers, socketFactory })
    return [await producer.send({ topic, messages: keyed(1) }), [...given].sort()]
  })

  same('events have the same names and fields, and a producer can connect again', 2, async (run) => {
    const producer = newProducer(run.library, { brokers: run.brokers, clientId: 'billing' })
    const seen: unknown[] = []
    const note = ({ id, type, timestamp, payload }: KafkaJs.InstrumentationEvent<object | null>) =>
      seen.push([typeof id, type, typeof timestamp, payload && Object.keys(payload).sort()])
    const { CONNECT, DISCONNECT, REQUEST } = producer.events
    const remove = producer.on(CONNECT, note)
    producer.on(DISCONNECT, note)
    producer.on(REQUEST, (event) => {
      const { apiName, apiKey, clientId } = event.payload
      if (apiName === 'Produce') seen.push(note(event), apiKey, clientId)
    })
    for (let round = 0; round < 2; round++) {
      await producer.connect()
      await producer.send({ topic: run.topic, messages: keyed(1) })
      await producer.disconnect()
      remove()
    }
    return [seen, producer.events]
  })
}

function registerFailures(): void {
  same('calls that are wrong fail alike, in the same words, and store nothing', 0, async (run) => {
    const { library, brokers, topic, open } = run
    const [producer, idempotent, idle] = [
      await open(),
      await open({ idempotent: true }),
      newProducer(library, { brokers }),
    ]
    const messages = keyed(1)
    const calls = [
      () => idle.send({ topic, messages }),
      () => producer.send({ topic: '', messages }),
      () => producer.send({ topic } as never),
      () => producer.send({ topic, messages: [...messages, { key: 'k' } as never] }),
      () => idempotent.send({ topic, messages, acks: 1 }),
      () => producer.transaction(),
      async () => producer.on('consumer.crash' as never, () => {}),
      async () => newProducer(library, { brokers }, { idempotent: true, retry: { retries: 0 } }),
      () => Promise.all([idempotent.disconnect(), idempotent.send({ topic, messages })]),
    ]
    const failures = []
    for (const call of calls) {
      const failed = call()
      failures.push([await kindOfFailure(library, failed), (await rejection(failed)).message.split(':')[0]])
    }
    return failures
  })

  same(
    "the broker's refusals have the same class, type and code",
    0,
    async ({ library, topic, open }) => {
      const producer = await open({ allowAutoTopicCreation: false }, { retry: HASTY })
      const calls = [
        { topic, messages: [{ key: 'k', value: Buffer.alloc(5000) }] },
        { topic, messages: [{ value: 'no key' }] },
        { topic, messages: keyed(1), acks: 2 },
        { topic: uniqueName('missing'), messages: keyed(1) },
        { topic: 'no spaces', messages: keyed(1) },
      ]
      const failures = []
      for (const call of calls) failures.push(await kindOfFailure(library, producer.send(call)))
      return failures
    },
    { configs: { 'max.message.bytes': 2000, 'cleanup.policy': 'compact' } },
  )

  same('a cluster that is not there exhausts the retries of connect', 0, async ({ library, open }) => {
    const failed = open({}, { brokers: [`127.0.0.1:${await freePort()}`], retry: HASTY })
    const { retryCount, cause } = (await rejection(failed)) as unknown as KafkaJs.KafkaJSNumberOfRetriesExceeded
    return [await kindOfFailure(library, failed), retryCount, await kindOfFailure(library, Promise.reject(cause))]
  })
}

function registerTransactions(): void {
  same('a commit shows, an abort does not, and the producer also sends outside them', 5, async (run) => {
    const { library, open, topic } = run
    const producer = await open({ transactionalId: uniqueName('billing'), idempotent: true })
    const seen: unknown[] = [await producer.send({ topic, messages: [{ value: 'outside' }] })]
    for (const end of ['commit', 'abort', 'commit'] as const) {
      const transaction = await producer.transaction()
      await transaction.sendBatch({ topicMessages: [{ topic, messages: keyed(2) }] })
      seen.push(transaction.isActive(), (await rejection(producer.transaction())).message)
      await transaction[end]()
      const late = [transaction.send({ topic, messages: keyed(1) }), transaction.commit(), transaction.abort()]
      const errors = await Promise.all(late.map(rejection))
      seen.push(
        transaction.isActive(),
        errors.map(({ message }) => message),
        await kindOfFailure(library, late[0]),
      )
    }
    return seen
  })

  same("a transaction's offsets are committed with it", 1, async ({ open, topic, brokers }) => {
    const groupId = uniqueName('group')
    const transaction = await (await open({ transactionalId: groupId, idempotent: true })).transaction()
    await transaction.send({ topic, messages: keyed(1) })
    await transaction.sendOffsets({
      consumerGroupId: groupId,
      topics: [{ topic, partitions: [{ partition: 0, offset: '18' }] }],
    })
    await transaction.commit()
    await withAdmin(brokers, async (admin) => {
      for (const endMs = Date.now() + 30_000; Date.now() < endMs; ) {
        const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [topic] })
        if (partitions[0].offset !== '-1') return assert.is(partitions[0].offset, '18')
      }
      return assert.unreachable('the offset was not committed')
    })
  })

  same('a successor fences a producer, whose commit fails', 1, async ({ library, open, topic }) => {
    const config = { transactionalId: uniqueName('billing'), idempotent: true }
    const zombie = await (await open(config)).transaction()
    await zombie.send({ topic, messages: [{ value: 'stale' }] })
    const successor = await (await open(config)).transaction()
    await successor.send({ topic, messages: [{ value: 'fresh' }] })
    await successor.commit()
    return kindOfFailure(library, zombie.commit())
  })
}

function registerLogins(): void {
  let kafka: KafkaCluster | undefined
  test.after(() => kafka?.stop())

  test('each way to log in works alike, and a wrong password and a denied topic fail alike', async () => {
    kafka = await startKafka({ secure: true, properties: { 'connections.max.reauth.ms': 0 } })
    const { ca, cert, key } = kafka.certificates
    const topic = await kafka.createTopic()
    const secured = { brokers: kafka.listener('SASL_SSL'), ssl: { ca: [ca] } }
    const outcomes = []
    for (const library of [kafkajs, millrace]) {
      const replies: unknown[] = []
      const clients: KafkaJs.KafkaConfig[] = [
        { brokers: kafka.listener('SSL'), ssl: { ca, cert, key } },
        { ...secured, sasl: { mechanism: 'PLAIN' as 'plain', ...SECURE.user } },
        { ...secured, sasl: { mechanism: 'plain', ...SECURE.user, authorizationIdentity: 'alice' } as never },
        { ...secured, sasl: { mechanism: 'scram-sha-256', ...SECURE.user } },
        { ...secured, sasl: { mechanism: 'scram-sha-512', ...SECURE.user } },
        {
          ...secured,
          sasl: { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: unsignedToken('app') }) },
        },
        { ...secured, sasl: plainProvider(SECURE.user.username, SECURE.user.password, replies) },
      ]
      for (const client of clients) await (await connected(library, client)).send({ topic, messages: keyed(1) })
      const wrong = connected(library, { ...secured, sasl: { mechanism: 'plain', username: 'alice', password: 'no' } })
      const refusal = await kindOfFailure(library, wrong)
      const denied = (await connected(library, clients[3])).send({ topic: SECURE.deniedTopic, messages: keyed(1) })
      outcomes.push([refusal, await kindOfFailure(library, denied), [...new Set(replies)]])
      await cleanUp()
    }
    assert.equal(outcomes[1], outcomes[0])
    assert.is((await readWithJava(kafka.brokers, topic)).length, 14)
  })
}

test.after.each(cleanUp)
if (kafkaAtLeast('2.8')) {
  registerSending()
  registerFailures()
  registerTransactions()
}
if (kafkaAtLeast('3.9')) registerLogins()
test.run()
