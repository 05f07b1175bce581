import { getEventListeners } from 'node:events'
import { inspect } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { json, type ProducerRecord } from '../../lib/index.ts'
import { EPOCH_MS } from '../support/virtual-clock.ts'
import { doomed, malformed, numbered, order, setUp, setUpWarm, sound, thrownBy, watch } from './support.ts'

test('the constructor opens nothing, and the first use connects', async () => {
  const { producer, network, advance, runUntil } = setUp()
  await advance(60_000)
  assert.is(network.dialCount, 0)

  await runUntil(producer.send(order('paid')))

  assert.ok(network.dialCount > 0)
})

test('send resolves only once the broker has acknowledged', async () => {
  const { producer, cluster, advance, runUntil } = setUp()
  const held = cluster.onNext('Produce', 'store-then-hold')
  const sent = producer.send(order('paid'))
  const watched = watch(sent)
  await advance(5000)
  assert.equal([cluster.values('orders'), watched.state], [['paid'], 'pending'])

  held.release()

  assert.is((await runUntil(sent)).offset, 0n)
})

test('each delivery of a batch has its own offset and timestamp, and survives JSON and console.log', async () => {
  const { producer, cluster, runUntil } = setUp()
  cluster.setStartOffset('orders', 0, 2n ** 60n)

  const [, second] = await runUntil(
    Promise.all([producer.send(order('a')), producer.send(order('b', { timestamp: new Date(EPOCH_MS - 5) }))]),
  )

  assert.is(second.offset, 2n ** 60n + 1n)
  assert.equal(JSON.parse(JSON.stringify(second)), {
    topic: 'orders',
    partition: 0,
    offset: '1152921504606846977',
    timestamp: EPOCH_MS - 5,
    logAppendTime: null,
    logStartOffset: '1152921504606846976',
  })
  assert.match(inspect(second), 'offset: 1152921504606846977n')
})

test('a delivery on a LogAppendTime topic has the time of the broker', async () => {
  const { producer, cluster, runUntil } = setUp({}, { topics: { stamped: { timestampType: 'LogAppendTime' } } })

  const delivery = await runUntil(producer.send({ topic: 'stamped', value: '', timestamp: 7 }))

  const [{ timestamp }] = cluster.records('stamped')
  assert.ok(timestamp >= EPOCH_MS)
  assert.equal([delivery.timestamp, delivery.logAppendTime], [timestamp, timestamp])
})

test('with acks 0 a delivery has no offset', async () => {
  const { producer, runUntil } = setUp({ acks: 0 })
  assert.is((await runUntil(producer.send(order('paid')))).offset, null)
})

test("a partition's records are stored in call order whichever route they took", async () => {
  const { producer, cluster, runUntil } = setUp()
  const scope = producer.scope({ deliveryTimeoutMs: 9000 })
  const stream = producer.stream()

  producer.write(order('0'))
  const calls: Promise<unknown>[] = [producer.send(order('1'))]
  scope.write(order('2'))
  calls.push(producer.sendAll([order('3'), order('4')]))
  stream.end(order('5'))
  calls.push(scope.send(order('6')))
  producer.write(order('7'))
  await runUntil(Promise.all([...calls, producer.flush()]))

  assert.equal(cluster.values('orders'), numbered(8))
})

const BAD_RECORDS: Record<string, unknown> = {
  'no record': undefined,
  null: null,
  'a string': 'paid',
  'an array of records': [order('a')],
  'no value': { topic: 'orders' },
  'a number as value': malformed,
  'an object as key': { topic: 'orders', key: {}, value: '' },
  'no topic': { value: '' },
  'a topic with a space': { topic: 'my orders', value: '' },
  'a negative partition': order('', { partition: -1 }),
  'a fractional timestamp': order('', { timestamp: 1.5 }),
  'a negative timestamp': order('', { timestamp: -1 }),
  'an invalid date': order('', { timestamp: new Date(Number.NaN) }),
  'a number as header': { topic: 'orders', value: '', headers: { retries: 1 } },
  'a getter that throws': Object.defineProperty(order(''), 'value', { get: () => assert.unreachable('boom') }),
}
for (const [name, bad] of Object.entries(BAD_RECORDS)) {
  test(`given ${name}, send rejects, write throws, and the neighbours are stored`, async () => {
    const { producer, cluster, failureOf, runUntil } = setUp()
    producer.write(order('before'))

    const sent = producer.send(bad as ProducerRecord)
    const thrown = thrownBy(() => producer.write(bad as ProducerRecord))
    producer.write(order('after'))

    for (const { code, outcome, retriable } of [await failureOf(sent), thrown]) {
      assert.equal([code, outcome, retriable], ['INVALID_RECORD', 'not-written', false])
    }
    await runUntil(producer.close())
    assert.equal(cluster.values('orders'), ['before', 'after'])
  })
}

