import { checkServerIdentity, connect, type TLSSocket } from 'node:tls'
import { ProducerError } from '../api/errors.ts'
import type { ProducerOptions, TlsOptions } from '../api/options.ts'
import { formatAddress } from '../config/addresses.ts'
import { openKeyPair } from '../config/tls-support.ts'
import type { Address } from '../host.ts'
import { bare, flatten } from './socket-errors.ts'
import type { StreamLink } from './stream-link.ts'
import { explainTlsFault } from './tls-faults.ts'
import { checkTlsOptions, connectionOptions } from './tls-options.ts'

/** Connects the link by TLS. Rejects if the options cannot be used; the link reports what fails after that. */
export async function openTls(
  link: StreamLink,
  address: Address,
  tls: ProducerOptions['tls'],
  dialing: object,
): Promise<void> {
  let socket: TLSSocket
  try {
    const given = typeof tls === 'function' ? checkTlsOptions(await tls()) : typeof tls === 'object' ? tls : {}
    if (link.isOver) return
    socket = connectTls({ ...dialing, ...given }, address)
  } catch (thrown) {
    const broker = formatAddress(address)
    const cause = bare(thrown)
    const message = `The tls option cannot be used to connect to ${broker}: ${cause.message}. Check its keys, certificates and passphrase.`
    throw new ProducerError('CONNECTION_FAILED', message, { retriable: typeof tls === 'function', broker, cause })
  }
  link.attach(socket, 'secureConnect', explainerFor(socket, address))
}

/** Starts a TLS connection, with the same checks of the broker on every runtime. */
export function connectTls(given: TlsOptions, address: Address): TLSSocket {
  const options = connectionOptions(given, address)
  // Bun throws a bad pair's error where nothing can catch it, and Deno passes over a key that has a passphrase.
  if (process.versions.bun || process.versions.deno) Object.assign(options, openKeyPair(options))
  const socket = connect(options)
  if (!process.versions.bun || options.servername || options.rejectUnauthorized === false) return socket
  // Without a server name Bun checks no identity, so any certificate of a trusted authority would pass for an IP address.
  return socket.once('secureConnect', () => {
    const fault = (options.checkServerIdentity ?? checkServerIdentity)(address.host, socket.getPeerCertificate(true))
    if (!fault) return
    // At once, so that the listeners after this one find the link ended.
    socket.emit('error', fault)
    socket.destroy()
  })
}

/** What a TLS socket's error means depends on how far it had got. */
export function explainerFor(socket: TLSSocket, address: Address): (error: Error) => Error {
  let stage: 'dial' | 'handshake' | 'open' = socket.connecting ? 'dial' : socket.authorized ? 'open' : 'handshake'
  socket.once('connect', () => {
    stage = 'handshake'
  })
  socket.once('secureConnect', () => {
    stage = 'open'
  })
  return (error) => (stage === 'dial' ? flatten(error) : explainTlsFault(error, address, stage))
}
