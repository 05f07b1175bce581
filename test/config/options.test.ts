import { readFileSync } from 'node:fs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { readProducerOptions, type Settings, toSettings } from '../../lib/config/settings.ts'
import { Producer, type ProducerOptions } from '../../lib/index.ts'
import { assertFields, orders, thrownBy } from '../delivery/helpers.ts'

const MIB = 1024 * 1024
const MAX_MS = 2 ** 31 - 1
const brokers = 'kafka:9092'

function settingsOf(options: object): Settings {
  return toSettings(readProducerOptions({ brokers, ...options }))
}

/** A number's setting, whether it is the producer's or the topics'. */
function numberOf(options: object, name: string): unknown {
  const settings = settingsOf(options)
  return { ...settings, ...settings.topicDefaults }[name]
}

function refusalOf(options: object): string {
  const error = thrownBy(() => new Producer({ brokers, ...options }))
  assertFields(error, { code: 'INVALID_CONFIG', retriable: false })
  return error.message
}

const NUMBERS: Record<string, [fallback: number | string, min: number, max: number]> = {
  compressionThreads: ['auto', 0, 64],
  connectionsPerBroker: ['auto', 1, 64],
  lingerMs: ['auto', 0, MAX_MS],
  batchBytes: ['auto', 1, 512 * MIB],
  maxRequestBytes: ['auto', 1024, 1024 * MIB],
  maxRecordBytes: [16 * MIB, 1, 1024 * MIB],
  maxInFlight: ['auto', 1, 1000],
  highWaterMarkBytes: ['auto', 0, Infinity],
  maxBufferBytes: [256 * MIB, 4096, Number.MAX_SAFE_INTEGER],
  deliveryTimeoutMs: [120_000, 1, Infinity],
  requestTimeoutMs: [30_000, 1, MAX_MS],
  connectTimeoutMs: [10_000, 1, MAX_MS],
  unknownTopicTimeoutMs: [10_000, 0, Infinity],
  closeTimeoutMs: [Infinity, 0, Infinity],
  maxIdleMs: [180_000, 10, Infinity],
  metadataMaxAgeMs: [180_000, 10, Infinity],
  transactionTimeoutMs: [60_000, 1, MAX_MS],
}

for (const [name, [fallback, min, max]] of Object.entries(NUMBERS)) {
  test(`${name} is ${fallback} when undefined, and takes ${min} to ${max}`, () => {
    assert.is(numberOf({ [name]: undefined }, name), fallback)
    for (const value of [min, max]) assert.is(numberOf({ deliveryTimeoutMs: Infinity, [name]: value }, name), value)
  })

  test(`${name} refuses what is out of range or no whole number, and gives its range`, () => {
    const beyond = max === Infinity ? [] : [max + 1, Infinity]
    for (const value of [Number.NaN, -1, min - 1, min + 0.5, '5000', null, 5000n, -Infinity, ...beyond]) {
      assert.match(refusalOf({ [name]: value }), new RegExp(`^${name} must be a whole number \\D+${min}\\b`))
    }
  })
}

const OTHERS: Record<string, [accepted: unknown[], refused: unknown[]]> = {
  brokers: [
    [brokers, [brokers], () => brokers],
    [null, {}],
  ],
  clientId: [
    ['', 'é'.repeat(16_383)],
    [17, null, 'é'.repeat(16_384)],
  ],
  acks: [
    ['all', -1, 1, 0],
    ['1', 2, true, null],
  ],
  idempotent: [
    [true, false],
    ['true', 1],
  ],
  compression: [
    ['none', 'gzip', 'snappy', 'lz4', { codec: 'lz4' }],
    ['brotli', 1, true, null, [], {}],
  ],
  partitioner: [
    ['murmur2', 'crc32', 'fnv1a', 'round-robin', 'random', 'sticky', () => 0],
    ['uniform', 0, {}],
  ],
  whenOffline: [
    ['buffer', 'fail'],
    ['drop', false],
  ],
  copyValues: [
    [true, false],
    ['false', 0],
  ],
  autoCreateTopics: [
    [true, false],
    ['false', 0],
  ],
  keepProcessAlive: [
    [true, false],
    ['false', null],
  ],
  failureMode: [
    ['report', 'stop', 'drop'],
    ['ignore', null],
  ],
  onBatches: [[() => {}], ['log', {}]],
  serializers: [
    [{}, { key: String, value: String }],
    [String, { value: 'json' }, { values: String }],
  ],
  checkpointTopic: [['marks'], ['no spaces', 17]],
  clientRack: [['eu-1a'], [17, null]],
  telemetry: [
    [true, false],
    ['false', 0],
  ],
  transactionalId: [['billing'], ['', 17, null]],
  tls: [
    [true, false, {}, () => ({})],
    ['true', []],
  ],
  sasl: [[{ mechanism: 'plain', username: 'u', password: 'p' }], ['plain', { mechanism: 'kerberos' }]],
  connect: [[() => {}], [true, {}]],
  logger: [[console], [console.log, { info() {} }, null]],
  topics: [
    [{}, { orders: {} }, { orders: undefined }],
    [['orders'], 'orders', null, new Map(), { orders: 3 }],
  ],
}

for (const [name, [accepted, refused]] of Object.entries(OTHERS)) {
  test(`${name} takes each of its forms, and refuses others by name`, () => {
    for (const value of accepted) assert.is(new Producer({ brokers, [name]: value }).state, 'idle')
    for (const value of refused) assert.match(refusalOf({ [name]: value }), name)
  })
}

