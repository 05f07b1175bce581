// An order service with typed topics, tracing, metrics, a readiness probe and a clean end on SIGTERM.
//
//   KAFKA_BROKERS=localhost:9092 SCHEMA_REGISTRY_URL=http://localhost:8081 npx tsx examples/order-service/main.ts
//   curl -X PUT --json '{"customerId":"c-1","totalCents":4200}' localhost:8080/orders/o-17
import { once } from 'node:events'
import * as api from '@opentelemetry/api'
import { BatchSpanProcessor, ConsoleSpanExporter, NodeTracerProvider } from '@opentelemetry/sdk-trace-node'
import { optionsFromEnv, Producer } from 'millrace'
import { instrument } from 'millrace/otel'
import { SchemaRegistry } from 'millrace/schema-registry'
import { pino } from 'pino'
import { buildApp } from './app.ts'
import { prepareTopics } from './topics.ts'

const { SCHEMA_REGISTRY_URL = 'http://localhost:8081', HOST = '127.0.0.1', PORT = '8080' } = process.env
const logger = pino()
const tracing = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new ConsoleSpanExporter())] })
tracing.register()

// A client is waiting, so fail within its patience, and at once while the cluster is down.
const producer = new Producer({ deliveryTimeoutMs: 10_000, whenOffline: 'fail', ...optionsFromEnv(), logger })
instrument(producer, api)

const topics = await prepareTopics(new SchemaRegistry({ url: SCHEMA_REGISTRY_URL }))
const { created, drift } = await producer.ensureTopics(Object.values(topics))
for (const topic of created) logger.info({ topic }, 'Created a topic')
for (const difference of drift) logger.warn(difference, 'A topic differs from its definition')

const app = buildApp(producer, topics, logger)
const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')])
await app.listen({ host: HOST, port: Number(PORT) })

await stopRequested
logger.info('Finishing the requests under way')
// The server first, since those requests still need the producer. Tracing last, since records end their spans.
await app.close()
await producer.close()
await tracing.shutdown()
