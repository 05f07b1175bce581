// An urgent record need not queue behind bulk ones: a topic with `priority: 'high'` has its own connections.
// This example slows its broker down, so it always uses an embedded one.
import { Producer } from 'millrace'
import { startCluster } from 'millrace/testing'

const cluster = await startCluster({ topics: { archive: 1, alerts: 1 } })
// A large request takes 100 ms, as on a busy link, and those behind it on its connection wait.
cluster.onRequest(({ sizeBytes }) => (sizeBytes > 100_000 ? { delayMs: 100 } : undefined))

for (const priority of ['normal', 'high']) {
  const producer = new Producer({ brokers: cluster.brokers, topics: { alerts: { priority } } })
  await Promise.all(['archive', 'alerts'].map((topic) => producer.send({ topic, value: 'hello' })))

  // Five bulk requests fill the connection.
  const bulk = producer.scope()
  for (let part = 0; part < 5; part++) bulk.write({ topic: 'archive', value: Buffer.alloc(900_000) })
  await bulk.drained()

  const startMs = performance.now()
  await producer.send({ topic: 'alerts', value: 'disk full' })
  const tookMs = Math.round(performance.now() - startMs)
  console.log(`${priority}: the alert took ${tookMs} ms, and overtook ${producer.stats().records.pending} bulk records`)
  await producer.close()
}
await cluster.close()
