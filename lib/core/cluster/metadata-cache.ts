import { METADATA, type MetadataResponse } from '../../../protocol/api/metadata.ts'
import { NONE, REBOOTSTRAP_REQUIRED } from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import { Backoff, backoffMs } from '../backoff.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm, NEVER } from '../scheduler.ts'
import { type Brokers, PATIENCE_MS } from './brokers.ts'
import type { Connection } from './connection.ts'
import { type IdCheckListener, IdChecks } from './id-checks.ts'
import { brokerError } from './node.ts'
import { type News, TopicMetadata } from './topic-metadata.ts'

const FIRST_TRUSTED_EPOCH_VERSION = 9
/** A refresh this long after the last one starts its backoff afresh. */
const STREAK_MS = 3000
/** While offline with nothing to send, a dial is tried this often; less often if the broker turned us away. */
const PROBE_INTERVAL_MS = 1000
const REFUSED_PROBE_INTERVAL_MS = 30_000

/** Keeps each topic's metadata and the broker list fresh, with one request for all that is wanted. */
export class MetadataCache implements IdCheckListener {
  readonly topics = new Map<string, TopicMetadata>()
  readonly checks: IdChecks
  /** When the last good reply was asked for. */
  askedAtMs = Number.NEGATIVE_INFINITY
  /** Why the last request brought nothing. */
  lastFault: ProducerError | null = null
  /** The ids of the brokers in `clientRack`. */
  nearbyBrokers: readonly number[] = []
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #wanted = new Set<TopicMetadata>()
  readonly #asking = new Set<Connection>()
  readonly #ageAlarm = new Alarm(() => this.#wantAll())
  /** The cluster that the metadata describes. */
  #describedClusterId: string | null = null
  /** When the first of the wanted topics may be asked for. */
  #dueAtMs = NEVER
  #lastAskedAtMs = Number.NEGATIVE_INFINITY
  readonly #backoff: Backoff
  readonly #onChange: (topicMetadata: TopicMetadata) => void
  #probeAtMs = NEVER

  constructor(runtime: Runtime, brokers: Brokers, onChange: (topicMetadata: TopicMetadata) => void) {
    this.#onChange = onChange
    this.#backoff = new Backoff(runtime.scheduler)
    this.#runtime = runtime
    this.#brokers = brokers
    this.checks = new IdChecks(runtime, brokers, this)
  }

  get clusterId(): string | null {
    return this.#brokers.continuity.clusterId
  }

  topic(name: string): TopicMetadata {
    let topicMetadata = this.topics.get(name)
    if (topicMetadata === undefined) {
      topicMetadata = new TopicMetadata(name)
      this.topics.set(name, topicMetadata)
    }
    return topicMetadata
  }

  /** Has the topic's metadata refreshed, once its backoff allows. */
  want(topicMetadata: TopicMetadata): void {
    this.#wanted.add(topicMetadata)
    this.#dueAtMs = Math.min(this.#dueAtMs, topicMetadata.nextAskAtMs)
  }

  wantBrokers(): void {
    this.#dueAtMs = Math.min(this.#dueAtMs, this.#runtime.scheduler.nowMs)
  }

  /**
   * With `acks: 0` a hang-up is the only sign of a refusal, and whatever is sent to a former leader is lost unseen. So
   * the broker's partitions wait until the cluster has named their leaders again.
   */
  doubtLeader(id: number): void {
    for (const topicMetadata of this.topics.values()) if (topicMetadata.doubtLeader(id)) this.#onChange(topicMetadata)
  }

  forget(topicMetadata: TopicMetadata): void {
    this.topics.delete(topicMetadata.name)
    this.#wanted.delete(topicMetadata)
  }

