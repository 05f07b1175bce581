import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { WorldOptions } from '../support/virtual-world.ts'
import { batchOf, connect, decodeReply, nameOf, produceBody } from './raw-client.ts'

const transactionalId = 'billing'
const NOBODY = { producerId: -1n, producerEpoch: -1 }
const TIMEOUT_MS = 1000
type Identity = typeof NOBODY

/** A transactional producer's requests, at the versions of one protocol. Each gives the name of its error. */
function session(protocol: 1 | 2, options: WorldOptions) {
  const world = connect(options)
  const { client } = world
  const isNew = options.profile === undefined
  const init = (identity: Identity = NOBODY) => {
    const answer = client.ask('InitProducerId', 4, { ...identity, transactionalId, transactionTimeoutMs: TIMEOUT_MS })
    return { ...answer, error: nameOf(answer.errorCode) }
  }
  const add = (identity: Identity) => {
    const topics = [{ name: 'orders', partitions: [0] }]
    return nameOf(
      client.ask('AddPartitionsToTxn', 3, { ...identity, transactionalId, topics }).topics[0].partitions[0].errorCode,
    )
  }
  const write = (identity: Identity, value: string, sequence = 0) => {
    const version = protocol === 2 ? 12 : options.profile === '2.8' ? 9 : 11
    return client.produce(batchOf([value], { ...identity, sequence, transactional: true }), version, transactionalId)
      .error
  }
  const end = (identity: Identity, commit: boolean) => {
    const answer = client.ask('EndTxn', protocol === 2 && isNew ? 5 : 3, { ...identity, transactionalId, commit })
    return { ...answer, error: nameOf(answer.errorCode) }
  }
  const fetch = (isolationLevel: number) => {
    const topics = [{ name: 'orders', partitions: [{ offset: 0n, maxBytes: 1e6 }] }]
    return client.ask('Fetch', 11, { isolationLevel, maxBytes: 1e6, topics }).topics[0].partitions[0]
  }
  return { ...world, init, add, write, end, fetch, me: init() }
}

test('records appear at the commit, and aborted ones never', () => {
  const { cluster, me, add, write, end, fetch } = session(1, { profile: '3.9' })
  add(me)
  write(me, 'aborted')
  end(me, false)
  add(me)
  write(me, 'committed', 1)
  assert.equal(cluster.values('orders'), [])
  assert.equal([fetch(1).lastStableOffset, fetch(1).aborted], [2n, [{ producerId: me.producerId, firstOffset: 0n }]])

  end(me, true)

  assert.equal(cluster.values('orders'), ['committed'])
  assert.equal(cluster.values('orders', { isolation: 'read_uncommitted' }), ['aborted', 'committed'])
})

test('under v1 a write before AddPartitionsToTxn is refused, but Kafka 2.8 lets it hang', () => {
  const verifying = session(1, {})
  const trusting = session(1, { profile: '2.8' })

  assert.is(verifying.write(verifying.me, 'early'), 'TRANSACTION_ABORTABLE')
  assert.is(trusting.write(trusting.me, 'early'), 'NONE')
  assert.is(trusting.cluster.batches('orders')[0].status, 'open')
})

test('under v1 a repeated EndTxn succeeds, the opposite fails, and a late one ends the next transaction', () => {
  const { cluster, me, add, write, end } = session(1, { profile: '3.9' })
  assert.is(end(me, false).error, 'INVALID_TXN_STATE')
  add(me)
  end(me, true)
  assert.equal([end(me, true).error, end(me, false).error], ['NONE', 'INVALID_TXN_STATE'])
  add(me)
  write(me, 'half')

  end(me, true)

  assert.equal(cluster.values('orders'), ['half'])
})

test('a repeated epoch bump gives the same epoch, and fences late requests', () => {
  const { me, init, add, end } = session(1, { profile: '3.9' })

  assert.equal([init(me).producerEpoch, init(me).producerEpoch], [1, 1])
  assert.equal([add(me), end(me, true).error], ['PRODUCER_FENCED', 'PRODUCER_FENCED'])
})

test('a bump with a transaction open fences its own producer, except at transaction version 2', () => {
  const errors = [{ profile: '3.9' } as const, {}].map((options) => {
    const { me, init, add } = session(1, options)
    add(me)
    return [init(me).error, init(me).error]
  })

  assert.equal(errors, [
    ['CONCURRENT_TRANSACTIONS', 'PRODUCER_FENCED'],
    ['CONCURRENT_TRANSACTIONS', 'NONE'],
  ])
})

test('a rival aborts the open transaction and fences its owner', () => {
  const { cluster, me, init, write, end } = session(2, {})
  write(me, 'zombie')

  assert.equal([init().error, init().error], ['CONCURRENT_TRANSACTIONS', 'NONE'])

  assert.is(cluster.batches('orders')[0].status, 'aborted')
  assert.is(write(me, 'zombie', 1), 'INVALID_PRODUCER_EPOCH')
  assert.equal([end(me, false).error, init(me).error], ['PRODUCER_FENCED', 'PRODUCER_FENCED'])
})

test('with fencing broken on purpose, the old owner can still write', () => {
  const { me, init, write } = session(2, { breakRule: 'fencing' })
  init()

  assert.is(write(me, 'zombie'), 'NONE')
})

