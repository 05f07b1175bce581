import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { PRODUCE } from '../../protocol/api/produce.ts'
import { decodeResponse } from '../../protocol/frame.ts'
import { batchOf, connect, decodeReply, nameOf, numbered, produceBody, RawClient, requestFrame } from './raw-client.ts'

const produce = (client: RawClient, value: string) => client.send('Produce', 5, produceBody(batchOf([value])))
const describe = (client: RawClient, name = 'orders') =>
  client.ask('Metadata', 9, { topics: [{ name }], allowAutoCreation: true }).topics[0]

const DROPS = {
  disconnect: ['closed', []],
  'store-then-disconnect': ['closed', ['a']],
  silence: ['open', []],
  'store-then-silence': ['open', ['a']],
}
for (const [fault, expected] of Object.entries(DROPS)) {
  test(`${fault} answers neither its request nor the next`, () => {
    const { client, cluster } = connect()
    cluster.onNext('Produce', fault as keyof typeof DROPS)
    produce(client, 'a')
    produce(client, 'b')

    assert.equal([client.state, cluster.values('orders')], expected)
    assert.equal(client.replies, [])
  })
}

test('an injected error strikes as often as asked, and stores if asked', () => {
  const { client, cluster } = connect()
  const planned = cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { times: 2 })
  cluster.onNext('Produce', { error: 'REQUEST_TIMED_OUT', store: true })

  const errors = ['a', 'b', 'c', 'd'].map((value) => client.produce(batchOf([value])).error)

  assert.equal(errors, ['NOT_ENOUGH_REPLICAS', 'NOT_ENOUGH_REPLICAS', 'REQUEST_TIMED_OUT', 'NONE'])
  assert.equal([planned.count, cluster.values('orders')], [2, ['c', 'd']])
})

test('an error for one partition waits for that partition and spares the others', () => {
  const { client, cluster } = connect({ topics: { orders: 2 } })
  cluster.onNext('Produce', { error: 'INVALID_RECORD', partition: 1 })
  client.produce(batchOf(['first']))
  const partitions = [0, 1].map((partition) => ({ partition, records: batchOf([`p${partition}`]) }))

  client.send('Produce', 5, { acks: -1, topics: [{ name: 'orders', partitions }] })

  assert.equal(cluster.values('orders'), ['first', 'p0'])
})

test('a held request takes effect on release, after its connection died and its retry was stored', () => {
  const { client, cluster } = connect()
  const held = cluster.onNext('Produce', 'hold')
  produce(client, 'late')
  client.connection.peerClosed()
  produce(new RawClient(cluster), 'retry')

  held.release()

  assert.equal([cluster.values('orders'), client.replies], [['retry', 'late'], []])
})

test('a connection handles one request at a time', async () => {
  const { client, cluster, advance } = connect()
  cluster.onNext('Produce', { delayMs: 100 })
  produce(client, 'a')
  produce(client, 'b')
  await advance(99)
  assert.is(cluster.requestCount('Produce'), 1)

  await advance(1)

  assert.equal(cluster.values('orders'), ['a', 'b'])
})

test('a throttled request is answered at once, and the next one waits', async () => {
  const { client, cluster, advance } = connect()
  cluster.onNext('Produce', { throttleMs: 300 })

  assert.is(client.ask('Produce', 8, produceBody(numbered(0))).throttleMs, 300)
  produce(client, 'next')
  await advance(299)
  assert.equal(client.replies, [])
  await advance(1)
  assert.is(client.replies.length, 1)
})

test('latency delays replies but not the work', async () => {
  const { client, cluster, advance } = connect()
  cluster.setLatency(40)
  produce(client, 'a')
  produce(client, 'b')
  assert.equal([cluster.values('orders'), client.replies], [['a', 'b'], []])

  await advance(40)

  assert.is(client.replies.length, 2)
})

