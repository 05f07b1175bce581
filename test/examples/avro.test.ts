import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startExample, withCluster } from './support.ts'

const SCHEMA_ID = 258

/** As much of a schema registry as a first registration uses. */
async function startRegistry() {
  const schemas = new Map<string, string>()
  const server = createServer(async (request, response) => {
    const [, subject] = /^\/subjects\/(.+)\/versions$/.exec(request.url as string) ?? []
    if (subject) schemas.set(subject, ((await json(request)) as { schema: string }).schema)
    const isUnknown = request.method === 'GET'
    response.writeHead(isUnknown ? 404 : 200, { 'content-type': 'application/vnd.schemaregistry.v1+json' })
    response.end(JSON.stringify(isUnknown ? { error_code: 40401, message: 'Subject not found' } : { id: SCHEMA_ID }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { server, schemas, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }
}

test('orders are stored as Avro, behind a zero byte and the id that the registry gave their schema', () =>
  withCluster({ topics: { orders: 1 } }, async (cluster) => {
    const { server, schemas, url } = await startRegistry()

    const { code, stderr } = await startExample('avro.mjs', cluster, { SCHEMA_REGISTRY_URL: url }).ended
    server.close()

    assert.is(code, 0, stderr)
    assert.is(JSON.parse(schemas.get('orders-value') as string).name, 'Order')
    // By the Avro specification: the string's zigzag length and its bytes, then the zigzag integer.
    assert.equal(
      cluster.records('orders').map(({ value }) => value?.toString('hex')),
      ['00 00000102 08 6f2d3137 d041', '00 00000102 08 6f2d3138 c601'].map((hex) => hex.replaceAll(' ', '')),
    )
  }))

test.run()
