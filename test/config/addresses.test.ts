import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { formatAddress, parseBrokers } from '../../lib/config/addresses.ts'
import { Producer, ProducerError } from '../../lib/index.ts'
import { orders, thrownBy } from '../delivery/helpers.ts'

const ACCEPTED: [given: string | string[], ...expected: [host: string, port: number][]][] = [
  ['kafka:19092', ['kafka', 19_092]],
  ['kafka', ['kafka', 9092]],
  ['project_kafka_1.example.com.:1', ['project_kafka_1.example.com.', 1]],
  ['10.0.0.1:65535', ['10.0.0.1', 65_535]],
  ['[::1]:9093', ['::1', 9093]],
  ['[::1]', ['::1', 9092]],
  ['::1', ['::1', 9092]],
  ['2001:db8::17', ['2001:db8::17', 9092]],
  ['[fe80::1%eth0]:9093', ['fe80::1%eth0', 9093]],
  ['[::ffff:10.0.0.1]:9093', ['::ffff:10.0.0.1', 9093]],
  ['PLAINTEXT://h:9093', ['h', 9093]],
  ['SASL_SSL://h:9093/', ['h', 9093]],
  [' a:1, b:2,\n', ['a', 1], ['b', 2]],
  ['a:1 b:2;c:3', ['a', 1], ['b', 2], ['c', 3]],
  [['a:1,b:2'], ['a', 1], ['b', 2]],
  [
    ['a:1', ' b:2'],
    ['a', 1],
    ['b', 2],
  ],
]

for (const [given, ...expected] of ACCEPTED) {
  test(`${JSON.stringify(given)} gives ${JSON.stringify(expected)}`, () => {
    assert.equal(
      parseBrokers(given).map(({ host, port }) => [host, port]),
      expected,
    )
  })
}

test('only the schemes with SSL or TLS in their name imply TLS, in either case', () => {
  const impliesTls = (scheme: string) => parseBrokers(`${scheme}://h:1`)[0].impliesTls

  assert.equal(['SSL', 'SASL_SSL', 'sasl_ssl', 'kafka+ssl', 'tls'].map(impliesTls), Array(5).fill(true))
  assert.equal(['PLAINTEXT', 'SASL_PLAINTEXT', 'kafka', 'tcp'].map(impliesTls), Array(4).fill(false))
})

const REFUSED: [given: unknown, message: string][] = [
  ['host:abc', '"host:abc": its port is not a number'],
  ['host:', '"host:": its port'],
  ['host:0', '"host:0": its port'],
  ['host:65536', '"host:65536": its port'],
  ['undefined:undefined', '"undefined:undefined": its port'],
  ['good:1,bad:x', '"bad:x"'],
  ['9092', '"9092": it has no host'],
  [':9092', '":9092": it has no valid host'],
  ['[::1:9092', 'no valid host'],
  ['a:b:9092', '"a:b:9092": it has no valid host'],
  ['"kafka:9092"', 'no valid host'],
  ['https://proxy:8082', 'its scheme is none of'],
  ['', 'brokers is "". Give at least one'],
  [' , ', 'Give at least one'],
  [[], 'brokers is []'],
  [undefined, 'not undefined'],
  [[undefined], 'not undefined'],
  [9092, 'not a number'],
  [[{ host: 'kafka', port: 9092 }], 'not an object'],
]

for (const [brokers, message] of REFUSED) {
  test(`the constructor refuses brokers: ${JSON.stringify(brokers)}, and says why`, () => {
    const error = thrownBy(() => new Producer({ brokers: brokers as string }))

    assert.is(error.code, 'INVALID_CONFIG')
    assert.match(error.message, message)
  })
}

test('an address with credentials in it is refused without being quoted', () => {
  const { message } = thrownBy(() => parseBrokers('kafka://user:hunter2@kafka:9092'))

  assert.match(message, 'sasl option')
  assert.not.match(message, 'hunter2')
})

test('any address survives being written and parsed', () => {
  const address = fc.record({
    host: fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()),
    port: fc.integer({ min: 1, max: 65_535 }),
  })
  fc.assert(
    fc.property(fc.array(address, { minLength: 1 }), fc.constantFrom(',', ', ', ' ', '\n'), (addresses, separator) => {
      const parsed = parseBrokers(addresses.map(formatAddress).join(separator))
      assert.equal(parsed.map(formatAddress), addresses.map(formatAddress))
    }),
    { seed: 1 },
  )
})

test('any text gives addresses that can be dialled, or INVALID_CONFIG', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'ab19:[]/.,% ', '://', 'ssl') }), (text) => {
      try {
        return parseBrokers(text).every(({ host, port }) => /^[^\s[\]/,]+$/.test(host) && port >= 1 && port <= 65_535)
      } catch (error) {
        return error instanceof ProducerError && error.code === 'INVALID_CONFIG'
      }
    }),
    { seed: 1, numRuns: 2000 },
  )
})

test('a dead seed is passed over for the next', async () => {
  const { cluster, deliver } = orders({ options: { brokers: 'nowhere:9092, broker-1:1, broker-1:9092' } })

  await deliver(['paid'])

  assert.equal(cluster.values('orders'), ['paid'])
})

test('a seed that never answers delays the first record by a second, not by connectTimeoutMs', async () => {
  const { cluster, network, send, runUntil } = orders({ brokers: 2, topics: { orders: { leader: 2 } } })
  network.blackHole(1)

  await runUntil(send('paid'), 1100)

  assert.equal(cluster.values('orders'), ['paid'])
})

for (const [what, brokers, cause] of [
  ['throws', () => Promise.reject(new Error('registry down')), 'The brokers function failed: registry down'],
  ['gives a bad address', () => 'host:abc', '"host:abc"'],
] as const) {
  test(`a brokers function that ${what} is named as the cause`, async () => {
    const { send, failure } = orders({ options: { brokers, deliveryTimeoutMs: 5000 } })

    assert.match((await failure(send('paid'))).message, cause)
  })
}

test.run()