test('a broker that stopped reading catches up afterwards', () => {
  const { client, cluster } = connect()
  const resume = cluster.stopReading()
  produce(client, 'a')
  assert.equal(cluster.values('orders'), [])

  resume()

  assert.equal(cluster.values('orders'), ['a'])
})

test('a hook sees decoded batches and may fail them until it is removed', () => {
  const { client, cluster } = connect()
  const remove = cluster.onRequest(({ batches }) =>
    batches[0].sequence === 1 ? { error: 'KAFKA_STORAGE_ERROR' } : undefined,
  )
  const errors = [0, 1].map((sequence) => client.produce(numbered(sequence)).error)
  remove()

  assert.equal([...errors, client.produce(numbered(1)).error], ['NONE', 'KAFKA_STORAGE_ERROR', 'NONE'])
})

test('only the last 1,000 requests are kept, and all are counted', () => {
  const { client, cluster } = connect()
  for (let count = 0; count < 1005; count++) client.ask('ApiVersions', 0, {})

  assert.equal([cluster.requests().length, cluster.requestCount('ApiVersions')], [1000, 1005])
})

test('a stopped leader is replaced, unless the election is withheld', () => {
  const { client, cluster } = connect({ brokers: 3, topics: { orders: { leader: 2 } } })
  cluster.stopBroker(2, { elect: false })
  assert.is(describe(client).partitions[0].leader, 2)

  cluster.stopBroker(2)

  const { leader, leaderEpoch, offlineReplicas } = describe(client).partitions[0]
  assert.equal([leader, leaderEpoch, offlineReplicas], [3, 1, [2]])
})

test('frozen metadata names the old leader until it thaws', () => {
  const { client, cluster } = connect({ brokers: 2 })
  const thaw = cluster.freezeMetadata(1)
  cluster.moveLeader('orders', 0, 2)
  assert.is(describe(client).partitions[0].leader, 1)
  assert.is(client.produce(numbered(0)).error, 'NOT_LEADER_OR_FOLLOWER')

  thaw()

  assert.is(describe(client).partitions[0].leader, 2)
})

test('the request that creates a topic does not see it, and the next does', () => {
  const { client } = connect({ topicDefaults: { partitions: 4 } })

  assert.is(nameOf(describe(client, 'new').errorCode), 'UNKNOWN_TOPIC_OR_PARTITION')
  assert.is(describe(client, 'new').partitions.length, 4)
  assert.is(nameOf(describe(client, 'no spaces').errorCode), 'INVALID_TOPIC_EXCEPTION')
})

test('a denied topic is refused until it is granted', () => {
  const { client, cluster } = connect()
  const grant = cluster.deny('topic', 'orders')
  assert.is(client.produce(numbered(0)).error, 'TOPIC_AUTHORIZATION_FAILED')

  grant()

  assert.is(client.produce(numbered(0)).error, 'NONE')
})

test('a topic that may not be read refuses Fetch and offset commits, but not Produce, Metadata or ListOffsets', () => {
  const { client, cluster } = connect()
  const topics = [{ name: 'orders', partitions: [{ offset: 0n, maxBytes: 1, timestamp: -1n }] }]
  const answers = () =>
    [
      client.produce(batchOf(['a'])),
      describe(client),
      client.ask('ListOffsets', 2, { topics }).topics[0].partitions[0],
      client.ask('Fetch', 12, { topics }).topics[0].partitions[0],
      client.ask('OffsetCommit', 3, { groupId: 'readers', generationId: -1, topics }).topics[0].partitions[0],
    ].map(({ errorCode }) => nameOf(errorCode))
  const grant = cluster.deny('topicRead', 'orders')
  assert.equal(answers(), ['NONE', 'NONE', 'NONE', 'TOPIC_AUTHORIZATION_FAILED', 'TOPIC_AUTHORIZATION_FAILED'])

  grant()

  assert.equal(answers(), ['NONE', 'NONE', 'NONE', 'NONE', 'NONE'])
})

