import { once } from 'node:events'
import { createServer, type RequestListener } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { inspect } from 'node:util'
import * as assert from 'uvu/assert'
import { SchemaRegistry } from '../../lib/schema-registry/index.ts'
import { freePort, makeCertificates, needs, scratchFolder } from '../support/kafka/index.ts'
import { fails, ORDER, record, typeOf, withRegistry } from './support.ts'

const test = needs('openssl')
const orders = { topic: 'orders', type: typeOf(ORDER) }
const prepare = (registry: SchemaRegistry) => () => registry.avro(orders)

async function withServer(listener: RequestListener, use: (url: string) => Promise<unknown>): Promise<void> {
  const server = createServer(listener)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  await use(`http://127.0.0.1:${(server.address() as AddressInfo).port}`).finally(() => {
    server.close()
    server.closeAllConnections()
  })
}

test("a registration is the request of Confluent's API reference, below the URL's own path", async () => {
  const seen: unknown[] = []
  await withServer(
    async (request, response) => {
      const { 'content-type': type, 'target-sr-cluster': cluster } = request.headers
      seen.push(request.method, request.url, type, cluster, await text(request))
      response.end('{"id":100001}')
    },
    async (url) => {
      const registry = new SchemaRegistry({ url: `${url}/v7/`, normalize: true, headers: { 'target-sr-cluster': 'a' } })
      assert.is((await registry.avro({ subject: 'a/b', type: typeOf('string') })).schemaId, 100_001)
    },
  )

  const path = '/v7/subjects/a%2Fb/versions?normalize=true'
  assert.equal(seen, ['POST', path, 'application/vnd.schemaregistry.v1+json', 'a', '{"schema":"\\"string\\""}'])
})

test("an incompatible schema fails with the registry's reason", () =>
  withRegistry(async (registry) => {
    await registry.avro(orders)
    const type = typeOf(record('Order', ...ORDER.fields, { name: 'note', type: 'string' }))

    const reason = /orders-value.*READER_FIELD_MISSING_DEFAULT_VALUE at '\/note'.*HTTP 409.*defaults/
    await fails(() => registry.avro({ ...orders, type }), 'SCHEMA_REFUSED', reason)
  }))

test('with register: false, only a schema that the subject has is used', () =>
  withRegistry(async (registry, server) => {
    const find = (type = orders.type) => registry.avro({ ...orders, type, register: false })
    await fails(find, 'SCHEMA_REFUSED', /Subject 'orders-value' not found \(HTTP 404, error 40401\)/)

    const { schemaId } = await registry.avro(orders)

    assert.is((await find()).schemaId, schemaId)
    await fails(() => find(typeOf(record('Order'))), 'SCHEMA_REFUSED', /Schema not found.*40403/)
    assert.is(server.versions('orders-value').length, 1)
  }))

test('a reference to a missing subject is named', () =>
  withRegistry(async (registry) => {
    const references = [{ name: 'shop.Money', subject: 'mony' }]
    await fails(() => registry.avro({ ...orders, references }), 'SCHEMA_REFUSED', /'mony' not found.*shop\.Money/)
  }))

test('a password logs in from the auth option or from the URL, and a wrong one fails at once, unquoted', () => {
  const auth = { username: 'key', password: 'p@ss,/wörd' }
  return withRegistry(
    async (registry, { url }) => {
      await registry.avro(orders)
      await new SchemaRegistry({ url: url.replace('//', `//key:${encodeURIComponent(auth.password)}@`) }).avro(orders)

      const wrong = new SchemaRegistry({ url: url.replace('//', '//key:hunter22@'), retries: 1000 })
      const error = await fails(prepare(wrong), 'AUTHENTICATION_FAILED', /Unauthorized \(HTTP 401\)/)
      assert.not.match(inspect([error, wrong], { depth: 9, showHidden: true }), 'hunter22')
    },
    { auth },
    { auth },
  )
})

test('a token function is asked again after it has failed', () => {
  let calls = 0
  const token = async () => (++calls === 1 ? Promise.reject(new Error('vault is down')) : 't0ken\n')
  return withRegistry(
    async (registry) => {
      await registry.avro(orders)
      assert.is(calls, 2)
    },
    { auth: { token: 't0ken' } },
    { auth: { token } },
  )
})

