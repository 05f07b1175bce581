import kafkajs, { type KafkaConfig } from 'kafkajs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type Cluster, type ClusterOptions, startCluster } from '../../lib/testing/index.ts'

const { CompressionTypes, Kafka, logLevel, Partitioners } = kafkajs
const createPartitioner = Partitioners.DefaultPartitioner
const cleanups: (() => Promise<unknown>)[] = []

test.after.each(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup()
})

async function start(options?: ClusterOptions): Promise<Cluster> {
  const cluster = await startCluster(options)
  cleanups.push(() => cluster.close())
  return cluster
}

function kafkaFor(cluster: Cluster, config: Partial<KafkaConfig> = {}) {
  const retry = { initialRetryTime: 5, maxRetryTime: 50, retries: 20 }
  return new Kafka({
    brokers: cluster.brokers,
    logLevel: logLevel.NOTHING,
    connectionTimeout: 20_000,
    retry,
    ...config,
  })
}

async function connected<Client extends { connect(): Promise<void>; disconnect(): Promise<void> }>(client: Client) {
  cleanups.push(() => client.disconnect())
  await client.connect()
  return client
}

async function rejectionOf(promise: Promise<unknown>): Promise<string> {
  return promise.then(
    () => 'resolved',
    (error: Error) => error.message,
  )
}

for (const profile of ['1.0', '2.8', '3.9', '4.3'] as const) {
  test(`kafkajs's records are stored whole on the ${profile} profile`, async () => {
    const cluster = await start({ brokers: 3, topics: { orders: 3 }, profile, unknownTags: true })
    const producer = await connected(kafkaFor(cluster).producer({ createPartitioner, idempotent: true }))
    const messages = [
      { partition: 1, key: '', value: null, timestamp: '5', headers: { a: ['1', '2'] } },
      { partition: 2, value: 'é', timestamp: '9' },
    ]

    await producer.send({ topic: 'orders', messages, compression: CompressionTypes.GZIP })

    const headers = ['1', '2'].map((value) => ['a', Buffer.from(value)])
    assert.equal(cluster.records('orders'), [
      { partition: 1, offset: 0n, key: Buffer.alloc(0), value: null, headers, timestamp: 5 },
      { partition: 2, offset: 0n, key: null, value: Buffer.from('é'), headers: [], timestamp: 9 },
    ])
    assert.equal(cluster.protocolErrors, [])
  })
}

test('a consumer group reads what was committed, and its offsets are kept', async () => {
  const cluster = await start({ brokers: 2, topics: { orders: 1 } })
  const kafka = kafkaFor(cluster)
  const producer = await connected(kafka.producer({ createPartitioner, transactionalId: 'billing', idempotent: true }))
  for (const end of ['abort', 'commit'] as const) {
    const transaction = await producer.transaction()
    await transaction.send({ topic: 'orders', messages: [{ value: end }] })
    await transaction.sendOffsets({
      consumerGroupId: end,
      topics: [{ topic: 'orders', partitions: [{ partition: 0, offset: '7' }] }],
    })
    await transaction[end]()
  }
  const consumer = await connected(kafka.consumer({ groupId: 'readers', maxWaitTimeInMs: 10 }))
  await consumer.subscribe({ topic: 'orders', fromBeginning: true })
  const values: string[] = []
  const committed = new Promise((resolve) =>
    consumer.on('consumer.commit_offsets', () => values.length > 0 && resolve(null)),
  )

  await consumer.run({ eachMessage: async ({ message }) => void values.push(`${message.value}`) })
  await committed

  assert.equal(values, ['commit'])
  assert.ok(cluster.committedOffsets('readers')[0].offset >= 3n)
  assert.equal([cluster.committedOffsets('abort'), cluster.committedOffsets('commit')[0].offset], [[], 7n])
})

test('a second consumer takes over half of the partitions', async () => {
  const cluster = await start({ topics: { orders: 4 } })
  const join = async () => {
    const consumer = await connected(
      kafkaFor(cluster).consumer({ groupId: 'readers', maxWaitTimeInMs: 10, heartbeatInterval: 10 }),
    )
    await consumer.subscribe({ topic: 'orders' })
    let share: number[] = []
    consumer.on('consumer.group_join', ({ payload }) => {
      share = payload.memberAssignment.orders
    })
    await consumer.run({ eachMessage: async () => {} })
    return share.length
  }

  assert.equal([await join(), await join()], [4, 2])
})