test('null and empty differ, and bytes are copied before the call returns', async () => {
  const { producer, cluster, runUntil } = setUp()
  const bytes = Uint8Array.of(1, 2, 3, 4).subarray(1, 3)

  producer.write({ topic: 'orders', key: null, value: null, headers: { a: null } })
  producer.write({ topic: 'orders', key: '', value: '', headers: { a: '' } })
  producer.write({ topic: 'orders', key: bytes, value: bytes, headers: { a: bytes } })
  bytes.fill(0)
  await runUntil(producer.flush())

  assert.equal(
    cluster.records('orders').map(({ key, value, headers }) => [key, value, headers[0][1]].map((b) => b && [...b])),
    [null, [], [2, 3]].map((expected) => [expected, expected, expected]),
  )
})

test('headers may be an object, a Map or pairs', async () => {
  const { producer, cluster, runUntil } = setUp()
  const pairs: [string, string][] = [
    ['via', 'a'],
    ['via', 'b'],
  ]

  for (const headers of [{ via: ['a', 'b'], absent: undefined }, new Map([['via', ['a', 'b']]]), pairs]) {
    producer.write(order('', { headers }))
  }
  await runUntil(producer.flush())

  const stored = cluster.records('orders').map(({ headers }) => headers.map(([name, value]) => [name, `${value}`]))
  assert.equal(stored, [pairs, pairs, pairs])
})

test('the default timestamp is the wall clock, read once a turn and every 64 records', async () => {
  const { producer, cluster, host, advance, runUntil } = await setUpWarm()
  await advance(1000)
  const startMs = host.wallClockMs()

  producer.write(order('first'))
  host.shiftWallClock(500)
  for (const value of numbered(64)) producer.write(order(value))
  await runUntil(producer.flush())

  const records = cluster.records('orders')
  assert.equal([records[0].timestamp, records[64].timestamp], [startMs, startMs + 500])
})

test('one bad record fails alone, and its error holds none of its data', async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()

  const sends = [sound('a'), doomed('hunter2'), sound('b')].map((record) => producer.send(record))
  const error = await failureOf(sends[1])
  await runUntil(Promise.all([sends[0], sends[2]]))

  assert.equal(cluster.values('keyed'), ['a', 'b'])
  const { code, kafkaCode, outcome, topic, partition, broker, retriable } = error
  assert.equal(
    [code, kafkaCode, outcome, topic, partition, broker, retriable],
    ['BROKER_REFUSED', 'INVALID_RECORD', 'not-written', 'keyed', 0, 'broker-1:9092', false],
  )
  assert.not.match(inspect(error, { depth: 9, showHidden: true }), 'hunter2')
})

test('a record above maxRecordBytes is refused at the call', () => {
  const { producer } = setUp({ maxRecordBytes: 100 })
  producer.write(order('x'.repeat(100)))
  assert.is(thrownBy(() => producer.write(order('x'.repeat(101)))).code, 'RECORD_TOO_LARGE')
})

test('serializers get the value and the topic, and leave a tombstone alone', async () => {
  const { producer, cluster, runUntil } = setUp()
  const scope = producer.scope({ serializers: { key: (id: number, topic) => `${topic}/${id}`, value: json } })

  scope.write({ topic: 'orders', key: 0, value: { total: 42 } })
  scope.write({ topic: 'orders', key: 1, value: null })
  await runUntil(scope.flush())

  assert.equal(
    cluster.records('orders').map(({ key, value }) => [`${key}`, value && `${value}`]),
    [
      ['orders/0', '{"total":42}'],
      ['orders/1', null],
    ],
  )
})