test('the lowest sequence offered blocks higher ones until it is written', () => {
  const { cluster, me, add, write } = session(1, { profile: '3.9', topicDefaults: { maxMessageBytes: 100 } })
  add(me)

  assert.is(write(me, 'x'.repeat(200)), 'MESSAGE_TOO_LARGE')
  assert.is(write(me, 'second', 1), 'OUT_OF_ORDER_SEQUENCE_NUMBER')
  assert.equal(cluster.batches('orders'), [])
})

test('under v2 each end takes a new epoch, and a repeat is known until the next transaction opens', () => {
  const { me, write, end } = session(2, {})
  write(me, 'first')
  const next = end(me, true)

  assert.equal([next.producerEpoch, end(me, true).producerEpoch], [1, 1])
  assert.is(write(me, 'late', 1), 'INVALID_PRODUCER_EPOCH')
  assert.is(write(next, 'second'), 'NONE')
  assert.is(end(me, true).error, 'PRODUCER_FENCED')
})

test('under v2 an empty transaction can abort but not commit, and a first batch starts at 0', () => {
  const { me, write, end } = session(2, {})

  assert.is(end(me, true).error, 'INVALID_TXN_STATE')
  assert.is(write(end(me, false), 'gap', 3), 'OUT_OF_ORDER_SEQUENCE_NUMBER')
})

test('an exhausted epoch gives way to a new producer id', () => {
  const { cluster, me, write, end } = session(2, { firstEpoch: 32766 })
  write(me, 'last')
  const next = end(me, true)

  assert.equal([next.producerId, next.producerEpoch], [me.producerId + 1n, 0])
  assert.equal(end(me, true), next)
  assert.equal(cluster.values('orders'), ['last'])
})

test('a timeout looks like a rival under v1, and can be aborted under v2', async () => {
  const v1 = session(1, { profile: '3.9' })
  const v2 = session(2, {})
  v1.add(v1.me)
  for (const { me, write, advance } of [v1, v2]) {
    write(me, 'slow')
    await advance(TIMEOUT_MS)
    assert.is(write(me, 'slow', 1), 'INVALID_PRODUCER_EPOCH')
  }

  assert.is(v1.end(v1.me, false).error, 'PRODUCER_FENCED')
  assert.equal([v2.end(v2.me, true).error, v2.end(v2.me, false).producerEpoch], ['INVALID_TXN_STATE', 1])
})

test('while a transaction completes the coordinator is busy, and a v2 leader waits for it', async () => {
  const { cluster, client, me, add, write, end, advance } = session(2, { transactionCompletionMs: 10 })
  write(me, 'first')
  const next = end(me, true)
  assert.equal([add(next), cluster.values('orders')], ['CONCURRENT_TRANSACTIONS', []])

  client.send('Produce', 12, produceBody(batchOf(['second'], { ...next, transactional: true }), { transactionalId }))
  await advance(10)

  assert.is(decodeReply('Produce', 12, client.replies[0]).topics[0].partitions[0].baseOffset, 2n)
})

test('one forbidden topic keeps every partition out of the transaction', () => {
  const { cluster, client, me, write } = session(1, { topics: { orders: 1, secret: 1 } })
  cluster.deny('topic', 'secret')
  const asked = ['orders', 'secret'].map((name) => ({ name, partitions: [0] }))

  const { topics } = client.ask('AddPartitionsToTxn', 3, { ...me, transactionalId, topics: asked })

  const errors = topics.map(({ partitions }) => nameOf(partitions[0].errorCode))
  assert.equal(errors, ['OPERATION_NOT_ATTEMPTED', 'TOPIC_AUTHORIZATION_FAILED'])
  assert.is(write(me, 'a'), 'TRANSACTION_ABORTABLE')
})

test('offsets count from the commit, and only from the current member of the group', () => {
  const { cluster, client, me, end } = session(2, {})
  cluster.setGroupMember('readers', { generationId: 4, memberId: 'a', groupInstanceId: 'pod' })
  const topics = [{ name: 'orders', partitions: [{ offset: 18n }] }]
  const commit = (generationId: number, memberId: string, groupInstanceId: string | null = null) => {
    const body = { ...me, transactionalId, groupId: 'readers', generationId, memberId, groupInstanceId, topics }
    return nameOf(client.ask('TxnOffsetCommit', 5, body).topics[0].partitions[0].errorCode)
  }

  const errors = [commit(3, 'a'), commit(4, 'b'), commit(4, 'b', 'pod'), commit(4, 'a')]

  assert.equal(errors, ['ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID', 'FENCED_INSTANCE_ID', 'NONE'])
  assert.equal(cluster.committedOffsets('readers'), [])
  end(me, true)
  assert.equal(cluster.committedOffsets('readers'), [{ topic: 'orders', partition: 0, offset: 18n, metadata: null }])
})

test('only the coordinator answers for a transactional id', () => {
  const { cluster, client, init } = session(2, { brokers: 2 })
  cluster.moveCoordinator(2)

  assert.is(init().error, 'NOT_COORDINATOR')
  assert.is(client.ask('FindCoordinator', 4, { keyType: 1, keys: [transactionalId] }).coordinators[0].nodeId, 2)
})

test('a partition that is made anew stays in its transaction, and gets the marker', () => {
  const { cluster, me, add, write, end } = session(1, { profile: '3.9' })
  add(me)
  cluster.deleteTopic('orders')
  cluster.createTopic('orders')

  assert.equal([write(me, 'a'), end(me, true).error], ['NONE', 'NONE'])

  assert.equal(cluster.values('orders'), ['a'])
})

test.run()