test('a refusal that echoes the token is cleared of it', () =>
  withRegistry(
    async (registry, server) => {
      server.failNext(40301, 'User s3cret-token is denied operation Write')
      await fails(prepare(registry), 'AUTHORIZATION_FAILED', /User \[redacted\] is denied operation Write/)
    },
    {},
    { auth: { token: 's3cret-token' } },
  ))

test('passing faults are retried as often as asked', () =>
  withRegistry(
    async (registry, server) => {
      server.failNext(429)
      await registry.avro(orders)

      server.failNext(50003)
      server.failNext(50004, 'Leader not known.')
      assert.ok((await fails(prepare(registry), 'CONNECTION_FAILED', /Leader not known.*50004/)).retriable)
    },
    {},
    { retries: 1 },
  ))

test('the next URL is tried when one is down', () =>
  withRegistry(async (_, { url }) => {
    const dead = `http://127.0.0.1:${await freePort()}`
    await fails(prepare(new SchemaRegistry({ url: dead, retries: 0 })), 'CONNECTION_FAILED', /ECONNREFUSED/)
    assert.is((await new SchemaRegistry({ url: `${dead}, ${url}`, retries: 0 }).avro(orders)).schemaId, 1)
  }))

test('a reply that never ends, and a token that never comes, run into the time limit', () =>
  withServer(
    (_, response) => response.write('{'),
    async (url) => {
      const limits = { url, retries: 0, requestTimeoutMs: 100 }
      await fails(prepare(new SchemaRegistry(limits)), 'CONNECTION_FAILED', /within 100 ms/)
      const auth = { token: () => new Promise<string>(() => {}) }
      await fails(prepare(new SchemaRegistry({ ...limits, auth })), 'CONNECTION_FAILED', /within 100 ms/)
    },
  ))

for (const [status, body] of [
  [200, '<html>Sign in</html>'],
  [200, '{"id":"7"}'],
  [302, ''],
  [404, '{"error_code":404,"message":"HTTP 404 Not Found"}'],
] as const) {
  test(`HTTP ${status} with ${body || 'no body'} is taken for the wrong URL`, () =>
    withServer(
      (_, response) => response.writeHead(status).end(body),
      (url) => fails(prepare(new SchemaRegistry({ url, retries: 1000 })), 'CONNECTION_FAILED', /Check (the|its) url/),
    ))
}

test('a conflict is a refusal of the schema even with no code of its own, as Apicurio answers it', () =>
  withServer(
    (_, response) => response.writeHead(409).end('{"error_code":0,"message":"Incompatible artifact"}'),
    (url) => fails(prepare(new SchemaRegistry({ url })), 'SCHEMA_REFUSED', /Incompatible artifact/),
  ))

test('https on a plain port is named', () =>
  withRegistry(async (_, { url }) => {
    const registry = new SchemaRegistry({ url: url.replace('http', 'https') })
    await fails(prepare(registry), 'CONNECTION_FAILED', /does not use TLS/)
  }))

test('TLS verifies the registry, and presents a client certificate', async () => {
  const { ca, cert, key, brokerCert, brokerKey } = await makeCertificates(scratchFolder().path)
  await withRegistry(
    async (registry, { url }) => {
      await registry.avro(orders)
      await fails(
        prepare(new SchemaRegistry({ url, retries: 1000 })),
        'CONNECTION_FAILED',
        /unknown authority.*tls\.ca/,
      )
    },
    { tls: { ca, cert: brokerCert, key: brokerKey, requestCert: true } },
    { tls: { ca, cert, key } },
  )
})

test('bad options are named, and no secret is quoted', async () => {
  const url = 'http://127.0.0.1:1'
  const cases: [unknown, RegExp][] = [
    [{ url: 'key:hunter22@127.0.0.1:1' }, /beginning with https/],
    [{ url: undefined }, /not undefined/],
    [{ host: url }, /Give the address in url/],
    [{ url, auth: { username: 'a' } }, /a username and a password/],
    [{ url, auth: { token: 'Bearer hunter22' } }, /no "Bearer "/],
    [{ url, headers: { a: 'hunter22\nb' } }, /headers has "a"/],
    [{ url, tls: {} }, /Write https/],
  ]

  for (const [options, message] of cases) {
    const error = await fails(() => new SchemaRegistry(options as never), 'INVALID_CONFIG', message)
    assert.not.match(error.message, 'hunter22')
  }
})

test.run()
