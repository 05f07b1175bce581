import {
  GET_TELEMETRY_SUBSCRIPTIONS,
  PUSH_TELEMETRY,
  type TelemetrySubscription,
} from '../../../protocol/api/telemetry.ts'
import {
  errorName,
  INVALID_RECORD,
  INVALID_REQUEST,
  NONE,
  UNKNOWN_SUBSCRIPTION_ID,
  UNSUPPORTED_VERSION,
} from '../../../protocol/error-codes.ts'
import { encodeMetrics } from '../../../protocol/otlp.ts'
import { ProducerError } from '../../api/errors.ts'
import type { Brokers } from '../cluster/brokers.ts'
import type { Connection } from '../cluster/connection.ts'
import type { Runtime } from '../runtime.ts'
import { NEVER } from '../scheduler.ts'
import { StandardMetrics } from './standard-metrics.ts'

/** Kafka's own default and least interval. */
const DEFAULT_INTERVAL_MS = 300_000
const MIN_INTERVAL_MS = 100
/** How long `close` waits for the last push to be answered. */
const LAST_PUSH_MS = 1000
/** After this many connections in a row were lost under a request of ours, that request is taken for the cause. */
const MAX_LOSSES = 3
const FINAL_ERRORS = [INVALID_REQUEST, INVALID_RECORD, UNSUPPORTED_VERSION]

/**
 * Pushes the metrics that the cluster subscribes to (KIP-714). It uses connections that are open anyway, and never keeps
 * the process alive. Nothing that goes wrong here fails a record.
 */
export class Telemetry {
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #metrics: StandardMetrics
  #clientInstanceId: string | null = null
  /** `null` while the cluster wants nothing, or has to be asked again. */
  #subscription: TelemetrySubscription | null = null
  /** Brokers keep state for each client that they hear from, so we stay with one. */
  #connection: Connection | null = null
  #dueAtMs = Number.NEGATIVE_INFINITY
  #isWaiting = false
  #losses = 0
  #endByMs = NEVER

  constructor(runtime: Runtime, brokers: Brokers) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#metrics = new StandardMetrics(runtime.host.wallClockMs())
    runtime.metrics.observer = this.#metrics
  }

  pump(): void {
    const { scheduler } = this.#runtime
    const isEnding = this.#endByMs !== NEVER
    if (isEnding && scheduler.nowMs < this.#endByMs) scheduler.pumpBy(this.#endByMs)
    if (this.#isWaiting) return
    if (!isEnding && scheduler.nowMs < this.#dueAtMs) {
      scheduler.pumpBy(this.#dueAtMs)
      return
    }
    const connection = this.#openConnection()
    if (connection !== null && this.#subscription !== null) this.#push(connection, this.#subscription, isEnding)
    else if (connection !== null && !isEnding) this.#subscribe(connection)
    if (isEnding) this.#subscription = null
  }

  /** Has the last push sent. Returns whether that is over; if not, a pump follows when it is. */
  end(): boolean {
    const { host, scheduler } = this.#runtime
    if (this.#endByMs === NEVER) {
      this.#endByMs = host.nowMs() + LAST_PUSH_MS
      scheduler.requestPump()
    }
    return scheduler.nowMs >= this.#endByMs || (!this.#isWaiting && this.#subscription === null)
  }

  #openConnection(): Connection | null {
    if (this.#connection?.state !== 'ready' || this.#connection.isStale()) {
      this.#connection = this.#brokers.anyConnection(false)
    }
    const connection = this.#connection
    const isFit = connection?.isVerified && connection.versionOf(PUSH_TELEMETRY) !== null
    if (isFit && this.#runtime.scheduler.nowMs >= connection.throttledUntilMs) return connection
    this.#connection = null
    return null
  }

  #subscribe(connection: Connection): void {
    this.#isWaiting = true
    connection.send(GET_TELEMETRY_SUBSCRIPTIONS, 0, { clientInstanceId: this.#clientInstanceId }, (response) => {
      if (!this.#isAnswer(response)) return
      if (response.errorCode !== NONE) {
        this.#refused(response.errorCode, DEFAULT_INTERVAL_MS)
        return
      }
      this.#clientInstanceId ??= response.clientInstanceId
      const intervalMs = intervalOf(response)
      if (response.requestedMetrics.length === 0) this.#wait(intervalMs)
      else {
        this.#subscription = response
        // So that clients which started together do not push together.
        this.#wait(intervalMs * (0.5 + this.#runtime.host.random()))
      }
    })
  }

  #push(connection: Connection, subscription: TelemetrySubscription, isTerminating: boolean): void {
    const { subscriptionId } = subscription
    const metrics = this.#encode(subscription)
    const request = { clientInstanceId: this.#clientInstanceId, subscriptionId, isTerminating, metrics }
    this.#isWaiting = true
    connection.send(PUSH_TELEMETRY, 0, request, (response) => {
      if (!this.#isAnswer(response)) return
      if (response.errorCode === NONE) this.#wait(intervalOf(subscription))
      else {
        const hasChanged = response.errorCode === UNKNOWN_SUBSCRIPTION_ID
        this.#refused(response.errorCode, hasChanged ? 0 : intervalOf(subscription))
      }
    })
  }

  /** Metrics that do not fit the broker's limit are left out, from the last. */
  #encode({ wantsDeltas, requestedMetrics, maxBytes }: TelemetrySubscription): Uint8Array {
    const { host, settings, metrics } = this.#runtime
    const nowMs = host.wallClockMs()
    const wanted = this.#metrics
      .take(metrics.connects, wantsDeltas, nowMs)
      .filter(({ name }) => requestedMetrics.some((prefix) => prefix === '*' || name.startsWith(prefix)))
    const resource = {
      ...(settings.clientRack !== null && { client_rack: settings.clientRack }),
      ...(settings.transactionalId !== null && { transactional_id: settings.transactionalId }),
    }
    for (; wanted.length > 0; wanted.pop()) {
      const bytes = encodeMetrics(resource, wanted, nowMs)
      if (bytes.length <= maxBytes) return bytes
    }
    return new Uint8Array()
  }

  #isAnswer<Response>(response: Response | ProducerError): response is Response {
    this.#isWaiting = false
    if (!(response instanceof ProducerError)) {
      this.#losses = 0
      return true
    }
    const intervalMs = this.#subscription === null ? DEFAULT_INTERVAL_MS : intervalOf(this.#subscription)
    if (++this.#losses >= MAX_LOSSES) this.#stop('its requests keep ending the connection')
    else this.#wait(intervalMs)
    return false
  }

  #refused(errorCode: number, waitMs: number): void {
    this.#subscription = null
    if (FINAL_ERRORS.includes(errorCode)) this.#stop(`the broker refused it with ${errorName(errorCode)}`)
    else this.#wait(waitMs)
  }

  #stop(reason: string): void {
    this.#subscription = null
    this.#dueAtMs = NEVER
    this.#runtime.metrics.observer = null
    this.#runtime.events.log('warn', `Client telemetry has stopped: ${reason}. Set telemetry: false to send none.`)
  }

  #wait(delayMs: number): void {
    this.#dueAtMs = this.#runtime.scheduler.nowMs + delayMs
  }
}

function intervalOf({ pushIntervalMs }: TelemetrySubscription): number {
  return pushIntervalMs > 0 ? Math.max(MIN_INTERVAL_MS, pushIntervalMs) : DEFAULT_INTERVAL_MS
}
