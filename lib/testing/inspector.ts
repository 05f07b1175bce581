import { invalidConfig } from '../api/errors.ts'
import { fields, oneOf, wholeNumber } from './checks.ts'
import type { Connection } from './connection.ts'
import { type Environment, randomHex } from './environment.ts'
import type { Services } from './exchange.ts'
import { checkApiName, Faults } from './faults.ts'
import { type CoreOptions, settingsFrom } from './options.ts'
import { type ConnectionInfo, type OfferedBatch, RequestLog, type SeenRequest } from './requests.ts'
import { mechanismsFrom } from './sasl/mechanisms.ts'
import type { GroupOffset } from './state/group.ts'
import type { Partition } from './state/partition.ts'
import type { Broker, Topic } from './state/topology.ts'
import { World } from './state/world.ts'
import { recordsOf } from './wire/batch.ts'
import type { ApiName } from './wire/messages.ts'

/** A record in a topic's log. */
export interface StoredRecord {
  /** The partition that holds it. */
  readonly partition: number
  /** Its place in that partition. */
  readonly offset: bigint
  /** `null` if it has none. */
  readonly key: Buffer | null
  /** `null` for a tombstone. */
  readonly value: Buffer | null
  /** In order. A name may repeat. */
  readonly headers: [name: string, value: Buffer | null][]
  /** Epoch milliseconds. */
  readonly timestamp: number
}

/** A batch in a topic's log. `bytes` are the producer's, but for the base offset and the leader epoch. */
export interface StoredBatch extends OfferedBatch {
  /** The first record's offset. */
  readonly baseOffset: bigint
  /** That of its transaction. A batch outside one is `'committed'`. */
  readonly status: 'committed' | 'aborted' | 'open'
}

/** Which records to read. */
export interface ReadOptions {
  /** Default: all, in order. */
  readonly partition?: number
  /** As a consumer's `isolation.level`. Default `'read_committed'`. */
  readonly isolation?: 'read_committed' | 'read_uncommitted'
}

const checkReadOptions = fields({ partition: wholeNumber(0), isolation: oneOf(['read_committed', 'read_uncommitted']) })

/** The half of a cluster's interface that only looks. */
export class ClusterInspector {
  protected world: World
  protected services: Services
  protected readonly openConnections = new Set<Connection>()
  /** The number of connections ever accepted, by broker id. */
  protected readonly accepted = new Map<number, number>()

  constructor(options: CoreOptions, environment: Environment) {
    const settings = settingsFrom(options)
    const mechanisms = settings.sasl ? mechanismsFrom(settings.sasl, () => randomHex(environment)) : new Map()
    this.world = new World(settings, environment)
    this.services = {
      world: this.world,
      faults: new Faults(),
      log: new RequestLog(),
      mechanisms,
      closeListeners: new Set(),
    }
  }

