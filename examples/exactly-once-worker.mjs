// Consume, transform, produce: each order becomes exactly one invoice, whenever this process dies.
// exactly-once.mjs starts it, and kills it.
import { setTimeout as delay } from 'node:timers/promises'
import kafkajs from 'kafkajs'
import { Producer } from 'millrace'

const ORDERS_PER_TRANSACTION = 10
const [brokers, ordersTopic, invoicesTopic, groupId] = process.argv.slice(2)

// Every life of this worker has the same id. So this fences the last one and settles the transaction that it left
// open, which must happen before the group's offsets are read.
const producer = new Producer({ brokers, transactionalId: groupId })
await producer.initTransactions()

async function bill(partition, messages) {
  await producer.transaction(async (tx) => {
    for (const { key, value } of messages) {
      const { quantity, price } = JSON.parse(value)
      tx.write({ topic: invoicesTopic, key, value: JSON.stringify({ total: quantity * price }) })
    }
    const nextOffset = BigInt(messages.at(-1).offset) + 1n
    await tx.sendOffsets({ groupId, offsets: [{ topic: ordersTopic, partition, nextOffset }] })
    // Stands in for slow work, so that most kills find a transaction open.
    await delay(20)
  })
  process.send?.('billed')
}

// After a failure the consumer is ahead of what may have committed. A fresh start reads the truth from the group.
function crash(error) {
  console.error(error)
  process.exit(1)
}

const kafka = new kafkajs.Kafka({ brokers: brokers.split(','), logLevel: kafkajs.logLevel.NOTHING })
// Short limits, because the group waits for a killed member before it lets the next one in.
const limits = { sessionTimeout: 6000, rebalanceTimeout: 1000, heartbeatInterval: 300, maxWaitTimeInMs: 100 }
const consumer = kafka.consumer({ groupId, ...limits })
consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || crash(payload.error))
process.on('disconnect', () => process.exit())
await consumer.subscribe({ topic: ordersTopic, fromBeginning: true })
await consumer.run({
  // Offsets commit only with their transaction.
  autoCommit: false,
  async eachBatch({ batch: { partition, messages }, resolveOffset, heartbeat }) {
    for (let start = 0; start < messages.length; start += ORDERS_PER_TRANSACTION) {
      const slice = messages.slice(start, start + ORDERS_PER_TRANSACTION)
      await bill(partition, slice).catch(crash)
      resolveOffset(slice.at(-1).offset)
      await heartbeat()
    }
  },
})
