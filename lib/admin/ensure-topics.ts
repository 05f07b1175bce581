import { BROKER_DEFAULT, CREATE_TOPICS, type NewTopic } from '../../protocol/api/create-topics.ts'
import * as Kafka from '../../protocol/error-codes.ts'
import { defineTopic } from '../api/define-topic.ts'
import { invalidConfig, ProducerError } from '../api/errors.ts'
import { isDefinition, type TopicDefinition } from '../api/topic-definition.ts'
import { kindOf } from '../config/option-reader.ts'
import { brokerError } from '../core/engine.ts'
import { Description, describeConfigs } from './describe.ts'
import type { AdminSession } from './session.ts'

/** A setting of an existing topic that is not what its definition says. */
export interface Drift {
  /** The topic's name. */
  topic: string
  /** `'partitions'`, `'replicationFactor'`, or a name in the definition's `config`. */
  setting: string
  /** What the definition says. */
  wanted: string
  /** What the cluster says. `null` if it has no such setting. */
  actual: string | null
}

/** What `ensureTopics` did and found. */
export interface EnsuredTopics {
  /** The names of the topics that this call created. */
  created: string[]
  /** How the others differ from their definitions. */
  drift: Drift[]
}

type Definition = TopicDefinition<never, never>

/** A controller refuses a request that makes over 10,000 records in its log, and takes one for each partition. */
const MAX_PARTITIONS_PER_REQUEST = 2000
/** What a topic with the broker's default number of partitions is counted as. */
const USUAL_PARTITIONS = 20
/** The controller's wait must end well within the connection's. */
const MAX_CREATE_WAIT_MS = 10_000

const REMEDIES: Readonly<Record<number, string>> = {
  [Kafka.TOPIC_AUTHORIZATION_FAILED]: 'Grant this principal Create on the topic, or have someone else create it.',
  [Kafka.CLUSTER_AUTHORIZATION_FAILED]: 'Grant this principal Create on the cluster, or have someone else create it.',
  [Kafka.INVALID_REPLICATION_FACTOR]: 'Lower replicationFactor, or start more brokers.',
  [Kafka.INVALID_CONFIG]: "Correct the definition's config.",
  [Kafka.POLICY_VIOLATION]: "Change the definition to suit the cluster's policy.",
}

export async function ensureTopics(session: AdminSession, topics: unknown): Promise<EnsuredTopics> {
  const definitions = toDefinitions(topics)
  const names = definitions.map(({ name }) => name)
  const created = new Set<string>()
  /** Missing at first, and since made by us or by a rival. Brokers hear of those one by one. */
  const fresh = new Set<string>()
  if (names.length === 0) return { created: [], drift: [] }
  const drift = await session.retrying(async () => {
    let description = await Description.of(session, names)
    const missing = definitions.filter(({ name }) => description.lacks(name) && !fresh.has(name))
    for (const group of inGroups(missing)) await create(session, description, group, fresh, created)
    if (missing.length > 0) description = await Description.of(session, names)
    description.byLeader(names)
    const confirmations = Array.from(description.byLeader([...fresh]), async ([leader, led]) =>
      (await Description.of(session, led, leader)).byLeader(led),
    )
    await Promise.all(confirmations)
    const others = definitions.filter(({ name }) => !created.has(name))
    return [...others.flatMap((each) => driftInShape(description, each)), ...(await driftInConfig(session, others))]
  })
  return { created: names.filter((name) => created.has(name)), drift }
}

function toDefinitions(topics: unknown): Definition[] {
  if (!Array.isArray(topics)) throw invalidConfig(`ensureTopics takes an array of topics, not ${kindOf(topics)}.`)
  const settingsOf = ({ partitions, replicationFactor, config }: Definition): string =>
    JSON.stringify([partitions, replicationFactor, Object.entries(config).sort()])
  const byName = new Map<string, Definition>()
  for (const topic of topics) {
    if (!isDefinition(topic) && typeof topic !== 'string') {
      throw invalidConfig(`ensureTopics takes names, and what defineTopic gives, not ${kindOf(topic)}.`)
    }
    const definition: Definition = isDefinition(topic) ? topic : defineTopic(topic)
    if (settingsOf(byName.get(definition.name) ?? definition) !== settingsOf(definition)) {
      throw invalidConfig(`ensureTopics has topic ${definition.name} twice, with different settings. Give one of them.`)
    }
    byName.set(definition.name, definition)
  }
  return [...byName.values()]
}

