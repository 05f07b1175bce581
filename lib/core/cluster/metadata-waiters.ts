import { ProducerError } from '../../api/errors.ts'
import type { Runtime } from '../runtime.ts'
import { NEVER } from '../scheduler.ts'
import { type Done, TimedCalls } from '../timed-calls.ts'
import type { Broker, Brokers } from './brokers.ts'
import type { MetadataCache } from './metadata-cache.ts'
import { leaderlessError } from './node.ts'
import type { TopicMetadata } from './topic-metadata.ts'

/** A caller's question about the cluster. */
export interface Question {
  readonly topics: readonly string[]
  /** A health check takes nothing from the cache, and goes on to connect to the leaders. */
  readonly checksHealth: boolean
  readonly timeoutMs: number
  readonly done: Done
}

interface MetadataWaiter extends Question {
  readonly sinceMs: number
  /** What stands in the way just now. */
  obstacle: ProducerError | null
}

/** The questions of `ping` and `partitionsFor`, looked at in each pump until they have an answer. */
export class MetadataWaiters {
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #metadata: MetadataCache
  readonly #calls: TimedCalls
  readonly #open = new Map<MetadataWaiter, Done>()

  constructor(runtime: Runtime, brokers: Brokers, metadata: MetadataCache) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#metadata = metadata
    this.#calls = new TimedCalls(runtime.scheduler)
  }

  get size(): number {
    return this.#open.size
  }

  ask(question: Question): void {
    const waiter: MetadataWaiter = { ...question, sinceMs: this.#runtime.host.nowMs(), obstacle: null }
    const done: Done = (error) => {
      this.#open.delete(waiter)
      question.done(error)
    }
    this.#open.set(
      waiter,
      this.#calls.add(question.timeoutMs, done, () => waiter.obstacle ?? this.#silence(waiter)),
    )
  }

  pump(): void {
    for (const [waiter, done] of this.#open) {
      const answer = this.#pursue(waiter)
      if (answer !== 'wait') done(answer)
    }
  }

  failAll(error: ProducerError): void {
    this.#calls.failAll(error)
  }

  #pursue(waiter: MetadataWaiter): ProducerError | null | 'wait' {
    const { sinceMs, checksHealth } = waiter
    const topics = waiter.topics.map((name) => this.#metadata.topic(name))
    let known = !checksHealth || this.#metadata.askedAtMs >= sinceMs
    if (!known) this.#metadata.wantBrokers()
    for (const topicMetadata of topics) {
      topicMetadata.awaitedAtMs = this.#runtime.scheduler.nowMs
      const fresh = topicMetadata.askedAtMs >= sinceMs
      if (fresh && topicMetadata.faultIsFinal) return topicMetadata.fault
      const obstacle = topicMetadata.fault ?? (checksHealth ? this.#leaderless(topicMetadata) : null)
      if (
        obstacle === null &&
        topicMetadata.partitions.length > 0 &&
        !topicMetadata.hasDoubts &&
        (fresh || !checksHealth)
      )
        continue
      waiter.obstacle = obstacle
      known = false
      this.#metadata.want(topicMetadata)
    }
    if (known) return checksHealth ? this.#reach(waiter, topics) : null
    return (this.#brokers.allFailedSince(sinceMs) && this.#brokers.lastFault) || 'wait'
  }

  #leaderless({ name: topic, partitions }: TopicMetadata): ProducerError | null {
    const partition = partitions.findIndex(({ leader }) => !this.#brokers.byId.has(leader ?? -1))
    return partition === -1 ? null : leaderlessError(topic, partition)
  }

  /** Connects to every leader or, without topics, to any one broker at the address that it advertises. */
  #reach(waiter: MetadataWaiter, topics: readonly TopicMetadata[]): ProducerError | null | 'wait' {
    const { byId } = this.#brokers
    const leaders = new Set(
      topics.flatMap(({ partitions }) => partitions.map(({ leader }) => byId.get(leader ?? -1) as Broker)),
    )
    const brokers = topics.length > 0 ? [...leaders] : [...byId.values()]
    const needed = topics.length > 0 ? brokers.length : 1
    const unconnected = brokers.filter(({ normal }) => normal.usable() === null)
    if (brokers.length - unconnected.length >= needed) return null
    const failed = unconnected.filter(({ normal }) => (normal.dialFailedAtMs ?? -NEVER) >= waiter.sinceMs)
    if (failed.length > 0 && brokers.length - failed.length < needed) return failed[0].normal.lastFault ?? 'wait'
    for (const { normal } of unconnected) normal.demand()
    return 'wait'
  }

  #silence(waiter: MetadataWaiter): ProducerError {
    const cause = this.#brokers.lastFault ?? this.#metadata.lastFault ?? undefined
    const message = `The cluster gave no answer within ${waiter.timeoutMs} ms. ${cause?.message ?? 'Check the addresses, and any firewall or proxy on the way.'}`
    return new ProducerError('CONNECTION_FAILED', message, { retriable: true, cause, broker: cause?.broker })
  }
}
