import { resolve } from 'node:path'
import type { ConnectionOptions } from 'node:tls'
import { fileURLToPath } from 'node:url'
import { invalidConfig, messageOf } from '../api/errors.ts'
import { OptionReader } from '../config/option-reader.ts'
import { refuseIgnoredRestrictions } from '../config/tls-support.ts'
import { type Assertion, assertionSource, parseObject } from './assertion.ts'
import { quote, refused, unavailable } from './mechanism.ts'
import { chooseProxy } from './proxy.ts'
import { readSecretFile } from './secret-file.ts'
import { postForm, type Route } from './token-request.ts'
import { type Fields, isText, optionalText, requireFields, requireText } from './validate.ts'

/** Where OAuth tokens come from, and how the client proves who it is there. */
export interface OidcOptions {
  /** The endpoint's `https:` or `http:` URL, whose redirects are not followed. Or a `file:` URL, read for each connection. */
  tokenUrl: string
  /** With `'jwt-bearer'`, the `assertion` is itself exchanged for a token (KIP-1139). Default `'client-credentials'`. */
  grant?: 'client-credentials' | 'jwt-bearer'
  /** The client's id. Needed with `clientSecret`. */
  clientId?: string
  /** The client's secret. It is sent to `tokenUrl` alone, by HTTP Basic authentication. */
  clientSecret?: string
  /** Percent-encodes the id and secret first, as RFC 6749 asks. Default `false`, as in Java's client and librdkafka. */
  urlEncode?: boolean
  /** The JWT of the `'jwt-bearer'` grant. Under the other, it takes the secret's place (`private_key_jwt`, KIP-1258). */
  assertion?: Assertion
  /** Scopes to ask for, with spaces between them. */
  scope?: string
  /** The audience to ask for, where the provider needs one. */
  audience?: string
  /** PEM certificates to trust for the endpoint, in place of Node's own. */
  ca?: string
  /** Node's TLS options for the endpoint, such as a client certificate. */
  tls?: ConnectionOptions
  /** The URL of an HTTP proxy, or `false` for none. Default: from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
  proxy?: string | false
  /** The limit for one token request. Default 10,000. */
  timeoutMs?: number
}

/** Tokens from one endpoint, each kept for most of its life. */
export interface OidcTokens {
  get(): Promise<string>
  forget(token: string): void
}

interface Endpoint extends Route {
  /** What one request carries, and which parts of that no error may show. */
  credentials(): Promise<{ form: URLSearchParams; authorization: string | undefined; secrets: string[] }>
}

const OPTIONS = [
  ...['tokenUrl', 'grant', 'clientId', 'clientSecret', 'urlEncode', 'assertion'],
  ...['scope', 'audience', 'ca', 'tls', 'proxy', 'timeoutMs'],
]
const JWT_BEARER_GRANT = 'urn:ietf:params:oauth:grant-type:jwt-bearer'
const JWT_CLIENT_ASSERTION = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer'
const DEFAULT_TIMEOUT_MS = 10_000
const MAX_TIMEOUT_MS = 2 ** 31 - 1
const RENEW_AT_SHARE_OF_LIFE = 0.8
/** For a token that does not say when it ends. */
const ASSUMED_LIFE_MS = 60_000

/** Life is measured by the wall clock, `nowMs`, because that keeps running while the process is frozen. */
export function oidcTokens(options: unknown, nowMs: () => number = Date.now): OidcTokens {
  const fields = requireFields('sasl.oidc', options)
  const read = new OptionReader(fields, 'sasl.oidc', OPTIONS)
  const tokenUrl = requireText('sasl.oidc.tokenUrl', fields.tokenUrl)
  if (!/^(https?:\/\/|file:)/i.test(tokenUrl) || !URL.canParse(tokenUrl)) {
    throw invalidConfig('sasl.oidc.tokenUrl must be a URL that starts with https://, http:// or file:.')
  }
  if (/^file:/i.test(tokenUrl)) return fileTokens(tokenUrl)
  const endpoint = { ...readRoute(new URL(tokenUrl), fields), credentials: readCredentials(fields, read, nowMs) }
  let kept: { token: string; renewAtMs: number } | undefined
  let pending: Promise<string> | undefined

  async function renew(): Promise<string> {
    const askedAtMs = nowMs()
    const reply = await requestToken(endpoint)
    const renewAtMs = askedAtMs + lifeMs(reply.token, reply.expiresIn, askedAtMs) * RENEW_AT_SHARE_OF_LIFE
    kept = { token: reply.token, renewAtMs }
    return reply.token
  }

  return {
    async get() {
      if (kept && nowMs() < kept.renewAtMs) return kept.token
      // Connections to all brokers open at once, and share one request.
      pending ??= renew().finally(() => {
        pending = undefined
      })
      return pending
    },
    forget(token) {
      if (kept?.token === token) kept = undefined
    },
  }
}

function fileTokens(url: string): OidcTokens {
  let path: string
  try {
    // To Java, `file:token.jwt` is relative to the working folder.
    path = /^file:[/\\]/i.test(url) ? fileURLToPath(url) : resolve(url.slice('file:'.length))
  } catch {
    throw invalidConfig('sasl.oidc.tokenUrl names a file on another host. Write file:///path, with three slashes.')
  }
  return { get: async () => readSecretFile('token file', path), forget() {} }
}

