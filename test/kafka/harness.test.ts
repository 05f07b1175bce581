import { execFileSync } from 'node:child_process'
import * as assert from 'uvu/assert'
import { javaPartitions, needs, program, readWithJava, readWithKcat, sharedKafka } from '../support/kafka/index.ts'

const test = needs('kafka', 'java', 'kcat')

test("Java's consumer and kcat both tell null from empty in what kcat produced", async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 2 })
  const produce = (input: string, ...flags: string[]) =>
    execFileSync(program('kcat'), ['-P', '-b', brokers.join(), '-t', topic, '-p', '1', '-K:', ...flags], { input })
  produce('k:é\n', '-H', 'a=1', '-H', 'a=', '-H', 'b')
  produce('k:\n')
  produce('k:\nkeyless\n', '-Z')

  const java = await readWithJava(brokers, topic)
  const kcat = await readWithKcat(brokers, topic)

  const text = (bytes: Buffer | null) => bytes && String(bytes)
  for (const records of [java, kcat]) {
    assert.equal(
      records.map(({ partition, offset, key, value }) => [partition, offset, text(key), text(value)]),
      [
        [1, 0, 'k', 'é'],
        [1, 1, 'k', ''],
        [1, 2, 'k', null],
        [1, 3, null, 'keyless'],
      ],
    )
  }
  assert.equal(
    java[0].headers.map(([name, value]) => [name, text(value)]),
    [
      ['a', '1'],
      ['a', ''],
      ['b', null],
    ],
  )
  assert.is(kcat[0].headers, 'a=1,a=,b=NULL')
  assert.is(java[0].timestamp, kcat[0].timestamp)
})

test("Java's partition choice agrees with librdkafka's murmur2 partitioner", async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 7 })
  const input = Array.from({ length: 50 }, (_, index) => `key-${index}:v\n`).join('')
  execFileSync(program('kcat'), ['-P', '-b', brokers.join(), '-t', topic, '-K:', '-X', 'partitioner=murmur2'], {
    input,
  })

  const records = await readWithJava(brokers, topic)

  assert.is(records.length, 50)
  assert.equal(
    await javaPartitions(
      records.map(({ key }) => String(key)),
      7,
    ),
    records.map(({ partition }) => partition),
  )
})

test("reading a topic that does not exist fails with Java's reason", async () => {
  const { brokers } = await sharedKafka()
  assert.match(String(await readWithJava(brokers, 'never-created').catch((error) => error)), 'No topic never-created')
})

test.run()
