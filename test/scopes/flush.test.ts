import { test } from 'uvu'
import * as assert from 'uvu/assert'
import {
  doomed,
  malformed,
  numbered,
  order,
  recordingLogger,
  setUp,
  setUpWarm,
  sound,
  thrownBy,
  watch,
} from './support.ts'

test('a flush with nothing pending resolves without connecting', async () => {
  const { producer, network, runUntil } = setUp()
  await runUntil(producer.flush())
  assert.is(network.dialCount, 0)
})

test('a flush sends what lingers, even before the topic is known', async () => {
  const { producer, cluster, runUntil } = setUp({ lingerMs: 30_000 })
  producer.write(order('paid'))
  await runUntil(producer.flush(), 100)
  assert.equal(cluster.values('orders'), ['paid'])
})

test('a flush waits for an older record on a slow partition, not only for the newest', async () => {
  const { producer, cluster, advance, runUntil } = setUp()
  const held = cluster.onNext('Produce', 'hold', { broker: 2 })
  producer.write({ topic: 'split', partition: 1, value: 'older' })
  const newest = producer.send({ topic: 'split', partition: 0, value: 'newest' })
  const flushed = watch(producer.flush())
  await runUntil(newest)
  await advance(5000)
  assert.is(flushed.state, 'pending')

  held.release()

  await runUntil(() => flushed.state === 'resolved')
  assert.equal(cluster.values('split'), ['newest', 'older'])
})

test('a flush waits for no later record', async () => {
  const { producer, cluster, runUntil } = setUp()
  cluster.moveLeader('audit', 0, -1)
  producer.write(order('paid'))
  const flushed = producer.flush()
  producer.write({ topic: 'audit', value: 'later' })

  await runUntil(flushed, 1000)

  assert.is(producer.stats().records.pending, 1)
})

test('a flush does not hear of a later record that fails in the same batch', async () => {
  const { producer, failureOf, runUntil } = setUp()
  producer.write(sound('a'))
  const first = producer.flush()
  producer.write(doomed())
  const second = producer.flush()

  await runUntil(first)

  assert.is((await failureOf(second)).failedCount, 1)
})

test('flushes settle in call order, though the later one has the faster records', async () => {
  const { producer, cluster, runUntil } = setUp()
  cluster.setLatency(500, 2)
  const settled: string[] = []

  const flushes = ['audit', 'orders'].map((topic) => {
    producer.write({ topic, value: '' })
    return producer.flush().then(() => settled.push(topic))
  })
  await runUntil(Promise.all(flushes))

  assert.equal(settled, ['audit', 'orders'])
})

test('a failure rejects every flush called before one first rejects with it, and then the scope carries on', async () => {
  const { producer, failureOf, runUntil } = setUp()
  producer.write(doomed())

  const errors = await runUntil(Promise.allSettled([producer.flush(), producer.flush()]))

  assert.equal(
    errors.map((each) => each.status === 'rejected' && [each.reason.code, each.reason.errors[0].kafkaCode]),
    Array(2).fill(['FLUSH_FAILED', 'INVALID_RECORD']),
  )
  producer.write(sound('a'))
  await runUntil(producer.flush())
  producer.write(doomed())
  assert.is((await failureOf(producer.flush())).failedCount, 1)
})

test('a failure that a send rejected with an hour ago still rejects the next flush', async () => {
  const { producer, advance, failureOf } = setUp()
  const error = await failureOf(producer.send(doomed()))
  await advance(3_600_000)
  assert.equal((await failureOf(producer.flush())).errors, [error])
})

test('a failed flush counts every record and lists the first 100 errors', async () => {
  const { producer, cluster, failureOf } = setUp({}, { topics: { wide: 120 } })
  cluster.onRequest(({ api }) => (api === 'Produce' ? { error: 'POLICY_VIOLATION' } : undefined))
  for (let index = 0; index < 240; index++) producer.write({ topic: 'wide', partition: index % 120, value: '' })

  const { failedCount, errors } = await failureOf(producer.flush())

  assert.equal([failedCount, errors?.length], [240, 100])
})

test('a failed flush is of unknown outcome if any of its records is', async () => {
  const { producer, cluster, failureOf } = setUp({ deliveryTimeoutMs: 1000 })
  cluster.onNext('Produce', 'store-then-silence', { broker: 2 })
  producer.write(doomed())
  producer.write({ topic: 'audit', value: '' })

  const { outcome, errors } = await failureOf(producer.flush())

  assert.equal([outcome, errors?.map((error) => error.outcome)], ['unknown', ['not-written', 'unknown']])
})

