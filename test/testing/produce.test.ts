import zlib from 'node:zlib'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { compressInPlace } from '../../protocol/codecs/index.ts'
import { loadSnappyjs } from '../../protocol/kernels/packages.cjs'
import { EPOCH_MS } from '../support/virtual-clock.ts'
import { type BatchOptions, batchOf, connect, nameOf, numbered, produceBody, RawClient } from './raw-client.ts'

const DAY_MS = 86_400_000
const LONG = 'paid '.repeat(100)

function lz4(records: Buffer): Buffer {
  return records.subarray(0, compressInPlace('lz4', undefined, records, 0, records.length))
}

test('a repeat of one of the last five batches gets its first offset, and an older one is out of order', () => {
  const { client, cluster } = connect()
  for (let sequence = 0; sequence < 6; sequence++) client.produce(numbered(sequence))

  const repeat = client.produce(numbered(1))

  assert.equal([repeat.error, repeat.baseOffset, repeat.logAppendTimeMs], ['NONE', 1n, BigInt(EPOCH_MS)])
  assert.is(client.produce(numbered(0)).error, 'OUT_OF_ORDER_SEQUENCE_NUMBER')
  assert.is(cluster.records('orders').length, 6)
})

test('sequences wrap at 2^31, and a gap is refused', () => {
  const { client } = connect()
  client.produce(batchOf(['a', 'b', 'c'], { producerId: 1n, sequence: 2 ** 31 - 2 }))

  assert.is(client.produce(numbered(2)).error, 'OUT_OF_ORDER_SEQUENCE_NUMBER')
  assert.is(client.produce(numbered(1)).error, 'NONE')
})

test('a higher epoch starts at sequence 0 and shuts the lower one out', () => {
  const { client } = connect()
  client.produce(numbered(0))

  assert.is(client.produce(numbered(1, { producerEpoch: 1 })).error, 'OUT_OF_ORDER_SEQUENCE_NUMBER')
  assert.is(client.produce(numbered(0, { producerEpoch: 1 })).baseOffset, 1n)
  assert.is(client.produce(numbered(0)).error, 'INVALID_PRODUCER_EPOCH')
})

test('an unknown producer may start anywhere, except on Kafka 1.0', () => {
  assert.is(connect({ profile: '2.8' }).client.produce(numbered(9)).error, 'NONE')
  assert.is(connect({ profile: '1.0' }).client.produce(numbered(9)).error, 'UNKNOWN_PRODUCER_ID')
})

test('a restarted broker knows only the last batch', () => {
  const { client, cluster } = connect()
  for (const sequence of [0, 1, 2]) client.produce(numbered(sequence))
  cluster.stopBroker(1)
  cluster.startBroker(1)
  const again = new RawClient(cluster)

  assert.is(client.state, 'reset')
  assert.is(again.produce(numbered(1)).error, 'OUT_OF_ORDER_SEQUENCE_NUMBER')
  assert.is(again.produce(numbered(2)).baseOffset, 2n)
})

test('a producer whose timestamps are over a day old is forgotten at the next sweep', async () => {
  const { client, advance } = connect()
  const old = numbered(0, { timestamp: EPOCH_MS - DAY_MS })
  const fresh = numbered(0, { producerId: 2n })
  client.produce(old)
  client.produce(fresh)
  await advance(599_000)
  assert.is(client.produce(old).baseOffset, 0n)

  await advance(2000)

  assert.is(client.produce(old).baseOffset, 2n)
  assert.is(client.produce(fresh).baseOffset, 1n)
})

test('a log that rolls back forgets the sequences that it lost', () => {
  const { client, cluster } = connect()
  for (const sequence of [0, 1, 2]) client.produce(numbered(sequence))

  cluster.rollBack('orders', 0, 2)

  assert.is(client.produce(numbered(3)).error, 'OUT_OF_ORDER_SEQUENCE_NUMBER')
  assert.is(client.produce(numbered(1)).baseOffset, 1n)
})

test('a producer that was forgotten has its repeat stored twice', () => {
  const { client, cluster } = connect()
  client.produce(numbered(0))
  cluster.forgetProducers('orders')
  client.produce(numbered(0))

  assert.equal(cluster.values('orders'), ['0', '0'])
})

