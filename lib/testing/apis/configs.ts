import { kafkaTopicDefaults } from '../options.ts'
import { MAX_METADATA_LENGTH } from '../state/group.ts'
import {
  CONFIG_TYPE,
  faultInOverrides,
  itemsOf,
  normalised,
  type Overrides,
  type TopicConfig,
  topicConfigsOf,
  usualValue,
} from '../state/topic-configs.ts'
import type { Topic } from '../state/topology.ts'
import { ID_EXPIRY_MS, MAX_TIMEOUT_MS } from '../state/transactions.ts'
import type { World } from '../state/world.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody } from '../wire/messages.ts'
import { type Call, type Handler, type Outcome, unlessInjected } from './call.ts'

const RESOURCE = { topic: 2, broker: 4 } as const
const SOURCE = { topic: 1, staticBroker: 4, default: 5 } as const
const OPERATION = { set: 0, delete: 1, append: 2, subtract: 3 } as const

/** These have no default of their own, so Kafka does not list them as a topic's synonyms. */
const UNSET_ON_BROKERS = /^log\.(flush\.interval|roll|roll\.jitter|retention)\.ms$/

interface Resource {
  readonly resourceType: number
  readonly resourceName: string
}

interface Value {
  readonly name: string
  readonly value: string
  readonly source: number
}

interface Described extends Value {
  readonly type: number
  readonly readOnly?: boolean
  /** Every place that gives the config a value, the one in force first. */
  readonly synonyms: Value[]
}

/** Where a topic that sets nothing gets this config from: the cluster's options if they differ, then Kafka's default. */
function inherited({ settings }: World, config: TopicConfig, name: string): Value[] {
  const own = usualValue(config, settings.topicDefaults)
  const kafkas = usualValue(config, kafkaTopicDefaults(settings.profile))
  const fallback = { name, value: kafkas, source: SOURCE.default }
  return own === kafkas ? [fallback] : [{ name, value: own, source: SOURCE.staticBroker }, fallback]
}

/** Every config of a topic that has these overrides. */
export function describeTopicConfigs(world: World, overrides: Overrides): Described[] {
  return Array.from(topicConfigsOf(world.settings.profile.release), ([name, config]) => {
    const text = overrides.get(name)
    const own = text === undefined ? [] : [{ name, value: normalised(config, text), source: SOURCE.topic }]
    const chain = [...own, ...inherited(world, config, config.synonym ?? name)]
    const hasSynonym = config.synonym !== undefined && !UNSET_ON_BROKERS.test(config.synonym)
    return { ...chain[0], name, type: config.values.type, synonyms: hasSynonym ? chain : own }
  })
}

function describeBrokerConfigs({ world, broker }: Call): Described[] {
  const { settings } = world
  const fixed = (name: string, type: keyof typeof CONFIG_TYPE, value: unknown, kafkas = value): Described => {
    const own = { name, value: String(value), source: value === kafkas ? SOURCE.default : SOURCE.staticBroker }
    return { ...own, type: CONFIG_TYPE[type], readOnly: true, synonyms: [own] }
  }
  const topicDefaults = [...topicConfigsOf(settings.profile.release).values()].flatMap((config) => {
    if (!config.synonym) return []
    const synonyms = inherited(world, config, config.synonym)
    return { ...synonyms[0], type: config.values.type, synonyms }
  })
  return [
    ...topicDefaults,
    fixed('broker.id', 'int', broker.id, -1),
    fixed('node.id', 'int', broker.id, -1),
    fixed('auto.create.topics.enable', 'boolean', settings.autoCreateTopics, true),
    fixed('delete.topic.enable', 'boolean', true),
    fixed('num.partitions', 'int', settings.topicDefaults.partitions, 1),
    fixed('default.replication.factor', 'int', settings.topicDefaults.replicationFactor, 1),
    fixed('socket.request.max.bytes', 'int', settings.maxRequestBytes, 100 * 2 ** 20),
    fixed('offset.metadata.max.bytes', 'int', MAX_METADATA_LENGTH),
    fixed('offsets.retention.minutes', 'int', settings.profile.release >= 2 ? 10_080 : 1440),
    fixed('transaction.max.timeout.ms', 'int', MAX_TIMEOUT_MS),
    fixed('transactional.id.expiration.ms', 'int', ID_EXPIRY_MS),
    fixed('producer.id.expiration.ms', 'int', Math.min(settings.producerExpiryMs, 2 ** 31 - 1), 86_400_000),
  ]
}

function findTopic({ world }: Call, name: string): Topic | Outcome {
  if (world.denied.topic.has(name)) return { errorCode: CODE.TOPIC_AUTHORIZATION_FAILED }
  const errorMessage = `The topic '${name.slice(0, 300)}' does not exist.`
  return world.topology.topics.get(name) ?? { errorCode: CODE.UNKNOWN_TOPIC_OR_PARTITION, errorMessage }
}

const invalidRequest = (errorMessage: string): Outcome => ({ errorCode: CODE.INVALID_REQUEST, errorMessage })
const invalidConfig = (errorMessage: string): Outcome => ({ errorCode: CODE.INVALID_CONFIG, errorMessage })

