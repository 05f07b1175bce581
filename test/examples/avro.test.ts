import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startSchemaRegistry } from '../../lib/testing/index.ts'
import { startExample, withCluster } from './support.ts'

test('orders are stored as Avro, behind a zero byte and the id that the registry gave their schema', () =>
  withCluster({ topics: { orders: 1 } }, async (cluster) => {
    const registry = await startSchemaRegistry()

    const { code, stderr } = await startExample('avro.mjs', cluster, { SCHEMA_REGISTRY_URL: registry.url }).ended
    await registry.close()

    assert.is(code, 0, stderr)
    assert.is(JSON.parse(registry.versions('orders-value')[0].schema).name, 'Order')
    // By the Avro specification: the string's zigzag length and its bytes, then the zigzag integer.
    assert.equal(
      cluster.records('orders').map(({ value }) => value?.toString('hex')),
      ['00 00000001 08 6f2d3137 d041', '00 00000001 08 6f2d3138 c601'].map((hex) => hex.replaceAll(' ', '')),
    )
  }))

test.run()
