import { once } from 'node:events'
import { connect, type Socket } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import type { Api, Throttled } from '../../protocol/api/api.ts'
import { API_VERSIONS } from '../../protocol/api/api-versions.ts'
import { SASL_AUTHENTICATE } from '../../protocol/api/sasl-authenticate.ts'
import { SASL_HANDSHAKE } from '../../protocol/api/sasl-handshake.ts'
import { errorName, NONE } from '../../protocol/error-codes.ts'
import { decodeResponse, encodeRequest, FrameReader } from '../../protocol/frame.ts'
import { type BrokerVersions, chooseVersion } from '../../protocol/versions.ts'
import type { Address } from '../host.ts'
import { dialingWithin } from '../node/dialer.ts'
import { monotonicMs } from '../node/timers.ts'
import { connectTls } from '../node/tls.ts'
import type { Mechanism } from '../sasl/index.ts'
import { Unsupported } from './verdict.ts'

const CLIENT_ID = 'millrace-conformance'
const MAX_RESPONSE_BYTES = 64 * 1024 * 1024
/** The part of a SASL session in which a connection is still handed out. */
const USABLE_SESSION_SHARE = 0.5

/** How the suite names itself in ApiVersions. */
export const SOFTWARE = { softwareName: CLIENT_ID, softwareVersion: '1' }

/** How to secure a connection. */
export interface Security {
  tls: (() => Promise<ConnectionOptions>) | null
  mechanism: Mechanism | null
}

/** The broker hung up. For some requests that is the right answer. */
export class ConnectionClosed extends Error {}

interface Waiter {
  id: number
  what: string
  resolve(frame: Buffer): void
  reject(error: Error): void
}

/** One connection that sends exactly what it is told to, and never retries. */
export class Connection {
  /** What the broker advertises. */
  versions: BrokerVersions = new Map()
  readonly #socket: Socket
  readonly #name: string
  readonly #waiters: Waiter[] = []
  #nextId = 1
  /** The last request that must get no response. */
  #unansweredId: number | null = null
  #fault: Error | null = null
  #usableUntilMs = Number.POSITIVE_INFINITY

  /** Takes over a socket, on which nothing has been said yet. */
  constructor(socket: Socket, { host, port }: Address) {
    this.#socket = socket
    this.#name = `${host}:${port}`
    const frames = new FrameReader({
      maxFrameBytes: MAX_RESPONSE_BYTES,
      expects: (id) => {
        if (id === this.#unansweredId) throw new Error('it answered the request with acks=0 instead')
        return id === this.#waiters[0]?.id
      },
      onFrame: (frame) => this.#waiters.shift()?.resolve(Buffer.from(frame)),
    })
    socket.setNoDelay(true)
    socket.on('data', (chunk: Buffer) => {
      try {
        frames.feed(chunk)
      } catch (error) {
        socket.destroy(error as Error)
      }
    })
    socket.on('error', (error: NodeJS.ErrnoException) => {
      const hungUp = error.code === 'ECONNRESET' || error.code === 'EPIPE'
      if (!hungUp) this.#fault ??= error
    })
    socket.on('close', () => {
      for (const { what, reject } of this.#waiters.splice(0)) reject(this.#noAnswer(what))
    })
  }

  /** Connects, asks for versions and logs in. Aborting `signal` ends the connection, then or later. */
  static async open(address: Address, { tls, mechanism }: Security, signal: AbortSignal): Promise<Connection> {
    const { host, port } = address
    const dialing = dialingWithin(Number.POSITIVE_INFINITY)
    const tlsOptions = tls && { ...dialing, ...(await tls()) }
    signal.throwIfAborted()
    const socket = tlsOptions ? connectTls(tlsOptions, address) : connect({ host, port, ...dialing })
    signal.addEventListener('abort', () => socket.destroy(signal.reason), { once: true })
    const connection = new Connection(socket, address)
    await once(socket, tlsOptions ? 'secureConnect' : 'connect')
    await connection.askVersions()
    if (mechanism) await connection.logIn(mechanism, address)
    return connection
  }

  async askVersions(): Promise<void> {
    const { errorCode, versions } = await this.call(API_VERSIONS, SOFTWARE, 0)
    if (errorCode !== NONE) throw new Error(`ApiVersions v0 failed with ${errorName(errorCode)}`)
    this.versions = versions
  }

  /** Whether the connection is open, with enough of its SASL session left. */
  get usable(): boolean {
    return !this.#socket.destroyed && monotonicMs() < this.#usableUntilMs
  }

  /** The highest version of `api` from `min` to `max` that both sides speak. Throws {@link Unsupported} if none. */
  version(api: Api<never, Throttled>, max: number = api.maxVersion, min: number = api.minVersion): number {
    const version = chooseVersion({ key: api.key, minVersion: min, maxVersion: api.maxVersion }, this.versions, max)
    if (version !== null) return version
    const offered = this.versions.get(api.key)
    throw new Unsupported(
      `${api.name} v${min}${max > min ? ` to v${max}` : ''}`,
      offered ? `the broker has v${offered.minVersion} to v${offered.maxVersion}` : `the broker has no ${api.name}`,
    )
  }

  /** Writes a request that has no response. */
  send<Request>(api: Api<Request, Throttled>, request: Request, version: number): void {
    this.#unansweredId = this.#write(api, request, version)
  }

  /** Writes a request at once, so calls can be pipelined, and gives its response. */
  async call<Request, Response extends Throttled>(
    api: Api<Request, Response>,
    request: Request,
    version: number = this.version(api),
  ): Promise<Response> {
    const what = `${api.name} v${version}`
    if (this.#socket.destroyed) throw this.#noAnswer(what)
    const id = this.#write(api, request, version)
    const frame = await new Promise<Buffer>((resolve, reject) => this.#waiters.push({ id, what, resolve, reject }))
    return decodeResponse(api, version, frame)
  }

  #write<Request>(api: Api<Request, Throttled>, request: Request, version: number): number {
    const id = this.#nextId++
    this.#socket.write(Buffer.concat(encodeRequest(api, version, id, CLIENT_ID, request)))
    return id
  }

  #noAnswer(what: string): Error {
    // OpenSSL's own message is mostly the names of its source files.
    const { reason = this.#fault?.message } = (this.#fault ?? {}) as { reason?: string }
    if (this.#fault) return new Error(`${this.#name} did not answer ${what}: ${reason}`)
    return new ConnectionClosed(`${this.#name} closed the connection instead of answering ${what}`)
  }

  async logIn(mechanism: Mechanism, address: Address): Promise<void> {
    const handshake = await this.call(SASL_HANDSHAKE, { mechanism: mechanism.name })
    if (handshake.errorCode !== NONE) {
      const offered = handshake.mechanisms.join(', ') || 'none'
      throw new Error(`${this.#name} refused SASL mechanism ${mechanism.name}. It offers: ${offered}`)
    }
    const exchange = async (authBytes: Uint8Array): Promise<Buffer> => {
      const reply = await this.call(SASL_AUTHENTICATE, { authBytes })
      if (reply.errorCode !== NONE) throw new Error(`the login was refused with ${errorName(reply.errorCode)}`)
      if (reply.sessionLifetimeMs > 0) {
        this.#usableUntilMs = monotonicMs() + reply.sessionLifetimeMs * USABLE_SESSION_SHARE
      }
      return reply.authBytes
    }
    await mechanism.authenticate({ host: address.host, port: address.port, exchange })
  }
}
