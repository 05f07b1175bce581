import type { Api, Throttled } from '../../../protocol/api/api.ts'
import { API_VERSIONS } from '../../../protocol/api/api-versions.ts'
import { decodeResponse, encodeRequest, FrameReader, ProtocolError } from '../../../protocol/frame.ts'
import { type BrokerVersions, chooseVersion } from '../../../protocol/versions.ts'
import { ProducerError } from '../../api/errors.ts'
import { SOFTWARE } from '../../config/software.ts'
import type { Link } from '../../host.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm, NEVER } from '../scheduler.ts'
import { type Agreement, type Greeting, shakeHands } from './handshake.ts'
import { closedFault, connectionFault, type Node } from './node.ts'

/** Until the node has shown itself to be Kafka, a reply may claim no more than this. */
const MAX_FIRST_FRAME_BYTES = 512 * 1024
const MAX_FRAME_BYTES = 100 * 1024 * 1024
const MAX_THROTTLE_MS = 5 * 60_000
/** A session is left at this share of its life, as the broker reads a request some time after it was sent. */
const SESSION_SHARE = 0.75
/** However short its session, a connection gets this long to do some work. */
const MIN_SESSION_MS = 50
/** An alarm this late shows that the process was stalled. */
const STALL_MS = 1000

export interface ConnectionListener {
  /** No broker has answered yet, so the options may be wrong. */
  isUntried(): boolean
  ready(connection: Connection): void
  /** The broker answered a request other than those of the handshake. */
  answered(connection: Connection): void
  /** Nothing has been heard for a third of `maxIdleMs`, and nothing is awaited. */
  quiet(connection: Connection): void
  /** `fault` is `null` if we closed it in good order. */
  closed(connection: Connection, fault: ProducerError | null, during: Stage): void
}

export type Stage = 'dial' | 'versions' | 'login' | 'first-request' | 'work'

interface Pending {
  readonly api: Api<never, Throttled>
  readonly version: number
  readonly correlationId: number
  readonly bytes: number
  readonly sentAtMs: number
  readonly done: (result: never) => void
}

/** One socket to one broker: the handshake, then requests whose replies come in order. It is never reopened. */
export class Connection {
  node: Node
  /** `retiring` takes no new request, and closes once the last is answered. */
  state: 'connecting' | 'ready' | 'retiring' | 'closed' = 'connecting'
  stage: Stage = 'dial'
  versions: BrokerVersions = new Map()
  transactionVersion = 0
  /** Its place among the producer's connections, by when they became ready. 0 until then. */
  serial = 0
  /** It is known to lead to the cluster that we know. */
  isVerified = false
  /** The far end closed it. */
  wasHungUp = false
  /** It was closed because a wait ran out. */
  timedOut = false
  /** It has carried a request that gets no reply, and a broker refuses such a one by hanging up. */
  hasPosted = false
  /** Set by the handshake, which then closes the connection itself, with the reason that a hang-up would hide. */
  loginRefused = false
  /** The least time that a reply has taken, since the heartbeat before the last. It stands for the network alone. */
  roundTripMs = NEVER
  #heartbeatMs = NEVER
  throttledUntilMs = Number.NEGATIVE_INFINITY
  readonly #runtime: Runtime
  #listener: ConnectionListener
  readonly #link: Link
  readonly #frames: FrameReader
  readonly #alarm = new Alarm(() => this.#alarmFired())
  #connectByMs: number
  #wasGivenMoreTime = false
  readonly #pending: Pending[] = []
  /** Requests that get no reply and have not left yet. */
  readonly #unwritten: Pending[] = []
  #heartbeatVersion = 0
  #nextCorrelationId = 0
  heardAtMs = 0
  #heardAtWallClockMs = 0
  #writtenAtMs = 0
  #leaveAtMs = NEVER
  #leaveAtWallClockMs = NEVER

