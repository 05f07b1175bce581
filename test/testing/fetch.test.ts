import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { readBatch } from '../../lib/testing/wire/batch.ts'
import { connect, nameOf, numbered, type RawClient } from './raw-client.ts'

const BATCH_BYTES = numbered(0).length

function filled(): ReturnType<typeof connect> {
  const world = connect()
  for (const sequence of [0, 1, 2]) world.client.produce(numbered(sequence, { producerId: 7n, producerEpoch: 3 }))
  return world
}

function fetch(client: RawClient, asked: { offset?: bigint; maxBytes?: number; leaderEpoch?: number }) {
  const topics = [{ name: 'orders', partitions: [{ offset: 0n, maxBytes: 1e6, ...asked }] }]
  return client.ask('Fetch', 12, { maxBytes: 1e6, topics }).topics[0].partitions[0]
}

test('a fetched batch has the id, epoch and sequence that its producer gave it', () => {
  const { producerId, epoch, sequence } = readBatch(fetch(filled().client, { offset: 2n }).records)

  assert.equal([producerId, epoch, sequence], [7n, 3, 2])
})

test('a fetch is cut at its limit, even within a batch, but its first batch is whole', () => {
  const { client } = filled()

  const sizes = [1, BATCH_BYTES + 10, 1e6].map((maxBytes) => fetch(client, { maxBytes }).records.length)

  assert.equal(sizes, [BATCH_BYTES, BATCH_BYTES + 10, 3 * BATCH_BYTES])
})

test('a fetch that names another leader epoch is refused', () => {
  const { client, cluster } = filled()
  cluster.moveLeader('orders', 0, 1)

  const answers = [-1, 0, 1, 2].map((leaderEpoch) => nameOf(fetch(client, { leaderEpoch }).errorCode))

  assert.equal(answers, ['NONE', 'FENCED_LEADER_EPOCH', 'NONE', 'UNKNOWN_LEADER_EPOCH'])
})

test('ListOffsets gives the leader epoch of the offset that it finds', () => {
  const { client, cluster } = filled()
  cluster.moveLeader('orders', 0, 1)

  const found = [-2n, -1n].map((timestamp) => {
    const topics = [{ name: 'orders', partitions: [{ timestamp }] }]
    const { offset, leaderEpoch } = client.ask('ListOffsets', 4, { topics }).topics[0].partitions[0]
    return `${offset} under ${leaderEpoch}`
  })

  assert.equal(found, ['0 under 0', '3 under 1'])
})

test.run()
