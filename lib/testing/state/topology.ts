import type { Address } from '../../host.ts'
import { withDefaults } from '../checks.ts'
import { type Environment, randomHex } from '../environment.ts'
import type { Settings, TopicOptions, TopicSettings } from '../options.ts'
import { CODE } from '../wire/error-codes.ts'
import { Partition } from './partition.ts'
import { type Overrides, overridesFor, settingsUnder } from './topic-configs.ts'

export interface Broker {
  readonly id: number
  address: Address
  /** What Metadata says in place of `address`. */
  advertised: Address | null
  running: boolean
  /** Whether the controller believes it alive. A broker that has just died is still listed. */
  listed: boolean
  reading: boolean
  latencyMs: number
  /** What it answers Metadata from while its view is stale. */
  staleView: ClusterView | null
}

export interface Topic {
  readonly name: string
  readonly id: string
  /** What is in force. Its partitions share it. */
  readonly config: TopicSettings
  overrides: Overrides
  readonly partitions: Partition[]
}

export interface Endpoint extends Address {
  readonly nodeId: number
}

export interface TopicView {
  readonly name: string
  readonly id: string
  readonly partitions: {
    errorCode: number
    partition: number
    leader: number
    leaderEpoch: number
    replicas: number[]
    inSyncReplicas: number[]
    offlineReplicas: number[]
  }[]
}

export interface ClusterView {
  readonly brokers: Endpoint[]
  readonly topics: Map<string, TopicView>
}

export function isValidTopicName(name: string): boolean {
  return /^[A-Za-z0-9._-]{1,249}$/.test(name) && name !== '.' && name !== '..'
}

export function endpointOf(broker: Broker): Endpoint {
  return { nodeId: broker.id, ...(broker.advertised ?? broker.address) }
}

/** The controller's knowledge: brokers, topics and who leads what. */
export class Topology {
  /** Broker `id` is at `id - 1`. */
  readonly brokers: Broker[]
  readonly topics = new Map<string, Topic>()
  readonly topicsById = new Map<string, Topic>()
  /** The broker that coordinates every key while it is listed. */
  pinnedCoordinator: Broker | null = null
  readonly #settings: Settings
  readonly #environment: Environment

  constructor(settings: Settings, environment: Environment) {
    this.#settings = settings
    this.#environment = environment
    this.brokers = Array.from({ length: settings.brokers }, (_, index) => ({
      id: index + 1,
      address: { host: `broker-${index + 1}`, port: 9092 },
      advertised: null,
      running: true,
      listed: true,
      reading: true,
      latencyMs: 0,
      staleView: null,
    }))
  }

