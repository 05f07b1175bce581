import {
  brokers,
  eventually,
  finish,
  isComparable,
  isOurs,
  load,
  named,
  refusals,
  sortedBy,
  step,
  without,
} from './steps.mjs'

const { Kafka, Partitioners, CompressionTypes, ConfigResourceTypes } = load('kafkajs')
const kafka = new Kafka({
  clientId: 'calls',
  brokers,
  logLevel: 0,
  connectionTimeout: 20_000,
  retry: { initialRetryTime: 50, retries: 9 },
})
const [topic, groupId] = [named('orders'), named('readers')]
const typeOf = (error) =>
  error.type ??
  error.groups?.[0].error.type ??
  error.partitions?.[0].error.type ??
  (error.errors?.[0] ?? error.cause)?.type ??
  error.name
const refused = refusals(typeOf)
const admin = kafka.admin()
const impatient = kafka.admin({ retry: { retries: 0 } })
const createPartitioner = Partitioners.DefaultPartitioner
const producer = kafka.producer({ createPartitioner })
await Promise.all([admin.connect(), impatient.connect(), producer.connect()])

const resource = { type: ConfigResourceTypes.TOPIC, name: topic }
const entries = (configs) => Object.entries(configs).map(([name, value]) => ({ name, value }))
const partitions = async () =>
  sortedBy('partitionId', (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions)
const offsets = async () => sortedBy('partition', await admin.fetchTopicOffsets(topic))
const committed = async () =>
  (await admin.fetchOffsets({ groupId, topics: [topic] })).map((each) => sortedBy('partition', each.partitions))
async function configs(configNames) {
  const { resources } = await admin.describeConfigs({
    resources: [{ ...resource, configNames }],
    includeSynonyms: true,
  })
  return sortedBy('configName', resources[0].configEntries).filter(({ configName }) => isComparable(configName))
}
async function group(id = groupId) {
  const [found] = (await admin.describeGroups([id])).groups
  return { ...found, members: found.members.map((member) => ({ ...member, memberId: member.memberId.slice(0, 6) })) }
}
const create = (fields, validateOnly) =>
  admin.createTopics({ waitForLeaders: false, validateOnly, topics: [{ topic, numPartitions: 2, ...fields }] })

await step('describeCluster', async () =>
  (await admin.describeCluster()).brokers.map(({ nodeId, host }) => [nodeId, host]),
)
await step('createTopics, to validate', () => create({}, true))
await step('createTopics', () =>
  create({ configEntries: entries({ 'segment.ms': '600000', 'max.message.bytes': '5000' }) }),
)
await step('createTopics, again', () => create({}))
for (const [name, fields] of Object.entries({
  'an unknown config': { configEntries: entries({ 'retention.mss': '1' }) },
  'a bad value': { configEntries: entries({ 'retention.ms': 'soon' }) },
  'too many replicas': { replicationFactor: 5 },
  'a bad name': { topic: 'no spaces' },
})) {
  await refused(`createTopics, with ${name}`, () => create({ topic: named('bad'), ...fields }))
}
await step('fetchTopicMetadata', () => eventually(partitions))
await step('listTopics', async () => (await admin.listTopics()).filter(isOurs))
await step('describeConfigs', () => configs())
await refused('describeConfigs, of no topic', () =>
  admin.describeConfigs({ resources: [{ ...resource, name: named('absent') }] }),
)
await step('describeConfigs, of a broker', async () => {
  const configNames = ['auto.create.topics.enable', 'message.max.bytes', 'num.partitions', 'transaction.max.timeout.ms']
  const { resources } = await admin.describeConfigs({
    resources: [{ type: ConfigResourceTypes.BROKER, name: '1', configNames }],
  })
  return sortedBy('configName', resources[0].configEntries)
})
const alter = (given) => admin.alterConfigs({ resources: [{ ...resource, configEntries: entries(given) }] })
await step('alterConfigs', async () => (await alter({ 'max.message.bytes': '2000' })).resources)
await step('describeConfigs, after that', () =>
  eventually(
    () => configs(['max.message.bytes', 'segment.ms']),
    ([size]) => size.configValue === '2000',
  ),
)
await refused('alterConfigs, with a bad value', () => alter({ 'cleanup.policy': 'shred' }))
await step('createPartitions', () => admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] }))
await refused('createPartitions, to fewer', () => admin.createPartitions({ topicPartitions: [{ topic, count: 1 }] }))
await step('fetchTopicMetadata, after that', () => eventually(partitions, ({ length }) => length === 3))
await step('fetchTopicOffsets, of no records', () => eventually(offsets))

