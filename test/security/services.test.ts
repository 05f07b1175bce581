// Each service is a profile of the embedded cluster, on a virtual network. No service is contacted.
import { randomBytes } from 'node:crypto'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { optionsFromProperties, type ProducerOptions } from '../../lib/index.ts'
import { type Simulation, type SimulationOptions, simulate } from '../support/simulate.ts'
import { AWS, CONNECTION_STRING, SERVICES } from './profiles.ts'
import { failure } from './support.ts'

const RECORD = { topic: 'orders', value: 'paid' }
const JAAS = 'sasl.jaas.config=org.apache.kafka.common.security'

const EVENT_HUBS = `bootstrap.servers=demo.servicebus.windows.net:9093
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
${JAAS}.plain.PlainLoginModule required username="$ConnectionString" password="${CONNECTION_STRING}";`

const MSK = `bootstrap.servers=b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com:9098
security.protocol=SASL_SSL
sasl.mechanism=AWS_MSK_IAM
sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler`

const CONFLUENT = `# Required connection configs for Kafka producer, consumer, and admin
bootstrap.servers=pkc-abc12.eu-west-1.aws.confluent.cloud:9092
security.protocol=SASL_SSL
${JAAS}.plain.PlainLoginModule required username='user' password='secret';
sasl.mechanism=PLAIN
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all`

const REDPANDA = `bootstrap.servers=seed.demo.cloud.redpanda.com:9092
security.protocol=sasl_ssl
sasl.mechanisms=SCRAM-SHA-256
sasl.username=user
sasl.password=secret`

const WARPSTREAM = `bootstrap.servers=serverless.warpstream.com:9092
client.id=billing,warpstream_az=us-east-1a,ws_host_override=agent.internal
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.username=user
sasl.password=secret`

/** A simulation whose first broker goes by the address in the pasted text. */
function pasted(text: string, profile: SimulationOptions, more: Partial<ProducerOptions> = {}): Simulation {
  const options = { ...optionsFromProperties(text), ...more }
  assert.is(options.tls, true)
  const host = String(options.brokers).split(':')[0]
  const simulation = simulate({ topics: { orders: 1 }, ...profile, options: { ...options, brokers: `${host}:9092` } })
  simulation.network.names.set(host, 'broker-1')
  simulation.cluster.advertise(1, { host, port: 9092 })
  return simulation
}

const eventHubs = (more?: Partial<ProducerOptions>, profile: SimulationOptions = {}) =>
  pasted(EVENT_HUBS, { ...SERVICES['Azure Event Hubs'], ...profile }, more)

test('Event Hubs: a reset on the newest ApiVersions is followed by an older one, and the record is stored', async () => {
  const { producer, cluster, runUntil } = eventHubs()
  await runUntil(producer.send(RECORD), 100)
  assert.equal([cluster.acceptedCount(), cluster.connections()[0].principal], [2, '$ConnectionString'])
  assert.is(cluster.requests('Produce')[0].version, 7)
})

test('Event Hubs: by default no request of a backlog reaches the size at which it hangs up', async () => {
  const { producer, cluster, runUntil } = eventHubs({}, { topics: { orders: 32 } })
  const value = randomBytes(10_000)
  for (let index = 0; index < 800; index++) producer.write({ topic: 'orders', partition: index % 32, value })
  await runUntil(producer.flush())
  const largest = Math.max(...cluster.requests('Produce').map(({ sizeBytes }) => sizeBytes))
  assert.ok(largest > 700_000 && largest <= 1_000_000, `${largest} bytes`)
  assert.equal([cluster.records('orders').length, producer.stats().retries], [800, 0])
})

test('Event Hubs: with maxRecordBytes set, a record that it would hang up on fails alone and at once', async () => {
  const { producer, runUntil } = eventHubs({ maxRecordBytes: 999_000 })
  await failure(producer.send({ ...RECORD, value: Buffer.alloc(1_100_000) }), 'RECORD_TOO_LARGE', /999/)
  await runUntil(producer.send({ ...RECORD, value: Buffer.alloc(999_000) }))
})