test('an aborted flush only stops its wait, and consumes no failure', async () => {
  const { producer, cluster, advance, failureOf } = setUp()
  const aborter = new AbortController()
  producer.write(sound('a'))
  producer.write(doomed())
  const aborted = producer.flush(aborter)

  aborter.abort()

  assert.is((await failureOf(aborted)).code, 'ABORTED')
  await advance(1000)
  assert.equal(cluster.values('keyed'), ['a'])
  assert.is((await failureOf(producer.flush({ signal: AbortSignal.abort() }))).code, 'ABORTED')
  assert.is((await failureOf(producer.flush())).code, 'FLUSH_FAILED')
})

test("one task's flush neither swallows nor hears another task's failure", async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()
  const [unlucky, lucky] = [producer.scope(), producer.scope()]
  unlucky.write(doomed())
  lucky.write(sound('a'))

  await runUntil(lucky.flush())
  await runUntil(producer.flush())

  assert.is((await failureOf(unlucky.flush())).failedCount, 1)
  assert.equal(cluster.values('keyed'), ['a'])
})

test("a scope waits for its own records only, and the producer for every scope's", async () => {
  const { producer, cluster, advance, runUntil } = setUp()
  cluster.moveLeader('audit', 0, -1)
  const [stuck, free] = [producer.scope(), producer.scope()]
  stuck.write({ topic: 'audit', value: '' })
  free.write(order('paid'))
  const all = watch(producer.flush())

  await runUntil(free.flush(), 100)
  await advance(5000)
  assert.is(all.state, 'pending')
  cluster.moveLeader('audit', 0, 2)

  await runUntil(() => all.state === 'resolved')
})

test('1,000 scopes share one batch', async () => {
  const { producer, cluster, runUntil } = setUp()

  const flushes = numbered(1000).map((value) => {
    const scope = producer.scope()
    scope.write(order(value))
    return scope.flush()
  })
  await runUntil(Promise.all(flushes))

  assert.is(cluster.batches('orders').length, 1)
  assert.equal(cluster.values('orders'), numbered(1000))
})

test("under 'stop' a scope's first failure is final, while its accepted records and other scopes go on", async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()
  const scope = producer.scope({ failureMode: 'stop' })
  scope.write(doomed())
  scope.write(sound('accepted'))

  const { cause } = await failureOf(scope.flush())

  const refusals = [
    thrownBy(() => scope.write(sound('late'))),
    await failureOf(scope.send(sound('late'))),
    await failureOf(scope.sendAll([sound('late')])),
  ]
  for (const error of refusals)
    assert.equal([error.code, error.outcome, error.cause], ['STOPPED', 'not-written', cause])
  assert.is((await failureOf(scope.flush())).cause, cause)
  await runUntil(producer.send(sound('other')))
  assert.equal(cluster.values('keyed'), ['accepted', 'other'])
  assert.is(producer.state, 'online')
})

test("under 'stop' a refusal at the call is final too, but spares the flush called before it", async () => {
  const { producer, failureOf, runUntil } = setUp()
  const scope = producer.scope({ failureMode: 'stop' })
  scope.write(order('paid'))
  const earlier = scope.flush()

  const refusal = thrownBy(() => scope.write(malformed))

  await runUntil(earlier)
  assert.equal((await failureOf(scope.flush())).errors, [refusal])
  assert.is(thrownBy(() => scope.write(order('late'))).code, 'STOPPED')
})

test("under 'stop' on the producer, batches behind a failed one fail too, so the log has no gap", async () => {
  const { producer, cluster, failureOf, runUntil } = await setUpWarm({ failureMode: 'stop', batchBytes: 100 })
  await runUntil(producer.send(sound('first')))
  producer.write(doomed('x'.repeat(100)))
  for (const value of numbered(12)) producer.write(sound(value.padEnd(100)))

  const { failedCount, outcome } = await failureOf(producer.flush())

  assert.equal([failedCount, outcome, producer.state], [13, 'not-written', 'stopped'])
  assert.equal(cluster.values('keyed'), ['first'])
  assert.is(thrownBy(() => producer.scope({ failureMode: 'report' }).write(order(''))).code, 'STOPPED')
})

test("under 'stop' on the producer, a bad record leaves no gap within its own batch", async () => {
  const { producer, cluster, failureOf } = setUp({ failureMode: 'stop' })
  for (const record of [sound('a'), doomed(), sound('b')]) producer.write(record)

  assert.is((await failureOf(producer.flush())).failedCount, 2)

  assert.equal(cluster.values('keyed'), ['a'])
})

