import { runInNewContext } from 'node:vm'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerRecord } from '../../lib/api/records.ts'
import { noise } from '../codecs/samples.ts'
import { assertBetween, assertFields, fateOf, orders, rejectionOf, warmOrders } from '../delivery/helpers.ts'
import { EPOCH_MS } from '../support/virtual-clock.ts'

type Fields = Partial<ProducerRecord>

const bytes = (text: string) => Buffer.from(text)

// Records for a topic that is not known yet are encoded, decoded and encoded again, so both ways are tested.
for (const [when, isWarm] of [
  ['before', false],
  ['after', true],
] as const) {
  const suffix = `, ${when} the topic is known`

  async function stored(...records: Fields[]) {
    const { cluster, producer, send, runUntil } = orders({ topics: { orders: { maxMessageBytes: 4_000_000 } } })
    if (isWarm)
      await runUntil(producer.partitionsFor('orders').then(() => producer.write({ topic: 'orders', value: '' })))
    await runUntil(producer.flush())
    await runUntil(Promise.all(records.map((fields) => send('', fields))))
    return cluster.records('orders').slice(-records.length)
  }

  test(`null and empty differ in keys, values and header values${suffix}`, async () => {
    const [nulls, empties] = await stored(
      { key: null, value: null, headers: { h: null } },
      { key: '', value: new Uint8Array(), headers: { h: '' } },
    )

    assertFields(nulls, { key: null, value: null, headers: [['h', null]] })
    assertFields(empties, { key: bytes(''), value: bytes(''), headers: [['h', bytes('')]] })
  })

  test(`an undefined header is left out${suffix}`, async () => {
    const [{ headers }] = await stored({ headers: { a: undefined, b: '1', c: [undefined, '2'] } })

    assert.equal(headers, [
      ['b', bytes('1')],
      ['c', bytes('2')],
    ])
  })

  test(`repeated header names arrive in the order given${suffix}`, async () => {
    const [{ headers }] = await stored({
      headers: [
        ['a', '1'],
        ['b', '2'],
        ['a', '3'],
      ],
    })

    assert.is(headers.join(' '), 'a,1 b,2 a,3')
  })

  test(`binary headers arrive unchanged, however large${suffix}`, async () => {
    const pairs: [string, Buffer][] = [
      ['small', Buffer.of(0, 0xff, 0x80)],
      ['large', noise(10_000)],
    ]

    const [first, second] = await stored({ headers: pairs }, { headers: [pairs[0]] })

    assert.equal([first.headers, second.headers], [pairs, [pairs[0]]])
  })

  test(`text of any script has the bytes that Buffer.from gives${suffix}`, async () => {
    const texts = ['plain', '注文', 'a😀', 'lone \ud83d', 'é', 'plain again', `${'x'.repeat(5000)}é`, '\0']

    const records = await stored(...texts.map((text) => ({ key: text, value: text, headers: { [text]: text } })))

    for (const [index, text] of texts.entries()) {
      const expected = bytes(text)
      assertFields(records[index], { key: expected, value: expected, headers: [[String(expected), expected]] })
    }
  })

  test(`lengths on both sides of each step in a varint's size are read back${suffix}`, async () => {
    const values = [63, 64, 8191, 8192, 1_048_575, 1_048_576].map((length) => noise(length, length))

    const records = await stored(...values.map((value) => ({ key: value, value })))

    assert.ok(values.every((sent, index) => records[index].key?.equals(sent) && records[index].value?.equals(sent)))
  })

  test(`a view gives only its own bytes, and bytes from another realm are bytes${suffix}`, async () => {
    const view = new Uint8Array(Uint8Array.of(1, 2, 3, 4).buffer, 1, 2)
    const foreign = runInNewContext('({ bytes: Uint8Array.of(5, 6) })')

    const [record] = await stored({ key: view, value: foreign.bytes, headers: foreign })

    assertFields(record, { key: Buffer.of(2, 3), value: Buffer.of(5, 6), headers: [['bytes', Buffer.of(5, 6)]] })
  })

  test(`a timestamp is now when omitted, stays 0 when 0, and may be a Date${suffix}`, async () => {
    const [omitted, zero, date] = await stored({}, { timestamp: 0 }, { timestamp: new Date(1234) })

    assertBetween(omitted.timestamp, EPOCH_MS, EPOCH_MS + 100)
    assert.equal([zero.timestamp, date.timestamp], [0, 1234])
  })
}

