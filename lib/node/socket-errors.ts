import { messageOf } from '../api/errors.ts'

/**
 * Only the message and code. The errors of proxy and vault clients carry their credentials, and Node quotes an option
 * of the wrong type, which may be a passphrase.
 */
export function bare(thrown: unknown): Error {
  const { code } = (thrown ?? {}) as { code?: unknown }
  const message = messageOf(thrown instanceof Error ? flatten(thrown) : thrown).replace(/\.( Received .*)?$/s, '')
  return Object.assign(new Error(message), typeof code === 'string' ? { code } : {})
}

/** A name with several addresses fails with an error that has no message of its own. */
export function flatten(error: Error): Error {
  const { errors, code } = error as Partial<AggregateError & { code: string }>
  if (error.message !== '' || !Array.isArray(errors)) return error
  return Object.assign(new Error(errors.map(messageOf).join('; '), { cause: error }), { code })
}
