// Serves a producer's metrics to Prometheus at http://127.0.0.1:9464/metrics (or on PORT), while it sends a record
// each second. Stop it with Ctrl-C.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { Producer } from 'millrace'
import { CONTENT_TYPE, metricsText } from 'millrace/prometheus'
import { findCluster } from './cluster.mjs'

const cluster = await findCluster({ ticks: 1 })
const producer = new Producer({ brokers: cluster.brokers, failureMode: 'drop', closeTimeoutMs: 5000 })
const tick = () => producer.write({ topic: 'ticks', value: new Date().toISOString() })
tick()
await producer.flush()
const ticking = setInterval(tick, 1000)

const server = createServer((request, response) => {
  if (request.url !== '/metrics') response.writeHead(404).end()
  else response.writeHead(200, { 'content-type': CONTENT_TYPE }).end(metricsText(producer))
})
await once(server.listen(Number(process.env.PORT ?? 9464), '127.0.0.1'), 'listening')
const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
console.log(`http://127.0.0.1:${server.address().port}/metrics`)

await stopped
clearInterval(ticking)
server.close()
await producer.close()
await cluster.close()