  constructor(runtime: Runtime, node: Node, listener: ConnectionListener, greeting: Greeting) {
    const { scheduler, host } = runtime
    this.node = node
    this.#runtime = runtime
    this.#listener = listener
    this.#frames = new FrameReader({
      maxFrameBytes: MAX_FIRST_FRAME_BYTES,
      expects: (correlationId) => this.#pending[0]?.correlationId === correlationId,
      onFrame: (frame) => this.#takeReply(frame),
    })
    this.#connectByMs = scheduler.nowMs + runtime.settings.connectTimeoutMs
    this.#link = host.dial(node.address, {
      opened: () => scheduler.handle(() => shakeHands(runtime, this, greeting)),
      received: (bytes, length) => scheduler.handle(() => this.#read(bytes, length)),
      closed: (cause) => scheduler.handle(() => this.#linkEnded(cause)),
    })
    this.#schedule()
  }

  get inFlight(): number {
    return this.#pending.length + this.#unwritten.length
  }

  /** When the oldest unanswered request was sent. */
  get busySinceMs(): number {
    return Math.min(this.#pending[0]?.sentAtMs ?? NEVER, this.#unwritten[0]?.sentAtMs ?? NEVER)
  }

  versionOf(api: Api<never, Throttled>, cap?: number): number | null {
    return chooseVersion(api, this.versions, cap)
  }

  /**
   * Whether it is unwise to send more: a load balancer may have dropped it, or its session is ending. A frozen process
   * can stop the monotonic clock, so the wall clock counts too.
   */
  isStale(): boolean {
    const { scheduler, host, settings } = this.#runtime
    const wallClockMs = host.wallClockMs()
    const silentMs = Math.max(scheduler.nowMs - this.heardAtMs, wallClockMs - this.#heardAtWallClockMs)
    if (silentMs > settings.maxIdleMs && scheduler.nowMs >= this.throttledUntilMs) return true
    return scheduler.nowMs > this.#leaveAtMs || wallClockMs > this.#leaveAtWallClockMs
  }

  /** `done` is called once: with the reply, or with the fault that ended the connection. */
  send<Request, Response extends Throttled>(
    api: Api<Request, Response>,
    version: number,
    request: Request,
    done: (result: Response | ProducerError) => void,
    released: () => void = () => {},
  ): void {
    this.#write(this.#pending, api, version, request, done, released)
  }

  /** For a request that gets no reply. `done` is called once: with `null` when it has left, or with a fault. */
  post<Request>(
    api: Api<Request, Throttled>,
    version: number,
    request: Request,
    done: (result: ProducerError | null) => void,
    released: () => void,
  ): void {
    this.hasPosted = true
    this.#write(this.#unwritten, api, version, request, done, (written) => {
      this.#runtime.scheduler.handle(() => {
        released()
        if (!written || this.state === 'closed') return
        this.#writtenAtMs = this.#runtime.scheduler.nowMs
        this.#finish(this.#unwritten.shift() as Pending, null)
        this.#settleDown()
      })
    })
  }

  sendHeartbeat(done?: () => void): void {
    const { scheduler } = this.#runtime
    const sentAtMs = this.inFlight === 0 ? scheduler.nowMs : null
    this.send(API_VERSIONS, this.#heartbeatVersion, SOFTWARE, () => {
      done?.()
      if (sentAtMs === null) return
      // One slow answer may be a pause of ours. Two show that the route has changed.
      this.roundTripMs = Math.min(this.#heartbeatMs, scheduler.nowMs - sentAtMs)
      this.#heartbeatMs = scheduler.nowMs - sentAtMs
    })
  }

  /** The handshake has succeeded. */
  agree(agreement: Agreement): void {
    const { scheduler, host } = this.#runtime
    this.state = 'ready'
    this.stage = 'first-request'
    this.versions = agreement.versions
    this.isVerified = agreement.isVerified
    this.transactionVersion = agreement.transactionVersion
    this.#heartbeatVersion = agreement.apiVersionsVersion
    this.#frames.maxFrameBytes = MAX_FRAME_BYTES
    if (agreement.sessionMs > 0) {
      const leftMs = Math.max(
        MIN_SESSION_MS,
        agreement.sessionStartMs + agreement.sessionMs * SESSION_SHARE - scheduler.nowMs,
      )
      this.#leaveAtMs = scheduler.nowMs + leftMs
      this.#leaveAtWallClockMs = host.wallClockMs() + leftMs
    }
    this.#schedule()
    this.#listener.ready(this)
  }

  moveTo(node: Node, listener: ConnectionListener): void {
    this.node = node
    this.#listener = listener
  }

  retire(): void {
    if (this.state === 'connecting' || this.inFlight === 0) this.close(null)
    else if (this.state === 'ready') this.state = 'retiring'
  }

  /** Ends every request on the connection with `fault`. Any of them may have been carried out, or may yet be. */
  close(fault: ProducerError | null, timedOut = false): void {
    if (this.state === 'closed') return
    this.state = 'closed'
    this.#frames.stop()
    this.#link.destroy()
    this.#schedule()
    this.timedOut = timedOut
    if (timedOut) this.#runtime.metrics.countOn(this.node, 'timeouts')
    this.#listener.closed(this, fault, this.stage)
    for (const pending of [...this.#pending.splice(0), ...this.#unwritten.splice(0)]) {
      this.#finish(pending, fault ?? connectionFault(this.node, `The connection to ${this.node.label} was closed.`))
    }
  }

  #write<Request>(
    list: Pending[],
    api: Api<Request, Throttled>,
    version: number,
    request: Request,
    done: (result: never) => void,
    released: (written: boolean) => void,
  ): void {
    const correlationId = this.#nextCorrelationId
    this.#nextCorrelationId = (correlationId + 1) & 0x7fffffff
    const chunks = encodeRequest(api, version, correlationId, this.#runtime.settings.clientId, request)
    let bytes = 0
    for (const chunk of chunks) bytes += chunk.length
    list.push({ api, version, correlationId, bytes, sentAtMs: this.#runtime.scheduler.nowMs, done })
    this.#runtime.metrics.countOn(this.node, 'requests')
    this.#runtime.metrics.countOn(this.node, 'sentBytes', bytes)
    this.#link.write(chunks, released)
    this.#schedule()
  }

  #linkEnded(cause: Error | null): void {
    this.wasHungUp = this.state !== 'closed'
    // Options that have worked are not to blame, and a connection that asked nothing was refused nothing.
    const mayBeMistake = this.#listener.isUntried() && this.inFlight > 0
    const stage = mayBeMistake || this.stage === 'dial' ? this.stage : 'work'
    if (!this.loginRefused) this.close(closedFault(this.#runtime, this.node, stage, cause))
  }

  #read(bytes: Buffer, length: number): void {
    try {
      this.#frames.feed(bytes, length)
    } catch (cause) {
      if (!(cause instanceof ProtocolError)) throw cause
      const message = `Cannot talk to ${this.node.label}: ${cause.message}.`
      this.close(connectionFault(this.node, message, { cause, retriable: this.stage === 'work' }))
    }
  }

  #takeReply(frame: Buffer): void {
    const { scheduler, host } = this.#runtime
    const { api, version, sentAtMs } = this.#pending[0]
    const response = decodeResponse(api, version, frame)
    this.heardAtMs = scheduler.nowMs
    this.#heardAtWallClockMs = host.wallClockMs()
    this.roundTripMs = Math.min(this.roundTripMs, scheduler.nowMs - sentAtMs)
    this.#runtime.metrics.requestAnswered(this.node, api.key, scheduler.nowMs - sentAtMs, response.throttleTimeMs)
    if (response.throttleTimeMs > 0) this.#throttle(response.throttleTimeMs, version >= api.firstClientThrottleVersion)
    if (this.state !== 'connecting') {
      this.stage = 'work'
      this.#listener.answered(this)
    }
    this.#finish(this.#pending.shift() as Pending, response)
    this.#settleDown()
  }

  /** KIP-219. An older broker has delayed its reply instead, and needs no pause. */
  #throttle(askedMs: number, pauses: boolean): void {
    const { scheduler, events } = this.#runtime
    const throttleTimeMs = Math.min(askedMs, MAX_THROTTLE_MS)
    this.#runtime.metrics.countOn(this.node, 'throttleTimeMs', throttleTimeMs)
    this.throttledUntilMs = Math.max(this.throttledUntilMs, scheduler.nowMs + (pauses ? throttleTimeMs : 0))
    events.emit('throttle', { broker: this.node.label, brokerId: this.node.id, throttleTimeMs })
    events.log('warn', `Broker ${this.node.label} is throttling this client, which is over its quota.`, {
      broker: this.node.label,
    })
  }

  #finish(pending: Pending, result: Throttled | ProducerError | null): void {
    const { events, scheduler } = this.#runtime
    if (events.wants('request')) {
      events.emit('request', {
        broker: this.node.label,
        brokerId: this.node.id,
        api: pending.api.name,
        apiKey: pending.api.key,
        version: pending.version,
        correlationId: pending.correlationId,
        bytes: pending.bytes,
        durationMs: scheduler.nowMs - pending.sentAtMs,
        error: result instanceof ProducerError ? result : undefined,
        timedOut: this.timedOut,
      })
    }
    pending.done(result as never)
  }

  #settleDown(): void {
    if (this.state === 'retiring' && this.inFlight === 0) this.close(null)
    else this.#schedule()
  }

  /** The broker works on one request at a time and not at all while it throttles, so the wait starts after both. */
  #schedule(): void {
    const { scheduler, settings } = this.#runtime
    let atMs = NEVER
    if (this.state === 'connecting') atMs = this.#connectByMs
    else if (this.inFlight > 0) {
      const progressAtMs = this.#pending.length > 0 ? this.heardAtMs : this.#writtenAtMs
      atMs = Math.max(this.busySinceMs, progressAtMs, this.throttledUntilMs) + settings.requestTimeoutMs
    } else atMs = this.heardAtMs + settings.maxIdleMs / 3
    scheduler.set(this.#alarm, this.state === 'closed' ? NEVER : atMs)
  }

  #alarmFired(): void {
    const { settings, scheduler } = this.#runtime
    const { label } = this.node
    if (this.state === 'connecting' && !this.#wasGivenMoreTime && scheduler.nowMs - this.#connectByMs > STALL_MS) {
      // A handshake takes turns, and we missed ours. Blaming the node would declare a healthy cluster offline.
      this.#wasGivenMoreTime = true
      this.#connectByMs = scheduler.nowMs + settings.connectTimeoutMs
      this.#schedule()
    } else if (this.state === 'connecting') {
      const step = { dial: 'accept a connection', versions: 'say which versions it speaks' }[this.stage as string]
      const message = `${label} did not ${step ?? 'complete the login'} within connectTimeoutMs (${settings.connectTimeoutMs}).`
      this.close(
        connectionFault(this.node, `${message} Check the address, and any firewall or proxy on the way.`),
        true,
      )
    } else if (this.inFlight > 0) {
      const { name } = (this.#pending[0] ?? this.#unwritten[0]).api
      const message = `Broker ${label} did not answer a ${name} request within requestTimeoutMs (${settings.requestTimeoutMs}).`
      this.close(connectionFault(this.node, `${message} It may be overloaded, paused or cut off.`), true)
    } else if (this.state === 'ready') this.#listener.quiet(this)
  }
}
