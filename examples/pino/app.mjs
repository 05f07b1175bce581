// Logs to Kafka through the transport beside this file. The cluster cannot be embedded in this process, since pino
// blocks the main thread at exit until the transport is done. To try it, run `node dist/cli.js broker`, and then:
//
//   KAFKA_BROKERS=localhost:9092 node examples/pino/app.mjs
import pino from 'pino'

const options = { topic: 'logs', kafka: { brokers: process.env.KAFKA_BROKERS } }
const logger = pino({ transport: { target: './transport.mjs', options } })

for (let order = 1; order <= 1000; order++) logger.info({ order }, 'order paid')
