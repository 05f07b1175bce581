import { messageOf } from '../../api/errors.ts'
import { checkTopicOptions, MAX_PARTITIONS, type TopicOptions } from '../options.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'
import { type Call, type Handler, unlessInjected } from './call.ts'

/** The topic configs that have an effect here. Others are accepted and ignored. */
const CONFIGS = new Map<string, (value: string) => TopicOptions>([
  ['max.message.bytes', (value) => ({ maxMessageBytes: Number(value) })],
  ['segment.bytes', (value) => ({ segmentBytes: Number(value) })],
  ['cleanup.policy', (value) => ({ compacted: value.includes('compact') })],
  ['message.timestamp.type', (value) => ({ timestampType: value as TopicOptions['timestampType'] })],
  ['message.timestamp.before.max.ms', (value) => ({ timestampBeforeMaxMs: Number(value) })],
  ['message.timestamp.after.max.ms', (value) => ({ timestampAfterMaxMs: Number(value) })],
  [
    'message.timestamp.difference.max.ms',
    (value) => ({ timestampBeforeMaxMs: Number(value), timestampAfterMaxMs: Number(value) }),
  ],
  ['min.insync.replicas', (value) => ({ minInSyncReplicas: Number(value) })],
  ['retention.bytes', (value) => (value === '-1' ? {} : { retentionBytes: Number(value) })],
])

/** These came with Kafka 3.6. */
const ONE_SIDED_TIMESTAMP_LIMIT = /^message\.timestamp\.(before|after)\.max\.ms$/

type Asked = RequestBody<'CreateTopics'>['topics'][number]
type Created = NonNullable<ResponseBody<'CreateTopics'>['topics']>[number]

function create({ world }: Call, asked: Asked, validateOnly: boolean): Created {
  if (world.denied.topic.has(asked.name)) return { errorCode: CODE.TOPIC_AUTHORIZATION_FAILED }
  const defaults = world.settings.topicDefaults
  const partitions = asked.assignments.length || (asked.partitions === -1 ? defaults.partitions : asked.partitions)
  const replicationFactor =
    asked.assignments[0]?.brokers.length ??
    (asked.replicationFactor === -1 ? defaults.replicationFactor : asked.replicationFactor)
  if (partitions < 1 || partitions > MAX_PARTITIONS) {
    return { errorCode: CODE.INVALID_PARTITIONS, errorMessage: `A topic needs from 1 to ${MAX_PARTITIONS} partitions.` }
  }
  const options: TopicOptions = { partitions, replicationFactor }
  const objection = world.topology.objectionTo(asked.name, options)
  if (objection) return objection
  for (const { name, value } of asked.configs) {
    if (ONE_SIDED_TIMESTAMP_LIMIT.test(name) && world.settings.profile.release < 3.6) {
      return { errorCode: CODE.INVALID_CONFIG, errorMessage: `Unknown topic config name: ${name}` }
    }
    const config = value === null ? {} : (CONFIGS.get(name)?.(value) ?? {})
    try {
      checkTopicOptions(config, name)
    } catch (thrown) {
      return { errorCode: CODE.INVALID_CONFIG, errorMessage: messageOf(thrown).slice(0, 1000) }
    }
    Object.assign(options, config)
  }
  return {
    id: validateOnly ? undefined : world.topology.createTopic(asked.name, options).id,
    partitions,
    replicationFactor,
  }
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
