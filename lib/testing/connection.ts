import type { Transport } from './environment.ts'
import { type Channel, exchange, type Services } from './exchange.ts'
import type { ConnectionInfo } from './requests.ts'
import { SaslSession } from './sasl/session.ts'
import type { Broker } from './state/topology.ts'
import { FrameQueue } from './wire/frames.ts'

/** Stands for the kernel's buffer: this much may wait behind a request before the client feels it. */
const MAX_BACKLOG_BYTES = 1024 * 1024

/** Another protocol's first four bytes make a length that is far too large. */
function guessAtProtocol(length: number): string {
  const start = Buffer.alloc(4)
  start.writeInt32BE(length)
  if (start[0] === 0x16 && start[1] === 3) return ' (it looks like TLS, which this listener does not serve)'
  return /^(GET |POST|PUT |HEAD)/.test(start.toString('latin1')) ? " (it looks like HTTP, not Kafka's protocol)" : ''
}

/** A broker's end of one connection: bytes in, bytes out, one request at a time. */
export class Connection implements Channel {
  readonly services: Services
  readonly broker: Broker
  readonly info: ConnectionInfo
  readonly sasl: SaslSession
  readonly clientHost: string
  readonly #onClosed: () => void
  readonly #frames = new FrameQueue()
  /** `null` once either side has closed. */
  #transport: Transport | null
  /** Replies on their way, while the broker has latency. */
  readonly #outbox: (() => void)[] = []
  #isBusy = false
  #isDeaf = false
  #hasTold = false
  #isPumping = false
  #isReading = true
  #activeAtMs = 0
  #cancelIdleTimer: (() => void) | undefined

  constructor(services: Services, broker: Broker, id: number, transport: Transport, onClosed: () => void) {
    const { servername, clientCertificateName } = transport
    this.services = services
    this.broker = broker
    this.info = { id, broker: broker.id, servername, clientCertificateName, principal: undefined }
    this.sasl = new SaslSession(services.world, services.mechanisms, this.info)
    this.clientHost = `/${transport.remoteAddress ?? '127.0.0.1'}`
    this.#transport = transport
    this.#onClosed = onClosed
    this.#noteActivity()
    this.pump()
  }

  /** Keeps `bytes`, which must not change afterwards. */
  receive(bytes: Buffer): void {
    const { environment, settings } = this.services.world
    if (!this.#isBusy && environment.nowMs() - this.#activeAtMs >= settings.muteIdleMs) this.mute()
    if (this.#isDeaf) return
    this.#noteActivity()
    this.#frames.push(bytes)
    this.pump()
  }

  /** The client is gone. Whole requests that had already arrived are still acted on, as a broker would. */
  peerClosed(): void {
    this.#detach()
  }

  /** Handles the requests that are waiting, until one takes time. */
  pump(): void {
    if (this.#isPumping) return
    this.#isPumping = true
    try {
      for (let frame = this.#nextFrame(); frame; frame = this.#nextFrame()) {
        this.#isBusy = true
        exchange(this, frame)
      }
    } finally {
      this.#isPumping = false
    }
    const isReading = this.broker.reading && !(this.#isBusy && this.#frames.sizeBytes > MAX_BACKLOG_BYTES)
    if (isReading !== this.#isReading) this.#transport?.setReading(isReading)
    this.#isReading = isReading
  }

  #nextFrame(): Buffer | undefined {
    const length = this.#isBusy || !this.broker.reading ? undefined : this.#frames.nextLength()
    if (length === undefined) return undefined
    const limit = Math.min(this.services.world.settings.maxRequestBytes, this.sasl.maxFrameBytes)
    if (length >= 0 && length <= limit) return this.#frames.take(length)
    const fault = `a frame of ${length} bytes, where the limit is ${limit}${guessAtProtocol(length)}`
    this.complain(fault)
    this.close(`it sent ${fault}`)
    return undefined
  }

  send(frame: Buffer): void {
    this.#noteActivity()
    this.#afterLatency(() => this.#transport?.send(frame))
  }

  resume(): void {
    this.#isBusy = false
    this.pump()
  }

  close(reason: string): void {
    this.#tell(reason)
    this.mute()
    this.#afterLatency(() => this.#detach()?.end())
  }

  reset(reason: string): void {
    this.#tell(reason)
    this.mute()
    this.#detach()?.reset()
  }

  mute(): void {
    this.#isDeaf = true
    this.#frames.clear()
    this.pump()
  }

  complain(fault: string): void {
    this.services.log.addProtocolError(`Broker ${this.broker.id}, connection ${this.info.id}: ${fault}`)
  }

  #tell(reason: string): void {
    if (!this.#transport || this.#hasTold) return
    this.#hasTold = true
    for (const listener of this.services.closeListeners) listener(this.info, reason)
  }

  /** Each timer takes the oldest task, so a change of latency never reorders replies. */
  #afterLatency(task: () => void): void {
    if (this.broker.latencyMs === 0 && this.#outbox.length === 0) task()
    else {
      this.#outbox.push(task)
      this.services.world.environment.startTimer(this.broker.latencyMs, () => this.#outbox.shift()?.())
    }
  }

  #noteActivity(): void {
    const { environment, settings } = this.services.world
    this.#activeAtMs = environment.nowMs()
    if (settings.closeIdleMs === Infinity || !this.#transport) return
    this.#cancelIdleTimer?.()
    this.#cancelIdleTimer = environment.startTimer(settings.closeIdleMs, () =>
      this.close(`it was idle for ${settings.closeIdleMs} ms`),
    )
  }

  #detach(): Transport | null {
    const transport = this.#transport
    this.#transport = null
    this.#cancelIdleTimer?.()
    if (transport) this.#onClosed()
    return transport
  }
}