  /** Each broker's `host:port`, stopped or not. Broker `id` is at index `id - 1`. */
  get brokers(): string[] {
    return this.world.topology.brokers.map(({ address: { host, port } }) =>
      host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`,
    )
  }

  /** The names of the topics that exist. */
  get topics(): string[] {
    return [...this.world.topology.topics.keys()]
  }

  /** The last 100 things that clients sent and should not have: malformed frames, requests out of turn. */
  get protocolErrors(): string[] {
    return [...this.services.log.protocolErrors]
  }

  /** What a `read_committed` consumer would get, by partition and then offset. None if the topic does not exist. */
  records(topic: string, options: ReadOptions = {}): StoredRecord[] {
    checkReadOptions(options, 'options')
    const isIsolated = options.isolation !== 'read_uncommitted'
    const records: StoredRecord[] = []
    for (const log of this.#logsOf(topic, options.partition)) {
      const end = isIsolated ? log.lastStableOffset : log.endOffset
      for (const entry of log.entries) {
        if (entry.control || entry.baseOffset >= end || (isIsolated && entry.status !== 'committed')) continue
        // From a copy, so that nothing done to a record changes the log.
        for (const record of recordsOf({ ...entry, bytes: Buffer.from(entry.bytes) })) {
          const { key, value, headers, timestamp } = record
          const offset = entry.baseOffset + BigInt(record.offsetDelta)
          if (offset >= log.startOffset) records.push({ partition: log.index, offset, key, value, headers, timestamp })
        }
      }
    }
    return records
  }

  /** The values of {@link records}, as UTF-8 text. */
  values(topic: string, options?: ReadOptions): (string | null)[] {
    return this.records(topic, options).map(({ value }) => value?.toString() ?? null)
  }

  /** Every stored batch, aborted and undecided ones too, but no transaction markers. */
  batches(topic: string, partition?: number): StoredBatch[] {
    return this.#logsOf(topic, partition).flatMap((log) =>
      log.entries
        .filter(({ control }) => !control)
        .map((entry) => ({ topic, partition: log.index, ...entry, bytes: Buffer.from(entry.bytes) })),
    )
  }

  /** A consumer group's committed offsets. Those of a transaction appear when it commits. */
  committedOffsets(groupId: string): GroupOffset[] {
    return this.world.groups.get(groupId)?.offsets() ?? []
  }

  /** The id of a partition's leader, or -1. */
  leaderOf(topic: string, partition: number): number {
    return this.partitionAt(topic, partition).leader
  }

  /** The id of the broker that coordinates a transactional id or a group, or -1. */
  coordinatorOf(key: string): number {
    return this.world.topology.coordinatorOf(key)?.id ?? -1
  }

  /** How many requests of this API, or of any, the brokers have read. */
  requestCount(api?: ApiName): number {
    const { counts } = this.services.log
    if (api === undefined) return [...counts.values()].reduce((sum, count) => sum + count, 0)
    checkApiName(api, 'the API')
    return counts.get(api) ?? 0
  }

  /** Those of the last 1,000 requests (and 16 MiB) that are of this API, oldest first. */
  requests<Api extends ApiName = ApiName>(api?: Api): SeenRequest<Api>[] {
    if (api !== undefined) checkApiName(api, 'the API')
    return this.services.log.latest.filter((request) => (api ?? request.api) === request.api) as SeenRequest<Api>[]
  }

  /** The connections that are open now, to one broker or to all. */
  connections(broker?: number): ConnectionInfo[] {
    return this.connectionsTo(broker).map(({ info }) => info)
  }

  /** How many connections one broker, or all, have ever accepted. */
  acceptedCount(broker?: number): number {
    return this.brokersAt(broker).reduce((sum, { id }) => sum + (this.accepted.get(id) ?? 0), 0)
  }

  #logsOf(topic: string, partition: number | undefined): Partition[] {
    const partitions = this.world.topology.topics.get(topic)?.partitions
    return partitions && partition !== undefined ? [this.partitionAt(topic, partition)] : (partitions ?? [])
  }

  protected brokerAt(id: number): Broker {
    const { brokers } = this.world.topology
    wholeNumber(1, brokers.length)(id, 'A broker id')
    return brokers[id - 1]
  }

  protected brokersAt(id: number | undefined): Broker[] {
    return id === undefined ? this.world.topology.brokers : [this.brokerAt(id)]
  }

  protected connectionsTo(id: number | undefined): Connection[] {
    const brokers = this.brokersAt(id)
    return [...this.openConnections].filter(({ broker }) => brokers.includes(broker))
  }

  protected topicNamed(name: string): Topic {
    const topic = this.world.topology.topics.get(name)
    if (!topic) throw invalidConfig(`The cluster has no topic ${JSON.stringify(name)}. Create it with createTopic.`)
    return topic
  }

  protected partitionAt(topic: string, index: number): Partition {
    const { partitions } = this.topicNamed(topic)
    wholeNumber(0, partitions.length - 1)(index, `A partition of ${topic}`)
    return partitions[index]
  }
}