  /** Asks if anything is due. Unless someone waits (`urgent`), it opens no connection but to probe a cluster that is down. */
  pump(urgent: boolean): void {
    const { scheduler } = this.#runtime
    this.checks.pump()
    this.#followCluster()
    const offline = this.#brokers.state === 'offline'
    if (offline) this.wantBrokers()
    else this.#probeAtMs = NEVER
    if (this.#dueAtMs === NEVER) return
    const patientUntilMs = this.#asking.size > 0 ? this.#lastAskedAtMs + PATIENCE_MS * 2 : Number.NEGATIVE_INFINITY
    const atMs = Math.max(this.#dueAtMs, this.#backoff.untilMs, patientUntilMs)
    if (scheduler.nowMs < atMs) {
      scheduler.pumpBy(atMs)
      return
    }
    const connection = this.#brokers.anyConnection(urgent || (offline && this.#mayProbe()))
    if (connection !== null && !this.#asking.has(connection)) this.#ask(connection)
  }

  /** Probes leave gaps in which nothing holds the process, so that a program that is done can exit. */
  #mayProbe(): boolean {
    const { scheduler } = this.#runtime
    if (this.#brokers.isDialing) return false
    if (scheduler.nowMs >= this.#probeAtMs) {
      this.#probeAtMs = NEVER
      scheduler.requestPump()
      return true
    }
    const intervalMs = this.#brokers.lastFault?.retriable === false ? REFUSED_PROBE_INTERVAL_MS : PROBE_INTERVAL_MS
    this.#probeAtMs = Math.min(this.#probeAtMs, scheduler.nowMs + intervalMs)
    scheduler.pumpBy(this.#probeAtMs)
    return false
  }

  #wantAll(): void {
    for (const topicMetadata of this.topics.values()) this.want(topicMetadata)
  }

  #ask(connection: Connection): void {
    const { scheduler, settings } = this.#runtime
    const askedAtMs = scheduler.nowMs
    const topics = [...this.#wanted]
    const version = connection.versionOf(METADATA) as number
    const request = { topics: topics.map(({ name }) => name), allowAutoTopicCreation: settings.autoCreateTopics }
    this.#lastAskedAtMs = askedAtMs
    this.#asking.add(connection)
    scheduler.pumpBy(askedAtMs + PATIENCE_MS * 2)
    // The topics stay wanted until a reply has them, so that another broker is asked if this one is mute.
    connection.send(METADATA, version, request, (response) => {
      this.#asking.delete(connection)
      if (response instanceof ProducerError) this.#fail(response)
      else this.take(connection, response, topics, askedAtMs)
    })
  }

  take(connection: Connection, response: MetadataResponse, topics: TopicMetadata[], askedAtMs: number): void {
    const fault = this.#faultIn(response, connection)
    if (fault !== null) {
      this.#brokers.passOver(connection)
      this.#fail(fault)
    } else if (!this.#brokers.verify(connection, response.clusterId)) this.#fail(this.#brokers.lastFault)
    else if (this.#followCluster() || askedAtMs >= this.askedAtMs) this.#apply(response, connection, topics, askedAtMs)
  }

  #fail(fault: ProducerError | null): void {
    this.lastFault = fault
    this.#backoff.fail()
  }

  /** Forgets what another cluster said of the topics. Returns whether there was such a change. */
  #followCluster(): boolean {
    const isOther = this.#describedClusterId !== null && this.#describedClusterId !== this.clusterId
    this.#describedClusterId = this.clusterId
    if (!isOther) return false
    for (const topicMetadata of this.topics.values()) {
      topicMetadata.forgetCluster()
      this.#onChange(topicMetadata)
    }
    return true
  }

  #faultIn({ errorCode, brokers }: MetadataResponse, { node }: Connection): ProducerError | null {
    if (errorCode === REBOOTSTRAP_REQUIRED) this.#brokers.rebootstrap()
    if (errorCode !== NONE) return brokerError(node.label, 'to describe the cluster', errorCode)
    if (brokers.length > 0) return null
    const message = `Broker ${node.label} knows of no brokers, so the cluster is probably still starting.`
    return new ProducerError('CONNECTION_FAILED', message, { retriable: true, broker: node.label })
  }

  #apply(response: MetadataResponse, connection: Connection, asked: TopicMetadata[], askedAtMs: number): void {
    const { scheduler, settings } = this.#runtime
    const { continuity } = this.#brokers
    const trustsEpochs = (connection.versionOf(METADATA) as number) >= FIRST_TRUSTED_EPOCH_VERSION
    this.askedAtMs = askedAtMs
    this.lastFault = null
    this.#backoff.succeed()
    const nearby = response.brokers.filter(({ rack }) => rack !== null && rack === settings.clientRack)
    this.nearbyBrokers = nearby.map(({ nodeId }) => nodeId)
    const replies = new Map(response.topics.map((topic) => [topic.name, topic]))
    const jitter = scheduler.jitter()
    const news = new Set<News>()
    for (const topicMetadata of asked) {
      const { id } = topicMetadata
      const reply = replies.get(topicMetadata.name)
      const rested = scheduler.nowMs > topicMetadata.nextAskAtMs + STREAK_MS
      if (rested) topicMetadata.missingSinceMs = null
      news.add(
        reply === undefined ? 'none' : topicMetadata.update(this.#runtime, reply, connection.node.label, trustsEpochs),
      )
      if (topicMetadata.id !== id) topicMetadata.idSerial = connection.serial
      if (topicMetadata.id !== id && topicMetadata.id !== null && id !== null)
        continuity.topicRecreated(topicMetadata.confirmedSerial)
      if (topicMetadata.id !== null && reply?.topicId === topicMetadata.id) this.checks.note(connection, topicMetadata)
      topicMetadata.askedAtMs = askedAtMs
      topicMetadata.streak = rested ? 1 : topicMetadata.streak + 1
      // One jitter for all, so that topics which were asked for together stay in one request.
      topicMetadata.nextAskAtMs = scheduler.nowMs + backoffMs(topicMetadata.streak) * jitter
      if (topicMetadata.missingSinceMs !== null && !topicMetadata.faultIsFinal) {
        topicMetadata.nextAskAtMs = Math.min(
          topicMetadata.nextAskAtMs,
          topicMetadata.missingSinceMs + settings.unknownTopicTimeoutMs,
        )
      }
      this.#wanted.delete(topicMetadata)
      this.#onChange(topicMetadata)
    }
    const { id } = connection.node
    // A broker that leaves itself out is fenced or cut off. Were it forgotten for that, it would come back unsuspected.
    if (id !== null && !response.brokers.some(({ nodeId }) => nodeId === id)) news.add('stale')
    // A broker that is behind on topics is behind on brokers too.
    if (!news.has('stale') || this.#brokers.byId.size === 0) this.#brokers.replace(response.brokers, connection.node)
    const isRepeat = !news.has('changed') && asked.some(({ streak }) => streak > 1)
    if (isRepeat || news.has('stale')) this.#brokers.passOver(connection)
    this.#dueAtMs = NEVER
    for (const topicMetadata of this.#wanted) this.want(topicMetadata)
    if (this.#ageAlarm.atMs === NEVER) scheduler.set(this.#ageAlarm, scheduler.nowMs + settings.metadataMaxAgeMs)
  }
}
