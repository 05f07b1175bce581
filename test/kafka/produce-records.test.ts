import * as assert from 'uvu/assert'
import type { Bytes } from '../../lib/index.ts'
import { noise } from '../codecs/samples.ts'
import { assertBetween, assertFields, fateOf, numbered, rejectionOf } from '../delivery/helpers.ts'
import {
  createTopic,
  deleteTopic,
  javaPartitions,
  kafkaAtLeast,
  needs,
  readWithJava,
  readWithKcat,
  until,
} from '../support/kafka/index.ts'
import { hasValues, withTopic } from './produce-support.ts'

const test = needs('kafka', 'java', 'kcat')
const bytes = (given: Bytes) => (given === null ? null : Buffer.from(given))

test('Java and librdkafka read back nulls, empties, any script and any bytes, in keys, values and headers', () =>
  withTopic({}, {}, async ({ brokers, topic, producer }) => {
    const fields = [null, '', 'plain', '注文 😀 é', 'lone \ud83d', Buffer.of(0, 0xff, 0x80)]
    const records = fields.flatMap((key) => fields.map((value) => ({ topic, key, value, headers: { h: value } })))

    await producer.sendAll(records)

    assert.equal(
      (await readWithJava(brokers, topic)).map(({ key, value, headers }) => [key, value, headers]),
      records.map(({ key, value }) => [bytes(key), bytes(value), [['h', bytes(value)]]]),
    )
    assert.equal(
      (await readWithKcat(brokers, topic)).map(({ key, value }) => [key, value]),
      records.map(({ key, value }) => [bytes(key), bytes(value)]),
    )
  }))

test('large values that were not copied are read back whole, with their keys and headers', () =>
  withTopic({}, { copyValues: false }, async ({ brokers, topic, producer }) => {
    const values = [131_072, 10, 500_001, 200_000].map((length) => noise(length, length))
    await producer.ping({ topics: [topic] })

    await producer.sendAll(values.map((value) => ({ topic, key: 'k', value, headers: { h: 'v' } })))

    const records = await readWithJava(brokers, topic)
    assert.ok(hasValues(records, values))
    assert.equal(new Set(records.map(({ key, headers }) => `${key} ${headers}`)), new Set(['k h,v']))
  }))

test('repeated headers keep their order, and an undefined one is left out', () =>
  withTopic({}, {}, async ({ brokers, topic, producer }) => {
    await producer.send({
      topic,
      value: '',
      headers: [
        ['a', '1'],
        ['注', '2'],
        ['gone', undefined],
        ['a', '3'],
        ['n', null],
      ],
    })

    const [[java], [kcat]] = [await readWithJava(brokers, topic), await readWithKcat(brokers, topic)]
    assert.is(java.headers.join(' '), 'a,1 注,2 a,3 n,')
    assert.is(kcat.headers, 'a=1,注=2,a=3,n=NULL')
  }))

test("lengths on both sides of each step in a varint's size are read back", () =>
  withTopic({ configs: { 'max.message.bytes': 2_000_000 } }, {}, async ({ brokers, topic, producer }) => {
    const values = [63, 64, 8191, 8192, 1_048_575, 1_048_576].map((length) => noise(length, length))

    await producer.sendAll(values.map((value) => ({ topic, value })))

    assert.ok(hasValues(await readWithJava(brokers, topic), values))
  }))

test('timestamps are kept in any order, and each delivery has the offset and timestamp that Java reads', () =>
  withTopic({ configs: { 'retention.ms': -1 } }, {}, async ({ brokers, topic, producer }) => {
    const startMs = Date.now()

    const deliveries = await Promise.all(
      [5, 9, 2, 0, new Date(1e12), undefined].map((timestamp) => producer.send({ topic, value: '', timestamp })),
    )

    const stored = await readWithJava(brokers, topic)
    assert.equal(
      stored.slice(0, 5).map(({ timestamp }) => timestamp),
      [5, 9, 2, 0, 1e12],
    )
    assertBetween(stored[5].timestamp, startMs, Date.now())
    assert.equal(
      deliveries.map(({ offset, timestamp, logAppendTime }) => [offset, timestamp, logAppendTime]),
      stored.map(({ offset, timestamp }) => [BigInt(offset), timestamp, null]),
    )
  }))

test("on a LogAppendTime topic the delivery has the broker's timestamp", () =>
  withTopic({ configs: { 'message.timestamp.type': 'LogAppendTime' } }, {}, async ({ brokers, topic, producer }) => {
    const delivery = await producer.send({ topic, value: '', timestamp: 5 })

    const [{ timestamp }] = await readWithJava(brokers, topic)
    assert.ok(timestamp > 5)
    assertFields(delivery, { timestamp, logAppendTime: timestamp })
  }))

test('a timestamp in microseconds is refused alone, with its value and the right unit', () => {
  const limit = kafkaAtLeast('3.6') ? 'message.timestamp.after.max.ms' : 'message.timestamp.difference.max.ms'
  return withTopic({ configs: { [limit]: 3_600_000 } }, {}, async ({ brokers, topic, producer }) => {
    const timestamp = Date.now() * 1000
    const send = (value: string, at?: number) => producer.send({ topic, value, timestamp: at })

    const [, error] = await Promise.all([send('a'), rejectionOf(send('b', timestamp)), send('c')])

    assertFields(error, { kafkaCode: 'INVALID_TIMESTAMP', outcome: 'not-written' })
    assert.match(error.message, new RegExp(`${timestamp}.*milliseconds`))
    assert.ok(hasValues(await readWithJava(brokers, topic), ['a', 'c']))
  })
})

