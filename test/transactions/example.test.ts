import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import { ORDER_IDS, runExample } from './run-example.ts'

test("the example's worker is killed at random and still yields each output once", async () => {
  const cluster = await startCluster({ topicDefaults: { partitions: 2 } })
  try {
    const invoices = cluster.records(await runExample(cluster.brokers))

    assert.equal(invoices.map(({ key }) => String(key)).sort(), ORDER_IDS)
  } finally {
    await cluster.close()
  }
})

test.run()