  /** Why such a topic cannot be created, or `null`. */
  objectionTo(name: string, options: TopicOptions): { errorCode: number; errorMessage: string } | null {
    const { replicationFactor, leader } = withDefaults(this.#settings.topicDefaults, options)
    const objection = (errorCode: number, reason: string) => ({
      errorCode,
      errorMessage: `Topic ${JSON.stringify(name.slice(0, 300))} ${reason}.`,
    })
    const count = this.brokers.length
    if (!isValidTopicName(name)) {
      return objection(CODE.INVALID_TOPIC_EXCEPTION, "needs a name of 1 to 249 letters, digits, '.', '_' or '-'")
    }
    if (this.topics.has(name)) return objection(CODE.TOPIC_ALREADY_EXISTS, 'already exists')
    if (replicationFactor < 1 || replicationFactor > count) {
      return objection(CODE.INVALID_REPLICATION_FACTOR, `needs a replication factor from 1 to ${count}`)
    }
    if (leader > count) return objection(CODE.INVALID_REPLICA_ASSIGNMENT, `needs a leader from 1 to ${count}`)
    return null
  }

  createTopic(name: string, options: TopicOptions, assignments?: number[][]): Topic {
    const config = withDefaults(this.#settings.topicDefaults, options)
    const overrides = overridesFor(options, config)
    const topic: Topic = { name, id: randomHex(this.#environment), config, overrides, partitions: [] }
    this.topics.set(name, topic)
    this.topicsById.set(topic.id, topic)
    this.addPartitions(topic, config.partitions, assignments)
    return topic
  }

  /** Changes the settings that are given, and leaves the others. */
  configure(topic: Topic, options: TopicOptions): void {
    Object.assign(topic.config, withDefaults(topic.config, options))
    topic.overrides = new Map([...topic.overrides, ...overridesFor(options, topic.config)])
  }

  /** Makes these the only configs that the topic sets for itself. */
  override(topic: Topic, overrides: Overrides): void {
    topic.overrides = overrides
    Object.assign(topic.config, settingsUnder(overrides, this.#settings.topicDefaults))
  }

  /** `assignments` has the replicas of each new partition. Without it the brokers take turns. */
  addPartitions({ name, config, partitions }: Topic, count: number, assignments: number[][] = []): void {
    for (let added = 0; added < count; added++) {
      const first = (config.leader > 0 ? config.leader - 1 : partitions.length) % this.brokers.length
      const inTurn = [...this.brokers.slice(first), ...this.brokers.slice(0, first)]
      const liveFirst = inTurn.sort((left, right) => Number(right.listed) - Number(left.listed))
      const replicas = assignments[added]?.slice() ?? liveFirst.slice(0, config.replicationFactor).map(({ id }) => id)
      const partition = new Partition(name, partitions.length, replicas, config, this.#settings)
      this.#elect(partition)
      partitions.push(partition)
    }
  }

  deleteTopic(topic: Topic): void {
    this.topics.delete(topic.name)
    this.topicsById.delete(topic.id)
  }

  *allPartitions(): Iterable<Partition> {
    for (const topic of this.topics.values()) yield* topic.partitions
  }

  inSyncReplicas(partition: Partition): number[] {
    return partition.replicas.filter((id) => this.brokers[id - 1].listed)
  }

  #elect(partition: Partition): void {
    partition.leader = this.inSyncReplicas(partition)[0] ?? -1
    partition.awaitsReplica = partition.leader === -1
  }

  moveLeader(partition: Partition, id: number): void {
    if (id !== -1 && !partition.replicas.includes(id)) partition.replicas.push(id)
    partition.leader = id
    partition.leaderEpoch++
    partition.awaitsReplica = false
  }

  /** The controller notices that a broker is gone, and gives its partitions to other replicas. */
  delist(broker: Broker): void {
    broker.listed = false
    for (const partition of this.allPartitions()) {
      if (partition.leader !== broker.id) continue
      this.#elect(partition)
      partition.leaderEpoch++
    }
  }

  restart(broker: Broker): void {
    broker.running = true
    broker.listed = true
    for (const partition of this.allPartitions()) {
      const takesOver = partition.awaitsReplica && partition.replicas.includes(broker.id)
      if (!takesOver && partition.leader !== broker.id) continue
      this.moveLeader(partition, broker.id)
      partition.producers.restart()
    }
  }

  /** The coordinator of a transactional id or a group. */
  coordinatorOf(key: string): Broker | undefined {
    if (this.pinnedCoordinator?.listed) return this.pinnedCoordinator
    let hash = 0
    for (let index = 0; index < key.length; index++) hash = (hash * 31 + key.charCodeAt(index)) >>> 0
    const first = hash % this.brokers.length
    return this.brokers.find(({ id, listed }) => listed && id > first) ?? this.brokers.find(({ listed }) => listed)
  }

  endpoints(): Endpoint[] {
    return this.brokers.filter(({ listed }) => listed).map(endpointOf)
  }

  describe({ name, id, partitions }: Topic): TopicView {
    return {
      name,
      id,
      partitions: partitions.map((partition) => {
        const isLed = this.brokers[partition.leader - 1]?.listed === true
        return {
          errorCode: isLed ? CODE.NONE : CODE.LEADER_NOT_AVAILABLE,
          partition: partition.index,
          leader: isLed ? partition.leader : -1,
          leaderEpoch: partition.leaderEpoch,
          replicas: [...partition.replicas],
          inSyncReplicas: this.inSyncReplicas(partition),
          offlineReplicas: partition.replicas.filter((replica) => !this.brokers[replica - 1].listed),
        }
      }),
    }
  }

  snapshot(): ClusterView {
    const topics = new Map([...this.topics.values()].map((topic) => [topic.name, this.describe(topic)]))
    return { brokers: this.endpoints(), topics }
  }
}
