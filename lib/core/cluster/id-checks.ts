import { METADATA, type MetadataResponse } from '../../../protocol/api/metadata.ts'
import { NONE, UNKNOWN_TOPIC_OR_PARTITION } from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import { Backoff } from '../backoff.ts'
import type { Runtime } from '../runtime.ts'
import type { Brokers } from './brokers.ts'
import type { Connection } from './connection.ts'
import { brokerError } from './node.ts'
import type { TopicMetadata } from './topic-metadata.ts'

/** What is known of the cluster behind one connection. */
interface Check {
  readonly passed: WeakSet<TopicMetadata>
  readonly wanted: Set<TopicMetadata>
  readonly backoff: Backoff
  isAsking: boolean
  fault: ProducerError | null
}

/** The owner of the topics' metadata, which hears of an answer that does not agree with it. */
export interface IdCheckListener {
  want(topicMetadata: TopicMetadata): void
  take(connection: Connection, response: MetadataResponse, topics: TopicMetadata[], askedAtMs: number): void
}

/**
 * An address can come to lead to another cluster, where this producer's id belongs to someone else. So before a
 * connection carries that id, it is asked for the ids of its cluster and of the topics to be written to.
 */
export class IdChecks {
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #listener: IdCheckListener
  readonly #checks = new WeakMap<Connection, Check>()
  readonly #due = new Set<Connection>()

  constructor(runtime: Runtime, brokers: Brokers, listener: IdCheckListener) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#listener = listener
  }

  /** Whether the connection leads to our cluster, and to this very topic. If that is not known, `pump` will ask. */
  passes(connection: Connection, topicMetadata: TopicMetadata | null = null): boolean {
    // An id learnt while the connection was open is no older than the connection.
    const needsTopic = topicMetadata !== null && topicMetadata.id !== null && topicMetadata.idSerial < connection.serial
    if (connection.isVerified && !needsTopic) return true
    const check = this.#checkOf(connection)
    if (connection.isVerified && check.passed.has(topicMetadata as TopicMetadata)) return true
    if (needsTopic) check.wanted.add(topicMetadata)
    this.#due.add(connection)
    return false
  }

  /** Why the connection's last check did not pass. */
  faultOn(connection: Connection): ProducerError | null {
    return this.#checks.get(connection)?.fault ?? null
  }

  /** The connection has given this topic's id. */
  note(connection: Connection, topicMetadata: TopicMetadata): void {
    this.#checkOf(connection).passed.add(topicMetadata)
    topicMetadata.confirmedSerial = connection.serial
  }

  pump(): void {
    const { scheduler } = this.#runtime
    for (const connection of this.#due) {
      const check = this.#checkOf(connection)
      if (connection.state !== 'ready') scheduler.requestPump()
      else if (!check.isAsking && !check.backoff.postpones()) this.#ask(connection, check)
    }
    this.#due.clear()
  }

  #checkOf(connection: Connection): Check {
    let check = this.#checks.get(connection)
    if (check === undefined) {
      check = {
        passed: new WeakSet(),
        wanted: new Set(),
        backoff: new Backoff(this.#runtime.scheduler),
        isAsking: false,
        fault: null,
      }
      this.#checks.set(connection, check)
    }
    return check
  }

  #ask(connection: Connection, check: Check): void {
    const askedAtMs = this.#runtime.scheduler.nowMs
    const topics = [...check.wanted].filter((topicMetadata) => !check.passed.has(topicMetadata))
    const request = { topics: topics.map(({ name }) => name), allowAutoTopicCreation: false }
    check.wanted.clear()
    check.isAsking = true
    connection.send(METADATA, connection.versionOf(METADATA) as number, request, (response) => {
      check.isAsking = false
      if (response instanceof ProducerError) {
        for (const topicMetadata of topics) this.#listener.want(topicMetadata)
        return
      }
      check.fault = this.#compare(connection, response, topics, askedAtMs)
      if (check.fault === null) return
      check.backoff.fail()
      this.#brokers.refusedWrites(connection)
    })
  }

  /** Leaders are not taken from an answer that agrees, as this broker was not chosen for being well informed. */
  #compare(
    connection: Connection,
    response: MetadataResponse,
    topics: TopicMetadata[],
    askedAtMs: number,
  ): ProducerError | null {
    const { label } = connection.node
    const replies = new Map(response.topics.map((topic) => [topic.name, topic]))
    const isOther = (topicMetadata: TopicMetadata): boolean =>
      (replies.get(topicMetadata.name)?.topicId ?? topicMetadata.id) !== topicMetadata.id
    if (response.errorCode !== NONE) {
      this.#listener.take(connection, response, [], askedAtMs)
      return brokerError(label, 'to describe the cluster', response.errorCode)
    }
    if (!this.#brokers.verify(connection, response.clusterId)) return null
    if (topics.some(isOther)) this.#listener.take(connection, response, topics.filter(isOther), askedAtMs)
    let fault: ProducerError | null = null
    for (const topicMetadata of topics) {
      const reply = replies.get(topicMetadata.name)
      if (reply !== undefined && !isOther(topicMetadata) && (reply.errorCode === NONE || reply.topicId !== null)) {
        this.note(connection, topicMetadata)
        continue
      }
      const errorCode = reply?.errorCode || UNKNOWN_TOPIC_OR_PARTITION
      fault = brokerError(label, `to describe topic ${topicMetadata.name}`, errorCode, null, '', {
        topic: topicMetadata.name,
      })
      this.#listener.want(topicMetadata)
    }
    return fault
  }
}
