// The usual program: a producer, a consumer and an admin from one Kafka. Its argument is the module that it imports.
const { Kafka, default: library } = await import(process.argv[2])
const { CompressionTypes, KafkaJSNonRetriableError } = library
const kafkajs = (await import('kafkajs')).default

const kafka = new Kafka({ brokers: process.env.BROKERS.split(','), logLevel: 0 })
const [admin, producer, consumer] = [
  kafka.admin(),
  kafka.producer(),
  kafka.consumer({ groupId: 'g', maxWaitTimeInMs: 50 }),
]
await Promise.all([admin, producer, consumer].map((each) => each.connect()))
await admin.createTopics({ topics: [{ topic: 't' }] })
const codecs = ['GZIP', 'Snappy', 'LZ4', ...(process.env.HAS_ZSTD ? ['ZSTD'] : [])]
for (const name of codecs) {
  await producer.send({ topic: 't', compression: CompressionTypes[name], messages: [{ value: name.repeat(50_000) }] })
}

const read = []
await consumer.subscribe({ topic: 't', fromBeginning: true })
await new Promise((resolve) => {
  consumer.run({ eachMessage: async ({ message }) => read.push(String(message.value)) === codecs.length && resolve() })
})
const error = await producer.send({ topic: '', messages: [] }).catch((thrown) => thrown)
await Promise.all([admin, producer, consumer].map((each) => each.disconnect()))
console.log(
  JSON.stringify({
    isWhole: read.join() === codecs.map((name) => name.repeat(50_000)).join(),
    isInstance: [kafkajs.KafkaJSNonRetriableError, KafkaJSNonRetriableError, kafkajs.KafkaJSProtocolError].map(
      (each) => error instanceof each,
    ),
  }),
)
