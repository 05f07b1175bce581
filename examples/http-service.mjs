// An HTTP service that answers 201 only once Kafka has the order, with a readiness probe and a clean end on SIGTERM.
//
//   PORT=8080 node examples/http-service.mjs
//   curl -d '{"total":42}' localhost:8080/orders/o-17
import { once } from 'node:events'
import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { Producer } from 'millrace'
import { findCluster } from './cluster.mjs'

const MAX_BODY_BYTES = 512 * 1024

const cluster = await findCluster({ orders: 3 })
// A client is waiting, so fail within its patience, and at once while the cluster is known to be down.
const producer = new Producer({ brokers: cluster.brokers, deliveryTimeoutMs: 10_000, whenOffline: 'fail' })

async function answer(request) {
  if (request.url === '/ready') {
    await producer.ping({ topics: ['orders'], writable: true, timeoutMs: 2000 })
    return [200, { ready: true }]
  }
  const [, id] = /^\/orders\/([\w-]+)$/.exec(request.url) ?? []
  if (request.method !== 'POST' || !id) return [404, { error: 'POST to /orders/ID' }]
  if (!(request.headers['content-length'] <= MAX_BODY_BYTES)) {
    return [413, { error: `Give a Content-Length of at most ${MAX_BODY_BYTES}` }]
  }
  // Concurrent requests share batches, and each hears of its own record alone.
  return [201, await producer.send({ topic: 'orders', key: id, value: await buffer(request) })]
}

const server = createServer(async (request, response) => {
  // The outcome tells the client whether trying again could store the order twice.
  const [status, body] = await answer(request).catch(({ code, outcome, retriable }) => [
    retriable ? 503 : 500,
    { error: code, outcome },
  ])
  response.writeHead(status, { 'content-type': 'application/json', ...(server.listening || { connection: 'close' }) })
  response.end(JSON.stringify(body))
})

const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')])
await once(server.listen(process.env.PORT ?? 8080, process.env.HOST ?? '127.0.0.1'), 'listening')
console.log(`Listening on port ${server.address().port}`)

await stopRequested
// The server first, since the requests under way still need the producer.
server.close()
console.log('Finishing the requests under way')
await once(server, 'close')
await producer.close()
await cluster.close()
