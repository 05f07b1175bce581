import { API_VERSIONS } from '../../protocol/api/api-versions.ts'
import type { ProducerError } from '../errors.ts'
import type { Runtime } from '../runtime.ts'
import { Connection, type ConnectionListener, type Stage } from './connection.ts'
import { explainAdvertised, type Peer } from './peer.ts'

export interface EndpointListener {
  /** Whether any broker has ever answered this producer. */
  readonly everAnswered: boolean
  opened(connection: Connection): void
  closed(connection: Connection): void
  answered(peer: Peer): void
  /** A connection that carried unacknowledged records has ended by itself. */
  hungUp(peer: Peer): void
  dialFailed(fault: ProducerError): void
}

/** A place for one connection to a peer. It dials on demand, backs off, and replaces a connection that has gone stale. */
export class Endpoint {
  readonly peer: Peer
  connection: Connection | null = null
  /** Connections lost or refused since the peer last answered. */
  failures = 0
  /** The last of those. */
  lastFault: ProducerError | null = null
  /** When the latest dial failed; `null` if it did not. */
  dialFailedAtMs: number | null = null
  dialedAtMs = Number.NEGATIVE_INFINITY
  retryAtMs = Number.NEGATIVE_INFINITY
  /** Its peer has left the cluster or moved. */
  retired = false
  readonly #runtime: Runtime
  readonly #listener: EndpointListener
  #usesOldestApiVersions = false

  constructor(runtime: Runtime, peer: Peer, listener: EndpointListener) {
    this.peer = peer
    this.#runtime = runtime
    this.#listener = listener
  }

  /** The connection, if it can take a request now. This is the moment of use, so a stale one is retired here. */
  usable(): Connection | null {
    const { connection } = this
    if (connection?.state !== 'ready') return null
    if (!connection.isStale()) return connection
    this.connection = null
    connection.retire()
    return null
  }

  /** As `usable`, but dials if there is no connection. A pump follows when that is done, or the backoff is over. */
  demand(): Connection | null {
    const connection = this.usable()
    if (connection !== null || this.connection !== null || this.retired) return connection
    const { scheduler } = this.#runtime
    if (scheduler.nowMs < this.retryAtMs) scheduler.pumpBy(this.retryAtMs)
    else this.#dial()
    return null
  }

  /** Takes over a seed's connection to the same address, which saves a dial and a login. */
  adopt(seed: Endpoint): void {
    if (this.connection !== null || seed.connection?.state !== 'ready') return
    this.connection = seed.connection
    this.dialFailedAtMs = null
    seed.connection = null
    this.connection.moveTo(this.peer, this.#events)
  }

  retire(): void {
    this.retired = true
    this.connection?.retire()
    this.connection = null
  }

  #dial(): void {
    const version = this.#usesOldestApiVersions ? API_VERSIONS.minVersion : API_VERSIONS.maxVersion
    this.dialedAtMs = this.#runtime.scheduler.nowMs
    this.connection = new Connection(this.#runtime, this.peer, this.#events, version)
    this.#listener.opened(this.connection)
  }

  readonly #events: ConnectionListener = {
    ready: (): void => {
      const { label, id, counters } = this.peer
      this.dialFailedAtMs = null
      this.#usesOldestApiVersions = false
      counters.connects++
      this.#runtime.watcher.emit('connect', { broker: label, brokerId: id })
      this.#runtime.watcher.log('debug', `Connected to ${label}.`)
    },
    answered: (): void => {
      this.failures = 0
      this.lastFault = null
      this.#listener.answered(this.peer)
    },
    quiet: (connection): void => {
      // A seed has served its purpose. A broker is kept warm, so that the next record finds a live connection.
      if (this.peer.id === null) connection.retire()
      else if (this.demand() === connection) connection.sendHeartbeat()
    },
    closed: (connection, fault, during): void => this.#closed(connection, fault, during),
  }

  #closed(connection: Connection, fault: ProducerError | null, during: Stage): void {
    const { scheduler, watcher } = this.#runtime
    const wasReady = during === 'first-request' || during === 'work'
    const wasCurrent = this.connection === connection
    this.#listener.closed(connection)
    if (wasCurrent) this.connection = null
    if (wasReady)
      watcher.emit('disconnect', { broker: this.peer.label, brokerId: this.peer.id, error: fault ?? undefined })
    if (fault !== null && connection.hasPosted) this.#listener.hungUp(this.peer)
    if (fault === null || !wasCurrent) return
    if (wasReady && connection.inFlight === 0) {
      // Brokers close idle connections as a matter of course. The backoff is for one that does so at once, every time.
      if (during === 'first-request') this.retryAtMs = scheduler.backoffUntilMs(++this.failures)
      watcher.log('debug', fault.message)
      return
    }
    // Event Hubs resets the connection on a version of ApiVersions that it does not know.
    this.#usesOldestApiVersions =
      during === 'versions' && fault.retriable && !connection.timedOut && !this.#usesOldestApiVersions
    if (this.#usesOldestApiVersions) {
      this.#dial()
      return
    }
    this.lastFault = wasReady || this.peer.counters.connects > 0 ? fault : explainAdvertised(this.peer, fault)
    this.retryAtMs = scheduler.backoffUntilMs(++this.failures)
    this.peer.counters.errors++
    this.peer.hasHungUp ||= wasReady
    watcher.log(this.failures === 1 ? 'warn' : 'debug', this.lastFault.message)
    // A listener that wants SASL completes the handshake and hangs up on the first real request.
    if (wasReady && this.#listener.everAnswered) return
    this.dialFailedAtMs = scheduler.nowMs
    this.#listener.dialFailed(this.lastFault)
  }
}
