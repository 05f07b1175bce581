// A user's test under fake timers. Lingering, a late reply and a backoff each need a timer, and nobody advances them.
const assert = require('node:assert')
const { mkdtempSync } = require('node:fs')

const FAKE_NOW_MS = 1_700_000_000_000

const load = () =>
  process.env.FORMAT === 'ESM'
    ? Promise.all([
        import('millrace'),
        import('millrace/testing'),
        import('millrace/kafkajs'),
        import('millrace/spool'),
      ])
    : [require('millrace'), require('millrace/testing'), require('millrace/kafkajs'), require('millrace/spool')]

module.exports = async function scenario(useFakeTimers) {
  if (process.env.FAKED === 'after') await load()
  useFakeTimers({ now: FAKE_NOW_MS })
  const [{ Producer }, { startCluster }, { Kafka, logLevel }, { Spool }] = await load()
  let ticked = false
  setTimeout(() => {
    ticked = true
  })

  const cluster = await startCluster({ topics: { orders: 1 } })
  const producer = new Producer({ brokers: cluster.brokers, lingerMs: 5 })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS', replyDelayMs: 5 })
  await producer.send({ topic: 'orders', value: 'placed' })
  await producer.sendAll([{ topic: 'orders', value: 'paid' }])

  const spool = await Spool.open({ dir: mkdtempSync('spool-'), producer })
  await spool.append({ topic: 'orders', value: 'picked' })
  await spool.flush()
  await spool.close()

  const compatible = new Kafka({ brokers: cluster.brokers, logLevel: logLevel.NOTHING }).producer()
  await compatible.connect()
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  await compatible.send({ topic: 'orders', messages: [{ value: 'packed' }] })
  await compatible.disconnect()

  producer.write({ topic: 'orders', value: 'shipped' })
  await producer.close()
  await cluster.close()

  assert.ok(!ticked, 'the timers are not fake')
  const stored = cluster.records('orders').map(({ value, timestamp }) => `${value} ${timestamp - FAKE_NOW_MS}`)
  assert.strictEqual(stored.join(), 'placed 0,paid 0,picked 0,packed 0,shipped 0')
  console.log('All stored')
}
