import { API_VERSIONS, FIRST_ADDRESSED_VERSION } from '../../../protocol/api/api-versions.ts'
import type { ProducerError } from '../../api/errors.ts'
import { Backoff, backoffMs } from '../backoff.ts'
import type { Runtime } from '../runtime.ts'
import { Connection, type ConnectionListener, type Stage } from './connection.ts'
import type { Continuity } from './continuity.ts'
import type { Greeting } from './handshake.ts'
import { explainAdvertised, type Node } from './node.ts'

/** Answers that bring no progress count as a run while they come within this time of each other. */
const FRUITLESS_RUN_MS = 10_000
/** A connection is given up after a run of this many. Each that follows it gets twice as many, up to the most. */
const MIN_FRUITLESS_ANSWERS = 4
const MAX_FRUITLESS_ANSWERS = 32

export interface ChannelListener {
  readonly continuity: Continuity
  /** Whether any broker has ever answered this producer. */
  readonly everAnswered: boolean
  opened(connection: Connection): void
  ready(connection: Connection): void
  closed(connection: Connection, fault: ProducerError | null): void
  answered(node: Node): void
  /** A connection that carried unacknowledged records has ended by itself. */
  hungUp(node: Node): void
  dialFailed(fault: ProducerError): void
}

/** A place for one connection to a node. It dials on demand, backs off, and replaces a connection that has gone stale. */
export class BrokerChannel {
  readonly node: Node
  connection: Connection | null = null
  /** Counts the connections lost or refused since the node last answered. */
  readonly #backoff: Backoff
  /** The last of those. */
  lastFault: ProducerError | null = null
  /** When the latest dial failed; `null` if it did not. */
  dialFailedAtMs: number | null = null
  dialedAtMs = Number.NEGATIVE_INFINITY
  /** This connection's run of answers that brought no progress, and when the last came. */
  fruitlessAnswers = 0
  passedOverAtMs = Number.NEGATIVE_INFINITY
  /** When a connection was last given up for such a run. */
  givenUpAtMs = Number.NEGATIVE_INFINITY
  /** Its node has left the cluster or moved. */
  retired = false
  readonly #runtime: Runtime
  readonly #listener: ChannelListener
  #usesOldestApiVersions = false
  #checksAddress = false
  /** Connections in a row that led to a stranger. Its answers reset `failures`, so that alone would not back off. */
  #misroutes = 0
  #maxFruitlessAnswers = MIN_FRUITLESS_ANSWERS
  /** The connection's last Produce reply came from a leader, so it leads to the broker that we mean. */
  #isLeading = false

  constructor(runtime: Runtime, node: Node, listener: ChannelListener) {
    this.node = node
    this.#runtime = runtime
    this.#listener = listener
    this.#backoff = new Backoff(runtime.scheduler)
  }

  get failures(): number {
    return this.#backoff.failures
  }

  get retryAtMs(): number {
    return this.#backoff.untilMs
  }

  /** The connection, if it can take a request now. This is the moment of use, so a stale one is retired here. */
  usable(): Connection | null {
    const { connection } = this
    if (connection?.state !== 'ready') return null
    if (!connection.isStale()) return connection
    this.#letGo()
    return null
  }

