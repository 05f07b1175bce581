import * as assert from 'uvu/assert'
import { cleanUp, failure, openProducer } from '../security/support.ts'
import { count, runExactlyOnce } from '../spool/campaign/exactly-once.ts'
import { appendAll, collect, withRig } from '../spool/rig.ts'
import { kafkaAtLeast, needs, readWithJava, sharedKafka, uniqueName } from '../support/kafka/index.ts'

const test = needs('java', 'initdb')
test.after.each(cleanUp)

if (kafkaAtLeast('2.5')) {
  test("a checkpoint moves with its records, and a successor reads it past its predecessor's open transaction", async () => {
    const { brokers, createTopic } = await sharedKafka()
    const [topic, options] = [await createTopic(), { brokers, transactionalId: uniqueName() }]
    const first = openProducer(options)
    assert.is(await first.lastCheckpoint('a/b é'), null)
    for (let position = 1; position <= 30; position++) {
      const tx = await first.beginTransaction()
      tx.write({ topic, value: String(position) })
      tx.checkpoint('a/b é', `${position} ${'é'.repeat(1990)}`)
      await (position % 3 === 0 ? tx.flush().then(() => tx.abort()) : tx.commit())
    }
    const open = await first.beginTransaction()
    await open.send({ topic, value: 'open' })
    await open.sendOffsets({ groupId: topic, offsets: [{ topic, partition: 0, nextOffset: 7n }] })

    const successor = openProducer(options)

    assert.is(await successor.lastCheckpoint('a/b é'), `29 ${'é'.repeat(1990)}`)
    assert.equal(
      [(await readWithJava(brokers, topic, { readCommitted: true })).length, await successor.committedOffsets(topic)],
      [20, []],
    )
    await successor.transaction((tx) =>
      tx.sendOffsets({ groupId: topic, offsets: [{ topic, partition: 0, nextOffset: 9n }] }),
    )
    assert.equal(await successor.committedOffsets(topic), [
      { topic, partition: 0, nextOffset: 9n, leaderEpoch: -1, metadata: '' },
    ])
  })

  test('an exactly-once spool sets aside what real Kafka refuses, and delivers the rest once', () =>
    withRig({}, async (rig) => {
      const { brokers, createTopic } = await sharedKafka()
      const topic = await createTopic({ configs: { 'cleanup.policy': 'compact', 'max.message.bytes': 2000 } })
      const spool = await rig.open({}, { brokers, transactionalId: uniqueName() })
      const records = Array.from({ length: 40 }, (_, n) => ({
        topic,
        key: n === 7 ? null : `${n}`,
        value: n === 30 ? 'x'.repeat(3000) : `${n}`,
      }))
      await appendAll(spool, records)
      await spool.flush()

      const stored = (await readWithJava(brokers, topic, { readCommitted: true })).map(({ value }) => String(value))
      assert.equal(
        stored,
        records.flatMap(({ value }, n) => (n === 7 || n === 30 ? [] : value)),
      )
      assert.is((await collect(spool.rejected())).length, 2)
    }))

  test('kill -9 of the relay and the follower, with Kafka killed too, leaves each row and line in the log once', async () => {
    const { rows, lines, outages } = await runExactlyOnce({ rounds: 8, roundsPerOutage: 8 })
    for (const { written, ...faults } of [rows, lines])
      assert.equal([written > 500, faults], [true, { lost: 0, repeated: 0, foreign: 0 }])
    assert.is(outages, 1)
  })
} else {
  test('a broker without stable offset reads is refused', async () => {
    const producer = openProducer({ brokers: (await sharedKafka()).brokers, transactionalId: uniqueName() })
    await failure(producer.lastCheckpoint('outbox'), 'UNSUPPORTED', /Kafka 2\.5/)
  })
}

test('the count sees a loss, a repeat and a torn line', () => {
  assert.equal(count(3, ['0 end', '0 end', '2 e', '2 end']), { written: 3, lost: 1, repeated: 1, foreign: 1 })
})

test.run()
