import { once } from 'node:events'
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { TlsOptions } from 'node:tls'
import { messageOf } from '../../api/errors.ts'
import { isFields } from '../../config/option-reader.ts'
import { anObject, aString, fields, oneOf, wholeNumber } from '../checks.ts'
import { Refusal } from './refusal.ts'
import { answer } from './routes.ts'
import { COMPATIBILITY_LEVELS, type RegisteredSchema, SchemaStore } from './store.ts'

/** The options of {@link startSchemaRegistry}. */
export interface EmbeddedRegistryOptions {
  /** The port on 127.0.0.1. Default: any free one. */
  readonly port?: number
  /** The one login that is accepted. Default: none is needed. */
  readonly auth?: { readonly username: string; readonly password: string } | { readonly token: string }
  /** Serves HTTPS, with the options of Node's `tls.createServer`. */
  readonly tls?: TlsOptions
  /** The level of subjects that have none of their own. Default `'BACKWARD'`. */
  readonly compatibility?: 'NONE' | `${'BACKWARD' | 'FORWARD' | 'FULL'}${'' | '_TRANSITIVE'}`
}

/** A schema registry with Confluent's API, in this process's memory. */
export interface EmbeddedRegistry extends AsyncDisposable {
  /** Where it listens. */
  readonly url: string
  /** A subject's versions, oldest first. Empty if there is no such subject. */
  versions(subject: string): RegisteredSchema[]
  /** Refuses the next request with an error code of the API, such as 409 or 50001. Calls add up. */
  failNext(errorCode: number, message?: string): void
  /** Stops listening, and ends every connection. */
  close(): Promise<void>
}

const MAX_REQUEST_BYTES = 16 * 2 ** 20

const checkOptions = fields({
  port: wholeNumber(0, 65_535),
  auth: fields({ username: aString, password: aString, token: aString }),
  tls: anObject,
  compatibility: oneOf(COMPATIBILITY_LEVELS),
})

/** Starts a schema registry for tests. It checks the compatibility of Avro schemas, but not that of the other formats. */
export async function startSchemaRegistry(options: EmbeddedRegistryOptions = {}): Promise<EmbeddedRegistry> {
  checkOptions(options, 'options')
  const store = new SchemaStore(options.compatibility ?? 'BACKWARD')
  const authorization = authorizationFor(options.auth)
  const planned: Refusal[] = []

  async function serve(request: IncomingMessage): Promise<unknown> {
    const body = await readBody(request)
    if (planned.length > 0) throw planned.shift()
    if (authorization && request.headers.authorization !== authorization) throw new Refusal(401, 'Unauthorized')
    return answer(store, request.method ?? '', (request.url ?? '').split('?')[0], body)
  }

  function listener(request: IncomingMessage, response: ServerResponse): void {
    const reply = (status: number, body: unknown) =>
      response.writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body))
    serve(request).then(
      (body) => reply(200, body),
      (error) => {
        const { status, errorCode, message } = error instanceof Refusal ? error : new Refusal(400, messageOf(error))
        reply(status, { error_code: errorCode, message })
      },
    )
  }

  // Loaded here, so that tests with only a cluster do not pay for HTTP.
  const server = options.tls
    ? (await import('node:https')).createServer(options.tls, listener)
    : (await import('node:http')).createServer(listener)
  await once(server.listen(options.port ?? 0, '127.0.0.1'), 'listening')
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve())
      server.closeAllConnections()
    })
  return {
    url: `${options.tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    versions: (subject) => (store.subjects().includes(subject) ? [...store.versions(subject)] : []),
    failNext(errorCode, message = 'A failure that the test asked for') {
      wholeNumber(400, 59_999)(errorCode, 'errorCode')
      planned.push(new Refusal(errorCode, message))
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}

function authorizationFor(auth: EmbeddedRegistryOptions['auth']): string | undefined {
  if (auth === undefined) return undefined
  if ('token' in auth) return `Bearer ${auth.token}`
  return `Basic ${Buffer.from(`${auth.username}:${auth.password}`).toString('base64')}`
}

async function readBody(request: IncomingMessage): Promise<Record<string, unknown>> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length
    if (bytes <= MAX_REQUEST_BYTES) chunks.push(chunk)
  }
  if (bytes > MAX_REQUEST_BYTES) throw new Refusal(42209, `The request is over ${MAX_REQUEST_BYTES} bytes.`)
  const body: unknown = bytes === 0 ? {} : JSON.parse(Buffer.concat(chunks).toString())
  if (!isFields(body)) throw new Refusal(400, 'The body must be a JSON object.')
  return body
}
