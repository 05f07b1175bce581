import { connect as connectTcp, isIP, type Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { connect as connectTls } from 'node:tls'
import { formatAddress } from '../config/addresses.ts'
import { kindOf } from '../config/check.ts'
import { invalidConfig, messageOf, ProducerError } from '../errors.ts'
import type { Address, Link, LinkEvents } from '../host.ts'
import type { ProducerOptions, TlsOptions } from '../options.ts'
import type { Clock } from './clock.ts'
import { StreamLink } from './stream-link.ts'
import { explainTlsFault } from './tls-faults.ts'

const READ_BUFFER_BYTES = 64 * 1024

/** Opens links by TCP, by TLS, or through the user's `connect` function. */
export class Dialer {
  #tls: ProducerOptions['tls']
  readonly #connect: ProducerOptions['connect'] | null
  readonly #clock: Clock
  /** One for all plain sockets: each read is consumed before the next begins. */
  #readBuffer: Buffer | undefined

  constructor(tls: ProducerOptions['tls'], connect: ProducerOptions['connect'] | null, clock: Clock) {
    this.#tls = tls
    this.#connect = connect
    this.#clock = clock
  }

  /** What asks for TLS never connects in plaintext. */
  requireTls(reason: string): void {
    if (this.#tls === false) throw invalidConfig(`${reason} implies TLS, but tls is false. Remove one of the two.`)
    this.#tls ??= true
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
    const callback = (length: number): boolean => {
      link.receive(buffer, length)
      return true
    }
    const socket = connectTcp({ ...address, autoSelectFamily: true, onread: { buffer, callback } })
    link.attach(socket, 'connect', flatten)
  }

  async #openTls(link: StreamLink, address: Address): Promise<void> {
    const { host, port } = address
    let socket: Socket
    try {
      const options: TlsOptions | boolean | undefined = typeof this.#tls === 'function' ? await this.#tls() : this.#tls
      if (link.isOver) return
      // SNI may carry only a name. Without it, Node checks the certificate against `host`.
      const defaults = { autoSelectFamily: true, servername: isIP(host) === 0 ? host : undefined }
      socket = connectTls({ ...defaults, ...(typeof options === 'object' ? options : {}), host, port })
    } catch (cause) {
      const broker = formatAddress(address)
      const message = `The tls option cannot be used to connect to ${broker}: ${messageOf(cause)}. Check its keys and certificates.`
      throw new ProducerError('CONNECTION_FAILED', message, {
        retriable: typeof this.#tls === 'function',
        broker,
        cause,
      })
    }
    let stage: 'dial' | 'handshake' | 'open' = 'dial'
    socket.once('connect', () => {
      stage = 'handshake'
    })
    socket.once('secureConnect', () => {
      stage = 'open'
    })
    link.attach(socket, 'secureConnect', (error) =>
      stage === 'dial' ? flatten(error) : explainTlsFault(error, address, stage),
    )
  }

  async #openCustom(
    link: StreamLink,
    { host, port }: Address,
    connect: NonNullable<ProducerOptions['connect']>,
  ): Promise<void> {
    const returned = connect({ host, port })
    // A socket that is returned as it is gets its listeners at once, before it can emit an error.
    const stream: Duplex =
      typeof (returned as Promise<Duplex>)?.then === 'function' ? await returned : (returned as Duplex)
    if (typeof stream?.write !== 'function' || typeof stream.on !== 'function') {
      const message = `The connect function must give a Duplex stream, not ${kindOf(stream)}.`
      throw new ProducerError('CONNECTION_FAILED', message, { broker: formatAddress({ host, port }) })
    }
    link.attach(stream, (stream as Socket).connecting ? 'connect' : null, flatten)
  }
}

/** A name with several addresses fails with an error that has no message of its own. */
function flatten(error: Error): Error {
  const { errors, code } = error as Partial<AggregateError & { code: string }>
  if (error.message !== '' || !Array.isArray(errors)) return error
  return Object.assign(new Error(errors.map(messageOf).join('; '), { cause: error }), { code })
}
