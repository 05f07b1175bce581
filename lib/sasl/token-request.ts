import type { ClientRequest, IncomingMessage } from 'node:http'
import type { RequestOptions } from 'node:https'
import { isIP, type Socket } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import { messageOf } from '../api/errors.ts'
import { type HttpProxy, portOf } from './proxy.ts'

/** How to reach a token endpoint. */
export interface Route {
  readonly url: URL
  readonly tls: () => ConnectionOptions
  readonly proxy: HttpProxy | null
  readonly timeoutMs: number
}

interface Post {
  readonly headers: Record<string, string>
  readonly body: string
  readonly signal: AbortSignal
}

const MAX_REPLY_BYTES = 256 * 1024
/** What a proxy answers for itself, when it will not or cannot pass a request on. */
const PROXY_STATUSES = [403, 407, 502, 503, 504]

/** The request has not reached the endpoint. */
class ProxyFault extends Error {}

/** Posts a form, and gives the reply whatever its status. */
export async function postForm(
  route: Route,
  form: URLSearchParams,
  authorization: string | undefined,
): Promise<{ status: number; body: string }> {
  const signal = AbortSignal.timeout(route.timeoutMs)
  const headers = {
    accept: 'application/json',
    'content-type': 'application/x-www-form-urlencoded',
    ...(authorization && { authorization }),
  }
  try {
    const response = await send(route, { headers, body: form.toString(), signal })
    const chunks: Buffer[] = []
    let bytes = 0
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length
      if (bytes > MAX_REPLY_BYTES) throw new Error(`its reply is over ${MAX_REPLY_BYTES} bytes`)
      chunks.push(chunk)
    }
    return { status: response.statusCode ?? 0, body: Buffer.concat(chunks).toString() }
  } catch (error) {
    if (!signal.aborted) throw error
    const through = route.proxy ? ` through the proxy ${route.proxy.url.host}` : ''
    throw new Error(`it did not answer${through} within ${route.timeoutMs} ms`)
  }
}

async function send(route: Route, post: Post): Promise<IncomingMessage> {
  const { url, proxy } = route
  const direct = async (): Promise<IncomingMessage> =>
    responseTo(await start(url, { ...route.tls(), agent: false }, post), post.body)
  if (proxy === null) return direct()
  try {
    return await (url.protocol === 'https:' ? sendByTunnel(route, proxy, post) : sendByProxy(url, proxy, post))
  } catch (fault) {
    if (!(fault instanceof ProxyFault && proxy.isAmbient)) throw fault
    return direct().catch((error: unknown) => {
      throw new Error(`${fault.message}, and without it: ${messageOf(error)}`)
    })
  }
}

async function sendByProxy(url: URL, proxy: HttpProxy, post: Post): Promise<IncomingMessage> {
  const headers = { ...post.headers, ...proxy.headers, host: url.host }
  const options = { path: url.origin + url.pathname + url.search, agent: false, servername: serverNameOf(proxy.url) }
  const response = await responseTo(await start(proxy.url, options, { ...post, headers }), post.body).catch(
    (error: unknown) => Promise.reject(proxyFault(proxy, `failed (${messageOf(error)})`)),
  )
  const isEndpoints = response.headers['content-type']?.includes('json')
  if (isEndpoints || !PROXY_STATUSES.includes(response.statusCode ?? 0)) return response
  response.destroy()
  throw proxyFault(proxy, `answered HTTP ${response.statusCode}`)
}

/** TLS runs from end to end inside the tunnel, so the proxy sees no credential and no token. */
async function sendByTunnel({ url, tls }: Route, proxy: HttpProxy, post: Post): Promise<IncomingMessage> {
  const path = `${url.hostname}:${portOf(url)}`
  const options = { method: 'CONNECT', path, agent: false, servername: serverNameOf(proxy.url) }
  const tunnel = await start(proxy.url, options, { ...post, headers: { ...proxy.headers, host: path } })
  const socket = await new Promise<Socket>((resolve, reject) => {
    tunnel.on('error', (error) => reject(proxyFault(proxy, `failed (${messageOf(firstOf(error))})`)))
    tunnel.on('connect', ({ statusCode }, opened) => {
      if (statusCode === 200) return resolve(opened)
      opened.destroy()
      reject(proxyFault(proxy, `answered HTTP ${statusCode}`))
    })
    tunnel.end()
  })
  const { connect } = await import('node:tls')
  const createConnection = (): Socket => connect({ servername: serverNameOf(url), ...tls(), host: hostOf(url), socket })
  try {
    return await responseTo(await start(url, { createConnection, defaultPort: 443 }, post), post.body)
  } catch (error) {
    socket.destroy()
    throw error
  }
}

async function start(url: URL, options: RequestOptions, { headers, signal }: Post): Promise<ClientRequest> {
  // Loaded here, so that producers without OIDC do not pay for HTTP at start-up.
  const { request } = url.protocol === 'https:' ? await import('node:https') : await import('node:http')
  // Node's 250 ms for each address of a name is too little for a distant endpoint.
  const dialing = { autoSelectFamilyAttemptTimeout: 2000 }
  // The connection that wants the token keeps the process alive. Once that is closed, this must not.
  return request(url, { method: 'POST', ...dialing, ...options, headers, signal }).on('socket', (each) => each.unref())
}

function responseTo(request: ClientRequest, body: string): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    request.on('response', resolve).on('error', (error) => reject(firstOf(error)))
    request.end(body)
  })
}

/** A host with several addresses fails with one error for each, and no message of its own. */
function firstOf(error: Error): unknown {
  return error instanceof AggregateError ? error.errors[0] : error
}

function proxyFault({ url }: HttpProxy, what: string): ProxyFault {
  return new ProxyFault(`the proxy ${url.host} ${what}`)
}

function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, '')
}

/** SNI may carry only a name. */
function serverNameOf(url: URL): string {
  return isIP(hostOf(url)) === 0 ? url.hostname : ''
}
