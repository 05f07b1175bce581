// A user's test under fake timers. Lingering, a late reply and a backoff each need a timer, and nobody advances them.
const assert = require('node:assert')

const FAKE_NOW_MS = 1_700_000_000_000

const load = () =>
  process.env.FORMAT === 'ESM'
    ? Promise.all([import('millrace'), import('millrace/testing')])
    : [require('millrace'), require('millrace/testing')]

module.exports = async function scenario(useFakeTimers) {
  if (process.env.FAKED === 'after') await load()
  useFakeTimers({ now: FAKE_NOW_MS })
  const [{ Producer }, { startCluster }] = await load()
  let ticked = false
  setTimeout(() => {
    ticked = true
  })

  const cluster = await startCluster({ topics: { orders: 1 } })
  const producer = new Producer({ brokers: cluster.brokers, lingerMs: 5 })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS', replyDelayMs: 5 })
  await producer.send({ topic: 'orders', value: 'placed' })
  await producer.sendAll([{ topic: 'orders', value: 'paid' }])
  producer.write({ topic: 'orders', value: 'shipped' })
  await producer.close()
  await cluster.close()

  assert.ok(!ticked, 'the timers are not fake')
  const stored = cluster.records('orders').map(({ value, timestamp }) => `${value} ${timestamp - FAKE_NOW_MS}`)
  assert.strictEqual(stored.join(), 'placed 0,paid 0,shipped 0')
  console.log('All stored')
}
