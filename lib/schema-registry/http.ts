// One call to the registry, with its time limit and its retries.
import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { messageOf, ProducerError } from '../api/errors.ts'
import { type Fields, isFields } from '../config/option-reader.ts'
import { flatten } from '../node/socket-errors.ts'
import { clearTimeout, setTimeout, sleep } from '../node/timers.ts'
import { explainTlsFault } from '../node/tls-faults.ts'
import { redact } from '../sasl/redact.ts'
import type { Endpoint, RegistrySettings } from './options.ts'

const CONTENT_TYPE = 'application/vnd.schemaregistry.v1+json'
const MAX_REPLY_BYTES = 16 * 2 ** 20
/** The reasons for an incompatibility end with the whole of the old schema. */
const MAX_QUOTED_CHARS = 2000
const FIRST_WAIT_MS = 200
const MAX_WAIT_MS = 10_000

export interface Call {
  readonly path: string
  /** With one the call is a POST. Each that Millrace makes can be repeated: a schema is registered only once. */
  readonly body?: object
  /** What the call is for, as in "register the schema under orders-value". */
  readonly purpose: string
  /** The remedy for each HTTP status that is a final answer. */
  readonly remedies: Readonly<Record<number, string>>
}

interface Reply {
  readonly status: number
  /** `undefined` unless the body is a JSON object. */
  readonly fields: Fields | undefined
  /** The status and the registry's reason, fit for an error's message. */
  readonly summary: string
  readonly retryAfterMs: number
}

/** Resolves to the fields of the registry's answer. */
export async function callRegistry(settings: RegistrySettings, call: Call): Promise<Fields> {
  for (let attempt = 0; ; attempt++) {
    const endpoint = settings.endpoints[attempt % settings.endpoints.length]
    let retryAfterMs = 0
    try {
      const reply = await exchange(settings, endpoint, call)
      if (reply.status === 200 && reply.fields !== undefined) return reply.fields
      retryAfterMs = reply.retryAfterMs
      throw refusal(endpoint, call, reply)
    } catch (error) {
      // Every URL gets a try, however few the retries.
      const isLast = attempt >= Math.max(settings.retries, settings.endpoints.length - 1)
      if (isLast || !(error as ProducerError).retriable) throw error
    }
    const backoffMs = FIRST_WAIT_MS * 2 ** attempt * (0.8 + 0.4 * Math.random())
    await sleep(Math.min(MAX_WAIT_MS, Math.max(backoffMs, retryAfterMs)))
  }
}

function refusal({ url }: Endpoint, { purpose, remedies }: Call, { status, fields, summary }: Reply): ProducerError {
  const said = `The schema registry at ${url} did not ${purpose}: ${summary}.`
  if (status === 401) return new ProducerError('AUTHENTICATION_FAILED', `${said} Check the auth option.`)
  if (status === 403) {
    const remedy = 'Give the account that right on the subject. With register: false it needs only to read.'
    return new ProducerError('AUTHORIZATION_FAILED', `${said} ${remedy}`)
  }
  if (status === 408 || status === 429 || status >= 500) {
    return new ProducerError('CONNECTION_FAILED', said, { retriable: true })
  }
  // A registry's own 404 has a longer code, such as 40401. One without it is for a wrong path.
  const isRefusal = status === 404 ? Number(fields?.error_code) > 999 : fields?.error_code !== undefined
  if (status >= 400 && isRefusal) {
    return new ProducerError('SCHEMA_REFUSED', `${said} ${remedies[status] ?? ''}`.trimEnd())
  }
  const remedy = "That is not a schema registry's answer. Check the url and its path; redirects are not followed."
  return new ProducerError('CONNECTION_FAILED', `${said} ${remedy}`)
}

async function exchange(settings: RegistrySettings, endpoint: Endpoint, call: Call): Promise<Reply> {
  const controller = new AbortController()
  let timer: NodeJS.Timeout | undefined
  const timeout = new Promise<never>((_, reject) => {
    const error = () => new Error(`no answer came within ${settings.requestTimeoutMs} ms`)
    timer = setTimeout(() => reject(error()), settings.requestTimeoutMs)
  })
  try {
    const login = await Promise.race([logIn(endpoint), timeout])
    const { authorization } = login
    const headers = {
      accept: `${CONTENT_TYPE}, application/json`,
      ...(call.body && { 'content-type': CONTENT_TYPE }),
      ...settings.headers,
      ...(authorization && { authorization }),
    }
    const options = { ...settings.tls, method: call.body ? 'POST' : 'GET', headers, agent: false }
    const request = /^https:/.test(endpoint.url) ? httpsRequest : httpRequest
    const response = new Promise<IncomingMessage>((resolve, reject) => {
      request(endpoint.url + call.path, { ...options, signal: controller.signal }, resolve)
        .on('error', reject)
        .end(call.body && JSON.stringify(call.body))
    })
    return await Promise.race([response.then((message) => readReply(message, login.secrets)), timeout])
  } catch (error) {
    throw error instanceof ProducerError ? error : unreachable(endpoint, call, flatten(error as Error))
  } finally {
    clearTimeout(timer)
    controller.abort()
  }
}

async function logIn(endpoint: Endpoint): Promise<Awaited<ReturnType<Endpoint['login']>>> {
  try {
    return await endpoint.login()
  } catch (error) {
    if (error instanceof ProducerError) throw error
    // Only the message is kept: the errors of HTTP clients carry their whole request.
    const message = `The auth.token function failed: ${messageOf(error)}`
    throw new ProducerError('AUTHENTICATION_FAILED', message, { retriable: true })
  }
}

async function readReply(response: IncomingMessage, secrets: readonly string[]): Promise<Reply> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length
    if (bytes > MAX_REPLY_BYTES) throw new Error(`its reply is over ${MAX_REPLY_BYTES} bytes`)
    chunks.push(chunk)
  }
  const fields = parseObject(Buffer.concat(chunks).toString())
  const status = response.statusCode ?? 0
  const reason = typeof fields?.message === 'string' ? fields.message : (response.statusMessage ?? '')
  const quoted = redact(reason.slice(0, MAX_QUOTED_CHARS), secrets).replace(/\p{Cc}+/gu, ' ')
  const code = Number(fields?.error_code) > 999 ? `, error ${Number(fields?.error_code)}` : ''
  const summary = `${quoted.replace(/\.$/, '')} (HTTP ${status}${code})`.trimStart()
  return { status, fields, summary, retryAfterMs: Number(response.headers['retry-after']) * 1000 || 0 }
}

function parseObject(text: string): Fields | undefined {
  try {
    const parsed: unknown = JSON.parse(text)
    return isFields(parsed) ? parsed : undefined
  } catch {
    return undefined
  }
}

function unreachable({ url }: Endpoint, { purpose }: Call, error: Error): ProducerError {
  const { hostname, port } = new URL(url)
  const explained = explainTlsFault(error, { host: hostname, port: Number(port || 443) }, 'open')
  const start = `The schema registry at ${url} could not be asked to ${purpose}`
  if (explained instanceof ProducerError) {
    return new ProducerError('CONNECTION_FAILED', `${start}. ${explained.message}`, { retriable: explained.retriable })
  }
  if (/wrong version number/i.test(error.message)) {
    return new ProducerError('CONNECTION_FAILED', `${start}: that port does not use TLS. Write http:// in the url.`)
  }
  const message = `${start}: ${error.message.trim()}. Check the url, its scheme and the network.`
  return new ProducerError('CONNECTION_FAILED', message, { retriable: true })
}
