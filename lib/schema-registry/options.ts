import { validateHeaderName, validateHeaderValue } from 'node:http'
import { invalidConfig } from '../api/errors.ts'
import type { TlsOptions } from '../api/options.ts'
import { isFields, kindOf, OptionReader } from '../config/option-reader.ts'
import { checkTlsOptions } from '../node/tls-options.ts'

/** HTTP Basic authentication, or a bearer token. A function is asked for the token before each request. */
export type RegistryAuth =
  { username: string; password: string } | { token: string | (() => string | PromiseLike<string>) }

/** The options of a `SchemaRegistry`. An unknown one, or a wrong type or range, throws `INVALID_CONFIG`. */
export interface SchemaRegistryOptions {
  /** An `https:` or `http:` URL. With several, in an array or with commas, each retry goes to the next. */
  url: string | readonly string[]
  /** How to log in. The default is the user and password in the URL, if it has them. */
  auth?: RegistryAuth | undefined
  /** Sent with every request, such as Confluent Cloud's `target-sr-cluster`. */
  headers?: Readonly<Record<string, string>> | undefined
  /** Node's TLS options for `https:`, such as `ca`, `cert` and `key`. */
  tls?: TlsOptions | undefined
  /** The limit for one request, from asking for its token to the end of the reply. Default 10,000. */
  requestTimeoutMs?: number | undefined
  /** How often a request is repeated after a network failure, a timeout, or HTTP 408, 429 or 5xx. Default 5. */
  retries?: number | undefined
  /** Has the registry ignore differences of form, such as the order of properties, between schemas. Default `false`. */
  normalize?: boolean | undefined
}

/** What one request needs in order to log in. */
export interface Login {
  readonly authorization: string | undefined
  /** What an error must not repeat. */
  readonly secrets: readonly string[]
}

export interface Endpoint {
  /** With no user, password or final slash. */
  readonly url: string
  login(): Login | Promise<Login>
}

export interface RegistrySettings {
  readonly endpoints: readonly Endpoint[]
  readonly headers: Readonly<Record<string, string>>
  readonly tls: TlsOptions
  readonly requestTimeoutMs: number
  readonly retries: number
  readonly normalize: boolean
}

const OPTIONS = ['url', 'auth', 'headers', 'tls', 'requestTimeoutMs', 'retries', 'normalize']
const ADVICE = { host: 'Give the address in url.', baseURLs: 'Give the addresses in url.' }
const NO_LOGIN: Login = { authorization: undefined, secrets: [] }

export function readRegistryOptions(options: unknown): RegistrySettings {
  const read = new OptionReader(options, '', OPTIONS, ADVICE)
  const login = read.raw('auth') === undefined ? undefined : readAuth(read.raw('auth'))
  const tls = read.raw('tls') ?? {}
  if (!isFields(tls)) throw invalidConfig(`tls must be an object of Node's TLS options, not ${kindOf(tls)}.`)
  const endpoints = readUrls(read.raw('url')).map((url) => ({
    url: url.origin + url.pathname.replace(/\/+$/, ''),
    login: login ?? loginIn(url),
  }))
  if (read.raw('tls') !== undefined && endpoints.some(({ url }) => url.startsWith('http:'))) {
    throw invalidConfig('tls is given, but the url begins with http://, which does not use it. Write https://.')
  }
  return {
    endpoints,
    headers: readHeaders(read.raw('headers') ?? {}),
    tls: checkTlsOptions(tls),
    requestTimeoutMs: read.integer('requestTimeoutMs', 10_000, 1, 2 ** 31 - 1),
    retries: read.integer('retries', 5, 0, 1000),
    normalize: read.boolean('normalize', false),
  }
}

/** A URL may hold a password, so none is quoted. */
function readUrls(given: unknown): URL[] {
  const texts: unknown[] = typeof given === 'string' ? given.split(/,(?=\s*https?:)/i) : [given].flat()
  const isUrl = (text: unknown): text is string =>
    typeof text === 'string' && /^\s*https?:\/\//i.test(text) && URL.canParse(text)
  if (texts.length > 0 && texts.every(isUrl)) return texts.map((text) => new URL(text))
  const actual = typeof given === 'string' || Array.isArray(given) ? '' : `, not ${kindOf(given)}`
  throw invalidConfig(`url must be the registry's address, beginning with https:// or http://${actual}.`)
}

function loginIn({ username, password }: URL): Endpoint['login'] {
  try {
    const login = username === '' ? NO_LOGIN : basic(decodeURIComponent(username), decodeURIComponent(password))
    return () => login
  } catch {
    throw invalidConfig('The user or password in url has a stray %. Write it as %25, or give them in auth.')
  }
}

function readAuth(auth: unknown): Endpoint['login'] {
  const read = new OptionReader(auth, 'auth', ['username', 'password', 'token'])
  const [username, password, token] = [read.raw('username'), read.raw('password'), read.raw('token')]
  if (token === undefined && typeof username === 'string' && typeof password === 'string') {
    const login = basic(username, password)
    return () => login
  }
  if (token === undefined || username !== undefined || password !== undefined) {
    throw invalidConfig('auth must have a username and a password, both strings, or else a token.')
  }
  if (typeof token === 'function') return async () => bearer(await token())
  const login = bearer(token)
  return () => login
}

function basic(username: string, password: string): Login {
  const encoded = Buffer.from(`${username}:${password}`).toString('base64')
  return { authorization: `Basic ${encoded}`, secrets: [password, encoded] }
}

function bearer(given: unknown): Login {
  // A token read from a file ends with a line break.
  const token = typeof given === 'string' ? given.trim() : ''
  if (/^[!-~]+$/.test(token)) return { authorization: `Bearer ${token}`, secrets: [token] }
  throw invalidConfig('auth.token must be a token of printable ASCII, with no "Bearer " before it, or give one.')
}

function readHeaders(headers: unknown): Record<string, string> {
  if (!isFields(headers)) throw invalidConfig(`headers must be an object, not ${kindOf(headers)}.`)
  for (const [name, value] of Object.entries(headers)) {
    try {
      validateHeaderName(name)
      validateHeaderValue(name, value as string)
    } catch {
      throw invalidConfig(`headers has ${JSON.stringify(name)}, whose name or value HTTP does not allow.`)
    }
  }
  return { ...headers } as Record<string, string>
}