test('an admin client creates a topic with its configuration, and deletes it', async () => {
  const cluster = await start({ autoCreateTopics: false })
  const kafka = kafkaFor(cluster)
  const admin = await connected(kafka.admin())
  const producer = await connected(kafka.producer({ createPartitioner }))
  const configEntries = [{ name: 'max.message.bytes', value: '100' }]
  await admin.createTopics({ topics: [{ topic: 'small', numPartitions: 2, configEntries }] })

  assert.match(
    await rejectionOf(producer.send({ topic: 'small', messages: [{ value: 'x'.repeat(100) }] })),
    /larger than/,
  )
  assert.is((await admin.fetchTopicOffsets('small')).length, 2)
  await admin.deleteTopics({ topics: ['small'] })
  assert.equal(cluster.topics, [])
})

test('a client follows a broker that restarts on another port', async () => {
  const cluster = await start({ brokers: 2, topics: { orders: { leader: 2, replicationFactor: 1 } } })
  const producer = await connected(kafkaFor(cluster).producer({ createPartitioner }))
  await producer.send({ topic: 'orders', messages: [{ value: 'before' }] })

  await cluster.stopBroker(2)
  assert.equal([cluster.leaderOf('orders', 0), cluster.connections(2)], [-1, []])
  await cluster.startBroker(2, { port: 0 })
  await producer.send({ topic: 'orders', messages: [{ value: 'after' }] })

  assert.equal(cluster.values('orders'), ['before', 'after'])
})

for (const mechanism of ['plain', 'scram-sha-256', 'scram-sha-512'] as const) {
  test(`${mechanism} admits the right password only`, async () => {
    const cluster = await start({ sasl: { users: { alice: 'secret' } } })
    const logIn = (password: string) => {
      const sasl = { mechanism, username: 'alice', password } as KafkaConfig['sasl']
      return connected(kafkaFor(cluster, { sasl, retry: { retries: 0 }, authenticationTimeout: 20_000 }).admin())
    }

    await logIn('secret')

    assert.equal(
      cluster.connections().map(({ principal }) => principal),
      ['alice'],
    )
    assert.match(await rejectionOf(logIn('wrong')), /Authentication failed/)
  })
}

test('a token may be verified asynchronously', async () => {
  const cluster = await start({ sasl: { verifyToken: async (principal) => ({ principal }) } })

  await connected(
    kafkaFor(cluster, {
      sasl: { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: 'abc' }) },
    }).admin(),
  )

  assert.is(cluster.connections()[0].principal, 'abc')
})

test('a port that is taken is named, and a closed cluster stays closed', async () => {
  const cluster = await start()
  const port = Number(cluster.brokers[0].split(':')[1])
  assert.match(await rejectionOf(start({ port })), `cannot listen on 127.0.0.1:${port}`)

  await cluster.close()

  assert.match(await rejectionOf(cluster.startBroker(1)), 'closed')
})

const BAD_OPTIONS: [unknown, RegExp][] = [
  [null, /options must be an object/],
  [{ broker: 3 }, /Did you mean brokers/],
  [{ brokers: '3' }, /brokers must be a whole number from 1 to 100, not "3"/],
  [{ topics: ['orders'] }, /topics must be an object, not an array/],
  [{ topics: { orders: 0 } }, /topics.orders must be a whole number/],
  [{ topics: { 'a b': 1 } }, /Topic "a b" needs a name/],
  [{ topics: { orders: { replicationFactor: 2 } } }, /replication factor from 1 to 1/],
  [{ profile: 2.8 }, /profile must be one of "1.0"/],
  [{ versions: { Produce: [5, 3] } }, /versions.Produce must be/],
  [{ sasl: {} }, /sasl needs users/],
]
test('a bad option is named', async () => {
  for (const [options, message] of BAD_OPTIONS)
    assert.match(await rejectionOf(start(options as ClusterOptions)), message)
})

test('a bad argument to a control is named', async () => {
  const cluster = await start({ topics: { orders: 1 } })

  assert.throws(() => cluster.stopBroker(0), /broker id must be a whole number from 1 to 1/)
  assert.throws(() => cluster.moveLeader('order', 0, 1), /no topic "order"/)
  assert.throws(() => cluster.moveLeader('orders', 1, 1), /partition of orders must be/)
  assert.throws(() => cluster.onNext('produce' as 'Produce', 'silence'), /"Produce"/)
  assert.throws(() => cluster.onNext('Produce', { error: 'NOPE' as 'NONE' }), /fault.error must be/)
  assert.match(await rejectionOf(cluster.startBroker(1)), 'Broker 1 is running')
})

test.run()
