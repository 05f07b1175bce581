import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startSchemaRegistry } from '../../lib/testing/index.ts'
import { ROOT } from '../../scripts/build/files.mjs'
import { startExample, withCluster } from './support.ts'

const node = (...args: string[]) =>
  promisify(execFile)(process.execPath, args, { cwd: ROOT, timeout: 120_000 }).catch((error) => error)

test('the order service compiles under strict', async () => {
  const { stdout, code } = await node('node_modules/typescript/bin/tsc', '-p', 'examples/order-service')
  assert.equal([stdout, code], ['', undefined])
})

test("the order service's own tests pass", async () => {
  const { stdout } = await node(
    '--import',
    'tsx',
    '--test',
    '--test-reporter=tap',
    'examples/order-service/app.test.ts',
  )
  assert.match(stdout, /# pass 4\n# fail 0/)
})

test('the order service creates its topics, continues a trace, serves metrics, and finishes its work on SIGTERM', () =>
  withCluster({ autoCreateTopics: false }, async (cluster) => {
    const registry = await startSchemaRegistry()
    const env = { SCHEMA_REGISTRY_URL: registry.url, PORT: '0', NODE_OPTIONS: '--import tsx' }
    const { child, printed, ended } = startExample('order-service/main.ts', cluster, env)
    try {
      const [url] = await printed(/http:\/\/127\.0\.0\.1:\d+/)
      const traceId = 'ab'.repeat(16)
      const headers = { 'content-type': 'application/json', traceparent: `00-${traceId}-${'cd'.repeat(8)}-01` }
      const put = (id: string) =>
        fetch(`${url}/orders/${id}`, { method: 'PUT', headers, body: '{"customerId":"c","totalCents":1}' })
      assert.equal([(await fetch(`${url}/ready`)).status, (await put('o-1')).status], [200, 201])
      assert.match(String(cluster.records('orders')[0].headers), `traceparent,00-${traceId}-`)
      assert.match(await (await fetch(`${url}/metrics`)).text(), 'millrace_topic_delivered_total{topic="orders"} 1')

      const held = cluster.onNext('Produce', 'hold')
      const underWay = put('o-2')
      await held.struck
      child.kill('SIGTERM')
      await printed(/Finishing/)
      held.release()

      assert.equal([(await underWay).status, (await ended).code, cluster.records('orders').length], [201, 0, 2])
      assert.match((await ended).stdout, "name: 'send orders'")
    } finally {
      child.kill('SIGKILL')
      await registry.close()
    }
  }))

test.run()
