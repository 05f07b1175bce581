import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { produceFixedBytes, producePartitionBytes, produceTopicBytes } from '../../protocol/api/produce.ts'
import * as codes from '../../protocol/error-codes.ts'
import { errorName, invalidatesMetadata, isRetriable } from '../../protocol/error-codes.ts'
import { encodeRequest } from '../../protocol/frame.ts'
import { chooseVersion } from '../../protocol/versions.ts'
import { APIS, versionsOf } from './apis.ts'

const TOPIC_ID = '0123456789abcdef0123456789abcdef'
const BYTES = Buffer.alloc(2_100_000)

function produce(version: number, batches: Uint8Array[], topicId: string | null = TOPIC_ID): Uint8Array[] {
  const topics = [
    { name: 'orders', topicId, partitions: batches.map((records, partition) => ({ partition, records })) },
  ]
  return encodeRequest(APIS.Produce, version, 1, 'client', { transactionalId: null, acks: -1, timeoutMs: 1, topics })
}

test('the predicted size of a Produce request is its size on the wire, as counts and lengths widen', () => {
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('a'.repeat(126), 'a'.repeat(127), 'é'.repeat(64)),
  )
  const batchBytes = fc.constantFrom(61, 126, 127, 2047, 2048, 16382, 16383, 2097150, 2097151)
  const shape = fc.oneof(
    fc.tuple(fc.nat(3), fc.nat(3)),
    fc.tuple(fc.integer({ min: 125, max: 129 }), fc.constant(1)),
    fc.tuple(fc.constant(2), fc.integer({ min: 125, max: 129 })),
  )
  const inputs = fc.record({
    version: fc.constantFrom(...versionsOf(APIS.Produce)),
    clientId: fc.option(text),
    transactionalId: fc.option(text),
    name: text,
    sizes: fc.array(batchBytes, { minLength: 1 }),
    shape,
  })
  const property = fc.property(inputs, ({ version, clientId, transactionalId, name, sizes, shape }) => {
    let predicted = produceFixedBytes(version, clientId, transactionalId)
    const topics = Array.from({ length: shape[0] }, (_, topicsBefore) => {
      predicted += produceTopicBytes(version, name, topicsBefore)
      const partitions = Array.from({ length: shape[1] }, (_, partition) => {
        const records = BYTES.subarray(0, sizes[(topicsBefore + partition) % sizes.length])
        predicted += producePartitionBytes(version, records.length, partition)
        return { partition, records }
      })
      return { name, topicId: TOPIC_ID, partitions }
    })

    const chunks = encodeRequest(APIS.Produce, version, 1, clientId, {
      transactionalId,
      acks: -1,
      timeoutMs: 1,
      topics,
    })

    assert.is(
      chunks.reduce((sum, chunk) => sum + chunk.length, 0),
      predicted,
    )
    assert.is(Buffer.from(chunks[0]).readInt32BE(), predicted - 4)
  })
  fc.assert(property, { seed: 1, numRuns: 600 })
})

test('a request of small batches is one chunk', () => {
  assert.is(produce(13, Array(50).fill(BYTES.subarray(0, 2047))).length, 1)
})

test('a large batch is passed on by reference, between chunks that are not empty', () => {
  const batch = BYTES.subarray(0, 2048)
  for (const version of [3, 13]) {
    const chunks = produce(version, [batch, batch])
    assert.is(chunks[1], batch)
    assert.is(chunks[3], batch)
    assert.ok(chunks.every((chunk) => chunk.length > 0))
  }
})

test('a request is refused if its version would drop something that guards the data', () => {
  const identity = { id: 1n, epoch: 0 }
  const bump = { transactionalId: 't', transactionTimeoutMs: 1, current: identity }
  const commit = { transactionalId: 't', groupId: 'g', identity, generationId: 4, topics: [] }
  assert.throws(() => encodeRequest(APIS.InitProducerId, 2, 1, null, bump), /cannot bump/)
  assert.throws(() => encodeRequest(APIS.TxnOffsetCommit, 2, 1, null, commit), /generation/)
  assert.throws(
    () => encodeRequest(APIS.FindCoordinator, 0, 1, null, { key: 't', keyType: 'transaction' }),
    /only groups/,
  )
  assert.throws(() => produce(13, [], null), /needs the id of topic orders/)
  assert.throws(() => produce(2, []), /no version 2/)
})

test("a string over Kafka's limit is refused, in compact form too", () => {
  const request = (length: number) => ({ topics: ['a'.repeat(length)], allowAutoTopicCreation: true })
  assert.not.throws(() => encodeRequest(APIS.Metadata, 12, 1, null, request(32767)))
  assert.throws(() => encodeRequest(APIS.Metadata, 12, 1, null, request(32768)), /32768 bytes/)
})

test('the version chosen is the highest that both sides and the cap allow', () => {
  const choose = (minVersion: number, maxVersion: number, cap?: number) =>
    chooseVersion(APIS.Produce, new Map([[0, { minVersion, maxVersion }]]), cap)
  assert.equal([choose(0, 7), choose(0, 99), choose(0, 13, 11), choose(0, 7, 11)], [7, 13, 11, 7])
  assert.equal([choose(0, 2), choose(14, 15), choose(12, 13, 11)], [null, null, null])
  assert.is(chooseVersion(APIS.Produce, new Map()), null)
})

test('every error constant has its own name, and a code from the future has a name and is not retried', () => {
  for (const [name, code] of Object.entries(codes)) if (typeof code === 'number') assert.is(errorName(code), name)
  assert.equal([errorName(999), errorName(-2), isRetriable(999)], ['ERROR_999', 'ERROR_-2', false])
})

test('a lost leader is retriable and stales metadata, a short ISR only the first, a refused record neither', () => {
  const kinds = [codes.NOT_LEADER_OR_FOLLOWER, codes.NOT_ENOUGH_REPLICAS, codes.INVALID_RECORD]
  assert.equal(kinds.map(isRetriable), [true, true, false])
  assert.equal(kinds.map(invalidatesMetadata), [true, false, false])
})

test.run()