test('Kafka 4.4 tells a client that has reached another broker or cluster than it meant to', () => {
  const { client } = connect({ profile: '4.4', brokers: 2, clusterId: 'blue' })
  const greet = (clusterId: string | null, nodeId: number) =>
    nameOf(client.ask('ApiVersions', 5, { softwareName: 'raw', softwareVersion: '1', clusterId, nodeId }).errorCode)

  assert.equal([greet(null, -1), greet('blue', 1)], ['NONE', 'NONE'])
  assert.equal([greet('blue', 2), greet('green', 1)], ['REBOOTSTRAP_REQUIRED', 'REBOOTSTRAP_REQUIRED'])
  assert.equal([greet('blue', -1), greet(null, 1)], ['INVALID_REQUEST', 'INVALID_REQUEST'])
})

test('only the 4.4 profile offers ApiVersions v5', () => {
  const highest = (['3.9', undefined, '4.4'] as const).map((profile) => {
    const { apis } = connect({ profile }).client.ask('ApiVersions', 0, {})
    return apis.find(({ key }) => key === 18)?.max
  })

  assert.equal(highest, [4, 4, 5])
})

test('a replaced cluster is empty, has new topic ids, and gives the same producer ids out again', () => {
  const { client, cluster } = connect()
  const look = (through: RawClient) => {
    const { clusterId, topics } = through.ask('Metadata', 12, { topics: [{ name: 'orders' }] })
    const { producerId } = through.ask('InitProducerId', 0, { transactionalId: null })
    return { clusterId, topicId: topics[0].id, producerId }
  }
  const before = look(client)
  produce(client, 'a')

  const old = cluster.replace({ clusterId: 'green' })

  const after = look(new RawClient(cluster))
  assert.equal([client.state, old.values('orders'), cluster.values('orders')], ['reset', ['a'], []])
  assert.equal([after.clusterId, after.producerId], ['green', before.producerId])
  assert.is.not(after.topicId, before.topicId)
})

test('a fetch waits for data, and returns as soon as there is some', async () => {
  const { client, cluster, advance } = connect()
  const topics = [{ name: 'orders', partitions: [{ offset: 0n, maxBytes: 1 }] }]
  client.send('Fetch', 12, { maxWaitMs: 500, minBytes: 1, maxBytes: 1, topics })
  await advance(499)
  assert.equal(client.replies, [])

  produce(new RawClient(cluster), 'a')

  assert.equal(
    decodeReply('Fetch', 12, client.replies[0]).topics[0].partitions[0].records,
    cluster.batches('orders')[0].bytes,
  )
})

test('an ApiVersions that is too new is refused in the old layout, or with a reset by Event Hubs', () => {
  const [old, newer, hubs] = (['1.0', '2.8', 'event-hubs'] as const).map((profile) => {
    const { client } = connect({ profile })
    client.send('ApiVersions', 4, { softwareName: 'raw', softwareVersion: '1' })
    return client
  })

  assert.is(old.replies[0].toString('hex', 8), '002300000000')
  assert.is(newer.replies[0].toString('hex', 8), '002300000001001200000003')
  assert.equal([newer.state, hubs.state], ['open', 'reset'])
})

test('a version or an API that is not offered closes the connection, and the reason is kept', () => {
  const { client, cluster } = connect({ versions: { Produce: 4, InitProducerId: null } })
  const other = new RawClient(cluster)
  produce(client, 'a')
  other.send('InitProducerId', 0, {})

  assert.equal([client.state, other.state], ['closed', 'closed'])
  assert.match(cluster.protocolErrors.join(), /Produce v5.*API key 22/)
})

test('Event Hubs refuses compression, closes on a large request and goes deaf when idle', async () => {
  const { client, cluster, advance } = connect({ profile: 'event-hubs' })
  const idle = new RawClient(cluster)
  assert.is(client.produce(batchOf(['a'], { codec: [1, (bytes) => bytes] })).error, 'UNSUPPORTED_FOR_MESSAGE_FORMAT')
  produce(client, 'x'.repeat(1_046_528))
  await advance(240_000)
  produce(idle, 'b')

  assert.equal([client.state, idle.state, idle.replies], ['closed', 'open', []])
})