test('Event Hubs: a record after a quarter of an hour of idleness is stored at its first attempt', async () => {
  const { producer, runUntil, advance } = eventHubs()
  await runUntil(producer.send(RECORD))
  await advance(900_000)
  await runUntil(producer.send(RECORD), 100)
  assert.is(producer.stats().retries, 0)
})

test('Event Hubs: Produce v13 is not used when Metadata gives no topic ids', async () => {
  const { producer, cluster, runUntil } = eventHubs({}, { versions: { Produce: 13 } })
  await runUntil(producer.send(RECORD))
  assert.is(cluster.requests('Produce')[0].version, 12)
})

test('Event Hubs: a refusal of compressed batches points at compression', async () => {
  const { producer, runUntil } = eventHubs({ compression: 'snappy' })
  const error = await runUntil(producer.send({ ...RECORD, value: 'x'.repeat(1000) }), 1000).catch((thrown) => thrown)
  assert.match(error.message, /compression/)
  assert.is(error.outcome, 'not-written')
})

test("MSK: the pasted file signs for the broker's host and region, with the environment's credentials", async () => {
  const { env } = process
  process.env = { AWS_ACCESS_KEY_ID: AWS.accessKeyId, AWS_SECRET_ACCESS_KEY: AWS.secretAccessKey }
  try {
    const { producer, cluster, runUntil } = pasted(MSK, SERVICES['Amazon MSK'])
    await runUntil(producer.send(RECORD))
    assert.match(cluster.connections()[0].principal ?? '', /^b-1\.demo\..*\.com eu-west-1 /)
    for (const { body } of cluster.requests('Metadata')) assert.not.match(JSON.stringify(body), /operations":true/i)
  } finally {
    process.env = env
  }
})

test('MSK: behind a custom name, sessions of a second with ever new principals cost a connection each and no record', async () => {
  const sasl = { mechanism: 'aws-msk-iam', region: 'eu-north-1', credentials: () => AWS } as const
  const simulation = pasted(MSK, SERVICES['Amazon MSK'], { brokers: 'kafka.example.com:9098', sasl })
  const { producer, cluster, runUntil, advance } = simulation
  for (let index = 0; index < 50; index++) await runUntil(producer.send(RECORD)).then(() => advance(100))
  assert.match(cluster.connections()[0].principal ?? '', /^kafka\.example\.com eu-north-1 /)
  assert.equal([cluster.values('orders').length, cluster.protocolErrors, producer.stats().retries], [50, [], 0])
  assert.ok(cluster.acceptedCount() >= 5 && cluster.acceptedCount() <= 8, `${cluster.acceptedCount()} connections`)
})

test('MSK: "Too many connects" at the first login is waited out, with pauses that grow', async () => {
  const sasl = { mechanism: 'aws-msk-iam', credentials: () => AWS } as const
  let refusals = 6
  const check = SERVICES['Amazon MSK'].sasl.custom.AWS_MSK_IAM()
  const AWS_MSK_IAM = () => (message: Buffer) =>
    refusals-- > 0 ? { error: '[id]: Too many connects' } : check(message)
  const { producer, runUntil, clock } = pasted(MSK, { sasl: { custom: { AWS_MSK_IAM } } }, { sasl })
  const startMs = clock.nowMs()
  assert.is((await runUntil(producer.send(RECORD))).offset, 0n)
  assert.ok(clock.nowMs() - startMs > 1500)
})

test('MSK: an outage with 1,000 records waiting stays far below 100 new connections a second', async () => {
  const sasl = { mechanism: 'aws-msk-iam', credentials: () => AWS } as const
  const { producer, network, runUntil, advance } = pasted(MSK, SERVICES['Amazon MSK'], { sasl })
  const end = network.refuseDials()
  for (let index = 0; index < 1000; index++) producer.write(RECORD)
  await advance(10_000)
  assert.ok(network.dialCount < 50, `${network.dialCount} dials`)
  end()
  await runUntil(producer.flush())
})

for (const error of ['NOT_LEADER_OR_FOLLOWER', 'LEADER_NOT_AVAILABLE', 'UNKNOWN_TOPIC_OR_PARTITION'] as const) {
  test(`Confluent Cloud: the pasted file works, and ${error} during an upgrade fails no record`, async () => {
    const { producer, cluster, runUntil } = pasted(CONFLUENT, SERVICES['Confluent Cloud'])
    const fault = cluster.onNext('Produce', { error }, { times: 3 })
    await runUntil(producer.send(RECORD))
    assert.equal([fault.count, cluster.values('orders')], [3, ['paid']])
  })
}

test('Redpanda: the pasted file works, and an EndTxn answered with an unknown error is not taken for a commit', async () => {
  const { producer, cluster, runUntil } = pasted(REDPANDA, SERVICES.Redpanda, { transactionalId: 'billing' })
  cluster.onNext('EndTxn', { error: 'UNKNOWN_SERVER_ERROR' })
  const committed = await runUntil(producer.transaction((tx) => tx.write(RECORD))).then(
    () => true,
    () => false,
  )
  assert.is(cluster.requestCount('AddPartitionsToTxn'), 1, 'transactions v1')
  assert.equal(cluster.values('orders'), committed ? ['paid'] : [])
})

test('Redpanda: topic ids may appear while the producer runs', async () => {
  const profile = { ...SERVICES.Redpanda, versions: {} }
  const { producer, cluster, runUntil, advance } = pasted(REDPANDA, profile, { metadataMaxAgeMs: 1000 })
  const hideIds = (body: { topics: { id?: unknown }[] }) => {
    for (const topic of body.topics) topic.id = undefined
  }
  const upgrade = cluster.onRequest(({ api }) => (api === 'Metadata' ? { editReply: hideIds } : undefined))
  await runUntil(producer.send(RECORD))
  upgrade()
  await advance(5000)
  await runUntil(producer.send(RECORD))
  await runUntil(producer.send(RECORD))
  assert.is(cluster.requests('Produce')[0].version, 12)
  assert.ok(cluster.requestCount('Metadata') > 2)
  // A topic that is taken for a new one would start its sequences again.
  const SEQUENCE_AT = 53
  const sequences = cluster.batches('orders').map(({ bytes }) => bytes.readInt32BE(SEQUENCE_AT))
  assert.equal([sequences, producer.stats().retries], [[0, 1, 2], 0])
})

test("Redpanda: a batch's maximum timestamp is that of its latest record, wherever that stands", async () => {
  const { producer, cluster, runUntil, clock } = pasted(REDPANDA, SERVICES.Redpanda)
  const nowMs = clock.wallClockMs()
  for (const agoMs of [20, 10, 30]) producer.write({ ...RECORD, timestamp: nowMs - agoMs })
  await runUntil(producer.flush())
  const MAX_TIMESTAMP_AT = 35
  assert.is(cluster.batches('orders')[0].bytes.readBigInt64BE(MAX_TIMESTAMP_AT), BigInt(nowMs - 10))
})

test('WarpStream: the client id arrives unaltered', async () => {
  const { producer, cluster, runUntil } = pasted(WARPSTREAM, SERVICES.WarpStream)
  await runUntil(producer.send(RECORD))
  const ids = new Set(cluster.requests().map(({ clientId }) => clientId))
  assert.equal([...ids], ['billing,warpstream_az=us-east-1a,ws_host_override=agent.internal'])
})

test('WarpStream: at 400 ms a request, five full requests are open at once', async () => {
  const { producer, cluster, runUntil, clock } = pasted(WARPSTREAM, SERVICES.WarpStream, { batchBytes: 990_000 })
  await runUntil(producer.send(RECORD))
  cluster.setLatency(400)
  const [startMs, value] = [clock.nowMs(), Buffer.alloc(9800)]
  for (let index = 0; index < 1500; index++) producer.write({ topic: 'orders', value })
  await runUntil(producer.flush())
  assert.is(Math.round((clock.nowMs() - startMs) / 400), 3, '15 requests take three round trips')
})

test("Google: a file that names Google's login class says what to pass in its place", () => {
  const text = `security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER
sasl.login.callback.handler.class=com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler`
  assert.throws(() => optionsFromProperties(text), /Pass \{ sasl } as the second argument/)
})

test.run()
