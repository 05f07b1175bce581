import { invalidConfig } from '../api/errors.ts'
import { callProvider, type Provider, refused } from './mechanism.ts'
import { type Fields, isText, kindOf, requireText } from './validate.ts'

/** A name and password, for PLAIN and SCRAM. */
export interface PasswordOptions {
  /** With `'plain'` the password travels as it is, so use that with `tls`. */
  mechanism: 'plain' | 'scram-sha-256' | 'scram-sha-512'
  /** The user's name. */
  username: string
  /** The password, or a function that gives the current one for each new connection. */
  password: string | Provider<string>
  /** For SCRAM: set when `username` and `password` are the id and HMAC of a delegation token. */
  tokenAuth?: boolean
}

/** Checked options: the name, and a way to get the password. */
export interface Login {
  readonly username: string
  readonly password: () => Promise<string>
}

export function readLogin(options: Fields): Login {
  const username = requireNoNul('sasl.username', options.username)
  const given = options.password
  if (typeof given !== 'function') {
    const password = requireNoNul('sasl.password', given)
    return { username, password: async () => password }
  }
  async function password(): Promise<string> {
    const current = await callProvider('sasl.password', given as Provider<unknown>)
    if (isText(current) && !current.includes('\0')) return current
    throw refused(`The sasl.password function must give a non-empty string without NUL, but gave ${kindOf(current)}.`)
  }
  return { username, password }
}

/** NUL separates the fields of PLAIN, so one inside a field would log in as someone else. */
function requireNoNul(path: string, value: unknown): string {
  const text = requireText(path, value)
  if (text.includes('\0')) throw invalidConfig(`${path} must not contain a NUL character.`)
  return text
}
