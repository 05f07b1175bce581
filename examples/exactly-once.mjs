// Kills a consume-transform-produce worker at random moments, and shows that each order still has exactly one invoice.
// The loop itself is in exactly-once-worker.mjs.
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as delay } from 'node:timers/promises'
import kafkajs from 'kafkajs'
import { Producer } from 'millrace'
import { findCluster } from './cluster.mjs'

const ORDERS = 600
const KILLS = 4
const run = Date.now().toString(36)
const [orders, invoices, group] = ['orders', 'invoices', 'billing'].map((name) => `${name}-${run}`)
const cluster = await findCluster({ [orders]: 2, [invoices]: 2 })
const brokers = [cluster.brokers].flat().join()

const ids = Array.from({ length: ORDERS }, (_, index) => `order-${index}`)
const shop = new Producer({ brokers })
await shop.sendAll(ids.map((key) => ({ topic: orders, key, value: JSON.stringify({ quantity: 3, price: 14 }) })))
await shop.close()

/** Starts a worker and gives the function that kills it. */
async function startWorker() {
  const worker = fork(new URL('exactly-once-worker.mjs', import.meta.url), [brokers, orders, invoices, group])
  worker.on('exit', (code) => assert.ok(worker.killed, `The worker exited by itself, with code ${code}`))
  await once(worker, 'message')
  return () => worker.kill('SIGKILL') && once(worker, 'exit')
}

for (let life = 1; life <= KILLS; life++) {
  const kill = await startWorker()
  await delay(Math.random() * 100)
  await kill()
  console.log(`Killed worker ${life}`)
}
const killLast = await startWorker()

// kafkajs reads only what is committed, by default.
const kafka = new kafkajs.Kafka({ brokers: brokers.split(','), logLevel: kafkajs.logLevel.NOTHING })
const auditor = kafka.consumer({ groupId: `audit-${run}`, maxWaitTimeInMs: 100 })
const billed = []
await auditor.subscribe({ topic: invoices, fromBeginning: true })
await auditor.run({ eachMessage: async ({ message }) => void billed.push(String(message.key)) })
while (new Set(billed).size < ORDERS) await delay(50)

await killLast()
await auditor.disconnect()
await cluster.close()
assert.deepEqual(billed.sort(), ids.sort())
console.log(`${billed.length} invoices for ${ORDERS} orders in ${invoices}`)
