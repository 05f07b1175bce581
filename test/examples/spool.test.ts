import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startExample, withCluster } from './support.ts'

test('events taken during an outage reach Kafka after a restart, each with an id of its own', () =>
  withCluster({ topics: { signups: 3 } }, async (cluster) => {
    const { code, stdout, stderr } = await startExample('spool.mjs', cluster).ended

    assert.is(code, 0, stderr)
    assert.match(stdout, /on disk: 101\n.*user-100: RECORD_TOO_LARGE\nDelivered: 100, set aside: 1, waiting: 0/)
    const records = cluster.records('signups')
    assert.equal(
      records.map(({ value }) => JSON.parse(String(value)).id).sort((one, other) => one - other),
      [...Array(100).keys()],
    )
    assert.is(new Set(records.map(({ headers }) => String(new Map(headers).get('event-id')))).size, 100)
  }))

test.run()
