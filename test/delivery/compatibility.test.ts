import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { noise } from '../codecs/samples.ts'
import { assertBetween, assertFields, fateOf, numbered, orders, warmOrders } from './helpers.ts'

for (const [profile, version] of [
  ['4.3', 13],
  ['3.9', 11],
  ['2.8', 9],
  ['1.0', 5],
  ['event-hubs', 7],
] as const) {
  test(`the ${profile} profile is sent its newest Produce version, and stores the whole record`, async () => {
    const { cluster, deliver } = orders({ profile })

    const [{ offset, timestamp }] = await deliver(['paid'], { key: 'o-17', headers: { trace: 'abc' } })

    assert.is(cluster.requests('Produce')[0].version, version)
    const [key, value, trace] = ['o-17', 'paid', 'abc'].map((text) => Buffer.from(text))
    assert.equal(cluster.records('orders'), [
      { partition: 0, offset, key, value, headers: [['trace', trace]], timestamp },
    ])
  })

  test(`the ${profile} profile gets megabytes once and in order, through a lost reply and a leader move`, async () => {
    const { cluster, send, runUntil } = orders({ profile, brokers: 2, topics: { orders: 12 } })
    const values = numbered(300, 1000)
    const lost = cluster.onNext('Produce', 'store-then-disconnect')
    const partitions = Array.from({ length: 12 }, (_, partition) => partition)
    const sent = Promise.all(values.flatMap((value) => partitions.map((partition) => send(value, { partition }))))
    await runUntil(lost.struck)
    cluster.moveLeader('orders', 1, 1)

    await runUntil(sent)

    for (const partition of partitions) assert.is(cluster.values('orders', { partition }).join(), values.join())
    assert.equal(cluster.protocolErrors, [])
  })

  test(`on the ${profile} profile an oversized record fails alone`, async () => {
    const { cluster, send, runUntil } = orders({ profile, topics: { orders: { maxMessageBytes: 2000 } } })

    const fates = await runUntil(Promise.all(['a', noise(3000), 'b'].map((value) => fateOf(send(value)))))

    assert.equal(fates, ['stored', 'RECORD_TOO_LARGE not-written', 'stored'])
    assert.equal(cluster.values('orders'), ['a', 'b'])
  })

  test(`on the ${profile} profile a send after a quiet hour needs no retry`, async () => {
    const { producer, deliver, advance } = await warmOrders({ profile })
    await advance(3_600_000)

    await deliver(['next'])

    assert.is(producer.stats().retries, 0)
  })
}

test('every pair of Produce and Metadata versions from the oldest to the newest delivers', async () => {
  for (let Produce = 3; Produce <= 13; Produce++) {
    for (let Metadata = 1; Metadata <= 13; Metadata++) {
      const { cluster, deliver } = orders({ versions: { Produce, Metadata } })

      await deliver(['paid'])

      // Topic ids come with Metadata v10, and Produce v13 cannot do without them.
      assert.is(cluster.requests('Produce')[0].version, Metadata < 10 ? Math.min(Produce, 12) : Produce)
      assert.is(cluster.requests('Metadata')[0].version, Metadata)
      assert.equal(cluster.values('orders'), ['paid'])
    }
  }
})

test('a broker too old for record batches is named as such before anything is sent', async () => {
  const { cluster, send, failure } = orders({ versions: { Produce: [0, 2] } })

  const error = await failure(send('paid'))

  assertFields(error, { code: 'UNSUPPORTED', outcome: 'not-written' })
  assert.match(error.message, 'Kafka 1.0 or later')
  assert.is(cluster.requestCount('Produce'), 0)
})

test('a service that refuses compressed batches gets an error that points at compression', async () => {
  const { send, failure } = orders({ profile: 'event-hubs', options: { compression: 'lz4' } })

  const error = await failure(send('x'.repeat(1000)))

  assertFields(error, { code: 'UNSUPPORTED', kafkaCode: 'UNSUPPORTED_FOR_MESSAGE_FORMAT', outcome: 'not-written' })
  assert.match(error.message, /lz4.*compression: 'none'/)
})

test('a broker with no producer ids is never used without idempotence, unless that is asked for', async () => {
  const { cluster, send, failure, newProducer, runUntil } = orders({ versions: { InitProducerId: null } })

  const error = await failure(send('refused'))
  await runUntil(newProducer({ idempotent: false }).send({ topic: 'orders', value: 'opted out' }))

  assertFields(error, { code: 'UNSUPPORTED', outcome: 'not-written' })
  assert.match(error.message, 'idempotent: false')
  assert.equal(cluster.values('orders'), ['opted out'])
})

test('a missing permission for idempotence is named at once, and sends work when it is granted', async () => {
  const { cluster, clock, send, deliver, failure } = orders()
  const grant = cluster.deny('idempotence')

  const error = await failure(send('refused'))
  assertBetween(clock.nowMs(), 0, 50)
  assertFields(error, {
    code: 'AUTHORIZATION_FAILED',
    kafkaCode: 'CLUSTER_AUTHORIZATION_FAILED',
    outcome: 'not-written',
  })
  assert.match(error.message, 'IdempotentWrite')

  grant()
  await deliver(['granted'])
  assert.equal(cluster.values('orders'), ['granted'])
})

for (const [when, start] of [
  ['before its first record', orders],
  ['while in use', warmOrders],
] as const) {
  test(`a topic that is forbidden ${when} is named in the message and in a field`, async () => {
    const { cluster, send, deliver, failure, advance } = await start()
    const grant = cluster.deny('topic', 'orders')

    const error = await failure(send('refused'))
    assertFields(error, { code: 'AUTHORIZATION_FAILED', topic: 'orders', outcome: 'not-written' })
    assert.match(error.message, 'topic orders')

    grant()
    await advance(1000)
    await deliver(['granted'])
    assert.is(cluster.values('orders').at(-1), 'granted')
  })
}

for (const [how, world] of [
  ['carry tags that it does not know', { unknownTags: true }],
  ['arrive one byte at a time', { network: { chunkBytes: 1 } }],
] as const) {
  test(`the producer reads replies that ${how}`, async () => {
    const { cluster, network, deliver } = await warmOrders({ brokers: 2, ...world })
    cluster.moveLeader('orders', 0, 2)

    const [{ offset }] = await deliver(['next'])

    assert.is(offset, 1n)
    assert.is(network.dialCount, 2)
  })
}

test('an advertised address that cannot be reached is explained by who gave it', async () => {
  const { cluster, send, failure } = orders({ options: { deliveryTimeoutMs: 2000 } })
  cluster.advertise(1, { host: 'kafka-in-docker', port: 29_092 })

  const { message } = await failure(send('paid'))

  assert.match(message, /broker-1:9092 gave kafka-in-docker:29092 as the address of broker 1.*advertised\.listeners/)
})

test.run()
