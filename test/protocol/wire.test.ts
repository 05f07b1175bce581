import { deepStrictEqual } from 'node:assert'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Api, Throttled } from '../../protocol/api/api.ts'
import { TOPIC_CONFIG_SOURCE } from '../../protocol/api/describe-configs.ts'
import { errorName } from '../../protocol/error-codes.ts'
import { decodeResponse, ProtocolError } from '../../protocol/frame.ts'
import { readStoredHeaders } from '../../protocol/record-batch.ts'
import { APIS, versionsOf } from './apis.ts'
import { CAPTURED } from './captured.ts'

function replies<Response extends Throttled>(api: Api<never, Response>, about = 'success') {
  const captured = CAPTURED.filter((reply) => reply.api === api.name && reply.about === about)
  assert.ok(captured.length > 0, `${api.name}: ${about}`)
  return captured.map((reply) => ({ ...reply, ...decodeResponse(api, reply.version, Buffer.from(reply.hex, 'hex')) }))
}

test('a real reply of every version of every API is on record', () => {
  for (const api of Object.values(APIS)) {
    const versions = new Set(replies(api).map(({ version }) => version))
    assert.equal(
      versionsOf(api).filter((version) => !versions.has(version)),
      [],
      api.name,
    )
  }
})

test('a real reply is read to its last byte, so none decodes when cut short', () => {
  for (const { api, version, hex } of CAPTURED.filter(({ about }) => about !== 'version too new')) {
    const frame = Buffer.from(hex, 'hex')
    for (const length of [0, 3, 5, frame.length >> 1, frame.length - 1]) {
      assert.throws(
        () => decodeResponse(APIS[api], version, frame.subarray(0, length)),
        (error: Error) => error instanceof ProtocolError && error.message.includes(`${api} v${version}`),
      )
    }
  }
})

test('nothing decoded changes when the socket buffer is reused', () => {
  for (const { api, version, hex } of CAPTURED) {
    const frame = new Uint8Array(Buffer.from(hex, 'hex'))
    const response = decodeResponse(APIS[api], version, frame)
    frame.fill(0)
    deepStrictEqual(response, decodeResponse(APIS[api], version, Buffer.from(hex, 'hex')))
  }
})

test('ApiVersions gives the ranges of each release, and transactions v2 only on Kafka 4', () => {
  const newestProduce = { '1.0.2': 5, '2.8.2': 9, '3.9.1': 11, '4.4.0': 13 }
  for (const { release, version, versions, finalizedFeatures, finalizedFeaturesEpoch } of replies(APIS.ApiVersions)) {
    assert.is(versions.get(0)?.maxVersion, newestProduce[release])
    const hasV2 = release === '4.4.0' && version >= 3
    assert.is(finalizedFeatures.get('transaction.version'), hasV2 ? 2 : undefined)
    if (hasV2) assert.ok(finalizedFeaturesEpoch > 0n)
  }
})

test('a broker that lacks the ApiVersions version is understood, with its range or without', () => {
  for (const { release, errorCode, versions } of replies(APIS.ApiVersions, 'version too new')) {
    assert.is(errorName(errorCode), 'UNSUPPORTED_VERSION')
    assert.is(versions.get(18)?.maxVersion, { '2.8.2': 3, '3.9.1': 4 }[release])
  }
})

test('a refusal of ApiVersions in another layout still gives its code', () => {
  const response = decodeResponse(
    APIS.ApiVersions,
    4,
    Buffer.from('00000001' + '0023' + '01' + '00000000' + '00', 'hex'),
  )
  assert.equal([response.errorCode, response.versions.size], [35, 0])
})

test("Metadata gives each topic's leader, id and error", () => {
  for (const { version, brokers, topics } of replies(APIS.Metadata)) {
    const [missing, orders] = topics.toSorted((a, b) => a.name.localeCompare(b.name))
    assert.equal([errorName(missing.errorCode), missing.topicId], ['UNKNOWN_TOPIC_OR_PARTITION', null])
    assert.is(brokers.find(({ nodeId }) => nodeId === orders.partitions[0].leaderId)?.host, '127.0.0.1')
    assert.is(orders.topicId?.length, version >= 10 ? 32 : undefined)
  }
})

test('Produce gives the offsets of records stored one after another', () => {
  for (const { version, topics } of replies(APIS.Produce)) {
    const [{ errorCode, baseOffset, logAppendTimeMs }] = topics[0].partitions
    assert.equal([errorCode, baseOffset, logAppendTimeMs], [0, BigInt(version - 3), -1])
    assert.is(topics[0].name, version >= 13 ? null : 'orders')
  }
})

