import { Producer } from 'millrace'
import { drive, nextEntry, settings } from './driver.ts'

const { brokers, topic, headers, codec, mode, overrides } = settings
const producer = new Producer({
  brokers,
  compression: codec,
  ...(mode === 'transactions' && { transactionalId: `${topic}-millrace` }),
  ...overrides,
})

await drive({
  async stream(deadlineMs) {
    let count = 0
    do {
      for (let i = 0; i < 64; i++) {
        const { key, value } = nextEntry()
        if (!producer.write({ topic, key, value, headers })) await producer.drained(topic)
      }
      count += 64
    } while (performance.now() < deadlineMs)
    await producer.flush()
    return count
  },
  send() {
    const { key, value } = nextEntry()
    return producer.send({ topic, key, value, headers })
  },
  transaction: (count) =>
    producer.transaction(async (tx) => {
      for (let i = 0; i < count; i++) tx.write({ topic, partition: 0, value: nextEntry().value })
    }),
})
