// Takes the steps of its arguments in order, then sends. Prints the spans, and whether Millrace's producer did the work.
const { KafkaJsInstrumentation } = require('@opentelemetry/instrumentation-kafkajs')
const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-node')

const exporter = new InMemorySpanExporter()
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()

async function main() {
  let library
  for (const step of process.argv.slice(2)) {
    if (step === 'otel') new KafkaJsInstrumentation()
    else library = require(step)
  }
  let isMillrace = false
  const millrace = { onProducer: () => (isMillrace = true) }
  const kafka = new library.Kafka({ brokers: process.env.BROKERS.split(','), logLevel: 0 })
  const producer = kafka.producer({ millrace, transactionalId: 'traced', idempotent: true })
  await producer.connect()
  await producer.send({ topic: 't', messages: [{ value: 'plain' }] })
  const transaction = await producer.transaction()
  await transaction.sendBatch({ topicMessages: [{ topic: 't', messages: [{ value: 'in a transaction' }] }] })
  await transaction.commit()
  await producer.disconnect()
  const spans = exporter.getFinishedSpans().map((span) => [span.name, span.spanContext().spanId])
  console.log(JSON.stringify({ isMillrace, spans }))
}
main()
