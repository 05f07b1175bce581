import { METADATA, type MetadataResponse } from '../../../protocol/api/metadata.ts'
import { NONE, REBOOTSTRAP_REQUIRED } from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm, backoffMs, NEVER } from '../scheduler.ts'
import { type Brokers, PATIENCE_MS } from './brokers.ts'
import type { Connection } from './connection.ts'
import { type IdCheckListener, IdChecks } from './id-checks.ts'
import { refusal } from './node.ts'
import { type News, TopicView } from './topic-metadata.ts'

const FIRST_TRUSTED_EPOCH_VERSION = 9
/** A refresh this long after the last one starts its backoff afresh. */
const STREAK_MS = 3000
/** While offline with nothing to send, a dial is tried this often; less often if the broker turned us away. */
const PROBE_INTERVAL_MS = 1000
const REFUSED_PROBE_INTERVAL_MS = 30_000

/** Keeps the topic views and the broker list fresh, with one request for all that is wanted. */
export class Metadata implements IdCheckListener {
  readonly views = new Map<string, TopicView>()
  /** Views that have changed since the engine last looked. */
  readonly updated = new Set<TopicView>()
  readonly checks: IdChecks
  /** When the last good reply was asked for. */
  askedAtMs = Number.NEGATIVE_INFINITY
  /** Why the last request brought nothing. */
  lastFault: ProducerError | null = null
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #wanted = new Set<TopicView>()
  readonly #asking = new Set<Connection>()
  readonly #ageAlarm = new Alarm(() => this.#wantAll())
  /** The cluster that the views describe. */
  #viewedClusterId: string | null = null
  /** When the first of the wanted views may be asked for. */
  #dueAtMs = NEVER
  #lastAskedAtMs = Number.NEGATIVE_INFINITY
  #failures = 0
  #retryAtMs = Number.NEGATIVE_INFINITY
  #probeAtMs = NEVER

