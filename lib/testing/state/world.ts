import type { Environment } from '../environment.ts'
import type { Settings } from '../options.ts'
import { Group } from './group.ts'
import type { Partition } from './partition.ts'
import { type Topic, Topology } from './topology.ts'
import { Transactions } from './transactions.ts'

/** `producer.id.expiration.check.interval.ms`. */
const SWEEP_INTERVAL_MS = 600_000

/** Something that an ACL can deny. `'topicRead'` is a topic's Read alone, which leaves Write and Describe allowed. */
export type Resource = 'topic' | 'topicRead' | 'group' | 'transactionalId' | 'idempotence'

/** All that the brokers share. */
export class World {
  readonly settings: Settings
  readonly environment: Environment
  readonly topology: Topology
  readonly transactions: Transactions
  readonly groups = new Map<string, Group>()
  /** Fetches that wait for a log to grow. */
  readonly waitingFetches = new Set<() => void>()
  readonly denied: Record<Resource, Set<string>> = {
    topic: new Set(),
    topicRead: new Set(),
    group: new Set(),
    transactionalId: new Set(),
    idempotence: new Set(),
  }
  readonly #startedAtMs: number

  constructor(settings: Settings, environment: Environment) {
    this.settings = settings
    this.environment = environment
    this.topology = new Topology(settings, environment)
    this.transactions = new Transactions(settings, environment, this)
    this.#startedAtMs = environment.nowMs()
  }

  group(groupId: string): Group {
    const group = this.groups.get(groupId) ?? new Group(this.environment)
    this.groups.set(groupId, group)
    return group
  }

  partition(topic: string, index: number): Partition | undefined {
    return this.topology.topics.get(topic)?.partitions[index]
  }

  deleteTopic(topic: Topic): void {
    this.topology.deleteTopic(topic)
    for (const group of this.groups.values()) group.forgetTopic(topic.name)
  }

  wakeFetches(): void {
    for (const wake of this.waitingFetches) wake()
  }

  /** Applies the latest periodic sweep when a partition is next written, so that an idle cluster needs no timer. */
  expireProducers(partition: Partition): void {
    const upMs = this.environment.nowMs() - this.#startedAtMs
    const sweep = Math.floor(upMs / SWEEP_INTERVAL_MS)
    if (sweep === partition.lastSweep) return
    partition.lastSweep = sweep
    const sweptAt = this.environment.wallClockMs() - (upMs % SWEEP_INTERVAL_MS)
    partition.producers.forget((last) => sweptAt - last.maxTimestamp >= this.settings.producerExpiryMs)
  }
}
