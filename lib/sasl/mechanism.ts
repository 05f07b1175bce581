import { messageOf, ProducerError } from '../api/errors.ts'
import { redact } from './redact.ts'

/** One connection's side of a login. */
export interface SaslContext {
  /** The broker's host name, as it was dialled. */
  readonly host: string
  /** The broker's port. */
  readonly port: number
  /** Sends one message and resolves to the broker's reply. Rejects if the broker refuses or the connection ends. */
  readonly exchange: (message: Uint8Array) => Promise<Buffer>
}

/** A way to log in. Its secrets live in closures, where no inspection or serialisation reaches them. */
export interface Mechanism {
  /** As sent in the handshake. */
  readonly name: string
  /** Whether the mechanism is only ever used over TLS. */
  readonly impliesTls: boolean
  /** Logs one connection in. Calls for several connections may overlap. */
  authenticate(context: SaslContext): Promise<void>
}

/** A function that fetches a credential. It is called for every new connection. */
export type Provider<T> = () => T | PromiseLike<T>

const MAX_QUOTED_CHARS = 500

/** A login that would fail the same way again. */
export function refused(message: string): ProducerError {
  return new ProducerError('AUTHENTICATION_FAILED', message)
}

/** A login that could not be tried, because its credentials were not to be had just now. */
export function unavailable(message: string): ProducerError {
  return new ProducerError('AUTHENTICATION_FAILED', message, { retriable: true })
}

/** Someone else's words, fit for an error message: without the secrets, on one line and of bounded length. */
export function quote(text: string, secrets: readonly string[]): string {
  const line = redact(text, secrets).replace(/\p{Cc}+/gu, ' ')
  return line.length > MAX_QUOTED_CHARS ? `${line.slice(0, MAX_QUOTED_CHARS)}…` : line
}

/** Calls a provider. Only the message of what it throws is kept: HTTP clients' errors carry their whole request. */
export async function callProvider(option: string, provider: Provider<unknown>): Promise<unknown> {
  try {
    return await provider()
  } catch (error) {
    if (isLoginFailure(error)) throw error
    throw unavailable(`The ${option} function failed: ${quote(messageOf(error), [])}`)
  }
}

export function isLoginFailure(error: unknown): error is ProducerError {
  return error instanceof ProducerError && error.code === 'AUTHENTICATION_FAILED'
}