  /** As `usable`, but dials if there is no connection. A pump follows when that is done, or the backoff is over. */
  demand(): Connection | null {
    const connection = this.usable()
    if (connection !== null || this.connection !== null || this.retired) return connection
    if (!this.#backoff.postpones()) this.#dial()
    return null
  }

  /** Takes over a seed's connection to the same address, which saves a dial and a login. */
  adopt(seed: BrokerChannel): void {
    if (this.connection !== null || seed.connection?.state !== 'ready') return
    this.connection = seed.connection
    this.dialFailedAtMs = null
    seed.connection = null
    this.#checksAddress = seed.#checksAddress
    this.connection.moveTo(this.node, this.#events)
  }

  retire(): void {
    this.retired = true
    this.#letGo()
  }

  /**
   * The connection's answer brought no progress. An address may stand for several brokers, or for another by now, so
   * after a run of those it is dialled afresh, unless it is taking records meanwhile.
   */
  passOver(): void {
    const { nowMs } = this.#runtime.scheduler
    this.fruitlessAnswers = nowMs - this.passedOverAtMs > FRUITLESS_RUN_MS ? 1 : this.fruitlessAnswers + 1
    this.passedOverAtMs = nowMs
    if (this.fruitlessAnswers < this.#maxFruitlessAnswers || this.#isLeading) return
    this.#maxFruitlessAnswers = Math.min(MAX_FRUITLESS_ANSWERS, this.#maxFruitlessAnswers * 2)
    this.givenUpAtMs = nowMs
    this.#letGo()
  }

  /** The connection has answered a Produce request, as the leader of some of its partitions or of none. */
  produced(isLeading: boolean): void {
    this.#isLeading = isLeading
    if (isLeading) this.#maxFruitlessAnswers = MIN_FRUITLESS_ANSWERS
    else this.passOver()
  }

  #letGo(): void {
    const { connection } = this
    this.connection = null
    connection?.retire()
  }

  /** Only a broker that has listed the addressed version gets it, as asking any other costs a round trip. */
  #greeting(): Greeting {
    const { clusterId } = this.#listener.continuity
    const nodeId = this.node.id
    if (this.#usesOldestApiVersions) return { version: API_VERSIONS.minVersion }
    if (!this.#checksAddress || clusterId === null || nodeId === null) return { version: FIRST_ADDRESSED_VERSION - 1 }
    return { version: FIRST_ADDRESSED_VERSION, expected: { clusterId, nodeId } }
  }

  #dial(): void {
    this.dialedAtMs = this.#runtime.scheduler.nowMs
    this.connection = new Connection(this.#runtime, this.node, this.#events, this.#greeting())
    this.#listener.opened(this.connection)
  }

  readonly #events: ConnectionListener = {
    isUntried: (): boolean => !this.#listener.everAnswered,
    ready: (connection): void => {
      const { label, id } = this.node
      connection.serial = this.#listener.continuity.connected()
      this.#checksAddress = (connection.versionOf(API_VERSIONS) ?? 0) >= FIRST_ADDRESSED_VERSION
      this.fruitlessAnswers = 0
      this.#isLeading = false
      this.passedOverAtMs = Number.NEGATIVE_INFINITY
      this.dialFailedAtMs = null
      this.#usesOldestApiVersions = false
      this.#runtime.metrics.countOn(this.node, 'connects')
      this.#listener.ready(connection)
      this.#runtime.events.emit('connect', { broker: label, brokerId: id })
      this.#runtime.events.log('debug', `Connected to ${label}.`, { broker: label })
    },
    answered: (connection): void => {
      this.#listener.continuity.answered(connection.serial)
      this.#backoff.succeed()
      this.lastFault = null
      this.#listener.answered(this.node)
    },
    quiet: (connection): void => {
      // A seed has served its purpose. A broker is kept warm, so that the next record finds a live connection.
      if (this.node.id === null) connection.retire()
      else if (this.demand() === connection) connection.sendHeartbeat()
    },
    closed: (connection, fault, during): void => this.#closed(connection, fault, during),
  }

  #closed(connection: Connection, fault: ProducerError | null, during: Stage): void {
    const { scheduler, events } = this.#runtime
    const wasReady = during === 'first-request' || during === 'work'
    const wasCurrent = this.connection === connection
    if (wasCurrent) this.connection = null
    if (wasReady) this.#listener.continuity.lost()
    this.#listener.closed(connection, fault)
    if (wasReady)
      events.emit('disconnect', { broker: this.node.label, brokerId: this.node.id, error: fault ?? undefined })
    if (fault !== null && connection.hasPosted) this.#listener.hungUp(this.node)
    const isMisrouted = fault?.kafkaCode === 'REBOOTSTRAP_REQUIRED'
    this.#misroutes = isMisrouted ? this.#misroutes + 1 : 0
    if (fault === null || !wasCurrent) return
    if (wasReady && connection.inFlight === 0 && !isMisrouted) {
      // Brokers close idle connections as a matter of course. The backoff is for one that does so at once, every time.
      if (during === 'first-request') this.#backoff.fail()
      events.log('debug', fault.message, fault)
      return
    }
    // Event Hubs resets the connection on a version of ApiVersions that it does not know.
    this.#usesOldestApiVersions =
      during === 'versions' && fault.retriable && !isMisrouted && !connection.timedOut && !this.#usesOldestApiVersions
    if (this.#usesOldestApiVersions) {
      this.#dial()
      return
    }
    this.lastFault = wasReady || this.node.counters.connects > 0 ? fault : explainAdvertised(this.node, fault)
    this.#backoff.fail(backoffMs(Math.max(1, this.#misroutes)))
    this.#runtime.metrics.countOn(this.node, 'errors')
    this.node.hasHungUp ||= wasReady
    events.log(this.failures === 1 ? 'warn' : 'debug', this.lastFault.message, this.lastFault)
    // A listener that wants SASL completes the handshake and hangs up on the first real request.
    if (wasReady && this.#listener.everAnswered && !isMisrouted) return
    this.dialFailedAtMs = scheduler.nowMs
    this.#listener.dialFailed(this.lastFault)
  }
}
