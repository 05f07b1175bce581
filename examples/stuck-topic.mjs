// One topic loses its leader and its writer ignores backpressure, yet another topic carries on in the same producer.
// This example breaks its cluster, so it always uses an embedded one.
import { Producer } from 'millrace'
import { startCluster } from 'millrace/testing'

const cluster = await startCluster({ topics: { logs: 1, orders: 3 } })
const producer = new Producer({ brokers: cluster.brokers, maxBufferBytes: 8 * 1024 * 1024 })
const value = 'x'.repeat(1000)

cluster.moveLeader('logs', 0, -1)
await producer.partitionsFor('logs')
const logs = producer.scope({ failureMode: 'drop' })
for (let line = 0; line < 20_000; line++) logs.write({ topic: 'logs', value })

// The last eighth of the buffer is kept for partitions that hold little, so these still get through.
const { count } = await producer.sendAll(Array.from({ length: 20_000 }, () => ({ topic: 'orders', value })))

const { records, topics } = producer.stats()
console.log(`orders: ${count} stored`)
console.log(`logs: ${topics.logs.pending} waiting (${topics.logs.fault.kafkaCode}), ${records.dropped} dropped`)

cluster.moveLeader('logs', 0, 1)
await logs.flush()
console.log(`logs: ${cluster.records('logs').length} stored once the leader was back`)
await producer.close()
await cluster.close()
