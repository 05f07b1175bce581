import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { offeredApis, PROFILES } from '../../lib/testing/profiles.ts'
import { MESSAGES } from '../../lib/testing/wire/messages.ts'
import { batchOf, connect, nameOf, RawClient } from './raw-client.ts'

const TOPIC = 2
const [SET, DELETE, APPEND] = [0, 1, 2]

/** Each config as `value@source`. */
function configsOf(client: RawClient, resourceName: string, names: string[], resourceType = TOPIC) {
  const [answer] = client.ask('DescribeConfigs', 4, { resources: [{ resourceType, resourceName, names }] }).resources
  if (answer.errorCode !== 0) return nameOf(answer.errorCode)
  return Object.fromEntries(answer.configs.map(({ name, value, source }) => [name, `${value}@${source}`]))
}

function edit(client: RawClient, ...edits: [name: string, operation: number, value?: string][]) {
  const configs = edits.map(([name, operation, value]) => ({ name, operation, value }))
  const resources = [{ resourceType: TOPIC, resourceName: 'orders', configs }]
  return nameOf(client.ask('IncrementalAlterConfigs', 1, { resources }).resources[0].errorCode)
}

function create(client: RawClient, config: Record<string, string>) {
  const configs = Object.entries(config).map(([name, value]) => ({ name, value }))
  return client.ask('CreateTopics', 7, { topics: [{ name: 'new', partitions: 1, replicationFactor: 1, configs }] })
    .topics[0]
}

test('a config is described with its source: the topic, the options of the cluster, or the default', () => {
  const { cluster, client } = connect({ topicDefaults: { maxMessageBytes: 500 } })
  create(client, { 'cleanup.policy': 'compact, delete', 'retention.ms': '60000' })
  cluster.configureTopic('new', { minInSyncReplicas: 2 })
  const expected = {
    'cleanup.policy': 'compact,delete@1',
    'retention.ms': '60000@1',
    'min.insync.replicas': '2@1',
    'max.message.bytes': '500@4',
    'message.timestamp.before.max.ms': '9223372036854775807@5',
  }

  assert.equal(configsOf(client, 'new', Object.keys(expected)), expected)
  assert.equal(configsOf(client, '1', ['message.max.bytes'], 4), { 'message.max.bytes': '500@4' })
  assert.is(configsOf(client, 'absent', []), 'UNKNOWN_TOPIC_OR_PARTITION')
})

test('a topic with a config that Kafka would refuse is not created', () => {
  const { cluster, client } = connect()

  for (const config of [{ 'retention.mss': '1' }, { 'retention.ms': 'soon' }, { 'cleanup.policy': 'shred' }]) {
    assert.is(nameOf(create(client, config).errorCode), 'INVALID_CONFIG')
  }

  assert.equal(cluster.topics, ['orders'])
})

test('an altered config takes effect, and deleting it brings the default back', () => {
  const { client } = connect()

  edit(client, ['max.message.bytes', SET, '10'], ['retention.bytes', SET, '-1'])
  assert.is(client.produce(batchOf(['a'])).error, 'MESSAGE_TOO_LARGE')
  edit(client, ['max.message.bytes', DELETE])
  assert.is(client.produce(batchOf(['a'])).error, 'NONE')
})

test('one bad edit keeps the others of its topic from taking effect', () => {
  const { client } = connect()

  assert.is(edit(client, ['cleanup.policy', APPEND, 'compact'], ['retention.ms', APPEND, '1']), 'INVALID_CONFIG')

  assert.equal(configsOf(client, 'orders', ['cleanup.policy']), { 'cleanup.policy': 'delete@5' })
})

test('new partitions are led by the brokers that the request names', () => {
  const { cluster, client } = connect({ brokers: 3, topicDefaults: { replicationFactor: 1 } })
  const grow = (count: number, ...ids: number[]) => {
    const topics = [{ name: 'orders', count, assignments: ids.map((id) => ({ brokers: [id] })) }]
    return nameOf(client.ask('CreatePartitions', 3, { topics }).topics[0].errorCode)
  }

  assert.equal([grow(1), grow(2, 4), grow(3, 3, 1)], ['INVALID_PARTITIONS', 'INVALID_REPLICA_ASSIGNMENT', 'NONE'])

  assert.equal([cluster.leaderOf('orders', 1), cluster.leaderOf('orders', 2)], [3, 1])
})