function readRoute(url: URL, fields: Fields): Route {
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = fields
  if (typeof timeoutMs !== 'number' || !Number.isInteger(timeoutMs) || timeoutMs < 1 || timeoutMs > MAX_TIMEOUT_MS) {
    throw invalidConfig(`sasl.oidc.timeoutMs must be a whole number from 1 to ${MAX_TIMEOUT_MS}.`)
  }
  const ca = optionalText('sasl.oidc.ca', fields.ca)
  const tls: ConnectionOptions = requireFields('sasl.oidc.tls', fields.tls ?? {})
  if (fields.tls !== undefined) refuseIgnoredRestrictions('sasl.oidc.tls', tls)
  // Spread for each request, as the options of a properties file follow their files.
  return { url, timeoutMs, tls: () => ({ ca, ...tls }), proxy: chooseProxy(fields.proxy, url) }
}

function readCredentials(fields: Fields, read: OptionReader, nowMs: () => number): Endpoint['credentials'] {
  const isBearer = read.oneOf('grant', 'client-credentials', ['client-credentials', 'jwt-bearer']) === 'jwt-bearer'
  const common = new URLSearchParams({ grant_type: isBearer ? JWT_BEARER_GRANT : 'client_credentials' })
  for (const name of ['scope', 'audience']) {
    const value = optionalText(`sasl.oidc.${name}`, fields[name])
    if (value !== undefined) common.set(name, value)
  }
  const assertion = fields.assertion === undefined ? null : assertionSource(fields.assertion, nowMs)
  if (isBearer && assertion === null) throw invalidConfig("The 'jwt-bearer' grant needs sasl.oidc.assertion.")
  if (!isBearer && assertion !== null && fields.clientSecret !== undefined) {
    throw invalidConfig('sasl.oidc has both clientSecret and assertion. A client proves itself by one of the two.')
  }
  const secrets: string[] = []
  let authorization: string | undefined
  if (assertion === null || fields.clientSecret !== undefined) {
    const pair = ['clientId', 'clientSecret'].map((name) => requireText(`sasl.oidc.${name}`, fields[name]))
    const sent = read.boolean('urlEncode', false) ? pair.map(formEncode) : pair
    const basic = Buffer.from(sent.join(':')).toString('base64')
    secrets.push(pair[1], sent[1], basic)
    authorization = `Basic ${basic}`
  } else if (fields.clientId !== undefined) common.set('client_id', requireText('sasl.oidc.clientId', fields.clientId))
  if (!isBearer && assertion !== null) common.set('client_assertion_type', JWT_CLIENT_ASSERTION)

  return async () => {
    if (assertion === null) return { form: common, authorization, secrets }
    const jwt = await assertion()
    const form = new URLSearchParams([...common, [isBearer ? 'assertion' : 'client_assertion', jwt]])
    return { form, authorization, secrets: [...secrets, jwt, jwt.slice(jwt.lastIndexOf('.') + 1)] }
  }
}

function formEncode(text: string): string {
  return new URLSearchParams({ '': text }).toString().slice(1)
}

async function requestToken(endpoint: Endpoint): Promise<{ token: string; expiresIn: unknown }> {
  // Without the URL's user and query, which can hold secrets.
  const where = `The token endpoint ${endpoint.url.origin}${endpoint.url.pathname}`
  const { form, authorization, secrets: own } = await endpoint.credentials()
  const secrets = [...own, ...(endpoint.proxy?.secrets ?? [])]
  const { status, body } = await postForm(endpoint, form, authorization).catch((error: unknown) => {
    // Node quotes an option of the wrong type, which may be a passphrase.
    throw unavailable(`${where} gave no token: ${quote(messageOf(error).replace(/\. Received .*/s, ''), secrets)}.`)
  })
  const reply = parseObject(body)
  // Google answers the jwt-bearer grant with an ID token alone.
  const token = [reply.access_token, reply.id_token].find(isText)
  const isSuccess = status === 200 || status === 201
  if (isSuccess && token !== undefined) return { token, expiresIn: reply.expires_in }
  if (isSuccess) throw unavailable(`${where} answered without an access_token. Check sasl.oidc.tokenUrl.`)
  const reason = [`HTTP ${status}`, reply.error, reply.error_description].filter(isText).join(': ')
  const answered = `${where} answered ${quote(reason, secrets)}.`
  if (status >= 500 || status === 408 || status === 429) throw unavailable(answered)
  const proof = authorization === undefined ? 'assertion' : 'clientSecret'
  throw refused(`${answered} Check tokenUrl, clientId, ${proof} and scope in sasl.oidc.`)
}

/** The shorter of what the reply says and, if the token is a JWT, what the token says. */
function lifeMs(token: string, expiresIn: unknown, nowMs: number): number {
  const claims = parseObject(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())
  const lives = [Number(expiresIn ?? Number.NaN) * 1000, Number(claims.exp) * 1000 - nowMs].filter(Number.isFinite)
  return lives.length > 0 ? Math.min(...lives) : ASSUMED_LIFE_MS
}