test("a scope inherits the producer's failureMode, and its stop is its own", async () => {
  const { producer, failureOf, runUntil } = setUp({ failureMode: 'stop' })
  const scope = producer.scope()

  await failureOf(scope.send(doomed()))

  assert.is(thrownBy(() => scope.write(order(''))).code, 'STOPPED')
  await runUntil(Promise.all([producer.send(order('')), producer.flush()]))
})

test("under 'drop' failures are counted and logged, and write, flush and close stay quiet", async () => {
  const logger = recordingLogger()
  const { producer, cluster, runUntil } = setUp({ failureMode: 'drop', logger })

  for (const record of [doomed(), malformed, null as never, sound('a')]) producer.write(record)
  await runUntil(producer.flush())
  await runUntil(producer.close())
  producer.write(order('after close'))

  assert.equal(producer.stats().records, { accepted: 2, delivered: 1, failed: 1, dropped: 3, pending: 0 })
  assert.equal(cluster.values('keyed'), ['a'])
  assert.match(logger.lines.warn[0], 'A record was dropped')
  assert.match(logger.lines.error[0], 'keyed')
})

test("under 'drop' a send still rejects", async () => {
  const { producer, failureOf } = setUp({ failureMode: 'drop' })
  assert.is((await failureOf(producer.send(doomed()))).code, 'BROKER_REFUSED')
})

test("a scope's deliveryTimeoutMs holds behind and before records with another deadline", async () => {
  const { producer, cluster, clock, advance, failureOf, runUntil } = setUp({ deliveryTimeoutMs: 5000 })
  cluster.moveLeader('orders', 0, -1)
  const patient = producer.scope({ deliveryTimeoutMs: Infinity }).send(order('patient'))
  const usual = watch(producer.send(order('usual')))

  const error = await failureOf(producer.scope({ deliveryTimeoutMs: 1000 }).send(order('hasty')))

  assert.equal([error.code, Math.round(clock.nowMs() / 100), usual.state], ['DELIVERY_TIMEOUT', 10, 'pending'])
  await advance(600_000)
  assert.is(usual.error?.code, 'DELIVERY_TIMEOUT')
  cluster.moveLeader('orders', 0, 1)
  await runUntil(patient)
  assert.equal(cluster.values('orders'), ['patient'])
})

test("whenRefused 'retry' keeps records in order until a permission is granted, while others fail", async () => {
  const { producer, cluster, advance, failureOf, runUntil } = await setUpWarm()
  const grant = cluster.deny('topic', 'orders')
  const scope = producer.scope({ whenRefused: 'retry' })
  scope.write(order('0'))
  const impatient = producer.send(order('impatient'))
  scope.write(order('1'))

  assert.is((await failureOf(impatient)).code, 'AUTHORIZATION_FAILED')
  await advance(30_000)
  scope.write(order('2'))
  grant()
  await runUntil(scope.flush())

  assert.equal(cluster.values('orders'), numbered(3))
})

test("whenRefused 'retry' waits for a missing topic until the deadline, and then names it", async () => {
  const { producer, cluster, advance, failureOf, runUntil } = setUp()
  const scope = producer.scope({ whenRefused: 'retry' })
  const [late, never] = ['late', 'never'].map((topic) => scope.send({ topic, value: '' }))
  await advance(60_000)

  cluster.createTopic('late')

  await runUntil(late)
  const { code, cause } = await failureOf(never)
  assert.equal([code, (cause as { code: string }).code], ['DELIVERY_TIMEOUT', 'UNKNOWN_TOPIC'])
})

test("whenRefused 'retry' does not keep a record that is itself at fault", async () => {
  const { producer, clock, failureOf } = setUp()
  assert.is((await failureOf(producer.scope({ whenRefused: 'retry' }).send(doomed()))).code, 'BROKER_REFUSED')
  assert.ok(clock.nowMs() < 1000)
})

test('a misspelt scope option is refused with the nearest name', () => {
  const { producer } = setUp()
  const error = thrownBy(() => producer.scope({ onBatch() {} } as never))
  assert.is(error.code, 'INVALID_CONFIG')
  assert.match(error.message, 'onBatches')
})

test('flush refuses a time limit that it would not keep, and says how to set one', async () => {
  const { producer, failureOf } = setUp()

  const { code, message } = await failureOf(producer.flush({ timeoutMs: 5000 } as never))

  assert.is(code, 'INVALID_CONFIG')
  assert.match(message, 'AbortSignal.timeout')
})

test.run()
