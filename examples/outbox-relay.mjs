// Relays an outbox table from PostgreSQL 13 or later to Kafka, exactly once. Kill it whenever you like: its place in the
// table commits with the records. It makes the table, into which your services insert within their own transactions.
//
//   DATABASE_URL=postgres://localhost/shop KAFKA_BROKERS=localhost:9092 node examples/outbox-relay.mjs
//   psql shop -c "INSERT INTO outbox (topic, key, payload) VALUES ('orders', 'o-17', 'paid')"
import { setTimeout as delay } from 'node:timers/promises'
import { optionsFromEnv, Producer } from 'millrace'
import pg from 'pg'

const db = new pg.Client(process.env.DATABASE_URL)
await db.connect()
await db.query(`
  CREATE TABLE IF NOT EXISTS outbox (
    txid xid8 DEFAULT pg_current_xact_id(),
    id bigserial,
    topic text NOT NULL,
    key text,
    payload text,
    error text,
    PRIMARY KEY (txid, id)
  )`)

// An id is given at the insert, so a row can commit after one with a higher id, and `id > last` would pass it by. Rows
// are therefore read in the order of their transactions, and only up to the oldest transaction that is still running.
const NEXT_ROWS = `
  SELECT txid, id, topic, key, payload FROM outbox
  WHERE (txid, id) > ($1, $2) AND txid < pg_snapshot_xmin(pg_current_snapshot()) AND error IS NULL
  ORDER BY txid, id LIMIT 1000`

const producer = new Producer({ ...optionsFromEnv(), transactionalId: 'outbox-relay' })
let isStopping = false
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => (isStopping = true))

// This fences any earlier relay, and waits until its last transaction is decided.
let position = JSON.parse((await producer.lastCheckpoint('outbox')) ?? '["0","0"]')
console.log(`Relaying from ${position}`)

while (!isStopping) {
  // Nothing depends on this but the table's size.
  await db.query('DELETE FROM outbox WHERE (txid, id) <= ($1, $2) AND error IS NULL', position)
  const { rows } = await db.query(NEXT_ROWS, position)
  if (rows.length === 0) await delay(100)
  else position = (await relay(rows)) ?? position
}
await producer.close()
await db.end()

/** Gives the new position, or `null` if the rows are to be read again. */
async function relay(rows) {
  const next = [rows.at(-1).txid, rows.at(-1).id]
  try {
    await producer.transaction(async (tx) => {
      await Promise.all(
        rows.map(({ topic, key, payload, ...context }) => tx.send({ topic, key, value: payload, context })),
      )
      tx.checkpoint('outbox', JSON.stringify(next))
    })
    return next
  } catch (error) {
    // After any other outcome only the checkpoint knows the position, so the process ends and a new one reads it.
    if (error.outcome !== 'aborted') throw error
    if (error.code === 'RECORD_TOO_LARGE') {
      const { txid, id } = error.context
      await db.query('UPDATE outbox SET error = $3 WHERE (txid, id) = ($1, $2)', [txid, id, error.message])
    } else if (!error.retriable) throw error
    console.error(error.message)
    return null
  }
}
