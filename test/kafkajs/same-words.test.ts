// kafkajs itself is the judge of which settings work, and of how a message begins.
import * as assert from 'uvu/assert'
import { type ClusterOptions, startCluster } from '../../lib/testing/index.ts'
import { atCleanUp, cleanUp, newCertificates } from '../security/support.ts'
import { needs } from '../support/kafka/index.ts'
import { connected, kafkajs, millrace, rejection } from './support.ts'

const test = needs('openssl')
const config = { createPartitioner: kafkajs.Partitioners.DefaultPartitioner }
test.after.each(cleanUp)

async function open(options: ClusterOptions) {
  const cluster = await startCluster(options)
  atCleanUp(() => cluster.close())
  return cluster
}

test('settings that come as text or blanks work as in kafkajs', async () => {
  const { ca, brokerCert, brokerKey } = await newCertificates()
  const cluster = await open({ tls: { cert: brokerCert, key: brokerKey }, topics: { t: 1 } })
  const cases = [
    [
      { ssl: { ca }, retry: { retries: '2' } },
      { acks: '-1', compression: '1' },
    ],
    [{ ssl: { ca, key: '', cert: '', passphrase: '' }, retry: { maxRetryTime: '' } }],
    [{ ssl: { ca: [ca], key: null, cert: null, passphrase: null } }],
    [{ ssl: { ca: [ca], cert: ca, key: '' } }],
  ]
  for (const library of [kafkajs, millrace]) {
    for (const [client, call] of cases) {
      const producer = await connected(library, { brokers: cluster.brokers, ...client } as never, config)
      await producer.send({ topic: 't', messages: [{ value: 'v'.repeat(200) }], ...call } as never)
    }
    const trustsNobody = connected(
      library,
      { brokers: cluster.brokers, ssl: 'true' as never, retry: { retries: 0 } },
      config,
    )
    assert.match((await rejection(trustsNobody)).message, /^Connection error: .*certificate/)
  }
  const codecs = ['gzip', 'none', 'none', 'none']
  assert.equal(
    cluster.batches('t').map(({ codec }) => codec),
    [...codecs, ...codecs],
  )
})

test("failed logins, and invalid topics and messages, begin with kafkajs's words", async () => {
  const users = { app: 'secret' }
  const cluster = await open({
    sasl: { users },
    topics: { t: { maxMessageBytes: 500 }, secret: 1 },
  })
  cluster.deny('topic', 'secret')
  const good = { mechanism: 'plain', username: 'app', password: 'secret' }
  const messages = [{ value: 'v' }]
  const cases = [
    ...['plain', 'scram-sha-256', 'scram-sha-512'].flatMap((mechanism) =>
      ['wrong', undefined].map((password) => [{ ...good, mechanism, password }]),
    ),
    ...['missing', 'no spaces', 'secret'].map((topic) => [good, { topic, messages }]),
    [good, { topic: 't', messages: [{ value: 'v'.repeat(900) }] }],
    [good, { topic: 't', messages: [{}] }],
  ]
  for (const [sasl, call] of cases) {
    const [theirs, ours] = await Promise.all(
      [kafkajs, millrace].map((library) => {
        const client = { brokers: cluster.brokers, sasl, retry: { retries: 1, initialRetryTime: 1 } } as never
        const producer = connected(library, client, { ...config, allowAutoTopicCreation: false })
        return rejection(producer.then((each) => each.send(call as never)))
      }),
    )
    const [opening] = theirs.message.split(':')
    assert.is(ours.message.slice(0, opening.length), opening)
    assert.is(ours.constructor, theirs.constructor)
  }
})

test('a blank acks or partition is not taken for 0', async () => {
  const cluster = await open({ topics: { t: 2 } })
  const producer = await connected(millrace, { brokers: cluster.brokers })
  assert.is((await producer.send({ topic: 't', messages: [{ value: 'v' }], acks: '' as never })).length, 1)
  const error = await rejection(producer.send({ topic: 't', messages: [{ value: 'v', partition: '' as never }] }))
  assert.match(error.message, 'blank partition')
})

test('REQUEST_QUEUE_SIZE counts the batches that are left for a broker, down to none', async () => {
  const cluster = await open({ topics: { t: 1 } })
  const producer = await connected(millrace, { brokers: cluster.brokers }, { millrace: { batchBytes: 1000 } })
  const sizes: number[] = []
  producer.on(producer.events.REQUEST_QUEUE_SIZE, ({ payload }) => sizes.push(payload.queueSize))
  await producer.send({ topic: 't', messages: Array(3).fill({ value: 'v'.repeat(800) }) })
  assert.equal(sizes, [2, 1, 0])
})

test.run()
