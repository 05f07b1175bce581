import * as assert from 'uvu/assert'
import { Producer, type ProducerOptions, type Transaction } from '../../lib/index.ts'
import { onStage } from '../chaos/stage.ts'
import { assertFields, numbered, rejectionOf } from '../delivery/helpers.ts'
import {
  committedWithJava,
  joinWithJava,
  kafkaAtLeast,
  needs,
  readWithJava,
  sharedKafka,
  uniqueName,
  until,
} from '../support/kafka/index.ts'
import { ORDER_IDS, runExample } from '../transactions/run-example.ts'

const test = needs('kafka', 'java')
const producers: Producer[] = []

function transactional(brokers: string[], options: Partial<ProducerOptions> = {}): Producer {
  const producer = new Producer({ brokers, transactionalId: uniqueName(), ...options })
  producers.push(producer)
  return producer
}

function commit(producer: Producer, topic: string, ...values: string[]): Promise<void> {
  return producer.transaction((tx) => {
    for (const value of values) tx.write({ topic, value })
  })
}

/** Markers follow the answer to a commit, so this waits until `count` records show. */
async function visible(brokers: string[], topic: string, count: number): Promise<string[]> {
  return until(`${count} committed records`, async () => {
    const records = await readWithJava(brokers, topic, { readCommitted: true })
    return records.length >= count && records.map(({ value }) => String(value))
  })
}

test.after.each(() => Promise.all(producers.splice(0).map((producer) => producer.close({ timeoutMs: 5000 }))).then())

test('Java sees all of a committed transaction on every partition, and none of an aborted one', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 3 })
  const producer = transactional(brokers, { compression: 'lz4' })
  const fill = (tx: Transaction, word: string) =>
    Promise.all([0, 1, 2].map((partition) => tx.send({ topic, partition, value: `${word}${partition}` })))

  await producer.transaction((tx) => fill(tx, 'a'))
  await producer.transaction((tx) => fill(tx, 'x').then(() => tx.abort()))
  await producer.transaction(() => {})
  await producer.transaction((tx) => fill(tx, 'b'))

  assert.equal(await visible(brokers, topic, 6), ['a0', 'b0', 'a1', 'b1', 'a2', 'b2'])
  assert.is((await readWithJava(brokers, topic)).length, 9)
})

test('transactions back to back all commit, in order', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic()
  const producer = transactional(brokers)
  const apis = new Set<string>()
  producer.on('request', ({ api }) => apis.add(api))

  await Promise.all(numbered(50).map((value) => commit(producer, topic, value)))

  assert.equal(await visible(brokers, topic, 50), numbered(50))
  // Either protocol's way to learn that the last transaction has completed, and never both.
  assert.is(apis.has('DescribeTransactions'), !apis.has('AddPartitionsToTxn'))
})

test('a refused record aborts its transaction, and the next commits on the same partition', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ configs: { 'max.message.bytes': 1000 } })
  const producer = transactional(brokers)

  const error = await rejectionOf(commit(producer, topic, 'small', 'x'.repeat(2000), 'small too'))
  await commit(producer, topic, 'next')

  assertFields(error, { code: 'TRANSACTION_ABORTED', outcome: 'aborted' })
  assert.equal(await visible(brokers, topic, 1), ['next'])
})

test('a successor aborts the open transaction of its predecessor, which is then fenced', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic()
  const options = { transactionalId: uniqueName() }
  const tx = await transactional(brokers, options).beginTransaction()
  await tx.send({ topic, value: 'orphan' })

  await commit(transactional(brokers, options), topic, 'heir')
  tx.write({ topic, value: 'zombie' })

  assertFields(await rejectionOf(tx.commit()), { code: 'FENCED', outcome: 'aborted' })
  assert.equal(await visible(brokers, topic, 1), ['heir'])
})

test('a holder that keeps on running transactions gives way to its successor', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic()
  const options = { transactionalId: uniqueName() }
  const holder = transactional(brokers, options)
  const tx = await holder.beginTransaction()
  await tx.send({ topic, value: 'orphan' })

  // The successor's first request only aborts the transaction. The holder learns of that before the second.
  const successor = transactional(brokers, options)
  const succeeded = commit(successor, topic, 'heir')
  const keepWriting = async () => {
    for (;;) await tx.send({ topic, value: 'zombie' })
  }
  await rejectionOf(keepWriting())
  const errors = [await rejectionOf(tx.commit()), await rejectionOf(commit(holder, topic, 'usurper'))]
  await succeeded

  assert.equal(
    errors.map(({ code }) => code),
    ['FENCED', 'FENCED'],
  )
  assert.equal(await visible(brokers, topic, 1), ['heir'])
})

