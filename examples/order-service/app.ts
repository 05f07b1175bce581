// The routes. They are given a producer and topics, so that a test can give them embedded ones.
import { context, propagation, SpanKind, trace } from '@opentelemetry/api'
import Fastify, { type FastifyBaseLogger, type FastifyInstance } from 'fastify'
import { type Producer, ProducerError } from 'millrace'
import { CONTENT_TYPE, metricsText } from 'millrace/prometheus'
import type { Order, Payment, Topics } from './topics.ts'

export function buildApp(
  producer: Producer,
  { orders, payments }: Topics,
  logger?: FastifyBaseLogger,
): FastifyInstance {
  const app = Fastify({ loggerInstance: logger, bodyLimit: 64 * 1024 })

  // OpenTelemetry's own HTTP instrumentation would do this too. A record's span is a child of the active one.
  app.addHook('preHandler', (request, reply, done) => {
    const caller = propagation.extract(context.active(), request.headers)
    const name = `${request.method} ${request.routeOptions.url}`
    trace.getTracer('order-service').startActiveSpan(name, { kind: SpanKind.SERVER }, caller, (span) => {
      reply.raw.once('close', () => span.end())
      done()
    })
  })

  // Without this, `close` would wait for the keep-alive time of each request that was under way.
  app.addHook('onSend', async (_request, reply) => {
    if (app.server.listening === false) reply.header('connection', 'close')
  })

  // The answer is 201 only once Kafka has the record. Concurrent requests share batches.
  app.put<{ Params: { id: string }; Body: Omit<Order, 'id'> }>('/orders/:id', async ({ params: { id }, body }, reply) =>
    reply.code(201).send(await producer.send({ topic: orders, key: id, value: { ...body, id } })),
  )
  app.post<{ Body: Payment }>('/payments', async ({ body }, reply) =>
    reply.code(201).send(await producer.send({ topic: payments, key: body?.orderId, value: body ?? undefined })),
  )

  app.get('/ready', async (_request, reply) => {
    try {
      await producer.ping({ topics: [orders, payments], writable: true, timeoutMs: 2000 })
      return { ready: true }
    } catch (error) {
      return reply.code(503).send({ ready: false, reason: (error as ProducerError).message })
    }
  })
  app.get('/metrics', (_request, reply) => reply.type(CONTENT_TYPE).send(metricsText(producer)))

  app.setErrorHandler((error, _request, reply) => {
    if (!(error instanceof ProducerError)) throw error
    if (error.code === 'INVALID_RECORD') return reply.code(400).send({ error: error.code, reason: error.message })
    // The outcome tells the client whether trying again could store the record twice.
    return reply.code(error.retriable ? 503 : 500).send({ error: error.code, outcome: error.outcome })
  })
  return app
}
