// Serves `stats()` in Prometheus's text format at http://127.0.0.1:9464/metrics (or on PORT), while it sends a record
// each second. Stop it with Ctrl-C.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { Producer } from 'millrace'
import { findCluster } from './cluster.mjs'

/** One metric. Each sample is a pair of labels and a value. */
function metric(name, help, samples) {
  const type = name.endsWith('_total') ? 'counter' : 'gauge'
  const lines = samples.map(([labels, value]) => {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(text)}`)
    return `millrace_${name}${pairs.length > 0 ? `{${pairs}}` : ''} ${Number(value)}\n`
  })
  return `# HELP millrace_${name} ${help}\n# TYPE millrace_${name} ${type}\n${lines.join('')}`
}

function render(producer) {
  const { records, bufferedBytes, retries, topics, brokers } = producer.stats()
  const one = (value) => [[{}, value]]
  const byTopic = (read) => Object.entries(topics).map(([topic, figures]) => [{ topic }, read(figures)])
  const byBroker = (read) => Object.entries(brokers).map(([broker, figures]) => [{ broker }, read(figures)])
  const outcomes = ['delivered', 'failed', 'dropped'].map((outcome) => [{ outcome }, records[outcome]])
  return [
    ['online', 'Whether a broker can be reached.', one(producer.state === 'online')],
    ['records_total', 'Records, by outcome.', outcomes],
    ['retries_total', 'Attempts that were followed by another.', one(retries)],
    ['buffered_bytes', 'Memory that counts against maxBufferBytes.', one(bufferedBytes)],
    ['topic_delivered_total', 'Records stored.', byTopic((topic) => topic.delivered)],
    ['topic_pending_records', 'Records that await their outcome.', byTopic((topic) => topic.pending)],
    ['topic_oldest_seconds', 'How long the oldest has waited.', byTopic((topic) => topic.oldestAgeMs / 1000)],
    ['broker_down', 'Whether the last connection failed.', byBroker((broker) => broker.state === 'down')],
    ['broker_requests_total', 'Requests sent.', byBroker((broker) => broker.requests)],
    ['broker_errors_total', 'Failed dials, connections and batches.', byBroker((broker) => broker.errors)],
    ['broker_throttle_seconds_total', 'Pauses for quota.', byBroker((broker) => broker.throttleTimeMs / 1000)],
    ['broker_round_trip_seconds', 'The latest round trip.', byBroker((broker) => broker.roundTripMs / 1000)],
  ]
    .map((row) => metric(...row))
    .join('')
}

const cluster = await findCluster({ ticks: 1 })
const producer = new Producer({ brokers: cluster.brokers, failureMode: 'drop', closeTimeoutMs: 5000 })
const tick = () => producer.write({ topic: 'ticks', value: new Date().toISOString() })
tick()
await producer.flush()
const ticking = setInterval(tick, 1000)

const server = createServer((request, response) => {
  if (request.url !== '/metrics') response.writeHead(404).end()
  else response.writeHead(200, { 'content-type': 'text/plain; version=0.0.4' }).end(render(producer))
})
await once(server.listen(Number(process.env.PORT ?? 9464), '127.0.0.1'), 'listening')
const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
console.log(`http://127.0.0.1:${server.address().port}/metrics`)

await stopped
clearInterval(ticking)
server.close()
await producer.close()
await cluster.close()
