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

const { Admin, Consumer, Producer, stringDeserializers, stringSerializers } = load('@platformatic/kafka')
const options = { clientId: 'calls', bootstrapBrokers: brokers, retries: 30, retryDelay: 100, timeout: 20_000 }
const [topic, groupId] = [named('orders'), named('readers')]
const idOf = (error) => error.apiId ?? (error.errors ?? [error.cause]).filter(Boolean).map(idOf).find(Boolean)
const refused = refusals((error) => idOf(error) ?? error.message)
const admin = new Admin(options)
const impatient = new Admin({ ...options, retries: 0 })

const resource = { resourceType: 2, resourceName: topic }
const metadata = async () => (await admin.metadata({ topics: [topic], forceUpdate: true })).topics.get(topic)
const offsetAt = (timestamp) =>
  admin.listOffsets({ topics: [{ name: topic, partitions: [{ partitionIndex: 0, timestamp }] }] })
const committed = (id = groupId) =>
  admin.listConsumerGroupOffsets({
    groups: [{ groupId: id, topics: [{ name: topic, partitionIndexes: [0] }] }],
    requireStable: true,
  })
const edit = (name, configOperation, value) =>
  admin.incrementalAlterConfigs({ resources: [{ ...resource, configs: [{ name, configOperation, value }] }] })
async function configs(...configurationKeys) {
  const [found] = await admin.describeConfigs({ resources: [{ ...resource, configurationKeys }] })
  return sortedBy('name', found.configs)
}

await step('createTopics', async () => {
  const [created] = await admin.createTopics({
    topics: [topic],
    partitions: 1,
    replicas: 1,
    configs: [{ name: 'segment.ms', value: '600000' }],
  })
  return {
    ...without(created, 'id'),
    configuration: Object.entries(created.configuration)
      .filter(([name]) => isComparable(name))
      .sort(),
  }
})
await refused('createTopics, again', () => admin.createTopics({ topics: [topic] }))
await step('metadata', async () => without(await eventually(metadata), 'id', 'lastUpdate'))
await step('listTopics', async () => (await admin.listTopics()).filter(isOurs))
await step('findCoordinator', async () =>
  (await admin.findCoordinator({ keyType: 0, keys: [groupId] })).map((each) => without(each, 'port')),
)
await step('alterConfigs', () =>
  admin.alterConfigs({ resources: [{ ...resource, configs: [{ name: 'flush.ms', value: '5000' }] }] }),
)
await step('incrementalAlterConfigs', () => edit('cleanup.policy', 2, 'compact'))
await refused('incrementalAlterConfigs, appending to a number', () => edit('flush.ms', 2, '1'))
await step('describeConfigs', () =>
  eventually(
    () => configs('cleanup.policy', 'flush.ms', 'segment.ms'),
    ([policy]) => policy.value !== 'delete',
  ),
)
await step('createPartitions', () => admin.createPartitions({ topics: [{ name: topic, count: 2, assignments: null }] }))
await eventually(metadata, ({ partitionsCount }) => partitionsCount === 2)
await eventually(() => offsetAt(-1n))

const message = (value, timestamp) => ({ topic, partition: 0, key: value, value, timestamp, headers: { trace: value } })
const producer = new Producer({ ...options, serializers: stringSerializers, idempotent: true })
for (const [index, compression] of ['none', 'gzip', 'snappy', 'lz4'].entries()) {
  await step(`send, with ${compression}`, () =>
    producer.send({ compression, messages: [message(compression, BigInt(1000 * (index + 1)))] }),
  )
}
await step('listOffsets', () => offsetAt(1500n))

const consumer = new Consumer({ ...options, groupId, deserializers: stringDeserializers, maxWaitTime: 100 })
let stream
const read = []
await step('consume', async () => {
  stream = await consumer.consume({ topics: [topic], mode: 'earliest', autocommit: false })
  await new Promise((resolve, reject) =>
    stream.on('error', reject).on('data', (each) => read.push(each) === 4 && resolve()),
  )
  return read.map(({ key, value, headers, offset, timestamp }) => ({ key, value, headers, offset, timestamp }))
})
await step('commit', () => read[1].commit())
await step('listCommittedOffsets', () => consumer.listCommittedOffsets({ topics: [{ topic, partitions: [0, 1] }] }))
await step('listConsumerGroupOffsets', committed)

const transactional = new Producer({
  ...options,
  serializers: stringSerializers,
  idempotent: true,
  transactionalId: named('billing'),
})
for (const end of ['abort', 'commit']) {
  await step(`a transaction's ${end}`, async () => {
    const transaction = await transactional.beginTransaction()
    const sent = await transaction.send({ messages: [message(end, 6000n)] })
    await transaction.addConsumer(consumer)
    await transaction.addOffset(read[3])
    await transaction[end]()
    return [sent, await eventually(committed)]
  })
}
await step('consume, after the transactions', () =>
  eventually(
    async () => read.slice(4).map(({ value }) => value),
    (values) => values.includes('commit'),
  ),
)
await step('listGroups', async () =>
  [...(await admin.listGroups({ states: ['Stable'] })).values()].filter(({ id }) => isOurs(id)),
)
await step('describeGroups', async () => {
  const group = (await admin.describeGroups({ groups: [groupId] })).get(groupId)
  return { ...group, members: [...group.members.values()].map((member) => without(member, 'id')) }
})
const deleteOffsets = () =>
  admin.deleteConsumerGroupOffsets({ groupId, topics: [{ name: topic, partitionIndexes: [0] }] })
await refused('deleteConsumerGroupOffsets, while subscribed', deleteOffsets)
await refused('deleteGroups, with a member', () => admin.deleteGroups({ groups: [groupId] }))
await stream.close()
await step('removeMembersFromConsumerGroup', () => admin.removeMembersFromConsumerGroup({ groupId }))
await consumer.close(true).catch(() => {})
await step('alterConsumerGroupOffsets', async () => {
  await admin.alterConsumerGroupOffsets({
    groupId,
    topics: [{ name: topic, partitionOffsets: [{ partition: 0, offset: 1n }] }],
  })
  return committed()
})
await step('deleteConsumerGroupOffsets', async () => [await deleteOffsets(), await committed()])
await step('deleteGroups', () => admin.deleteGroups({ groups: [groupId] }))
const deleteBelow = (offset) =>
  impatient.deleteRecords({ topics: [{ name: topic, partitions: [{ partition: 0, offset }] }] })
await step('deleteRecords', () => deleteBelow(2n))
await refused('deleteRecords, past the end', () => deleteBelow(100n))
await edit('cleanup.policy', 3, 'delete')
await eventually(
  () => configs('cleanup.policy'),
  ([{ value }]) => value === 'compact',
)
await refused('deleteRecords, of a compacted topic', () =>
  eventually(
    () =>
      deleteBelow(2n).then(
        () => null,
        (error) => error,
      ),
    Boolean,
  ).then((error) => error && Promise.reject(error)),
)
await step('deleteTopics', () => admin.deleteTopics({ topics: [topic] }))
finish()
