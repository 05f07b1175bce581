import * as assert from 'uvu/assert'
import { asText, fileWith, millrace } from '../cli/support.ts'
import { javaPartitions, needs, readWithKcat, sharedKafka } from '../support/kafka/index.ts'

const test = needs('kafka', 'java', 'kcat')

test("JSON Lines reach librdkafka's consumer byte for byte, in order, on Java's partitions", async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 4 })
  const keys = Array.from({ length: 50 }, (_, index) => `clé-${index}`)
  const lines = Array.from({ length: 5000 }, (_, n) => `{"user": {"id":"${keys[n % 50]}"}, "n":900719925474099${n}}`)
  const file = fileWith('events.jsonl', `\ufeff${asText(lines).replaceAll('\n', '\r\n')}`)
  const flags = ['--key-field', 'user.id', '-z', 'lz4', '-H', 'source=test']

  assert.is((await millrace(['produce', '-b', brokers.join(), '-t', topic, ...flags, file])).exitCode, 0)

  const partitions = await javaPartitions(keys, 4)
  const expected = lines.map((line, n) => `${partitions[n % 50]} ${keys[n % 50]} ${line} source=test`)
  const stored = await readWithKcat(brokers, topic)
  assert.equal(
    stored.map(({ partition, key, value, headers }) => `${partition} ${key} ${value} ${headers}`),
    expected.sort((a, b) => Number(a[0]) - Number(b[0])),
  )
})

test('a line that Kafka refuses is named, and the others are stored', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 1 })
  const stdin = `a\n${'x'.repeat(2_000_000)}\n`
  const { exitCode, stderr } = await millrace(['produce', '-b', brokers.join(), '-t', topic], { stdin })
  assert.match(stderr, /line 2\).*MESSAGE_TOO_LARGE/)
  assert.equal([exitCode, (await readWithKcat(brokers, topic)).map(({ value }) => String(value))], [1, ['a']])
})

test('doctor, perf and conformance pass on Kafka', async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 2 })
  const commands = [
    ['doctor', '-t', topic],
    ['perf', '-t', topic, '-c', '2000'],
    ['conformance', '--only', 'validation.crc'],
  ]
  for (const args of commands) {
    const { exitCode, stdout, stderr } = await millrace([...args, '-b', brokers.join()])
    assert.is(exitCode, 0, stdout + stderr)
  }
  assert.is((await readWithKcat(brokers, topic)).length, 2000)
})

test.run()
