import { MAX_PARTITIONS } from '../options.ts'
import { faultInOverrides, type Overrides } from '../state/topic-configs.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'
import { type Call, type Handler, ledPartition, mapPartitions, type Outcome, unlessInjected } from './call.ts'
import { describeTopicConfigs } from './configs.ts'

const HIGH_WATERMARK = -1n

type Asked = RequestBody<'CreateTopics'>['topics'][number]
type Created = NonNullable<ResponseBody<'CreateTopics'>['topics']>[number]

/** Why these cannot be the replicas of new partitions, or `null`. */
function objectionToReplicas({ world }: Call, assignments: number[][], replicationFactor: number): Outcome | null {
  const count = world.topology.brokers.length
  const isSound = (ids: number[]): boolean =>
    ids.length === replicationFactor && new Set(ids).size === ids.length && ids.every((id) => id >= 1 && id <= count)
  if (assignments.every(isSound)) return null
  const errorMessage = `Each partition needs ${replicationFactor} different brokers, with ids from 1 to ${count}.`
  return { errorCode: CODE.INVALID_REPLICA_ASSIGNMENT, errorMessage }
}

function create(call: Call, asked: Asked, validateOnly: boolean): Created {
  const { topology, settings, denied } = call.world
  if (denied.topic.has(asked.name)) return { errorCode: CODE.TOPIC_AUTHORIZATION_FAILED }
  if (topology.topics.has(asked.name)) {
    return { errorCode: CODE.TOPIC_ALREADY_EXISTS, errorMessage: `Topic '${asked.name}' already exists.` }
  }
  const defaults = settings.topicDefaults
  const assignments = asked.assignments.toSorted((a, b) => a.partition - b.partition).map(({ brokers }) => brokers)
  const partitions = assignments.length || (asked.partitions === -1 ? defaults.partitions : asked.partitions)
  const replicationFactor =
    assignments[0]?.length ?? (asked.replicationFactor === -1 ? defaults.replicationFactor : asked.replicationFactor)
  if (partitions < 1 || partitions > MAX_PARTITIONS) {
    return { errorCode: CODE.INVALID_PARTITIONS, errorMessage: `A topic needs from 1 to ${MAX_PARTITIONS} partitions.` }
  }
  const objection =
    objectionToReplicas(call, assignments, replicationFactor) ??
    topology.objectionTo(asked.name, { partitions, replicationFactor })
  if (objection) return objection
  const overrides: Overrides = new Map()
  for (const { name, value } of asked.configs) {
    if (value === null) {
      const errorMessage = `Null value not supported for topic configs: ${name.slice(0, 300)}`
      return { errorCode: CODE.INVALID_CONFIG, errorMessage }
    }
    overrides.set(name, value)
  }
  const errorMessage = faultInOverrides(overrides, settings.profile.release)
  if (errorMessage !== null) return { errorCode: CODE.INVALID_CONFIG, errorMessage }
  const answer = { partitions, replicationFactor, configs: describeTopicConfigs(call.world, overrides) }
  if (validateOnly) return answer
  const topic = topology.createTopic(asked.name, { partitions, replicationFactor }, assignments)
  topology.override(topic, overrides)
  return { ...answer, id: topic.id }
}

export const CreateTopics: Handler<'CreateTopics'> = (request, call, reply) => {
  const topics = request.topics.map((asked) => ({
    name: asked.name,
    ...unlessInjected(call, () => create(call, asked, request.validateOnly), asked.name),
  }))
  reply({ topics })
}

export const DeleteTopics: Handler<'DeleteTopics'> = ({ names }, call, reply) => {
  const { world } = call
  const remove = (name: string): number => {
    if (world.denied.topic.has(name)) return CODE.TOPIC_AUTHORIZATION_FAILED
    const topic = world.topology.topics.get(name)
    if (!topic) return CODE.UNKNOWN_TOPIC_OR_PARTITION
    world.deleteTopic(topic)
    return CODE.NONE
  }
  reply({ topics: names.map((name) => ({ name, ...unlessInjected(call, () => ({ errorCode: remove(name) }), name) })) })
}

function grow(call: Call, asked: RequestBody<'CreatePartitions'>['topics'][number], validateOnly: boolean): Outcome {
  const { topology, denied } = call.world
  if (denied.topic.has(asked.name)) return { errorCode: CODE.TOPIC_AUTHORIZATION_FAILED }
  const topic = topology.topics.get(asked.name)
  if (!topic) return { errorCode: CODE.UNKNOWN_TOPIC_OR_PARTITION }
  const present = topic.partitions.length
  const added = asked.count - present
  if (added < 1 || asked.count > MAX_PARTITIONS) {
    const errorMessage = `Topic already has ${present} partition(s). Ask for more, up to ${MAX_PARTITIONS}.`
    return { errorCode: CODE.INVALID_PARTITIONS, errorMessage }
  }
  const assignments = asked.assignments?.map(({ brokers }) => brokers) ?? []
  if (assignments.length > 0 && assignments.length !== added) {
    const errorMessage = `There are ${added} new partition(s), but ${assignments.length} assignment(s).`
    return { errorCode: CODE.INVALID_REPLICA_ASSIGNMENT, errorMessage }
  }
  const objection = objectionToReplicas(call, assignments, topic.config.replicationFactor)
  if (!objection && !validateOnly) topology.addPartitions(topic, added, assignments)
  return objection ?? { errorCode: CODE.NONE }
}

export const CreatePartitions: Handler<'CreatePartitions'> = (request, call, reply) => {
  const topics = request.topics.map((asked) => ({
    name: asked.name,
    ...unlessInjected(call, () => grow(call, asked, request.validateOnly), asked.name),
  }))
  reply({ topics })
}

function truncate(call: Call, topic: string, index: number, asked: bigint): Outcome & { lowWatermark?: bigint } {
  const log = ledPartition(call, topic, index)
  if (typeof log === 'number') return { errorCode: log }
  const policy = call.world.topology.topics.get(topic)?.overrides.get('cleanup.policy')
  if (log.config.compacted && !policy?.includes('delete')) return { errorCode: CODE.POLICY_VIOLATION }
  const offset = asked === HIGH_WATERMARK ? log.endOffset : asked
  if (offset < 0n || offset > log.endOffset) return { errorCode: CODE.OFFSET_OUT_OF_RANGE }
  if (offset > log.startOffset) log.startAt(offset)
  return { errorCode: CODE.NONE, lowWatermark: log.startOffset }
}

export const DeleteRecords: Handler<'DeleteRecords'> = (request, call, reply) => {
  const topics = mapPartitions(request.topics, (topic, { partition, offset }) => ({
    partition,
    ...unlessInjected(call, () => truncate(call, topic, partition, offset), topic, partition),
  }))
  reply({ topics })
}
