import * as assert from 'uvu/assert'
import { defineTopic, json } from '../../lib/index.ts'
import { atCleanUp, cleanUp, failure, openProducer } from '../security/support.ts'
import {
  allow,
  kafkaAtLeast,
  needs,
  readWithJava,
  SECURE,
  sharedKafka,
  startKafka,
  uniqueName,
  until,
} from '../support/kafka/index.ts'

const test = needs('java')
test.after.each(cleanUp)

test('ten instances ensure a topic at once, and a changed definition is then reported', async () => {
  const { brokers } = await sharedKafka()
  const name = uniqueName('ensured')
  const config = {
    'cleanup.policy': 'delete, compact',
    'min.cleanable.dirty.ratio': '0.10',
    'retention.ms': 86_400_000,
  }
  const topic = defineTopic(name, {
    value: json,
    partitions: 3,
    replicationFactor: 1,
    ...(kafkaAtLeast('1.1') && { config }),
  })
  const producers = Array.from({ length: 10 }, () => openProducer({ brokers }))

  const results = await Promise.all(producers.map((producer) => producer.ensureTopics([topic])))

  assert.equal([results.flatMap(({ created }) => created), results.flatMap(({ drift }) => drift)], [[name], []])
  await producers[0].ping({ topics: [topic], writable: true })
  await producers[0].send({ topic, key: 'k', value: { total: 42 } })
  assert.equal(
    (await readWithJava(brokers, name)).map(({ value }) => String(value)),
    ['{"total":42}'],
  )
  const { drift } = await producers[1].ensureTopics([defineTopic(name, { partitions: 6 })])
  assert.equal(drift, [{ topic: name, setting: 'partitions', wanted: '6', actual: '3' }])
})

test("a definition that the cluster refuses fails with the broker's reason", async () => {
  const producer = openProducer({ brokers: (await sharedKafka()).brokers })
  const ensure = (more: object) =>
    producer.ensureTopics([defineTopic(uniqueName(), { partitions: 1, replicationFactor: 1, ...more })])
  await failure(ensure({ config: { 'cleanup.polcy': 'compact' } }), 'BROKER_REFUSED', /cleanup\.polcy/)
  await failure(ensure({ replicationFactor: 9 }), 'BROKER_REFUSED', /Lower replicationFactor/)
})

test('a writable ping agrees with a send where min.insync.replicas is above the number of replicas', async () => {
  const kafka = await sharedKafka()
  const topic = await kafka.createTopic({ replicationFactor: 1, configs: { 'min.insync.replicas': 2 } })
  const producer = openProducer({ brokers: kafka.brokers, deliveryTimeoutMs: 3000 })
  const [pinged, sent] = await Promise.allSettled([
    producer.ping({ topics: [topic], writable: true }),
    producer.send({ topic, value: '' }),
  ])
  // Kafka 1.0 has no version of DescribeConfigs that Millrace speaks.
  assert.is(pinged.status, kafkaAtLeast('1.1') ? sent.status : 'fulfilled')
})

if (kafkaAtLeast('4.0')) {
  test('on a secured cluster, the probe and ensureTopics name the missing right or replica', async () => {
    const kafka = await startKafka({ brokers: 3, secure: true })
    atCleanUp(() => kafka.stop())
    const [safe, seen] = [await kafka.createTopic({ configs: { 'min.insync.replicas': 3 } }), await kafka.createTopic()]
    await allow(kafka.brokers, 'alice', [
      `TOPIC ${seen} DESCRIBE`,
      'TOPIC absent DESCRIBE',
      'CLUSTER kafka-cluster IDEMPOTENT_WRITE',
    ])
    const producer = openProducer({
      brokers: kafka.listener('SASL_PLAINTEXT'),
      sasl: { mechanism: 'plain', ...SECURE.user },
    })
    const probe = (topic: string) => producer.ping({ topics: [topic], writable: true, timeoutMs: 3000 })

    await probe(safe)
    await failure(probe(seen), 'AUTHORIZATION_FAILED', /Grant it Write/)
    await failure(probe('misspelt'), 'UNKNOWN_TOPIC', /misspelt does not exist/)
    await failure(producer.ensureTopics(['absent']), 'AUTHORIZATION_FAILED', /Grant this principal Create/)
    await kafka.shutDown(3)

    await until('the probe to miss a replica', () =>
      probe(safe).then(
        () => false,
        (error) => error.kafkaCode === 'NOT_ENOUGH_REPLICAS',
      ),
    )
    assert.equal(await kafka.partitions('misspelt'), [])
  })
}

test.run()