  constructor(runtime: Runtime, brokers: Brokers) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.checks = new IdChecks(runtime, brokers, this)
  }

  get clusterId(): string | null {
    return this.#brokers.continuity.clusterId
  }

  view(name: string): TopicView {
    let view = this.views.get(name)
    if (view === undefined) {
      view = new TopicView(name)
      this.views.set(name, view)
    }
    return view
  }

  /** Has the view refreshed, once its backoff allows. */
  want(view: TopicView): void {
    this.#wanted.add(view)
    this.#dueAtMs = Math.min(this.#dueAtMs, view.nextAskAtMs)
  }

  wantBrokers(): void {
    this.#dueAtMs = Math.min(this.#dueAtMs, this.#runtime.scheduler.nowMs)
  }

  /**
   * With `acks: 0` a hang-up is the only sign of a refusal, and whatever is sent to a former leader is lost unseen. So
   * the broker's partitions wait until the cluster has named their leaders again.
   */
  doubtLeader(id: number): void {
    for (const view of this.views.values()) if (view.doubtLeader(id)) this.updated.add(view)
  }

  forget(view: TopicView): void {
    this.views.delete(view.name)
    this.#wanted.delete(view)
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
    const atMs = Math.max(this.#dueAtMs, this.#retryAtMs, patientUntilMs)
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
    for (const view of this.views.values()) this.want(view)
  }

  #ask(connection: Connection): void {
    const { scheduler, settings } = this.#runtime
    const askedAtMs = scheduler.nowMs
    const views = [...this.#wanted]
    const version = connection.versionOf(METADATA) as number
    const request = { topics: views.map(({ name }) => name), allowAutoTopicCreation: settings.autoCreateTopics }
    this.#lastAskedAtMs = askedAtMs
    this.#asking.add(connection)
    scheduler.pumpBy(askedAtMs + PATIENCE_MS * 2)
    // The views stay wanted until a reply has them, so that another broker is asked if this one is mute.
    connection.send(METADATA, version, request, (response) => {
      this.#asking.delete(connection)
      if (response instanceof ProducerError) this.#fail(response)
      else this.take(connection, response, views, askedAtMs)
    })
  }

  take(connection: Connection, response: MetadataResponse, views: TopicView[], askedAtMs: number): void {
    const fault = this.#faultIn(response, connection)
    if (fault !== null) {
      this.#brokers.passOver(connection)
      this.#fail(fault)
    } else if (!this.#brokers.verify(connection, response.clusterId)) this.#fail(this.#brokers.lastFault)
    else if (this.#followCluster() || askedAtMs >= this.askedAtMs) this.#apply(response, connection, views, askedAtMs)
  }

  #fail(fault: ProducerError | null): void {
    this.lastFault = fault
    this.#retryAtMs = this.#runtime.scheduler.backoffUntilMs(++this.#failures)
  }

  /** Forgets what another cluster said of the topics. Returns whether there was such a change. */
  #followCluster(): boolean {
    const isOther = this.#viewedClusterId !== null && this.#viewedClusterId !== this.clusterId
    this.#viewedClusterId = this.clusterId
    if (!isOther) return false
    for (const view of this.views.values()) {
      view.forgetCluster()
      this.updated.add(view)
    }
    this.#runtime.scheduler.requestPump()
    return true
  }

  #faultIn({ errorCode, brokers }: MetadataResponse, { peer }: Connection): ProducerError | null {
    if (errorCode === REBOOTSTRAP_REQUIRED) this.#brokers.rebootstrap()
    if (errorCode !== NONE) return refusal(peer.label, 'to describe the cluster', errorCode)
    if (brokers.length > 0) return null
    const message = `Broker ${peer.label} knows of no brokers, so the cluster is probably still starting.`
    return new ProducerError('CONNECTION_FAILED', message, { retriable: true, broker: peer.label })
  }

  #apply(response: MetadataResponse, connection: Connection, asked: TopicView[], askedAtMs: number): void {
    const { scheduler, settings } = this.#runtime
    const { continuity } = this.#brokers
    const trustsEpochs = (connection.versionOf(METADATA) as number) >= FIRST_TRUSTED_EPOCH_VERSION
    this.askedAtMs = askedAtMs
    this.lastFault = null
    this.#failures = 0
    const replies = new Map(response.topics.map((topic) => [topic.name, topic]))
    const jitter = scheduler.jitter()
    const news = new Set<News>()
    for (const view of asked) {
      const { id } = view
      const reply = replies.get(view.name)
      const rested = scheduler.nowMs > view.nextAskAtMs + STREAK_MS
      if (rested) view.missingSinceMs = null
      news.add(reply === undefined ? 'none' : view.update(this.#runtime, reply, connection.peer.label, trustsEpochs))
      if (view.id !== id) view.idSerial = connection.serial
      if (view.id !== id && view.id !== null && id !== null) continuity.topicRecreated(view.confirmedSerial)
      if (view.id !== null && reply?.topicId === view.id) this.checks.note(connection, view)
      view.askedAtMs = askedAtMs
      view.streak = rested ? 1 : view.streak + 1
      // One jitter for all, so that topics which were asked for together stay in one request.
      view.nextAskAtMs = scheduler.nowMs + backoffMs(view.streak) * jitter
      if (view.missingSinceMs !== null && !view.faultIsFinal) {
        view.nextAskAtMs = Math.min(view.nextAskAtMs, view.missingSinceMs + settings.unknownTopicTimeoutMs)
      }
      this.#wanted.delete(view)
      this.updated.add(view)
    }
    // A broker that is behind on topics is behind on brokers too.
    if (!news.has('stale') || this.#brokers.byId.size === 0) this.#brokers.replace(response.brokers, connection.peer)
    const isRepeat = !news.has('changed') && asked.some(({ streak }) => streak > 1)
    if (isRepeat || news.has('stale')) this.#brokers.passOver(connection)
    this.#dueAtMs = NEVER
    for (const view of this.#wanted) this.want(view)
    if (this.#ageAlarm.atMs === NEVER) scheduler.set(this.#ageAlarm, scheduler.nowMs + settings.metadataMaxAgeMs)
  }
}
