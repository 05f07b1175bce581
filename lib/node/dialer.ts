import { connect as connectTcp, Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { connect as connectTls, type TLSSocket } from 'node:tls'
import { invalidConfig, messageOf, ProducerError } from '../api/errors.ts'
import type { ProducerOptions } from '../api/options.ts'
import { formatAddress } from '../config/addresses.ts'
import { kindOf } from '../config/option-reader.ts'
import type { Address, Link, LinkEvents } from '../host.ts'
import type { Clock } from './clock.ts'
import { StreamLink } from './stream-link.ts'
import { explainTlsFault } from './tls-faults.ts'
import { checkTlsOptions, connectionOptions } from './tls-options.ts'

const READ_BUFFER_BYTES = 64 * 1024

/** Opens links by TCP, by TLS, or through the user's `connect` function. */
export class Dialer {
  #tls: ProducerOptions['tls']
  /** What implies TLS, if anything does. */
  #tlsReason: string | null = null
  readonly #connect: ProducerOptions['connect'] | null
  readonly #clock: Clock
  /** One for all plain sockets: each read is consumed before the next begins. */
  #readBuffer: Buffer | undefined

  constructor(tls: ProducerOptions['tls'], connect: ProducerOptions['connect'] | null, clock: Clock) {
    this.#tls = typeof tls === 'object' ? checkTlsOptions(tls) : tls
    this.#connect = connect
    this.#clock = clock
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
        return this.#tls ? this.#openTls(link, address) : this.#openTcp(link, address)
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
    const socket = connectTcp({ ...address, autoSelectFamily: true, onread: { buffer, callback } })
    link.attach(socket, 'connect', flatten)
  }

  async #openTls(link: StreamLink, address: Address): Promise<void> {
    const tls = this.#tls
    let socket: TLSSocket
    try {
      const given = typeof tls === 'function' ? checkTlsOptions(await tls()) : typeof tls === 'object' ? tls : {}
      if (link.isOver) return
      socket = connectTls(connectionOptions(given, address))
    } catch (thrown) {
      const broker = formatAddress(address)
      const cause = bare(thrown)
      const message = `The tls option cannot be used to connect to ${broker}: ${cause.message}. Check its keys, certificates and passphrase.`
      throw new ProducerError('CONNECTION_FAILED', message, { retriable: typeof tls === 'function', broker, cause })
    }
    link.attach(socket, 'secureConnect', explainerFor(socket, address))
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

/** What a TLS socket's error means depends on how far it had got. */
function explainerFor(socket: TLSSocket, address: Address): (error: Error) => Error {
  let stage: 'dial' | 'handshake' | 'open' = socket.connecting ? 'dial' : socket.authorized ? 'open' : 'handshake'
  socket.once('connect', () => {
    stage = 'handshake'
  })
  socket.once('secureConnect', () => {
    stage = 'open'
  })
  return (error) => (stage === 'dial' ? flatten(error) : explainTlsFault(error, address, stage))
}

/**
 * Only the message and code. The errors of proxy and vault clients carry their credentials, and Node quotes an option
 * of the wrong type, which may be a passphrase.
 */
function bare(thrown: unknown): Error {
  const { code } = (thrown ?? {}) as { code?: unknown }
  const message = messageOf(thrown instanceof Error ? flatten(thrown) : thrown).replace(/\.( Received .*)?$/s, '')
  return Object.assign(new Error(message), typeof code === 'string' ? { code } : {})
}

/** A name with several addresses fails with an error that has no message of its own. */
function flatten(error: Error): Error {
  const { errors, code } = error as Partial<AggregateError & { code: string }>
  if (error.message !== '' || !Array.isArray(errors)) return error
  return Object.assign(new Error(errors.map(messageOf).join('; '), { cause: error }), { code })
}
