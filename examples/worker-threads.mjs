// For those who outgrow one core: a producer in each of several worker threads. Each worker makes its own records, as
// passing them between threads would cost more than sending them. Order holds within one producer, so give each key
// to one worker.
import { once } from 'node:events'
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads'
import { Producer } from 'millrace'

const WORKERS = 3
const SENSORS = 30
const READINGS = 1000

if (isMainThread) {
  const { findCluster } = await import('./cluster.mjs')
  const cluster = await findCluster({ readings: 6 })
  const counts = await Promise.all(
    Array.from({ length: WORKERS }, async (_, shard) => {
      const worker = new Worker(new URL(import.meta.url), { workerData: { brokers: cluster.brokers, shard } })
      const [count] = await once(worker, 'message') // Rejects if the worker throws.
      return count
    }),
  )
  console.log(`stored ${counts.join(' + ')} records`)
  await cluster.close()
} else {
  const { brokers, shard } = workerData
  const producer = new Producer({ brokers, clientId: `readings-${shard}`, compression: 'lz4' })
  const { count } = await producer.sendAll(readingsOf(shard))
  await producer.close()
  parentPort.postMessage(count)
}

function* readingsOf(shard) {
  for (let reading = 0; reading < READINGS; reading++) {
    for (let sensor = shard; sensor < SENSORS; sensor += WORKERS) {
      yield { topic: 'readings', key: `sensor-${sensor}`, value: String(reading) }
    }
  }
}