test("scopes and sendAll use the producer's serializers unless a scope has its own", async () => {
  const { producer, cluster, runUntil } = setUp({ serializers: { value: json } })

  producer.scope().write(order('inherited'))
  producer.scope({ serializers: {} }).write(order('own'))
  await runUntil(producer.sendAll([order('all')]))

  assert.equal(cluster.values('orders'), ['"inherited"', 'own', '"all"'])
})

test('a serializer that returns a promise is refused with advice, and its rejection ends nothing', () => {
  const { producer } = setUp({ serializers: { value: () => Promise.reject(new Error('registry down')) as never } })
  const error = thrownBy(() => producer.write(order('paid')))
  assert.is(error.code, 'INVALID_RECORD')
  assert.match(error.message, 'await it first')
})

test('a serializer that throws fails its record with that cause', async () => {
  const { producer, failureOf } = setUp({ serializers: { value: json } })
  const error = await failureOf(producer.send({ topic: 'orders', value: 1n as never }))
  assert.is(error.code, 'INVALID_RECORD')
  assert.instance(error.cause, TypeError)
})

test('json refuses what has no JSON, and makes no tombstone of it', () => {
  const { producer } = setUp({ serializers: { value: json } })
  for (const value of [undefined, () => {}]) {
    assert.is(thrownBy(() => producer.write({ topic: 'orders', value: value as never })).code, 'INVALID_RECORD')
  }
})

test('a send with an aborted signal is never accepted', async () => {
  const { producer, failureOf } = setUp()
  const error = await failureOf(producer.send(order('paid'), { signal: AbortSignal.abort('why') }))
  assert.equal([error.code, error.outcome, error.cause], ['ABORTED', 'not-written', 'why'])
  assert.is(producer.stats().records.accepted, 0)
})

for (const [waiting, start] of [['for metadata', setUp] as const, ['in its batch', setUpWarm] as const]) {
  test(`aborting withdraws a record that waits ${waiting}, and leaves its neighbours their offsets`, async () => {
    const { producer, cluster, failureOf, runUntil } = await start({ lingerMs: 100 })
    await runUntil(start === setUp ? Promise.resolve() : producer.send(order('earlier')))
    const earlier = cluster.values('orders')
    const aborter = new AbortController()
    producer.write(order('a'))
    const withdrawn = producer.send(order('b'), aborter)
    const kept = producer.send(order('c'))

    aborter.abort()

    assert.is((await failureOf(withdrawn)).outcome, 'not-written')
    assert.is((await runUntil(kept)).offset, BigInt(earlier.length + 1))
    assert.equal(cluster.values('orders'), [...earlier, 'a', 'c'])
  })
}

test('aborting a record that is on the wire only stops the wait', async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()
  const aborter = new AbortController()
  const held = cluster.onNext('Produce', 'hold')
  const sent = producer.send(order('paid'), aborter)
  await runUntil(held.struck)

  aborter.abort()
  const error = await failureOf(sent)
  held.release()
  await runUntil(producer.flush())

  assert.equal([error.code, error.outcome], ['ABORTED', 'unknown'])
  assert.equal(cluster.values('orders'), ['paid'])
})

test('many sends share one listener on their signal, and leave none', async () => {
  const { producer, runUntil } = setUp()
  const { signal } = new AbortController()

  const sends = numbered(50).map((value) => producer.send(order(value), { signal }))
  assert.is(getEventListeners(signal, 'abort').length, 1)
  await runUntil(Promise.all([...sends, producer.flush({ signal }), producer.sendAll([order('')], { signal })]))

  assert.is(getEventListeners(signal, 'abort').length, 0)
})

test('a controller in place of its signal is refused', async () => {
  const { producer, failureOf } = setUp()
  const signal = new AbortController() as never
  for (const call of [
    () => producer.send(order(''), { signal }),
    () => producer.flush({ signal }),
    () => producer.sendAll([], { signal }),
  ]) {
    assert.match((await failureOf(call())).message, 'must be an AbortSignal')
  }
})

test.run()
