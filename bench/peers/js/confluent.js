import { setImmediate as nextTurn } from 'node:timers/promises'
import { promisify } from 'node:util'
import confluent from '@confluentinc/kafka-javascript'
import { drive, nextEntry, settings } from '../../drivers/driver.ts'

const { brokers, topic, headers, codec, lingerMs, isJson, mode, overrides } = settings
const config = {
  'bootstrap.servers': brokers.join(','),
  acks: -1,
  'enable.idempotence': true,
  'compression.codec': codec,
  'linger.ms': lingerMs,
  'socket.nagle.disable': true,
  'queue.buffering.max.kbytes': 32_768,
  'queue.buffering.max.messages': 1_000_000,
  ...overrides,
}

async function callbackClient() {
  // A report for each record would cost several times what producing it does.
  const producer = new confluent.Producer({ ...config, dr_cb: true, 'delivery.report.only.error': true })
  const headerList = headers && Object.entries(headers).map(([name, value]) => ({ [name]: value }))
  producer.on('delivery-report', (error) => {
    if (error) throw error
  })
  await promisify(producer.connect.bind(producer))({ topic })

  function tryProduce(key, value) {
    try {
      producer.produce(topic, null, value, key, undefined, undefined, headerList)
      return true
    } catch (error) {
      if (error.code !== confluent.CODES.ERRORS.ERR__QUEUE_FULL) throw error
      return false
    }
  }

  async function takeReports() {
    producer.poll()
    await nextTurn()
  }

  return {
    async stream(deadlineMs) {
      let count = 0
      do {
        for (let i = 0; i < 64; i++) {
          const { key, value } = nextEntry()
          const bytes = isJson ? Buffer.from(value) : value
          while (!tryProduce(key, bytes)) await takeReports()
        }
        count += 64
        await takeReports()
      } while (performance.now() < deadlineMs)
      await promisify(producer.flush.bind(producer))(20_000)
      return count
    },
  }
}

async function promiseClient() {
  const producer = new confluent.KafkaJS.Kafka().producer({ ...config, log_level: 0 })
  await producer.connect()
  return {
    send() {
      const { key, value } = nextEntry()
      return producer.send({ topic, messages: [{ key, value, headers }] })
    },
  }
}

await drive(await (mode === 'stream' ? callbackClient() : promiseClient()))
