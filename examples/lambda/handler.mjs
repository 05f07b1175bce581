// An AWS Lambda handler that copies a batch of SQS messages to Kafka. Set KAFKA_BROKERS on the function, and
// ReportBatchItemFailures on its trigger. To deploy it as one file:
//
//   npx esbuild examples/lambda/handler.mjs --bundle --platform=node --format=esm --outfile=index.mjs
import { Producer } from 'millrace'

/** Time kept back to report failures before Lambda's own limit ends the invocation. */
const MARGIN_MS = 1000

// Made once and never closed, so that warm invocations reuse its connections. It replaces those left idle by a freeze.
const producer = new Producer({ brokers: process.env.KAFKA_BROKERS })

export async function handler(event, context) {
  // With this deadline no record outlives the invocation, to be sent during a later one.
  const scope = producer.scope({ deliveryTimeoutMs: Math.max(1, context.getRemainingTimeInMillis() - MARGIN_MS) })
  // Lambda freezes the process when the handler returns, so every send is awaited.
  const results = await Promise.allSettled(
    event.Records.map(({ messageId, body }) => scope.send({ topic: 'events', key: messageId, value: body })),
  )
  const failed = event.Records.filter((_, index) => results[index].status === 'rejected')
  for (const reason of new Set(results.map((result) => result.reason?.message))) if (reason) console.error(reason)
  // SQS delivers these again.
  return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) }
}
