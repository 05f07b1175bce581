import { connect as connectTcp, Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import type { TLSSocket } from 'node:tls'
import { invalidConfig, ProducerError } from '../api/errors.ts'
import type { ProducerOptions } from '../api/options.ts'
import { formatAddress } from '../config/addresses.ts'
import { kindOf } from '../config/option-reader.ts'
import type { Address, Link, LinkEvents } from '../host.ts'
import type { Clock } from './clock.ts'
import { bare, flatten } from './socket-errors.ts'
import { StreamLink } from './stream-link.ts'
import { explainerFor, openTls } from './tls.ts'
import { checkTlsOptions } from './tls-options.ts'

const READ_BUFFER_BYTES = 64 * 1024
/**
 * Node gives up each address of a name but the last after 250 ms, which is less than the round trip to a distant broker.
 * This much also covers one lost packet.
 */
const MAX_ATTEMPT_MS = 2000
const MIN_ATTEMPT_MS = 250

/** How to try a name's addresses in turn, leaving time for several within the limit. */
export function dialingWithin(limitMs: number): { autoSelectFamily: true; autoSelectFamilyAttemptTimeout: number } {
  const attemptMs = Math.max(MIN_ATTEMPT_MS, Math.min(MAX_ATTEMPT_MS, Math.floor(limitMs / 4)))
  return { autoSelectFamily: true, autoSelectFamilyAttemptTimeout: attemptMs }
}

/** Opens links by TCP, by TLS, or through the user's `connect` function. */
export class Dialer {
  #tls: ProducerOptions['tls']
  /** What implies TLS, if anything does. */
  #tlsReason: string | null = null
  readonly #connect: ProducerOptions['connect'] | null
  readonly #clock: Clock
  readonly #dialing: ReturnType<typeof dialingWithin>
  /** One for all plain sockets: each read is consumed before the next begins. */
  #readBuffer: Buffer | undefined

  constructor(tls: ProducerOptions['tls'], connect: ProducerOptions['connect'] | null, clock: Clock, limitMs: number) {
    this.#tls = typeof tls === 'object' ? checkTlsOptions(tls) : tls
    this.#connect = connect
    this.#clock = clock
    this.#dialing = dialingWithin(limitMs)
  }

  /** What asks for TLS never connects in plaintext. */
  requireTls(reason: string): void {
    if (this.#tls === false) throw invalidConfig(`${reason} implies TLS, but tls is false. Remove one of the two.`)
    this.#tls ??= true
    this.#tlsReason = reason
  }

  dial(address: Address, events: LinkEvents): Link {
    const link = new StreamLink(events, this.#clock)
    // From a promise, so that the user's functions run outside the pump and no event comes before this returns.
    Promise.resolve()
      .then(() => {
        if (link.isOver) return undefined
        if (this.#connect) return this.#openCustom(link, address, this.#connect)
        return this.#tls ? openTls(link, address, this.#tls, this.#dialing) : this.#openTcp(link, address)
      })
      .catch((thrown) => link.end(thrown))
    return link
  }

  #openTcp(link: StreamLink, address: Address): undefined {
    this.#readBuffer ??= Buffer.allocUnsafeSlow(READ_BUFFER_BYTES)
    const buffer = this.#readBuffer
    // Bun passes a buffer of its own, and leaves this one unfilled.
    const callback = (length: number, bytes: Uint8Array): boolean => {
      link.receive(bytes as Buffer, length)
      return true
    }
    const socket = connectTcp({ ...address, ...this.#dialing, onread: { buffer, callback } })
    link.attach(socket, 'connect', flatten)
  }

  async #openCustom(
    link: StreamLink,
    address: Address,
    connect: NonNullable<ProducerOptions['connect']>,
  ): Promise<void> {
    let stream: Duplex
    try {
      const returned = connect({ host: address.host, port: address.port })
      // A socket that is returned as it is gets its listeners at once, before it can emit an error.
      stream = typeof (returned as Promise<Duplex>)?.then === 'function' ? await returned : (returned as Duplex)
    } catch (thrown) {
      throw bare(thrown)
    }
    const unusable = (message: string): ProducerError =>
      new ProducerError('CONNECTION_FAILED', message, { broker: formatAddress(address) })
    if (typeof stream?.write !== 'function' || typeof stream.on !== 'function') {
      throw unusable(`The connect function must give a Duplex stream, not ${kindOf(stream)}.`)
    }
    const { connecting, encrypted } = stream as TLSSocket
    // What another kind of stream does with the bytes cannot be seen from here.
    if (this.#tlsReason !== null && stream instanceof Socket && !encrypted) {
      stream.on('error', () => {}).destroy()
      throw unusable(
        `${this.#tlsReason} implies TLS, but the connect function gave a plain socket. Wrap it with tls.connect({ socket, servername: host }).`,
      )
    }
    link.attach(stream, connecting ? 'connect' : null, encrypted ? explainerFor(stream as TLSSocket, address) : flatten)
  }
}
