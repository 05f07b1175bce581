import { brokers, eventually, finish, isOurs, load, named, refusals, sortedBy, step, without } from './steps.mjs'

const { Kafka, logLevel } = load('@confluentinc/kafka-javascript').KafkaJS
const kafka = new Kafka({ kafkaJS: { clientId: 'calls', brokers, logLevel: logLevel.NOTHING } })
const [topic, groupId] = [named('orders'), named('readers')]
const refused = refusals(
  (error) => error.groups?.[0].errorCode ?? error.partitions?.[0].error.code ?? error.errors?.[0].code ?? error.code,
)
const timeout = 20_000
const admin = kafka.admin()
await admin.connect()

const offsets = async () => sortedBy('partition', await admin.fetchTopicOffsets(topic, { timeout }))
const committed = () =>
  admin.fetchOffsets({ groupId, timeout, topics: [{ topic, partitions: [0] }], requireStableOffsets: true })
const create = (fields) => admin.createTopics({ timeout, topics: [{ topic, numPartitions: 2, ...fields }] })
async function group() {
  const [found] = (await admin.describeGroups([groupId], { timeout })).groups
  return { ...without(found, 'coordinator'), members: found.members.map((member) => without(member, 'memberId')) }
}

await step('createTopics', () => create({ configEntries: [{ name: 'max.message.bytes', value: '2000' }] }))
await step('createTopics, again', () => create())
await refused('createTopics, with a bad config', () =>
  create({ topic: named('bad'), configEntries: [{ name: 'segment.ms', value: '0' }] }),
)
await step('fetchTopicMetadata', async () => {
  const found = await eventually(() => admin.fetchTopicMetadata({ topics: [topic], timeout }))
  return (found.topics ?? found)[0].partitions.map(({ partitionId, leader, replicas, isr }) => [
    partitionId,
    leader,
    replicas,
    isr,
  ])
})
await step('listTopics', async () => (await admin.listTopics({ timeout })).filter(isOurs))
await step('fetchTopicOffsets, of no records', () => eventually(offsets))

const message = (value, timestamp) => ({
  partition: 0,
  key: 'k',
  value,
  timestamp,
  headers: { trace: value.slice(0, 9) },
})
const sent = (results) => results.map((result) => without(result, 'timestamp'))
const producer = kafka.producer({ kafkaJS: { idempotent: true } })
await producer.connect()
await step('send', async () =>
  sent(await producer.send({ topic, messages: [message('a', '1000'), message('b', '2000')] })),
)
await step('sendBatch', async () =>
  sent(await producer.sendBatch({ topicMessages: [{ topic, messages: [message('c', '3000')] }] })),
)
await refused('send, of too much', () => producer.send({ topic, messages: [message('x'.repeat(3000))] }))
await step('fetchTopicOffsetsByTimestamp', async () =>
  sortedBy('partition', await admin.fetchTopicOffsetsByTimestamp(topic, 1500, { timeout })),
)

const consumer = kafka.consumer({ kafkaJS: { groupId, fromBeginning: true, autoCommit: false, maxWaitTimeInMs: 100 } })
const read = []
const readUpTo = (count) =>
  eventually(
    async () => read,
    ({ length }) => length >= count,
  )
await step('run', async () => {
  await consumer.connect()
  await consumer.subscribe({ topics: [topic] })
  await consumer.run({ eachMessage: async ({ message }) => void read.push(message) })
  return readUpTo(3)
})
await step('assignment', async () => sortedBy('partition', consumer.assignment()))
await step('commitOffsets', () =>
  consumer.commitOffsets([
    { topic, partition: 0, offset: '1', metadata: 'note' },
    { topic, partition: 1, offset: '0' },
  ]),
)
await step('committed', async () => sortedBy('partition', await consumer.committed()))
await step('fetchOffsets', committed)

const transactional = kafka.producer({ kafkaJS: { transactionalId: named('billing'), compression: 'lz4' } })
await transactional.connect()
for (const end of ['abort', 'commit']) {
  await step(`a transaction's ${end}`, async () => {
    const transaction = await transactional.transaction()
    const results = await transaction.send({ topic, messages: [message(end, '4000')] })
    await transaction.sendOffsets({ consumer, topics: [{ topic, partitions: [{ partition: 0, offset: '3' }] }] })
    await transaction[end]()
    return [sent(results), await eventually(committed, ([{ partitions }]) => !partitions[0].error)]
  })
}
await step('run, after the transactions', async () => (await readUpTo(4)).slice(3))
await step('listGroups', async () =>
  (await admin.listGroups({ timeout })).groups.filter((each) => isOurs(each.groupId)),
)
await step('describeGroups', group)
await refused('deleteGroups, with a member', () => admin.deleteGroups([groupId], { timeout }))
await consumer.disconnect()
await step('describeGroups, with no member', group)
await step('deleteGroups', () => admin.deleteGroups([groupId], { timeout }))
await step('deleteTopicRecords', () =>
  admin.deleteTopicRecords({ topic, timeout, partitions: [{ partition: 0, offset: '2' }] }),
)
await step('fetchTopicOffsets', offsets)
await step('deleteTopics', () => admin.deleteTopics({ topics: [topic], timeout }))
await Promise.all([admin, producer, transactional].map((client) => client.disconnect()))
finish()
