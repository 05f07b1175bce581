import { setTimeout as delay } from 'node:timers/promises'
import * as assert from 'uvu/assert'
import { needs, until } from '../support/kafka/index.ts'
import { startPostgres } from '../support/postgres.ts'
import { startExample, withCluster } from './support.ts'

const test = needs('initdb')

test('the outbox relay misses no row that commits late, repeats none after a kill, and sets a bad one aside', () =>
  withCluster({ topics: { orders: 1 } }, async (cluster) => {
    const postgres = await startPostgres()
    const start = () => startExample('outbox-relay.mjs', cluster, { DATABASE_URL: postgres.url })
    let relay = start()
    try {
      await relay.printed(/Relaying/)
      const [slow, quick] = [await postgres.connect(), await postgres.connect()]
      const insert = "INSERT INTO outbox (topic, payload) VALUES ('orders', $1)"
      await slow.query('BEGIN')
      await slow.query(insert, ['late'])
      for (const payload of ['early', 'x'.repeat(2_000_000)]) await quick.query(insert, [payload])
      await delay(300)
      const stopKilling = cluster.onRequest(({ api }) => {
        if (api === 'EndTxn' && cluster.requestCount('TxnOffsetCommit') > 0) relay.child.kill('SIGKILL')
        return undefined
      })
      await slow.query('COMMIT')
      await relay.ended
      stopKilling()

      relay = start()
      await quick.query(insert, ['last'])
      await until('the last row', () => cluster.values('orders').includes('last'))
      relay.child.kill('SIGTERM')

      assert.equal([cluster.values('orders'), (await relay.ended).code], [['late', 'early', 'last'], 0])
      assert.is((await quick.query('SELECT 1 FROM outbox WHERE error IS NOT NULL')).rowCount, 1)
    } finally {
      relay.child.kill('SIGKILL')
      await postgres.stop()
    }
  }))

test.run()
