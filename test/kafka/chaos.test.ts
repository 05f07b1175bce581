import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { playRound } from '../chaos/round.ts'
import { onStage } from '../chaos/stage.ts'
import { kafkaAtLeast, needs, readWithJava, until } from '../support/kafka/index.ts'

const test = needs('java')

test('a lone broker killed while five batches await replies costs no record a failure or a second copy', () =>
  onStage({}, async ({ kafka, proxies: [proxy] }) => {
    const topic = await kafka.createTopic()
    const stored = async () => (await readWithJava(kafka.directBrokers, topic)).map(({ value }) => String(value))
    const values = ['warm', 'a', 'b', 'c', 'd', 'e', 'queued']
    const options = { batchBytes: 1, deliveryTimeoutMs: Infinity, requestTimeoutMs: 300_000 }
    const producer = new Producer({ brokers: kafka.brokers, ...options })
    try {
      await producer.send({ topic, value: values[0] })
      proxy.loseReplies()
      const sent = Promise.allSettled(values.slice(1).map((value) => producer.send({ topic, value })))
      await until('five more batches to be stored', async () => (await stored()).length === 6)

      await kafka.restart()

      const results = await sent
      assert.equal(await stored(), values)
      for (const [index, result] of results.entries()) {
        if (result.status === 'rejected') throw result.reason
        // A batch that a later one proves stored may come without its offset.
        assert.ok([null, BigInt(index + 1)].includes(result.value.offset))
      }
    } finally {
      await producer.close({ timeoutMs: 0 })
    }
  }))

// An older broker takes a late write into the wrong transaction, whatever the client does.
if (kafkaAtLeast('3.9')) {
  test('three brokers under load and faults store just what the producers were told', async () => {
    const { violations, patient, hasty, transactional } = await playRound({
      seed: 1,
      faults: ['kill', 'pause', 'move leader', 'cut connections', 'lose replies', 'deliver requests late'],
      durationMs: 0,
      recordsPerSecond: 300,
    })

    assert.equal(violations, [])
    assert.ok(patient.retries > 0, 'the faults struck batches in flight')
    for (const { name, ledger } of [patient, hasty, transactional]) {
      assert.ok(ledger.foundCount > 0, `Java read records of the ${name} writer`)
    }
  })
}

test.run()