function describe(call: Call, { resourceType, resourceName }: Resource): Described[] | Outcome {
  if (resourceType === RESOURCE.topic) {
    const topic = findTopic(call, resourceName)
    return 'errorCode' in topic ? topic : describeTopicConfigs(call.world, topic.overrides)
  }
  if (resourceType !== RESOURCE.broker) {
    return invalidRequest('The embedded cluster has configs only for topics and brokers.')
  }
  // An empty name asks for what was set for all brokers while they ran.
  if (resourceName === '') return []
  if (resourceName === String(call.broker.id)) return describeBrokerConfigs(call)
  return invalidRequest(`Unexpected broker id, expected ${call.broker.id} or empty string.`)
}

export const DescribeConfigs: Handler<'DescribeConfigs'> = (request, call, reply) => {
  const resources = request.resources.map(({ names, ...resource }) => {
    const answer = () => {
      const found = describe(call, resource)
      if (!Array.isArray(found)) return found
      const configs = found
        .filter(({ name }) => !names?.length || names.includes(name))
        .map((config) => ({
          ...config,
          isDefault:
            config.source !== SOURCE.topic &&
            (resource.resourceType === RESOURCE.topic || config.source === SOURCE.default),
          synonyms: request.includeSynonyms ? config.synonyms : [],
        }))
      return { errorCode: CODE.NONE, errorMessage: '', configs }
    }
    return { ...resource, ...unlessInjected(call, answer, resource.resourceName) }
  })
  reply({ resources })
}

type Edit = RequestBody<'IncrementalAlterConfigs'>['resources'][number]['configs'][number]

function applyEdit({ world }: Call, overrides: Overrides, { name, operation, value }: Edit): Outcome | null {
  if (operation === OPERATION.delete) overrides.delete(name)
  else if (value === null) return invalidRequest(`Null value not supported for : ${name.slice(0, 300)}`)
  else if (operation === OPERATION.set) overrides.set(name, value)
  else if (operation !== OPERATION.append && operation !== OPERATION.subtract) {
    return invalidRequest(`Unknown config operation ${operation}.`)
  } else {
    const config = topicConfigsOf(world.settings.profile.release).get(name)
    if (config?.values.type !== CONFIG_TYPE.list) {
      const verb = operation === OPERATION.append ? 'APPEND' : 'SUBTRACT'
      return invalidConfig(`Can't ${verb} to key ${name.slice(0, 300)} because its type is not LIST.`)
    }
    const items = new Set(itemsOf(overrides.get(name) ?? usualValue(config, world.settings.topicDefaults)))
    for (const item of itemsOf(value)) {
      if (operation === OPERATION.append) items.add(item)
      else items.delete(item)
    }
    const text = [...items].join()
    if (Buffer.byteLength(text) > 0x7fff) return invalidConfig('The configuration value is over 32,767 bytes.')
    overrides.set(name, text)
  }
  return null
}

/** All of a resource's edits take effect, or none. */
function alter(
  call: Call,
  resource: Resource,
  edits: Edit[],
  how: { replaces: boolean; validateOnly: boolean },
): Outcome {
  if (resource.resourceType !== RESOURCE.topic) {
    return invalidRequest("The embedded cluster can change only a topic's configs. Its own are options at its start.")
  }
  if (new Set(edits.map(({ name }) => name)).size < edits.length)
    return invalidRequest('Error due to duplicate config keys')
  const topic = findTopic(call, resource.resourceName)
  if ('errorCode' in topic) return topic
  const overrides: Overrides = new Map(how.replaces ? [] : topic.overrides)
  for (const edit of edits) {
    const refusal = applyEdit(call, overrides, edit)
    if (refusal) return refusal
  }
  // Only what this request sets is judged: a test may have given the topic limits that Kafka would not take.
  const edited = new Map([...overrides].filter(([name]) => edits.some((edit) => edit.name === name)))
  const fault = faultInOverrides(edited, call.world.settings.profile.release)
  if (fault !== null) return invalidConfig(fault)
  if (!how.validateOnly) call.world.topology.override(topic, overrides)
  return { errorCode: CODE.NONE }
}

export const AlterConfigs: Handler<'AlterConfigs'> = ({ resources, validateOnly }, call, reply) => {
  const answers = resources.map(({ configs, ...resource }) => {
    const edits = configs.map((config) => ({ ...config, operation: OPERATION.set }))
    const act = (): Outcome => alter(call, resource, edits, { replaces: true, validateOnly })
    return { ...resource, ...unlessInjected(call, act, resource.resourceName) }
  })
  reply({ resources: answers })
}

export const IncrementalAlterConfigs: Handler<'IncrementalAlterConfigs'> = (request, call, reply) => {
  const resources = request.resources.map(({ configs, ...resource }) => {
    const act = (): Outcome => alter(call, resource, configs, { replaces: false, validateOnly: request.validateOnly })
    return { ...resource, ...unlessInjected(call, act, resource.resourceName) }
  })
  reply({ resources })
}