test('every option is tested above and is in the manual', () => {
  const names = /The options are (.*)\.$/.exec(refusalOf({ zzzzzz: 1 }))?.[1].split(', ') ?? []
  const manual = readFileSync(new URL('../../docs/options.md', import.meta.url), 'utf8')

  assert.equal(names.toSorted(), Object.keys({ ...NUMBERS, ...OTHERS }).sort())
  for (const name of names) assert.match(manual, `\`${name}\``)
})

test('the defaults are the safe ones', () => {
  const settings = settingsOf({})

  assertFields(settings, { clientId: 'millrace', acks: -1, idempotent: true, transactionalId: null })
  assertFields(settings, { autoCreateTopics: true, keepProcessAlive: true, failWhenOffline: false })
  assertFields(settings.topicDefaults, { codec: 'none', partitioner: 'murmur2', highPriority: false })
})

const ADVICE: [options: object, message: string][] = [
  [{ partitoner: 'murmur2' }, 'Unknown option partitoner. Did you mean partitioner?'],
  [{ createPartitioner: () => {} }, 'Did you mean partitioner?'],
  [{ partitioner: 'murmur2_random' }, 'Did you mean "murmur2"?'],
  [{ clientID: 'web' }, 'Did you mean clientId?'],
  [{ linger: 5 }, 'Did you mean lingerMs?'],
  [{ 'linger.ms': 5 }, 'Did you mean lingerMs?'],
  [{ requestTimeout: 5 }, 'Did you mean requestTimeoutMs?'],
  [{ connectionTimeout: 5 }, 'Did you mean connectTimeoutMs?'],
  [{ ssl: true }, 'Did you mean tls?'],
  [{ retries: 3 }, 'deliveryTimeoutMs'],
  [{ topic: 'orders' }, 'Each record names its topic'],
  [{ compression: 'GZIP' }, 'Did you mean "gzip"?'],
  [{ lingerMs: 'Auto' }, 'or "auto", not "Auto"'],
  [{ priority: 'high' }, 'It belongs to one topic'],
  [{ topics: { orders: { acks: 1 } } }, 'topics.orders.acks. It belongs to the whole producer'],
  [{ topics: { orders: { linger: 1 } } }, 'topics.orders.linger. Did you mean lingerMs?'],
  [{ topics: { orders: { priority: 'low' } } }, 'topics.orders.priority must be one of "normal", "high"'],
  [{ topics: { orders: { compression: { codec: 'gzip', level: 10 } } } }, 'topics.orders.compression.level must be'],
  [{ topics: { 'no spaces': {} } }, '"no spaces" is not a valid topic name'],
  [{ compression: { codec: 'gzip', level: 0 } }, 'from 1 to 9, not 0'],
  [{ compression: { codec: 'lz4', level: 9 } }, 'lz4 has no levels'],
  [{ acks: 1, idempotent: true }, "idempotent needs acks: 'all'"],
  [{ acks: 0, transactionalId: 'billing' }, "transactionalId needs acks: 'all'"],
  [{ idempotent: false, transactionalId: 'billing' }, 'transactionalId needs'],
  [{ lingerMs: 500, deliveryTimeoutMs: 500 }, 'lingerMs (500) must be below deliveryTimeoutMs (500)'],
  [{ lingerMs: 500, topics: { orders: { deliveryTimeoutMs: 100 } } }, 'topics.orders.lingerMs (500) must be below'],
]

for (const [options, message] of ADVICE) {
  test(`${JSON.stringify(options)} is refused with: ${message}`, () => assert.match(refusalOf(options), message))
}

test('options that are not an object are refused', () => {
  for (const options of [undefined, null, brokers, [brokers]]) {
    assert.match(thrownBy(() => new Producer(options as unknown as ProducerOptions)).message, 'must be an object')
  }
})

test("a topic overrides the options that it names, and has the producer's for the rest", () => {
  const { topics } = settingsOf({
    compression: { codec: 'gzip', level: 9 },
    lingerMs: 20,
    topics: { alerts: { priority: 'high', compression: 'lz4' }, audit: { lingerMs: 'auto' } },
  })

  assertFields(topics.get('alerts') ?? {}, { highPriority: true, codec: 'lz4', level: undefined, lingerMs: 20 })
  assertFields(topics.get('audit') ?? {}, { highPriority: false, codec: 'gzip', level: 9, lingerMs: 'auto' })
})

test('clientId reaches the broker unaltered in every request', async () => {
  const { cluster, deliver } = orders({ options: { clientId: 'Größe / 注文 #1' } })

  await deliver(['paid'])

  assert.equal(new Set(cluster.requests().map(({ clientId }) => clientId)), new Set(['Größe / 注文 #1']))
})

for (const [end, name] of [
  [1, 'least'],
  [2, 'greatest'],
] as const) {
  test(`a record is delivered with each number at its ${name}, but for a few that leave it no time or room`, async () => {
    const leavesNoChance = end === 1 ? /^(delivery|request|connect)TimeoutMs$|^maxRecordBytes$/ : /^lingerMs$/
    for (const [option, range] of Object.entries(NUMBERS)) {
      if (leavesNoChance.test(option)) continue
      const { cluster, deliver, advance } = orders({ options: { [option]: range[end] } })

      await deliver(['first'])
      await advance(200)
      await deliver(['next'])

      assert.equal(cluster.values('orders'), ['first', 'next'], option)
    }
  })
}

test.run()
