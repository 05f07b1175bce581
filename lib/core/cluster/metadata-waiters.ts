import { ProducerError } from '../../api/errors.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm, NEVER } from '../scheduler.ts'
import type { Broker, Brokers } from './brokers.ts'
import type { Metadata } from './metadata-cache.ts'
import type { TopicView } from './topic-metadata.ts'

/** A caller's question about the cluster. */
export interface Question {
  readonly topics: readonly string[]
  /** A health check takes nothing from the cache, and goes on to connect to the leaders. */
  readonly checksHealth: boolean
  readonly timeoutMs: number
  done(error: ProducerError | null): void
}

interface Inquiry extends Question {
  readonly sinceMs: number
  readonly alarm: Alarm
  /** What stands in the way just now. */
  obstacle: ProducerError | null
}

/** The questions of `ping` and `partitionsFor`, looked at in each pump until they have an answer. */
export class Inquiries {
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #metadata: Metadata
  readonly #open = new Set<Inquiry>()

  constructor(runtime: Runtime, brokers: Brokers, metadata: Metadata) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#metadata = metadata
  }

  get size(): number {
    return this.#open.size
  }

  ask(question: Question): void {
    const { scheduler, host } = this.#runtime
    const inquiry: Inquiry = {
      ...question,
      sinceMs: host.nowMs(),
      alarm: new Alarm(() => this.#expire(inquiry)),
      obstacle: null,
    }
    this.#open.add(inquiry)
    scheduler.set(inquiry.alarm, inquiry.sinceMs + question.timeoutMs)
    scheduler.requestPump()
  }

  pump(): void {
    for (const inquiry of this.#open) {
      const answer = this.#pursue(inquiry)
      if (answer !== 'wait') this.#finish(inquiry, answer)
    }
  }

  failAll(error: ProducerError): void {
    for (const inquiry of this.#open) this.#finish(inquiry, error)
  }

  #pursue(inquiry: Inquiry): ProducerError | null | 'wait' {
    const { sinceMs, checksHealth } = inquiry
    const views = inquiry.topics.map((name) => this.#metadata.view(name))
    let known = !checksHealth || this.#metadata.askedAtMs >= sinceMs
    if (!known) this.#metadata.wantBrokers()
    for (const view of views) {
      view.inquiredAtMs = this.#runtime.scheduler.nowMs
      const fresh = view.askedAtMs >= sinceMs
      if (fresh && view.faultIsFinal) return view.fault
      const obstacle = view.fault ?? (checksHealth ? this.#leaderless(view) : null)
      if (obstacle === null && view.partitions.length > 0 && !view.hasDoubts && (fresh || !checksHealth)) continue
      inquiry.obstacle = obstacle
      known = false
      this.#metadata.want(view)
    }
    if (known) return checksHealth ? this.#reach(inquiry, views) : null
    return (this.#brokers.allFailedSince(sinceMs) && this.#brokers.lastFault) || 'wait'
  }

  #leaderless({ name: topic, partitions }: TopicView): ProducerError | null {
    const partition = partitions.findIndex(({ leader }) => !this.#brokers.byId.has(leader ?? -1))
    if (partition === -1) return null
    const message = `Partition ${partition} of topic ${topic} has no live leader. Check that the brokers with its replicas are up.`
    return new ProducerError('BROKER_REFUSED', message, {
      retriable: true,
      topic,
      partition,
      kafkaCode: 'LEADER_NOT_AVAILABLE',
    })
  }

  /** Connects to every leader or, without topics, to any one broker at the address that it advertises. */
  #reach(inquiry: Inquiry, views: readonly TopicView[]): ProducerError | null | 'wait' {
    const { byId } = this.#brokers
    const leaders = new Set(
      views.flatMap(({ partitions }) => partitions.map(({ leader }) => byId.get(leader ?? -1) as Broker)),
    )
    const brokers = views.length > 0 ? [...leaders] : [...byId.values()]
    const needed = views.length > 0 ? brokers.length : 1
    const unconnected = brokers.filter(({ normal }) => normal.usable() === null)
    if (brokers.length - unconnected.length >= needed) return null
    const failed = unconnected.filter(({ normal }) => (normal.dialFailedAtMs ?? -NEVER) >= inquiry.sinceMs)
    if (failed.length > 0 && brokers.length - failed.length < needed) return failed[0].normal.lastFault ?? 'wait'
    for (const { normal } of unconnected) normal.demand()
    return 'wait'
  }

  #expire(inquiry: Inquiry): void {
    const cause = this.#brokers.lastFault ?? this.#metadata.lastFault ?? undefined
    const message = `The cluster gave no answer within ${inquiry.timeoutMs} ms. ${cause?.message ?? 'Check the addresses, and any firewall or proxy on the way.'}`
    this.#finish(
      inquiry,
      inquiry.obstacle ??
        new ProducerError('CONNECTION_FAILED', message, { retriable: true, cause, broker: cause?.broker }),
    )
  }

  #finish(inquiry: Inquiry, error: ProducerError | null): void {
    if (!this.#open.delete(inquiry)) return
    this.#runtime.scheduler.set(inquiry.alarm, NEVER)
    inquiry.done(error)
  }
}
