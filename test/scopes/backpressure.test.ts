import { getEventListeners } from 'node:events'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Scope } from '../../lib/index.ts'
import { doomed, fillUp, KIB, MIB, numbered, order, setUp, setUpWarm, thrownBy, watch } from './support.ts'

const value = 'x'.repeat(KIB)
const stuck = { topic: 'audit', value }

/** The records written until `write` returned false, that one included. */
function writeUntilFalse(scope: Scope, topic: string): number {
  let count = 1
  while (scope.write({ topic, value })) count++
  return count
}

test("write returns false above its topic's high-water mark, and accepts the record all the same", async () => {
  const { producer, cluster, runUntil } = setUp({
    highWaterMarkBytes: 16 * KIB,
    topics: { audit: { highWaterMarkBytes: 4 * KIB } },
  })

  const counts = ['orders', 'audit'].map((topic) => writeUntilFalse(producer, topic))
  await runUntil(producer.flush())

  assert.equal(counts, [16, 4])
  assert.equal([cluster.values('orders').length, cluster.values('audit').length], counts)
})

test("write returns false while its topic's oldest batch is past half its deadline", async () => {
  const { producer, cluster, advance } = setUp({ deliveryTimeoutMs: 10_000 })
  cluster.moveLeader('audit', 0, -1)
  producer.write(stuck)

  await advance(4900)
  assert.ok(producer.write(stuck))
  await advance(200)

  assert.equal([producer.write(stuck), producer.write(order(''))], [false, true])
})

test('drained resolves in a later turn even when there is room', async () => {
  const { producer, advance } = setUp()
  const drained = watch(producer.drained('orders'))
  for (let turn = 0; turn < 10; turn++) await Promise.resolve()
  assert.is(drained.state, 'pending')
  await advance(0)
  assert.is(drained.state, 'resolved')
})

test('drained waits for the topic that it names, or else for every topic', async () => {
  const { producer, cluster, advance, runUntil } = setUp({ highWaterMarkBytes: 8 * KIB })
  cluster.moveLeader('audit', 0, -1)
  for (const topic of ['orders', 'audit']) writeUntilFalse(producer, topic)
  const waits = ['orders', 'audit', undefined].map((topic) => watch(producer.drained(topic)))

  await advance(5000)
  assert.equal(
    waits.map(({ state }) => state),
    ['resolved', 'pending', 'pending'],
  )
  cluster.moveLeader('audit', 0, 2)

  await runUntil(() => waits.every(({ state }) => state === 'resolved'))
  assert.ok(producer.write(stuck))
})

test('drained does not wait out a linger that the held-back writer could not end', async () => {
  const { producer, runUntil } = setUp({ highWaterMarkBytes: 8 * KIB, lingerMs: 30_000 })
  writeUntilFalse(producer, 'orders')
  await runUntil(producer.drained('orders'), 100)
})

test('drained resolves on close and on stop, though the topic has no room', async () => {
  const { producer, cluster, runUntil } = setUp({ highWaterMarkBytes: 8 * KIB })
  cluster.moveLeader('audit', 0, -1)
  writeUntilFalse(producer, 'audit')
  const scope = producer.scope({ failureMode: 'stop' })
  const untilClose = watch(producer.drained('audit'))

  scope.write(doomed())
  await runUntil(scope.drained('audit'), 1000)
  assert.is(untilClose.state, 'pending')
  watch(producer.close())

  await runUntil(() => untilClose.state === 'resolved', 10)
})

test('a writer that obeys never sees BUFFER_FULL, though the mark is above the limit', async () => {
  const { producer, cluster, runUntil } = setUp({ maxBufferBytes: MIB }, { network: { latencyMs: 50 } })
  const write = async (topic: string) => {
    for (let count = 0; count < 2000; count++) if (!producer.write({ topic, value })) await producer.drained(topic)
  }

  await runUntil(Promise.all(['orders', 'audit', 'split'].map(write)).then(() => producer.close()))

  assert.is(cluster.values('split').length, 2000)
})

test('a writer that does not obey is refused at maxBufferBytes, and loses nothing that was accepted', async () => {
  const { producer, cluster, runUntil } = setUp({ maxBufferBytes: MIB })

  const { accepted, error } = fillUp(producer, order(value))

  assert.equal([error.code, error.outcome, error.retriable], ['BUFFER_FULL', 'not-written', true])
  assert.ok(producer.stats().bufferedBytes <= MIB)
  await runUntil(producer.flush())
  assert.is(cluster.values('orders').length, accepted)
})

test('the promises of pending sends count against maxBufferBytes', async () => {
  const { producer, runUntil } = setUp({ maxBufferBytes: MIB })

  const sends = await runUntil(Promise.allSettled(numbered(4000).map(() => producer.send(order('')))))

  assert.is((sends.at(-1) as PromiseRejectedResult).reason.code, 'BUFFER_FULL')
  assert.is(producer.stats().bufferedBytes, 0)
})

test("under 'drop' a full buffer makes write return false and count the record", () => {
  const { producer } = setUp({ maxBufferBytes: MIB, failureMode: 'drop' })

  const results = numbered(1200).map(() => producer.write(order(value)))

  const { accepted, dropped } = producer.stats().records
  assert.equal([results.at(-1), accepted + dropped, dropped > 0], [false, 1200, true])
})

test("aborting a scope fails its pending records, refuses later ones, and spares other scopes'", async () => {
  const { producer, cluster, advance, failureOf, runUntil } = await setUpWarm()
  cluster.moveLeader('audit', 0, -1)
  const held = cluster.onNext('Produce', 'hold', { broker: 1 })
  const aborter = new AbortController()
  const scope = producer.scope({ signal: aborter.signal })
  const onTheWire = watch(scope.send(order('on the wire')))
  await runUntil(held.struck)
  const other = producer.send({ topic: 'audit', value: 'other' })
  const waiting = watch(scope.send({ topic: 'audit', value: 'given up' }))
  await advance(1000)

  aborter.abort('request ended')

  assert.is((await failureOf(scope.flush())).failedCount, 2)
  assert.equal(
    [onTheWire.error, waiting.error, thrownBy(() => scope.write(order('late')))].map(
      (error) => `${error?.code} ${error?.outcome} ${error?.cause}`,
    ),
    ['ABORTED unknown request ended', ...Array(2).fill('ABORTED not-written request ended')],
  )
  held.release()
  cluster.moveLeader('audit', 0, 2)
  await runUntil(other)
  assert.equal(cluster.values('audit'), ['other'])
})

test("aborting a scope ends its wait for room that others' records take", async () => {
  const { producer, cluster, advance, runUntil } = setUp({ highWaterMarkBytes: 8 * KIB })
  cluster.moveLeader('audit', 0, -1)
  writeUntilFalse(producer, 'audit')
  const aborter = new AbortController()
  const drained = producer.scope({ signal: aborter.signal }).drained('audit')
  await advance(1000)

  aborter.abort()

  await runUntil(drained, 10)
})

test('a scope listens to its signal only while it has work, so it needs no closing', async () => {
  const { producer, runUntil } = setUp()
  const { signal } = new AbortController()
  const scope = producer.scope({ signal })

  scope.write(order(''))
  assert.is(getEventListeners(signal, 'abort').length, 1)
  await runUntil(Promise.all([scope.drained(), scope.flush(), scope.sendAll([order('')])]))

  assert.is(getEventListeners(signal, 'abort').length, 0)
})

test.run()
