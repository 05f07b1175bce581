// Records real brokers' replies in fixtures/wire/, one file a release, for test/protocol/wire.test.ts.
//
//   npx tsx scripts/capture-wire.ts [4.4 3.9 2.8 1.0]
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import encodeRecord from 'kafkajs/src/protocol/recordBatch/record/v0/index.js'
import batches from 'kafkajs/src/protocol/recordBatch/v0/index.js'
import { createMechanism } from '../lib/sasl/index.ts'
import type { Api, Throttled } from '../protocol/api/api.ts'
import { TOPIC_RESOURCE } from '../protocol/api/describe-configs.ts'
import { LATEST } from '../protocol/api/list-offsets.ts'
import { isRetriable } from '../protocol/error-codes.ts'
import { decodeResponse, encodeRequest, FrameReader } from '../protocol/frame.ts'
import { type BrokerVersions, chooseVersion } from '../protocol/versions.ts'
import { APIS, versionsOf } from '../test/protocol/apis.ts'
import type { CapturedReply } from '../test/protocol/captured.ts'
import { type KafkaCluster, kafkaAtLeast, SECURE, startKafka, until } from '../test/support/kafka/index.ts'
import { KAFKA_VERSIONS, parseKafkaVersion } from '../test/support/kafka/versions.ts'

const SOFTWARE = { softwareName: 'millrace', softwareVersion: '0' }
const REPLY_TIMEOUT_MS = 30_000

/** One connection, one request at a time. Replies that a coordinator is not ready yet are retried, not kept. */
function open(address: string, replies: CapturedReply[]) {
  const [host, port] = address.split(':')
  const socket = connect({ host, port: Number(port) }).unref()
  const onFrame = (frame: Buffer) => socket.emit('frame', Buffer.from(frame))
  const frames = new FrameReader({ maxFrameBytes: 1 << 20, expects: () => true, onFrame })
  socket.on('data', (chunk) => frames.feed(chunk)).on('error', () => {})

  return async function ask<Q, R extends Throttled>(about: string, api: Api<Q, R>, version: number, request: Q) {
    const frame = await until(`${api.name} v${version}`, async () => {
      socket.ref().write(Buffer.concat(encodeRequest(api, version, 1, 'capture', request)))
      const [reply] = await once(socket, 'frame', { signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) })
      socket.unref()
      const response: Record<string, never> = decodeResponse(api, version, reply)
      const code = response.errorCode ?? response.topics?.[0].partitions[0]?.errorCode ?? 0
      return about === 'success' && isRetriable(code) ? undefined : reply
    })
    replies.push({ about, api: api.name, version, hex: frame.toString('hex') })
    return decodeResponse(api, version, frame)
  }
}

type Ask = ReturnType<typeof open>

function shared(api: Api<never, Throttled>, offered: BrokerVersions): number[] {
  return versionsOf(api).filter((version) => chooseVersion(api, offered, version) === version)
}

async function captureProduce(cluster: KafkaCluster, replies: CapturedReply[], offered: BrokerVersions) {
  const connections = cluster.brokers.map((address) => open(address, replies))
  const name = await cluster.createTopic({ name: 'orders', configs: { 'cleanup.policy': 'compact' } })
  let topicId: string | null = null
  for (const version of shared(APIS.Metadata, offered)) {
    const request = { topics: [name, 'missing'], allowAutoTopicCreation: false }
    const { topics } = await connections[0]('success', APIS.Metadata, version, request)
    topicId = topics.find((topic) => topic.name === name)?.topicId ?? null
  }
  const [{ leader }] = await cluster.partitions(name)
  async function produce(about: string, ask: Ask, version: number, keys: (string | null)[]) {
    const records = keys.map((key, offsetDelta) => encodeRecord({ key, value: 'paid', offsetDelta }))
    const batch = await batches.RecordBatch({
      records,
      lastOffsetDelta: keys.length - 1,
      producerEpoch: -1,
      firstSequence: -1,
    })
    const topics = [{ name, topicId, partitions: [{ partition: 0, records: batch.buffer }] }]
    await ask(about, APIS.Produce, version, { transactionalId: null, acks: -1, timeoutMs: 20_000, topics })
  }
  for (const version of shared(APIS.Produce, offered)) {
    await produce('success', connections[leader - 1], version, ['a'])
    if (version >= 8) await produce('second record has no key', connections[leader - 1], version, ['a', null])
    if (version >= 10) await produce('sent to a follower', connections[2 - leader], version, ['a'])
  }
  for (const version of shared(APIS.ListOffsets, offered)) {
    const topics = [{ name, partitions: [{ partition: 0, timestamp: LATEST }] }]
    await connections[leader - 1]('success', APIS.ListOffsets, version, { readCommitted: false, topics })
  }
  for (const version of shared(APIS.Fetch, offered)) {
    // The limit cuts the third batch short.
    const topics = [{ name, partitions: [{ partition: 0, offset: 0n, maxBytes: 170 }] }]
    const request = { maxWaitMs: 0, minBytes: 0, maxBytes: 170, readCommitted: false, topics }
    await connections[leader - 1]('success', APIS.Fetch, version, request)
  }
}

