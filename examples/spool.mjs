// An outbox: a service takes events while Kafka is down, is restarted, and delivers them when Kafka is back.
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json, Producer } from 'millrace'
import { inspectSpool, Spool } from 'millrace/spool'
import { findCluster } from './cluster.mjs'

const cluster = await findCluster({ signups: 3 })
// A real service keeps one folder for good, on a disk that outlives it.
const dir = await mkdtemp(join(tmpdir(), 'outbox-'))

async function runService(producerOptions, work) {
  const producer = new Producer({ brokers: cluster.brokers, serializers: { value: json }, ...producerOptions })
  const spool = await Spool.open({
    dir,
    producer,
    idHeader: 'event-id',
    onRejected: (record, error) => console.log(`Set aside the event for ${record.key}: ${error.code}`),
  })
  try {
    await work(spool)
  } finally {
    await spool.close()
    await producer.close()
  }
}

const outage = { connect: () => Promise.reject(new Error('the network is down')) }
await runService(outage, async (spool) => {
  const users = Array.from({ length: 100 }, (_, id) => ({ id, name: `user-${id}` }))
  await Promise.all(users.map((user) => spool.append({ topic: 'signups', key: user.name, value: user })))
  // Over the topic's limit, so Kafka will never take it.
  await spool.append({ topic: 'signups', key: 'user-100', value: { photo: 'x'.repeat(2_000_000) } })
})
console.log(`Waiting on disk: ${(await inspectSpool(dir)).pending}`)

await runService({}, async (spool) => {
  await spool.flush()
  const { delivered, rejected, pending } = spool.stats()
  console.log(`Delivered: ${delivered}, set aside: ${rejected}, waiting: ${pending}`)
})

await rm(dir, { recursive: true })
await cluster.close()