test('Produce names the record that a compacted topic refused', () => {
  for (const { topics } of replies(APIS.Produce, 'second record has no key')) {
    const [{ errorCode, recordErrors }] = topics[0].partitions
    assert.equal([errorName(errorCode), recordErrors.map(({ index }) => index)], ['INVALID_RECORD', [1]])
    assert.match(recordErrors[0].message, 'without key')
  }
})

test("Produce to a follower gives the leader and the leader's address", () => {
  for (const { topics, nodeEndpoints } of replies(APIS.Produce, 'sent to a follower')) {
    const [{ errorCode, currentLeader }] = topics[0].partitions
    assert.is(errorName(errorCode), 'NOT_LEADER_OR_FOLLOWER')
    assert.equal([nodeEndpoints[0].nodeId, nodeEndpoints[0].host], [currentLeader?.leaderId, '127.0.0.1'])
  }
})

test('Fetch gives the headers of whole batches, and ListOffsets the same high watermark', () => {
  for (const { release, topics } of replies(APIS.Fetch)) {
    const [{ errorCode, records, highWatermark }] = topics[0].partitions
    const headers = readStoredHeaders(records).map((header) => [header.baseOffset, header.endOffset, header.count])
    assert.equal([errorCode, ...headers], [0, [0n, 1n, 1], [1n, 2n, 1]])
    for (const listed of replies(APIS.ListOffsets).filter((reply) => reply.release === release)) {
      assert.equal(listed.topics[0].partitions, [{ partition: 0, errorCode: 0, offset: highWatermark }])
    }
  }
})

test('CreateTopics tells a new topic from one that exists, and from v5 gives its shape', () => {
  for (const { version, topics } of replies(APIS.CreateTopics)) {
    const [created, orders] = topics.toSorted((a, b) => a.name.localeCompare(b.name))
    assert.equal([created.errorCode, created.partitions], [0, version >= 5 ? 2 : -1])
    assert.is(errorName(orders.errorCode), 'TOPIC_ALREADY_EXISTS')
  }
})

test("DescribeConfigs tells a topic's own settings from inherited ones", () => {
  for (const { resources } of replies(APIS.DescribeConfigs)) {
    const seen = resources[0].configs.map(({ name, value, source }) => [name, value, source === TOPIC_CONFIG_SOURCE])
    assert.equal(seen.toSorted(), [
      ['cleanup.policy', 'compact', true],
      ['compression.type', 'producer', false],
    ])
  }
})

test('each step of a transaction succeeded, and only EndTxn v5 gives a new identity', () => {
  for (const api of [APIS.FindCoordinator, APIS.InitProducerId, APIS.AddOffsetsToTxn, APIS.EndTxn]) {
    for (const { errorCode } of replies<Throttled & { errorCode: number }>(api)) assert.is(errorCode, 0)
  }
  for (const { topics } of [...replies(APIS.AddPartitionsToTxn), ...replies(APIS.TxnOffsetCommit)]) {
    assert.equal(topics, [{ name: 'orders', partitions: [{ partition: 0, errorCode: 0 }] }])
  }
  for (const { version, identity } of replies(APIS.EndTxn)) assert.is(identity !== null, version === 5)
})

test('SASL replies give the mechanisms offered, the reason for a refusal and the life of the session', () => {
  for (const { mechanisms } of replies(APIS.SaslHandshake, 'mechanism not offered')) {
    assert.equal(mechanisms.toSorted(), ['OAUTHBEARER', 'PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'])
  }
  for (const { errorMessage } of replies(APIS.SaslAuthenticate, 'wrong password')) assert.match(errorMessage, 'Invalid')
  for (const { version, authBytes, sessionLifetimeMs } of replies(APIS.SaslAuthenticate)) {
    assert.is(sessionLifetimeMs, version >= 1 && authBytes.toString().startsWith('v=') ? 3000 : 0)
  }
})

test('tags from the future are skipped, in the header and in the body', () => {
  const header = '00000001' + '01' + '05' + '02' + 'abcd'
  const body = '00000009' + '0033' + '02' + '07' + '00' + 'ac02' + '03' + 'ffffff'
  const response = decodeResponse(APIS.AddOffsetsToTxn, 3, Buffer.from(header + body, 'hex'))
  assert.equal(response, { throttleTimeMs: 9, errorCode: 51 })
})

test('a known tag cannot read beyond its own size', () => {
  const upToTags = '00000001' + '0000' + '01' + '00000000'
  const epochOfSize = (size: string) => Buffer.from(`${upToTags}0101${size}0000000000000007`, 'hex')
  assert.is(decodeResponse(APIS.ApiVersions, 3, epochOfSize('08')).finalizedFeaturesEpoch, 7n)
  assert.throws(() => decodeResponse(APIS.ApiVersions, 3, epochOfSize('04')), /8 bytes does not fit in the 4/)
})

test.run()