test('an idle connection is closed, counted from its last request', async () => {
  const { client, advance } = connect({ closeIdleMs: 100 })
  await advance(60)
  produce(client, 'a')
  await advance(99)
  assert.is(client.state, 'open')
  await advance(1)
  assert.is(client.state, 'closed')
})

test('requests cut into chunks anywhere are stored the same', () => {
  const stream = Buffer.concat([0, 1, 2].map((sequence) => requestFrame('Produce', 9, produceBody(numbered(sequence)))))
  const property = fc.property(fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 }), (sizes) => {
    const { client, cluster } = connect()
    for (let at = 0, turn = 0; at < stream.length; at += sizes[turn++ % sizes.length]) {
      client.connection.receive(stream.subarray(at, at + sizes[turn % sizes.length]))
    }
    assert.equal(cluster.values('orders'), ['0', '1', '2'])
  })
  fc.assert(property, { seed: 1, numRuns: 50 })
})

test('a damaged request never throws, and leaves a log that can be read', () => {
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 })
  const property = fc.property(fc.constantFrom(3, 9, 12), damage, (version, changes) => {
    const { client, cluster } = connect({ breakRule: 'crc' })
    const frame = requestFrame('Produce', version, produceBody(batchOf(['a', 'b'], { producerId: 1n })))
    for (const [at, byte] of changes) frame[4 + (at % (frame.length - 4))] = byte
    client.connection.receive(frame)
    const stored = cluster.batches('orders').reduce((sum, { count }) => sum + count, 0)
    assert.ok(cluster.records('orders').length <= stored)
  })
  fc.assert(property, { seed: 1, numRuns: 1000 })
})

test('a former leader names the new one and its address', () => {
  const { client, cluster } = connect({ brokers: 2 })
  cluster.moveLeader('orders', 0, 2)
  cluster.advertise(2, { host: 'outside' })
  client.send('Produce', 10, produceBody(numbered(0)))

  const { topics, nodeEndpoints } = decodeResponse(PRODUCE, 10, client.replies[0].subarray(4))

  assert.equal(topics[0].partitions[0].currentLeader, { leaderId: 2, leaderEpoch: 1 })
  assert.equal(
    nodeEndpoints.map(({ host, port }) => `${host}:${port}`),
    ['outside:9092'],
  )
})

test('a reply can be edited as fields or as bytes', () => {
  const { client, cluster } = connect()
  cluster.onNext('Metadata', { editReply: (body) => Object.assign(body, { brokers: [] }) })
  cluster.onNext('Metadata', { editBytes: () => Buffer.from('HTTP') })

  assert.equal(client.ask('Metadata', 1, {}).brokers, [])
  client.send('Metadata', 1, {})
  assert.is(`${client.replies}`, 'HTTP')
})

test('a topic name too long to repeat closes the connection', () => {
  const { client } = connect()

  client.connection.receive(requestFrame('Metadata', 1, { topics: [{ name: 'x'.repeat(20_000) }] }).fill(0xff, 100))

  assert.is(client.state, 'closed')
})

test('a topic created while a broker is stopped is led by a live one', () => {
  const { cluster } = connect({ brokers: 2 })
  cluster.stopBroker(1)

  cluster.createTopic('new', { replicationFactor: 1 })

  assert.is(cluster.leaderOf('new', 0), 2)
})

test('a topic config is unknown to the releases before it', () => {
  const configs = [{ name: 'message.timestamp.after.max.ms', value: '1000' }]
  const topics = [{ name: 'new', partitions: 1, replicationFactor: 1, configs }]

  const errors = (['2.8', '3.9'] as const).map((profile) =>
    nameOf(connect({ profile }).client.ask('CreateTopics', 4, { topics }).topics[0].errorCode),
  )

  assert.equal(errors, ['INVALID_CONFIG', 'NONE'])
})

test.run()
