import { Producer, stringSerializers } from '@platformatic/kafka'
import { drive, nextEntry, settings, streamInCalls } from '../../drivers/driver.ts'

const { brokers, topic, headers, codec, isJson } = settings
const producer = new Producer({
  clientId: 'bench',
  bootstrapBrokers: brokers,
  idempotent: true,
  acks: -1,
  compression: codec,
  ...(isJson && { serializers: stringSerializers }),
})

function sendMany(count) {
  const messages = []
  for (let i = 0; i < count; i++) {
    const { key, value } = nextEntry()
    messages.push({ topic, key: key ?? undefined, value, headers })
  }
  return producer.send({ messages })
}

await drive({ stream: (deadlineMs) => streamInCalls(deadlineMs, sendMany), send: () => sendMany(1), sendMany })