test('records are deleted below an offset, even within a batch, but not past the end', () => {
  const { cluster, client } = connect()
  client.produce(batchOf(['a', 'b', 'c']))
  const deleteBelow = (offset: bigint) =>
    client.ask('DeleteRecords', 2, { topics: [{ name: 'orders', partitions: [{ offset }] }] }).topics[0].partitions[0]

  assert.is(nameOf(deleteBelow(4n).errorCode), 'OFFSET_OUT_OF_RANGE')
  assert.equal([deleteBelow(2n).lowWatermark, deleteBelow(1n).lowWatermark], [2n, 2n])

  assert.equal(cluster.values('orders'), ['c'])
})

test('an offset committed without metadata comes back with empty text, and over 4,096 characters are refused', () => {
  const { client } = connect()
  const commit = (metadata: string | null) => {
    const topics = [{ name: 'orders', partitions: [{ offset: 5n, leaderEpoch: 3, metadata }] }]
    const answer = client.ask('OffsetCommit', 7, { groupId: 'readers', generationId: -1, topics })
    return nameOf(answer.topics[0].partitions[0].errorCode)
  }

  assert.equal([commit(null), commit('x'.repeat(4097))], ['NONE', 'OFFSET_METADATA_TOO_LARGE'])

  assert.equal(client.ask('OffsetFetch', 7, { groupId: 'readers' }).topics[0].partitions, [
    { partition: 0, offset: 5n, leaderEpoch: 3, metadata: '', errorCode: 0 },
  ])
})

test('a group is listed by its coordinator alone, and asking about one does not create it', () => {
  const { cluster, client } = connect({ brokers: 2 })
  cluster.moveCoordinator(1)
  cluster.setGroupMember('readers', { generationId: 1, memberId: 'a' })
  client.ask('OffsetFetch', 7, { groupId: 'strangers' })

  const listed = [client, new RawClient(cluster, 2)].map((each) => each.ask('ListGroups', 5, {}).groups)

  assert.equal(listed, [[{ groupId: 'readers', protocolType: 'consumer', state: 'Stable', type: 'classic' }], []])
})

test("a topic's partitions are described a page at a time", () => {
  const { client } = connect({ topics: { b: 2, a: 3, c: 1 } })
  const pages: string[] = []

  for (let cursor = null; pages.length === 0 || cursor !== null; ) {
    const answer = client.ask('DescribeTopicPartitions', 0, { partitionLimit: 2, cursor })
    pages.push(answer.topics.flatMap(({ name, partitions }) => partitions.map((each) => name + each.partition)).join())
    cursor = answer.cursor
  }

  assert.equal(pages, ['a0,a1', 'a2,b0', 'b1,c0'])
})

test('a consumer that wants KIP-848 is refused with the remedy, and keeps its connection', () => {
  const { cluster, client } = connect()

  const { errorCode, errorMessage } = client.ask('ConsumerGroupHeartbeat', 1, { groupId: 'readers' })

  assert.is(nameOf(errorCode), 'UNSUPPORTED_VERSION')
  for (const text of [errorMessage, cluster.protocolErrors[0]]) assert.match(text, 'group.protocol=classic')
  assert.is(client.state, 'open')
})

test('no profile offers a version that it cannot serve as the highest of an API', () => {
  for (const [profile, about] of Object.entries(PROFILES)) {
    for (const { name, max } of offeredApis(about, {}).values()) {
      const [lowest, highest] = MESSAGES[name].versions
      assert.ok(max >= lowest && max <= highest, `${profile} offers ${name} v${max}`)
    }
  }
})

test('a listener hears once why a connection was closed', () => {
  const { cluster, client } = connect()
  const reasons: string[] = []
  cluster.onClose((connection, reason) => reasons.push(`${connection.id}: ${reason}`))

  client.send('Produce', 5, { acks: 0, topics: [{ name: 'absent', partitions: [{ records: batchOf(['a']) }] }] })
  cluster.dropConnections()

  assert.equal(reasons, ['1: a write with acks=0 failed, and has no reply to say so'])
})

test.run()