test('a transaction that outlasts transactionTimeoutMs is aborted, and the error names the limit', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic()
  const tx = await transactional(brokers, { transactionTimeoutMs: 3000 }).beginTransaction()
  await tx.send({ topic, value: 'slow' })
  // The record behind it shows only once it has been aborted.
  await commit(transactional(brokers), topic, 'behind')
  assert.equal(await visible(brokers, topic, 1), ['behind'])

  const error = await rejectionOf(tx.commit())

  assertFields(error, { code: kafkaAtLeast('4.0') ? 'TRANSACTION_ABORTED' : 'FENCED', outcome: 'aborted' })
  assert.match(error.message, 'transactionTimeoutMs')
})

test("Java's consumer finds the offsets of a commit, and not those of a later abort", async () => {
  const { brokers, createTopic } = await sharedKafka()
  const [topic, groupId] = [await createTopic(), uniqueName()]
  const producer = transactional(brokers)
  const upTo = (nextOffset: bigint) => ({ groupId, offsets: [{ topic, partition: 0, nextOffset, metadata: 'naïve' }] })

  await producer.transaction((tx) => tx.sendOffsets(upTo(18n)))
  // Without this wait, an older broker can apply that commit to the next transaction's offsets (KAFKA-17507).
  await until('the offsets to show', () => committedWithJava(brokers, groupId, topic).then(Boolean))
  await producer.transaction((tx) => tx.sendOffsets(upTo(19n)).then(() => tx.abort()))
  await commit(producer, topic, 'so that the abort has completed')

  assert.equal(await committedWithJava(brokers, groupId, topic), { offset: 18, metadata: 'naïve' })
})

if (kafkaAtLeast('2.5')) {
  test('offsets are taken from a member of the group, and refused from an earlier generation', async () => {
    const { brokers, createTopic } = await sharedKafka()
    const topic = await createTopic()
    const member = await joinWithJava(brokers, uniqueName(), topic)
    const producer = transactional(brokers)
    const process = (value: string, nextOffset: bigint, generationId: number) =>
      producer.transaction(async (tx) => {
        await tx.send({ topic, value })
        await tx.sendOffsets({ ...member, generationId, offsets: [{ topic, partition: 0, nextOffset }] })
      })

    const error = await rejectionOf(process('stale', 9n, member.generationId - 1))
    await process('current', 5n, member.generationId)

    assertFields(error, { kafkaCode: 'ILLEGAL_GENERATION', outcome: 'aborted' })
    assert.equal(await visible(brokers, topic, 1), ['current'])
    assert.is((await committedWithJava(brokers, member.groupId, topic))?.offset, 5)
  })

  test("the example's worker is killed at random, and Java still reads each output once", async () => {
    const { brokers } = await sharedKafka()

    const invoices = await readWithJava(brokers, await runExample(brokers), { readCommitted: true })

    assert.equal(invoices.map(({ key }) => String(key)).sort(), ORDER_IDS)
  })

  for (const transactionVersion of kafkaAtLeast('4.0') ? ([1, 2] as const) : ([1] as const)) {
    test(`v${transactionVersion}: a commit that arrives late does not end the next transaction`, () =>
      onStage({ transactionVersion }, async ({ kafka, proxies: [proxy] }) => {
        const topic = await kafka.createTopic()
        const producer = transactional(kafka.brokers, { requestTimeoutMs: 2000 })
        const first = await producer.beginTransaction()
        await first.send({ topic, value: 'first' })
        const deliver = proxy.holdRequests()
        await first.commit()
        const second = await producer.beginTransaction()
        await second.send({ topic, value: 'second' })

        await deliver()

        await second.abort()
        await commit(producer, topic, 'third')
        assert.equal(await visible(kafka.directBrokers, topic, 2), ['first', 'third'])
      }))
  }
}

test.run()
