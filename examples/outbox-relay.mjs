// Relays an outbox table from Postgres (here PGlite, in memory) to Kafka. A row's id rides along as its record's
// `context`, so there is no promise for each row, and one UPDATE marks all that was stored since the last.
//
// Delivery is at least once: a row that is stored but not yet marked when the process dies is sent again.
import { PGlite } from '@electric-sql/pglite'
import { Producer } from 'millrace'
import { findCluster } from './cluster.mjs'

const cluster = await findCluster({ outbox: 3 })
const db = new PGlite()
await db.exec(`
  CREATE TABLE outbox (id serial PRIMARY KEY, key text, payload text, state text DEFAULT 'new', error text);
  INSERT INTO outbox (key, payload) SELECT 'customer-' || n % 50, 'event ' || n FROM generate_series(1, 10000) n;
  UPDATE outbox SET payload = repeat('x', 2000000) WHERE id = 5000; -- Over the broker's size limit.
`)

let updates = 0
async function mark(ids, state, error = null) {
  updates++
  await db.query('UPDATE outbox SET state = $2, error = $3 WHERE id = ANY($1)', [ids, state, error])
}

const producer = new Producer({
  brokers: cluster.brokers,
  // One call runs at a time. If the database is slow, calls get larger and `write` below returns false.
  async onBatches(reports) {
    const stored = reports.flatMap(({ error, contexts }) => (error ? [] : contexts))
    if (stored.length > 0) await mark(stored, 'sent')
    for (const { error, contexts } of reports) {
      // A row that could succeed later stays 'new' for the next run. One that never will is set aside.
      if (error) await mark(contexts, error.retriable ? 'new' : 'rejected', error.code)
    }
  },
})

for (let lastId = 0; ; ) {
  const page = "SELECT id, key, payload FROM outbox WHERE state = 'new' AND id > $1 ORDER BY id LIMIT 1000"
  const { rows } = await db.query(page, [lastId])
  if (rows.length === 0) break
  for (const { id, key, payload } of rows) {
    if (!producer.write({ topic: 'outbox', key, value: payload, context: id })) await producer.drained('outbox')
  }
  lastId = rows.at(-1).id
}
await producer.close() // Waits for the handler too, and rejects if it threw.

const { rows } = await db.query('SELECT state, error, count(*) FROM outbox GROUP BY state, error ORDER BY state')
for (const { state, error, count } of rows) console.log(`${state}: ${count}${error ? ` (${error})` : ''}`)
console.log(`updates: ${updates}`)
await db.close()
await cluster.close()
