import type { IncomingMessage } from 'node:http'
import { invalidConfig, messageOf } from '../api/errors.ts'
import { quote, refused, unavailable } from './mechanism.ts'
import { type Fields, isFields, isText, optionalText, refuseUnknown, requireFields, requireText } from './validate.ts'

/** An OAuth token endpoint, asked by the client credentials grant. */
export interface OidcOptions {
  /** The endpoint's `https:` or `http:` URL. Redirects are not followed. */
  tokenUrl: string
  /** The client's id. */
  clientId: string
  /** The client's secret. It is sent to `tokenUrl` alone, by HTTP Basic authentication. */
  clientSecret: string
  /** Scopes to ask for, with spaces between them. */
  scope?: string
  /** The audience to ask for, where the provider needs one. */
  audience?: string
  /** PEM certificates to trust for the endpoint, in place of Node's own. */
  ca?: string
  /** The limit for one token request. Default 10,000. */
  timeoutMs?: number
}

/** Tokens from one endpoint, each kept for most of its life. */
export interface OidcTokens {
  get(): Promise<string>
  forget(token: string): void
}

interface Endpoint {
  url: URL
  form: string
  /** The id and secret, as HTTP Basic authentication has them. */
  basic: string
  clientSecret: string
  ca: string | undefined
  timeoutMs: number
}

const DEFAULT_TIMEOUT_MS = 10_000
const MAX_TIMEOUT_MS = 2 ** 31 - 1
const MAX_REPLY_BYTES = 256 * 1024
const RENEW_AT_SHARE_OF_LIFE = 0.8
/** For a token that does not say when it ends. */
const ASSUMED_LIFE_MS = 60_000

/** Life is measured by the wall clock, `nowMs`, because that keeps running while the process is frozen. */
export function oidcTokens(options: unknown, nowMs: () => number = Date.now): OidcTokens {
  const endpoint = readEndpoint(options)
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

function readEndpoint(options: unknown): Endpoint {
  const fields = requireFields('sasl.oidc', options)
  refuseUnknown('sasl.oidc', fields, ['tokenUrl', 'clientId', 'clientSecret', 'scope', 'audience', 'ca', 'timeoutMs'])
  const tokenUrl = requireText('sasl.oidc.tokenUrl', fields.tokenUrl)
  if (!/^https?:\/\//i.test(tokenUrl) || !URL.canParse(tokenUrl)) {
    throw invalidConfig('sasl.oidc.tokenUrl must be a URL that starts with https:// or http://.')
  }
  const clientId = requireText('sasl.oidc.clientId', fields.clientId)
  const clientSecret = requireText('sasl.oidc.clientSecret', fields.clientSecret)
  const form = new URLSearchParams({ grant_type: 'client_credentials' })
  for (const name of ['scope', 'audience']) {
    const value = optionalText(`sasl.oidc.${name}`, fields[name])
    if (value !== undefined) form.set(name, value)
  }
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = fields
  if (typeof timeoutMs !== 'number' || !Number.isInteger(timeoutMs) || timeoutMs < 1 || timeoutMs > MAX_TIMEOUT_MS) {
    throw invalidConfig(`sasl.oidc.timeoutMs must be a whole number from 1 to ${MAX_TIMEOUT_MS}.`)
  }
  // Not percent-encoded first, as in Java's client and librdkafka: the same secret then works in all three.
  const basic = Buffer.from(`${clientId}:${clientSecret}`).toString('base64')
  const ca = optionalText('sasl.oidc.ca', fields.ca)
  return { url: new URL(tokenUrl), form: form.toString(), basic, clientSecret, ca, timeoutMs }
}

async function requestToken(endpoint: Endpoint): Promise<{ token: string; expiresIn: unknown }> {
  // Without the URL's user and query, which can hold secrets.
  const where = `The token endpoint ${endpoint.url.origin}${endpoint.url.pathname}`
  const secrets = [endpoint.clientSecret, endpoint.basic]
  const { status, body } = await post(endpoint).catch((error: unknown) => {
    throw unavailable(`${where} gave no token: ${quote(messageOf(error), secrets)}.`)
  })
  const reply = parseObject(body)
  if (status === 200 && isText(reply.access_token)) return { token: reply.access_token, expiresIn: reply.expires_in }
  if (status === 200) throw unavailable(`${where} answered without an access_token. Check sasl.oidc.tokenUrl.`)
  const reason = [`HTTP ${status}`, reply.error, reply.error_description].filter(isText).join(': ')
  const answered = `${where} answered ${quote(reason, secrets)}.`
  if (status >= 500 || status === 408 || status === 429) throw unavailable(answered)
  throw refused(`${answered} Check tokenUrl, clientId, clientSecret and scope in sasl.oidc.`)
}

async function post({ url, form, basic, ca, timeoutMs }: Endpoint): Promise<{ status: number; body: string }> {
  // Loaded here, so that producers without OIDC do not pay for HTTP at start-up.
  const { request } = url.protocol === 'https:' ? await import('node:https') : await import('node:http')
  const signal = AbortSignal.timeout(timeoutMs)
  const headers = {
    accept: 'application/json',
    authorization: `Basic ${basic}`,
    'content-type': 'application/x-www-form-urlencoded',
  }
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { method: 'POST', headers, ca, signal, agent: false }, resolve)
        .on('error', reject)
        // The connection that wants the token keeps the process alive. Once that is closed, this must not.
        .on('socket', (socket) => socket.unref())
        .end(form)
    })
    const chunks: Buffer[] = []
    let bytes = 0
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length
      if (bytes > MAX_REPLY_BYTES) throw new Error(`its reply is over ${MAX_REPLY_BYTES} bytes`)
      chunks.push(chunk)
    }
    return { status: response.statusCode ?? 0, body: Buffer.concat(chunks).toString() }
  } catch (error) {
    if (signal.aborted) throw new Error(`it did not answer within ${timeoutMs} ms`)
    // A host with several addresses fails with one error for each, and no message of its own.
    throw error instanceof AggregateError ? error.errors[0] : error
  }
}

/** The shorter of what the reply says and, if the token is a JWT, what the token says. */
function lifeMs(token: string, expiresIn: unknown, nowMs: number): number {
  const claims = parseObject(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())
  const lives = [Number(expiresIn ?? Number.NaN) * 1000, Number(claims.exp) * 1000 - nowMs].filter(Number.isFinite)
  return lives.length > 0 ? Math.min(...lives) : ASSUMED_LIFE_MS
}

/** Empty for anything but a JSON object. A parser's message would quote the text, which may hold a token. */
function parseObject(json: string): Fields {
  try {
    const parsed: unknown = JSON.parse(json)
    return isFields(parsed) ? parsed : {}
  } catch {
    return {}
  }
}
