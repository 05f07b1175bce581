import { once } from 'node:events'
import { createServer } from 'node:http'
import { createServer as createHttpsServer } from 'node:https'
import type { AddressInfo } from 'node:net'
import { inspect } from 'node:util'
import * as assert from 'uvu/assert'
import { type Logger, Producer, ProducerError, type ProducerOptions } from '../../lib/index.ts'
import { type Cluster, type ClusterOptions, startCluster } from '../../lib/testing/index.ts'
import { makeCertificates, scratchFolder } from '../support/kafka/index.ts'
import type { Certificates } from '../support/kafka/security.ts'

const cleanUps: (() => unknown)[] = []

/** Runs `task` at the next `cleanUp`. */
export function atCleanUp(task: () => unknown): void {
  cleanUps.push(task)
}

/** Closes what the functions here have opened, newest first. */
export async function cleanUp(): Promise<void> {
  for (const task of cleanUps.splice(0).reverse()) await task()
}

export function openProducer(options: ProducerOptions): Producer {
  const producer = new Producer(options)
  atCleanUp(() => producer.close({ timeoutMs: 0 }).catch(() => {}))
  return producer
}

export async function openCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = await startCluster({ topics: { orders: 1 }, ...options })
  atCleanUp(() => cluster.close())
  return cluster
}

/** A new authority, with a broker's and a client's certificate. */
export async function newCertificates(): Promise<Certificates> {
  const folder = scratchFolder()
  return makeCertificates(folder.path).finally(folder.remove)
}

/** An OAuth token endpoint on loopback, for the client `app` with `clientSecret`. */
export async function openTokenEndpoint(clientSecret: string, newToken: () => string, certificates?: Certificates) {
  const server = certificates
    ? createHttpsServer({ cert: certificates.brokerCert, key: certificates.brokerKey })
    : createServer()
  const tokens: string[] = []
  server.on('request', (request, response) => {
    if (request.headers.authorization === `Basic ${btoa(`app:${clientSecret}`)}`) {
      tokens.push(newToken())
      response.end(JSON.stringify({ access_token: tokens.at(-1), expires_in: 3600 }))
    } else response.writeHead(401).end(JSON.stringify({ error: 'invalid_client' }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  atCleanUp(() => {
    server.closeAllConnections()
    return new Promise((resolve) => server.close(resolve))
  })
  const tokenUrl = `${certificates ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}/token`
  return { tokens, oidc: { tokenUrl, clientId: 'app', clientSecret, ca: certificates?.ca } }
}

/** The error of a call that must fail with this code, and with a message that matches. */
export async function failure(call: Promise<unknown>, code: string, message: RegExp): Promise<ProducerError> {
  const error = await call.then(
    () => assert.unreachable('it succeeded'),
    (thrown) => thrown,
  )
  assert.instance(error, ProducerError, error.message)
  assert.is(error.code, code, error.message)
  assert.match(error.message, message, error.message)
  return error
}

/** A producer that keeps all that it logs and emits. `shown` gives that, with every other view of it and of `errors`. */
export function watchedProducer(options: ProducerOptions) {
  const seen: unknown[] = []
  const note = (item: unknown) => void seen.push(item)
  const logger: Logger = { debug: note, info: note, warn: note, error: note }
  const producer = openProducer({ ...options, logger })
  for (const name of ['online', 'offline', 'connect', 'disconnect', 'request', 'batch', 'retry'] as const) {
    producer.on(name, note)
  }
  const everything = { depth: null, showHidden: true, getters: true, maxStringLength: null, maxArrayLength: null }
  const shown = (...errors: unknown[]): string =>
    inspect([producer, producer.stats(), seen, errors], everything) + JSON.stringify([producer, errors])
  return { producer, shown }
}