test("a batch's header has its greatest timestamp, wherever that record stands", async () => {
  const { cluster, send, offered, runUntil } = orders()

  await runUntil(Promise.all([5, 9, 2].map((timestamp) => send('', { timestamp }))))

  assertFields(offered()[0], { count: 3, maxTimestamp: 9 })
  assert.equal(
    cluster.records('orders').map(({ timestamp }) => timestamp),
    [5, 9, 2],
  )
})

const MALFORMED: [what: string, fields: object, message: RegExp][] = [
  ['an undefined value', { value: undefined }, /has no value.*explicit null for a tombstone/],
  ['an object for a value', { value: { secret: 1 } }, /value must be .*not an object.*serializer/],
  ['an ArrayBuffer for a value', { value: new ArrayBuffer(1) }, /not an ArrayBuffer/],
  ['wider elements than bytes', { value: new Uint16Array(1) }, /not a Uint16Array/],
  ['a promise for a value', { value: Promise.resolve('secret') }, /Await it first/],
  ['a number for a key', { key: 100 }, /key must be a string, a Uint8Array or null, not a number/],
  ['a number for a header', { headers: { ok: '1', tries: 3 } }, /header "tries" must be.*String\(\)/],
  ['a number for a header name', { headers: [[1, 'secret']] }, /name must be a string/],
  ['headers as objects in an array', { headers: [{ key: 'a', value: 'secret' }] }, /must be a pair/],
  ['a string for headers', { headers: 'secret' }, /headers must be an object, a Map/],
  ['a NaN timestamp', { timestamp: Number.NaN }, /timestamp.*not NaN/],
  ['an invalid Date', { timestamp: new Date('never') }, /valid Date/],
  ['a negative timestamp', { timestamp: -1 }, /not -1/],
  ['a fractional timestamp', { timestamp: 1.5 }, /not 1\.5/],
  ['a string for a timestamp', { timestamp: '5' }, /not a string/],
  ['a negative partition', { partition: -1 }, /partition must be a whole number/],
  ['a string for a partition', { partition: '0' }, /partition.*not a string/],
  ['no topic', { topic: undefined }, /topic must be a string, not undefined/],
  ['a space in its topic', { topic: 'my orders' }, /"my orders" is not a valid topic name/],
  ['a topic of 250 letters', { topic: 'x'.repeat(250) }, /1 to 249/],
]

for (const [what, fields, message] of MALFORMED) {
  test(`a record with ${what} is refused, and leaves no trace between its neighbours`, async () => {
    const { cluster, send, offered, runUntil } = await warmOrders()

    const [, error] = await runUntil(Promise.all([send('a'), rejectionOf(send('secret', fields)), send('b')]))

    assertFields(error, { code: 'INVALID_RECORD', outcome: 'not-written', retriable: false })
    assert.match(error.message, message)
    assert.not.match(JSON.stringify(error), 'secret')
    assert.is(offered().at(-1)?.count, 2)
    assertFields(cluster.records('orders')[2], { key: null, value: bytes('b'), headers: [] })
  })
}

test('a timestamp that the broker refuses is shown, with its unit, and fails alone', async () => {
  const { cluster, send, runUntil } = orders()
  const timestamp = EPOCH_MS * 1000

  const [, error] = await runUntil(Promise.all([send('a'), rejectionOf(send('b', { timestamp })), send('c')]))

  assertFields(error, { code: 'BROKER_REFUSED', kafkaCode: 'INVALID_TIMESTAMP', outcome: 'not-written' })
  assert.match(error.message, String(timestamp))
  assert.match(error.message, 'milliseconds')
  assert.equal(cluster.values('orders'), ['a', 'c'])
})

for (const profile of ['4.3', '1.0'] as const) {
  test(`on a compacted topic of Kafka ${profile}, only the record without a key fails`, async () => {
    const { cluster, send, runUntil } = orders({ profile, topics: { orders: { compacted: true } } })

    const fates = await runUntil(
      Promise.all(['a', 'b', null, 'd', 'e'].map((key) => fateOf(send(String(key), { key })))),
    )

    assert.equal(fates, ['stored', 'stored', 'BROKER_REFUSED not-written', 'stored', 'stored'])
    assert.equal(cluster.values('orders'), ['a', 'b', 'd', 'e'])
  })
}

test.run()