test('whatever the order and repeats, the log holds an unbroken run of sequences', () => {
  const property = fc.property(fc.array(fc.nat(8), { maxLength: 60, size: 'max' }), (sequences) => {
    const { client, cluster } = connect()
    let next = 0
    for (const sequence of [0, ...sequences]) {
      const { error, baseOffset } = client.produce(numbered(sequence))
      if (sequence === next) next++
      assert.is(error, sequence < next && sequence >= next - 5 ? 'NONE' : 'OUT_OF_ORDER_SEQUENCE_NUMBER')
      if (error === 'NONE') assert.is(baseOffset, BigInt(sequence))
    }
    assert.equal(
      cluster.values('orders'),
      Array.from({ length: next }, (_, index) => String(index)),
    )
  })
  fc.assert(property, { seed: 1, numRuns: 50 })
})

const REFUSED: [string, BatchOptions, string][] = [
  ['a base offset other than 0', { edit: (batch) => batch.writeBigInt64BE(1n) }, 'INVALID_RECORD'],
  ['magic 1', { edit: (batch) => batch.writeInt8(1, 16) }, 'INVALID_RECORD'],
  ['the control bit', { edit: (batch) => batch.writeInt16BE(0x20, 21) }, 'INVALID_RECORD'],
  ['a wrong last offset delta', { edit: (batch) => batch.writeInt32BE(5, 23) }, 'INVALID_RECORD'],
  ['a wrong record size', { edit: (batch) => batch.writeUInt8(batch[61] + 2, 61) }, 'INVALID_RECORD'],
  ['a producer id and no sequence', { producerId: 1n, sequence: -1 }, 'INVALID_RECORD'],
  ['a timestamp two hours ahead', { timestamp: EPOCH_MS + 7_200_000 }, 'INVALID_TIMESTAMP'],
  ['zlib in place of gzip', { codec: [1, (records) => zlib.deflateSync(records)] }, 'UNKNOWN_SERVER_ERROR'],
  ['linked LZ4 blocks', { codec: [3, (records) => lz4(records).fill(0x40, 4, 5)] }, 'UNKNOWN_SERVER_ERROR'],
  ['a wrong LZ4 header checksum', { codec: [3, (records) => lz4(records).fill(0, 6, 7)] }, 'UNKNOWN_SERVER_ERROR'],
  ['no LZ4 end mark', { codec: [3, (records) => lz4(records).subarray(0, -4)] }, 'UNKNOWN_SERVER_ERROR'],
  ['zstd below Produce v7', { codec: [4, (records) => records] }, 'UNSUPPORTED_COMPRESSION_TYPE'],
]
for (const [fault, options, error] of REFUSED) {
  test(`a batch with ${fault} is refused`, () => {
    const { client, cluster } = connect()

    assert.is(client.produce(batchOf([LONG], options)).error, error)
    assert.equal(cluster.values('orders'), [])
  })
}

const CODECS: Record<string, BatchOptions['codec']> = {
  gzip: [1, (records) => zlib.gzipSync(records)],
  snappy: [2, (records) => loadSnappyjs().compress(records)],
  lz4: [3, lz4],
  ...('zstdCompressSync' in zlib && { zstd: [4, (records: Buffer) => zlib.zstdCompressSync(records)] }),
}
for (const [name, codec] of Object.entries(CODECS)) {
  test(`a ${name} batch is measured as compressed, stored as sent and read back`, () => {
    const { client, cluster } = connect({ topics: { orders: { maxMessageBytes: 200 } } })
    const batch = batchOf([LONG, 'end'], { codec })

    assert.is(client.produce(batch, 7).error, 'NONE')
    assert.is(client.produce(batchOf([LONG])).error, 'MESSAGE_TOO_LARGE')
    assert.equal(cluster.values('orders'), [LONG, 'end'])
    assert.is(cluster.batches('orders')[0].codec, name)
    assert.equal(cluster.batches('orders')[0].bytes.subarray(16), batch.subarray(16))
  })
}

test('a flipped bit fails the checksum, and two batches in one entry are invalid', () => {
  const { client } = connect()

  assert.is(client.produce(batchOf(['a']).fill(1, 40, 41)).error, 'CORRUPT_MESSAGE')
  assert.is(client.produce(Buffer.concat([batchOf(['a']), batchOf(['b'])])).error, 'INVALID_RECORD')
})