function* inGroups(definitions: readonly Definition[]): Generator<Definition[]> {
  let group: Definition[] = []
  let partitions = 0
  for (const definition of definitions) {
    group.push(definition)
    partitions += definition.partitions ?? USUAL_PARTITIONS
    if (partitions < MAX_PARTITIONS_PER_REQUEST && definition !== definitions.at(-1)) continue
    yield group
    group = []
    partitions = 0
  }
}

async function create(
  session: AdminSession,
  description: Description,
  definitions: readonly Definition[],
  fresh: Set<string>,
  created: Set<string>,
): Promise<void> {
  const topics = definitions.map(toNewTopic)
  const hasDefaults = topics.some((each) => [each.partitions, each.replicationFactor].includes(BROKER_DEFAULT))
  const { response, broker } = await session.ask({
    api: CREATE_TOPICS,
    request: { topics, timeoutMs: Math.ceil(Math.min(session.timeLeftMs, MAX_CREATE_WAIT_MS)), validateOnly: false },
    to: description.broker(description.reply.response.controllerId),
    needs: hasDefaults
      ? { version: 4, remedy: 'Before Kafka 2.4, a definition must give both partitions and replicationFactor.' }
      : { version: 0, remedy: "Create the topics with the service's own tools." },
  })
  const errors: ProducerError[] = []
  for (const { name, errorCode, errorMessage } of response.topics) {
    if (errorCode === Kafka.NONE) created.add(name)
    if (errorCode === Kafka.NONE || errorCode === Kafka.TOPIC_ALREADY_EXISTS) fresh.add(name)
    else
      errors.push(
        brokerError(broker, `to create topic ${name}`, errorCode, errorMessage, REMEDIES[errorCode], { topic: name }),
      )
  }
  if (errors.length > 0) throw errors.find(({ retriable }) => !retriable) ?? errors[0]
}

function toNewTopic({ name, partitions, replicationFactor, config }: Definition): NewTopic {
  return {
    name,
    partitions: partitions ?? BROKER_DEFAULT,
    replicationFactor: replicationFactor ?? BROKER_DEFAULT,
    configs: Object.entries(config).map(([name, value]) => ({ name, value })),
  }
}

function driftInShape(description: Description, definition: Definition): Drift[] {
  const { partitions } = description.topic(definition.name)
  const counts = {
    partitions: [partitions.length],
    replicationFactor: partitions.map(({ replicas }) => replicas.length),
  }
  return (['partitions', 'replicationFactor'] as const).flatMap((setting) => {
    const wanted = definition[setting]
    const actual = counts[setting].find((count) => count !== (wanted ?? count))
    return actual === undefined ? [] : { topic: definition.name, setting, wanted: `${wanted}`, actual: `${actual}` }
  })
}

async function driftInConfig(session: AdminSession, definitions: readonly Definition[]): Promise<Drift[]> {
  const stated = definitions.filter(({ config }) => Object.keys(config).length > 0)
  if (stated.length === 0) return []
  const settings = [...new Set(stated.flatMap(({ config }) => Object.keys(config)))]
  const described = await describeConfigs(
    session,
    stated.map(({ name }) => name),
    settings,
  )
  return stated.flatMap(({ name: topic, config }) => {
    const configs = described.get(topic) ?? []
    if (configs instanceof ProducerError) throw configs
    return Object.entries(config).flatMap(([setting, wanted]) => {
      const actual = configs.find(({ name }) => name === setting)?.value ?? null
      return actual !== null && meaningOf(actual) === meaningOf(wanted) ? [] : { topic, setting, wanted, actual }
    })
  })
}

/** A broker gives a value back in its own form: `0.5` for `0.50`, and `compact,delete` for `compact, delete`. */
function meaningOf(value: string): string {
  const items = value.split(',').map((item) => item.trim().toLowerCase())
  return items
    .map((item) => (/^-?\d*\.\d+(e-?\d+)?$/.test(item) ? String(Number(item)) : item))
    .sort()
    .join()
}