test('a compacted topic takes a tombstone, and refuses only the record without a key', () =>
  withTopic({ configs: { 'cleanup.policy': 'compact' } }, {}, async ({ brokers, topic, producer }) => {
    const records = [
      ['a', '1'],
      [null, '2'],
      ['b', '3'],
      ['a', null],
    ]

    const fates = await Promise.all(records.map(([key, value]) => fateOf(producer.send({ topic, key, value }))))

    assert.equal(fates, ['stored', 'BROKER_REFUSED not-written', 'stored', 'stored'])
    assert.equal(
      (await readWithJava(brokers, topic)).map(({ key, value }) => `${key}=${value}`),
      ['a=1', 'b=3', 'a=null'],
    )
  }))

test("keys land where Java's producer puts them", () =>
  withTopic({ partitions: 12 }, {}, async ({ brokers, topic, producer }) => {
    const keys = [
      '',
      'a',
      '100:48069',
      '注文',
      '😀',
      ...numbered(200),
      ...numbered(100).map((n) => noise(Number(n), Number(n))),
    ]

    await producer.sendAll(keys.map((key, index) => ({ topic, key, value: String(index) })))

    const stored = (await readWithJava(brokers, topic)).sort((one, other) => Number(one.value) - Number(other.value))
    assert.equal(
      stored.map(({ partition }) => partition),
      await javaPartitions(keys, 12),
    )
  }))

for (const options of [{ acks: 'all' }, { idempotent: false }, { acks: 1 }, { acks: 0 }] as const) {
  test(`with ${JSON.stringify(options)}, 3,000 records of 1 KB are stored once and in order`, () =>
    withTopic({}, options, async ({ brokers, topic, producer }) => {
      const values = numbered(3000, 1000)

      await producer.sendAll(values.map((value) => ({ topic, value })))

      // With acks 0 the last of them may still be on their way.
      await until('the records', async () => (await readWithKcat(brokers, topic)).length >= values.length)
      assert.ok(hasValues(await readWithJava(brokers, topic), values))
    }))
}

test("one record over the topic's limit fails alone, with its size and whose limit that is", () =>
  withTopic({ configs: { 'max.message.bytes': 2000 } }, {}, async ({ brokers, topic, producer }) => {
    const send = (value: Bytes) => producer.send({ topic, value })

    const [, error] = await Promise.all([send('a'), rejectionOf(send(noise(3000))), send('b')])

    assertFields(error, { code: 'RECORD_TOO_LARGE', kafkaCode: 'MESSAGE_TOO_LARGE', outcome: 'not-written', topic })
    assert.match(error.message, "3070 bytes as sent, over the topic's max.message.bytes")
    assert.ok(hasValues(await readWithJava(brokers, topic), ['a', 'b']))
  }))

test("a batch of exactly the topic's limit is stored, and one byte more is refused", () =>
  withTopic({ configs: { 'max.message.bytes': 3070 } }, {}, async ({ topic, producer }) => {
    assert.is(await fateOf(producer.send({ topic, value: noise(3000) })), 'stored')
    assert.is(await fateOf(producer.send({ topic, value: noise(3001) })), 'RECORD_TOO_LARGE not-written')
  }))

test("batches far over the topic's limit are split until all is stored, at the offsets reported", () =>
  withTopic({ configs: { 'max.message.bytes': 5000 } }, {}, async ({ brokers, topic, producer }) => {
    const values = numbered(1000, 500)

    const deliveries = await Promise.all(values.map((value) => producer.send({ topic, value })))

    assert.ok(hasValues(await readWithJava(brokers, topic), values))
    assert.ok(deliveries.every(({ offset }, index) => offset === BigInt(index)))
  }))

test("a record of 5 MB needs only the topic's limit raised", () =>
  withTopic({ configs: { 'max.message.bytes': 6_000_000 } }, {}, async ({ brokers, topic, producer }) => {
    const values = ['before', noise(5_000_000), 'after']

    await producer.sendAll(values.map((value) => ({ topic, value })))

    assert.ok(hasValues(await readWithJava(brokers, topic), values))
  }))

test('a partition and a topic that do not exist are each named', () =>
  withTopic({ partitions: 3 }, { autoCreateTopics: false, unknownTopicTimeoutMs: 200 }, async ({ topic, producer }) => {
    const stray = await rejectionOf(producer.send({ topic, partition: 7, value: '' }))
    const missing = await rejectionOf(producer.send({ topic: `${topic}-typo`, value: '' }))

    assertFields(stray, { code: 'UNKNOWN_PARTITION', partition: 7, outcome: 'not-written' })
    assertFields(missing, { code: 'UNKNOWN_TOPIC', topic: `${topic}-typo`, outcome: 'not-written' })
  }))

test('the producer carries on into a topic that was deleted and created again', () =>
  withTopic({}, { autoCreateTopics: false }, async ({ brokers, topic, producer }) => {
    await producer.send({ topic, value: 'old' })
    await deleteTopic(brokers, topic)
    await until('the name to be free', () => createTopic(brokers, { name: topic }).then(Boolean, () => false))

    for (const value of ['new', 'newer']) await producer.send({ topic, value })

    assert.ok(hasValues(await readWithJava(brokers, topic), ['new', 'newer']))
  }))

test.run()