const message = (value, timestamp) => ({ partition: 0, key: 'k', value, timestamp, headers: { trace: value } })
await step('send', () => producer.send({ topic, messages: [message('a', '1000'), message('b', '2000')] }))
await step('sendBatch', () =>
  producer.sendBatch({
    compression: CompressionTypes.GZIP,
    topicMessages: [{ topic, messages: [message('c', '3000')] }],
  }),
)
await refused('send, of too much', () => producer.send({ topic, messages: [message('x'.repeat(3000))] }))
await step('fetchTopicOffsetsByTimestamp', async () =>
  sortedBy('partition', await admin.fetchTopicOffsetsByTimestamp(topic, 1500)),
)

// A new Kafka makes its offsets topic at first use, and kafkajs's `sendOffsets` does not wait for that.
await eventually(() => admin.fetchOffsets({ groupId: named('relay') }))
const transactional = kafka.producer({ createPartitioner, transactionalId: named('billing'), idempotent: true })
await transactional.connect()
for (const end of ['abort', 'commit']) {
  await step(`a transaction's ${end}`, async () => {
    const transaction = await transactional.transaction()
    const sent = await transaction.send({ topic, messages: [message(end, '4000')] })
    await transaction.sendOffsets({
      consumerGroupId: named('relay'),
      topics: [{ topic, partitions: [{ partition: 0, offset: '1' }] }],
    })
    await transaction[end]()
    return sent
  })
}
await step('fetchTopicOffsets', () => eventually(offsets, ([{ high }]) => high === '7'))
await step('fetchOffsets, of a transaction', () =>
  eventually(
    () => admin.fetchOffsets({ groupId: named('relay') }),
    ({ length }) => length > 0,
  ),
)

const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 100 })
await step('run', async () => {
  const { promise, resolve } = Promise.withResolvers()
  const read = []
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  const eachMessage = async ({ message }) => void (read.push(without(message, 'batchContext')) === 4 && resolve(read))
  await consumer.run({ autoCommit: false, eachMessage })
  return promise
})
await step('commitOffsets', () =>
  consumer.commitOffsets([
    { topic, partition: 0, offset: '2', metadata: 'naïve' },
    { topic, partition: 1, offset: '0' },
  ]),
)
await refused('commitOffsets, with too much metadata', () =>
  consumer.commitOffsets([{ topic, partition: 0, offset: '3', metadata: 'x'.repeat(5000) }]),
)
await step('fetchOffsets', committed)
await step('describeGroups', group)
await step('describeGroups, of no group', () => group(named('absent')))
await step('listGroups', async () =>
  sortedBy('groupId', (await admin.listGroups()).groups).filter((each) => isOurs(each.groupId)),
)
await refused('deleteGroups, with a member', () => impatient.deleteGroups([groupId]))
await consumer.disconnect()
await step('describeGroups, with no member', group)
await step('deleteTopicRecords', () => admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '1' }] }))
await step('fetchTopicOffsets, after that', offsets)
await step('deleteGroups', async () => (await admin.deleteGroups([groupId])).map((each) => without(each, 'error')))
await refused('deleteGroups, again', () => impatient.deleteGroups([groupId]))
await step('fetchOffsets, after that', committed)
await step('deleteTopics', () => admin.deleteTopics({ topics: [topic] }))
await refused('deleteTopics, again', () => impatient.deleteTopics({ topics: [topic] }))
finish()