async function captureTransactions(ask: Ask, replies: CapturedReply[], offered: BrokerVersions) {
  async function coordinator(key: string, keyType: 'group' | 'transaction'): Promise<Ask> {
    let address = ''
    for (const version of shared(APIS.FindCoordinator, offered).slice(keyType === 'group' ? 0 : 1)) {
      const { host, port } = await ask('success', APIS.FindCoordinator, version, { key, keyType })
      address = `${host}:${port}`
    }
    return open(address, replies)
  }
  const [transactionalId, groupId] = ['billing-1', 'billing']
  const [askGroup, askOwner] = [await coordinator(groupId, 'group'), await coordinator(transactionalId, 'transaction')]
  // One transaction for each version up to 5, with every API as near to that version as it goes.
  for (let cap = 0; cap <= (chooseVersion(APIS.InitProducerId, offered) ?? 0); cap++) {
    const step = <Q, R extends Throttled>(to: Ask, api: Api<Q, R>, request: Q) =>
      to('success', api, chooseVersion(api, offered, cap) ?? 0, request)
    const start = { transactionalId, transactionTimeoutMs: 60_000, current: null }
    const holder = { transactionalId, identity: (await step(askOwner, APIS.InitProducerId, start)).identity }
    await step(askOwner, APIS.AddPartitionsToTxn, { ...holder, topics: [{ name: 'orders', partitions: [0] }] })
    await step(askOwner, APIS.AddOffsetsToTxn, { ...holder, groupId })
    const topics = [{ name: 'orders', partitions: [{ partition: 0, offset: 1n }] }]
    await step(askGroup, APIS.TxnOffsetCommit, { ...holder, groupId, topics })
    if (cap === 0 && chooseVersion(APIS.DescribeTransactions, offered) !== null) {
      await step(askOwner, APIS.DescribeTransactions, { transactionalIds: [transactionalId] })
    }
    await step(askOwner, APIS.EndTxn, { ...holder, commit: true })
  }
  for (const version of shared(APIS.OffsetFetch, offered))
    await askGroup('success', APIS.OffsetFetch, version, { groupId, topics: null })
}

async function captureAdmin(ask: Ask, offered: BrokerVersions) {
  for (const version of shared(APIS.CreateTopics, offered)) {
    const configs = [{ name: 'retention.ms', value: '60000' }]
    const topics = [`created-${version}`, 'orders'].map((name) => ({
      name,
      partitions: 2,
      replicationFactor: 1,
      configs,
    }))
    await ask('success', APIS.CreateTopics, version, { topics, timeoutMs: 20_000, validateOnly: false })
  }
  for (const version of shared(APIS.DescribeConfigs, offered)) {
    const resources = [{ type: TOPIC_RESOURCE, name: 'orders', configNames: ['cleanup.policy', 'compression.type'] }]
    await ask('success', APIS.DescribeConfigs, version, { resources })
  }
}

async function captureLogins(address: string, replies: CapturedReply[]) {
  await open(address, replies)('mechanism not offered', APIS.SaslHandshake, 1, { mechanism: 'GSSAPI' })
  for (const version of versionsOf(APIS.SaslAuthenticate)) {
    const logins = {
      success: { mechanism: 'scram-sha-512', ...SECURE.awkwardUser },
      'wrong password': { mechanism: 'plain', ...SECURE.user, password: 'wrong' },
    }
    for (const [about, options] of Object.entries(logins)) {
      const [ask, mechanism] = [open(address, replies), createMechanism(options)]
      await ask('success', APIS.SaslHandshake, 1, { mechanism: mechanism.name })
      const exchange = async (authBytes: Uint8Array) =>
        (await ask(about, APIS.SaslAuthenticate, version, { authBytes })).authBytes
      await mechanism.authenticate({ host: '127.0.0.1', port: 0, exchange })
    }
  }
}

const asked = process.argv.slice(2).map(parseKafkaVersion)
for (const release of asked.length > 0 ? asked : KAFKA_VERSIONS) {
  // Leader hints need a second broker.
  const secure = kafkaAtLeast('3.9', release)
  const properties = { 'auto.create.topics.enable': false }
  const cluster = await startKafka({ version: release, brokers: secure ? 2 : 1, secure, properties })
  try {
    const replies: CapturedReply[] = []
    const ask = open(cluster.brokers[0], replies)
    const { versions: offered } = await ask('success', APIS.ApiVersions, 0, SOFTWARE)
    for (const version of versionsOf(APIS.ApiVersions).slice(1)) {
      const about = shared(APIS.ApiVersions, offered).includes(version) ? 'success' : 'version too new'
      await ask(about, APIS.ApiVersions, version, SOFTWARE)
    }
    await captureProduce(cluster, replies, offered)
    await captureTransactions(ask, replies, offered)
    await captureAdmin(ask, offered)
    if (secure) await captureLogins(cluster.listener('SASL_PLAINTEXT')[0], replies)
    const lines = [...new Set(replies.map((reply) => JSON.stringify(reply)))]
    writeFileSync(new URL(`../fixtures/wire/${release}.jsonl`, import.meta.url), `${lines.join('\n')}\n`)
    console.log(`Kafka ${release}: ${lines.length} replies`)
  } finally {
    await cluster.stop()
  }
}
