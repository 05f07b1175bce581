import * as assert from 'uvu/assert'
import { type BatchReport, Producer } from '../../lib/index.ts'
import { needs, readWithJava, sharedKafka } from '../support/kafka/index.ts'

const test = needs('kafka', 'java')

test("scopes that share batches are each told the offsets at which Java's consumer finds their records", async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 3 })
  const producer = new Producer({ brokers })
  const reports: BatchReport[] = []
  const scopes = [0, 1, 2].map(() => producer.scope({ onBatches: (more) => reports.push(...more) }))

  for (let row = 0; row < 3000; row++) {
    const value = row === 1500 ? 'x'.repeat(2_000_000) : `row ${row}`
    scopes[row % 3].write({ topic, key: `${row % 10}`, value, context: `row ${row}` })
  }
  const flushes = await Promise.allSettled(scopes.map((scope) => scope.flush()))
  await producer.close()

  const told = reports.flatMap(({ error, partition, baseOffset, contexts }) =>
    error ? [] : contexts.map((context, index) => `${partition}/${Number(baseOffset) + index}: ${context}`),
  )
  const found = (await readWithJava(brokers, topic)).map(
    ({ partition, offset, value }) => `${partition}/${offset}: ${value}`,
  )
  assert.equal(
    flushes.map(({ status }) => status),
    ['rejected', 'fulfilled', 'fulfilled'],
  )
  assert.is(found.length, 2999)
  assert.equal(told.sort(), found.sort())
})

test.run()
