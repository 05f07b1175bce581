import { once } from 'node:events'
import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { playRound } from '../chaos/round.ts'
import { onStage } from '../chaos/stage.ts'
import type { TopicOptions } from '../support/kafka/admin.ts'
import { kafkaAtLeast, needs, readWithJava, startKafka, until } from '../support/kafka/index.ts'

const test = needs('java')

test('a lone broker killed under five batches fails none, stores none twice, and each is found at its offset', () =>
  onStage({}, async ({ kafka, proxies: [proxy] }) => {
    // The broker rewrites the batches of the last two.
    const configs: TopicOptions['configs'][] = [
      {},
      { 'message.timestamp.type': 'LogAppendTime' },
      { 'compression.type': 'gzip' },
    ]
    const topics = await Promise.all(configs.map((each) => kafka.createTopic({ configs: each })))
    const stored = () => Promise.all(topics.map((topic) => readWithJava(kafka.directBrokers, topic)))
    const values = ['warm', 'a', 'b', 'c', 'd', 'e', 'queued']
    const options = { batchBytes: 1, deliveryTimeoutMs: Infinity, requestTimeoutMs: 300_000 }
    const producers = topics.map(() => new Producer({ brokers: kafka.brokers, ...options }))
    const send = (some: string[]) =>
      Promise.all(
        topics.map((topic, index) => Promise.all(some.map((value) => producers[index].send({ topic, value })))),
      )
    try {
      await send(values.slice(0, 1))
      proxy.loseReplies()
      const sent = send(values.slice(1))
      sent.catch(() => {})
      await until('five more batches to be stored', async () => (await stored()).every(({ length }) => length === 6))

      await kafka.restart()

      const deliveries = await sent
      for (const [index, records] of (await stored()).entries()) {
        assert.equal(
          records.map(({ value }) => String(value)),
          values,
        )
        assert.equal(
          deliveries[index].map(({ offset }) => offset),
          [1n, 2n, 3n, 4n, 5n, 6n],
        )
        assert.is(deliveries[index][0].timestamp, records[1].timestamp)
      }
    } finally {
      await Promise.all(producers.map((producer) => producer.close({ timeoutMs: 0 })))
    }
  }))

const BLUE = 'Qmx1ZUJsdWVCbHVlQmx1ZQ'

for (const [which, clusterId] of [
  ['another', undefined],
  ['the same', BLUE],
] as const) {
  test(`a cluster replaced at the same address, with ${which} id, holds all that two producers were told`, () =>
    onStage({ clusterId: BLUE }, async ({ kafka: blue, proxies: [proxy] }) => {
      let greenPort = 0
      const advertisedPort = (_nodeId: number, port: number) => {
        greenPort = port
        return proxy.port
      }
      const green = await startKafka({ clusterId, advertisedPort })
      const brokers = `127.0.0.1:${proxy.port}`
      const [survivor, newcomer] = [new Producer({ brokers }), new Producer({ brokers })]
      try {
        const topic = await blue.createTopic()
        await green.createTopic({ name: topic })
        await survivor.send({ topic, value: 'before' })
        const disconnected = once(survivor, 'disconnect')
        await blue.kill()
        await disconnected
        proxy.brokerPort = greenPort

        const values: string[] = []
        for (let round = 0; round < 10; round++) {
          for (const [name, producer] of Object.entries({ survivor, newcomer })) {
            await producer.send({ topic, value: `${name} ${round}` })
            values.push(`${name} ${round}`)
          }
        }

        assert.equal(
          (await readWithJava(green.directBrokers, topic)).map(({ value }) => String(value)),
          values,
        )
      } finally {
        await Promise.all([survivor.close({ timeoutMs: 0 }), newcomer.close({ timeoutMs: 0 }), green.stop()])
      }
    }))
}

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
