// Each of these was first a failing seed, or a report against the delivery code.
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerError } from '../../lib/api/errors.ts'
import { simulate } from '../support/simulate.ts'

const topic = 'orders'

function failureOf(call: Promise<unknown>): Promise<ProducerError> {
  return call.then(
    () => assert.unreachable('it succeeded') as never,
    (error) => error,
  )
}

test('a record with no deadline is stored though the unanswered batch before it has expired', async () => {
  const options = { deliveryTimeoutMs: Infinity, requestTimeoutMs: 1000 }
  const { cluster, network, producer, runUntil } = simulate({ topics: { orders: 1 }, options })
  await runUntil(producer.send({ topic, value: 'warm' }))
  network.loseLinks()

  const hasty = failureOf(producer.scope({ deliveryTimeoutMs: 50 }).send({ topic, value: 'hasty' }))
  await runUntil(producer.send({ topic, value: 'patient' }))

  assert.is((await hasty).outcome, 'unknown')
  assert.equal(cluster.values(topic), ['warm', 'hasty', 'patient'])
})

test('an expired batch in doubt is sent no more once nothing behind it is waited for', async () => {
  const options = { deliveryTimeoutMs: 100, requestTimeoutMs: 1000 }
  const { cluster, network, producer, runUntil, advance } = simulate({ topics: { orders: 1 }, options })
  await runUntil(producer.send({ topic, value: 'warm' }))
  network.loseLinks()

  const hasty = failureOf(producer.scope({ deliveryTimeoutMs: 50 }).send({ topic, value: 'hasty' }))
  await runUntil(Promise.all([hasty, failureOf(producer.send({ topic, value: 'later' }))]))
  await advance(5000)

  assert.equal(cluster.values(topic), ['warm'])
  assert.is(producer.stats().bufferedBytes, 0)
})

test('a flush settles though a batch that was refused as too large expires before it is split', async () => {
  const topics = { orders: { maxMessageBytes: 300 } }
  const { cluster, producer, runUntil } = simulate({ topics, options: { lingerMs: 0 } })
  const hasty = producer.scope({ deliveryTimeoutMs: 20, failureMode: 'drop' })
  await runUntil(producer.send({ topic, value: 'warm' }))
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })

  producer.write({ topic, value: 'slow' })
  for (let count = 0; count < 4; count++) hasty.write({ topic, value: 'x'.repeat(100) })
  await runUntil(producer.send({ topic, value: 'last' }))
  await runUntil(hasty.flush(), 10_000)

  assert.equal(cluster.values(topic), ['warm', 'slow', 'last'])
})

test('a stopping producer fails the batches behind a gap once each, though the first has expired', async () => {
  const options = { requestTimeoutMs: 1000, deliveryTimeoutMs: 35, lingerMs: 0, failureMode: 'stop' } as const
  const { cluster, producer, runUntil } = simulate({ topics: { orders: 1 }, options })
  await runUntil(producer.send({ topic, value: 'warm' }))
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  cluster.onNext('Produce', 'silence')

  producer.write({ topic, value: 'refused' })
  producer.scope({ deliveryTimeoutMs: 20 }).write({ topic, value: 'unanswered' })
  const patient = producer.scope({ deliveryTimeoutMs: 5000 }).send({ topic, value: 'patient' })
  const error = await runUntil(failureOf(patient))

  assert.equal([error.code, (error.cause as ProducerError).code], ['STOPPED', 'DELIVERY_TIMEOUT'])
  assert.equal(cluster.values(topic), ['warm'])
})

test('sound records that a stopped producer gives up are not called too large', async () => {
  const topics = { orders: { maxMessageBytes: 300 }, audit: 1 }
  const { cluster, producer, runUntil } = simulate({ topics, options: { failureMode: 'stop' } })
  await runUntil(Promise.all([topic, 'audit'].map((name) => producer.send({ topic: name, value: 'warm' }))))
  cluster.deny('topic', 'audit')

  producer.write({ topic: 'audit', value: 'denied' })
  const sends = [1, 2, 3, 4].map(() => failureOf(producer.send({ topic, value: 'x'.repeat(100) })))

  for (const { code } of await runUntil(Promise.all(sends))) assert.is(code, 'STOPPED')
})

test('a sound record that a later batch has overtaken is not blamed for its bad neighbour', async () => {
  const { cluster, producer, runUntil } = simulate({ topics: { orders: { compacted: true } } })
  await runUntil(producer.send({ topic, key: 'k', value: 'warm' }))
  cluster.forgetProducers()

  const sound = failureOf(producer.send({ topic, key: 'k', value: 'sound' }))
  producer.write({ topic, value: 'keyless' })
  producer.write({ topic, key: 'k', value: 'x'.repeat(300_000) })
  const error = await runUntil(sound)

  assert.equal([error.outcome, error.retriable], ['not-written', true])
  assert.is((error.cause as ProducerError).kafkaCode, 'INVALID_RECORD')
})

test('the error of a bad record does not count its sound neighbours as refused', async () => {
  const { producer, runUntil } = simulate({ topics: { orders: { compacted: true } } })

  for (const key of ['a', 'b']) producer.write({ topic, key, value: 'sound' })
  const error = await runUntil(failureOf(producer.send({ topic, value: 'keyless' })))

  assert.match(error.message, 'refused a record for partition 0')
})

test('a producer that is closed while a batch is being compressed holds nothing', async () => {
  const options = { compression: 'gzip', failureMode: 'drop' } as const
  const { producer, runUntil } = simulate({ topics: { orders: 1 }, options, host: { offloadChance: 1 } })
  await runUntil(producer.send({ topic, value: 'warm' }))

  producer.write({ topic, value: 'x'.repeat(100_000) })
  await runUntil(producer.close({ timeoutMs: 0 }))

  assert.is(producer.stats().bufferedBytes, 0)
})

test('a scope that waits out refusals still fails a record for a partition that does not exist', async () => {
  const { producer, runUntil } = simulate({ topics: { orders: 1 } })
  const patient = producer.scope({ whenRefused: 'retry', deliveryTimeoutMs: Infinity })

  const error = await runUntil(failureOf(patient.send({ topic, partition: 9, value: 'stray' })), 10_000)

  assert.is(error.code, 'UNKNOWN_PARTITION')
})

test('one aborted transaction mends every partition on which Kafka 1.0 has forgotten the producer', async () => {
  const options = { transactionalId: 'billing' }
  const { cluster, producer, runUntil } = simulate({ profile: '1.0', topics: { orders: 2 }, options })
  const writeBoth = (value: string): Promise<void> =>
    producer.transaction((transaction) => {
      for (const partition of [0, 1]) transaction.write({ topic, partition, value })
    })
  await runUntil(writeBoth('first'))
  cluster.forgetProducers()

  await runUntil(failureOf(writeBoth('refused')))
  await runUntil(writeBoth('next'))

  assert.equal(cluster.values(topic), ['first', 'next', 'first', 'next'])
})

test.run()