test('a compacted topic names the records that lack a key, and Kafka 1.0 calls them corrupt', () => {
  const topics = { orders: { compacted: true } }
  const batch = batchOf(['a', 'b', 'c'], { keys: ['k', null, ''] })

  const { error, recordErrors } = connect({ topics }).client.produce(batch, 8)

  assert.equal([error, recordErrors.map(({ index }) => index)], ['INVALID_RECORD', [1]])
  assert.is(connect({ topics, profile: '1.0' }).client.produce(batch).error, 'CORRUPT_MESSAGE')
})

test('a LogAppendTime topic stamps the batch', async () => {
  const { client, cluster, advance } = connect({ topics: { orders: { timestampType: 'LogAppendTime' } } })
  await advance(50)

  assert.is(client.produce(batchOf(['a'], { timestamp: 5 })).logAppendTimeMs, BigInt(EPOCH_MS + 50))
  assert.is(cluster.records('orders')[0].timestamp, EPOCH_MS + 50)
})

test('too few replicas refuse acks=all and allow acks=1', () => {
  const { client, cluster } = connect({ brokers: 2, topics: { orders: { minInSyncReplicas: 2 } } })
  cluster.stopBroker(2)

  assert.is(client.produce(batchOf(['all'])).error, 'NOT_ENOUGH_REPLICAS')
  client.send('Produce', 5, produceBody(batchOf(['one']), { acks: 1 }))
  assert.equal(cluster.values('orders'), ['one'])
})

test('acks=0 is never answered, and its failure closes the connection', () => {
  const { client, cluster } = connect()
  client.send('Produce', 5, produceBody(batchOf(['a']), { acks: 0 }))
  assert.equal([client.state, cluster.values('orders')], ['open', ['a']])

  cluster.moveLeader('orders', 0, -1)
  client.send('Produce', 5, produceBody(batchOf(['b']), { acks: 0 }))

  assert.equal([client.state, client.replies], ['closed', []])
})

test('Produce v13 goes by topic id, which a recreated topic does not keep', () => {
  const { client, cluster } = connect()
  const [{ id }] = client.ask('Metadata', 13, { topics: [{ name: 'orders' }] }).topics
  const body = { acks: -1, topics: [{ id, partitions: [{ records: batchOf(['a']) }] }] }
  const produce = () => nameOf(client.ask('Produce', 13, body).topics[0].partitions[0].errorCode)
  assert.is(produce(), 'NONE')

  cluster.deleteTopic('orders')
  cluster.createTopic('orders')

  assert.is(produce(), 'UNKNOWN_TOPIC_ID')
})

test('offsets stay exact above 2^53', () => {
  const { client, cluster } = connect()
  cluster.setStartOffset('orders', 0, 2n ** 53n + 1n)
  client.produce(batchOf(['a', 'b']))

  assert.equal(
    cluster.records('orders').map(({ offset }) => offset),
    [2n ** 53n + 1n, 2n ** 53n + 2n],
  )
})

test('retention drops the oldest batches', () => {
  const { client, cluster } = connect({ retentionBytes: 2 * numbered(0).length })
  for (const sequence of [0, 1, 2]) client.produce(numbered(sequence))

  assert.is(client.produce(numbered(3)).logStartOffset, 2n)
  assert.equal(cluster.values('orders'), ['2', '3'])
})

const BROKEN = {
  crc: [batchOf(['a']).fill(1, 17, 18)],
  sequence: [numbered(0), numbered(5)],
  duplicate: [numbered(0), numbered(0)],
  epoch: [numbered(0, { producerEpoch: 1 }), numbered(1)],
  size: [batchOf([LONG, LONG])],
  timestamp: [batchOf(['a'], { timestamp: EPOCH_MS + DAY_MS })],
  'record-count': [batchOf(['a'], { edit: (batch) => batch.writeInt32BE(5, 23) })],
}
for (const [breakRule, batches] of Object.entries(BROKEN) as [keyof typeof BROKEN, Buffer[]][]) {
  test(`breaking the ${breakRule} rule stores a batch that Kafka would not`, () => {
    const [kept, broken] = [undefined, breakRule].map((rule) => {
      const { client, cluster } = connect({ breakRule: rule, topicDefaults: { maxMessageBytes: 1000 } })
      for (const batch of batches) client.produce(batch)
      return cluster.batches('orders').length
    })

    assert.equal([kept, broken], [batches.length - 1, batches.length])
  })
}

test.run()
