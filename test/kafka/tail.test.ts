// tail reads what other people's producers wrote, and agrees with Java's consumer.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { asText, EXECUTABLE, millrace, numbered } from '../cli/support.ts'
import { kafkaJars, needs, program, readWithJava, sharedKafka, uniqueName, until } from '../support/kafka/index.ts'
import { QUICK_JVM } from '../support/kafka/jars.ts'

const test = needs('kafka', 'java', 'kcat', 'node24')

/** On Node 24, which has zstd. */
function tail(brokers: string[], ...args: string[]) {
  const output = execFileSync(program('node24'), [EXECUTABLE, 'tail', '-b', brokers.join(), '--json', ...args], {
    maxBuffer: 2 ** 26,
  })
  return String(output)
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
}

const brief = ({ partition, offset, timestamp, key, value }) => `${partition} ${offset} ${timestamp} ${key} ${value}`

test("every codec of librdkafka's and of Java's is read as Java's consumer reads it", async () => {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 2 })
  const input = asText(numbered(600, 300).map((line, n) => `${n}\t${line}`))
  const java = [...QUICK_JVM, '-cp', join(await kafkaJars('3.9.1'), '*'), 'kafka.tools.ConsoleProducer']
  for (const codec of ['gzip', 'snappy', 'lz4', 'zstd']) {
    const options = { input, stdio: 'pipe' } as const
    execFileSync(program('kcat'), ['-P', '-b', brokers.join(), '-t', topic, '-K', '\t', '-z', codec], options)
    const flags = ['--bootstrap-server', brokers.join(), '--topic', topic, '--compression-codec', codec]
    execFileSync(program('java'), [...java, ...flags, '--batch-size', '200000'], options)
  }

  const expected = (await readWithJava(brokers, topic)).map(brief)
  assert.is(expected.length, 4800)
  assert.ok(tail(brokers, topic, '--from-beginning').map(brief).sort().join() === expected.sort().join())
})

test("aborted records are left out, also from the middle of a transaction, and times are the broker's", async () => {
  const { brokers } = await sharedKafka()
  const topic = uniqueName('tail')
  const topics = (...args: string[]) => millrace(['topics', ...args, '-b', brokers.join()])
  await topics('create', topic, '-p', '1', '-r', '1', '--set', 'message.timestamp.type=LogAppendTime')
  const producer = new Producer({ brokers, transactionalId: topic })
  for (const end of ['commit', 'abort', 'commit', 'abort'] as const) {
    const transaction = await producer.beginTransaction()
    for (const n of [1, 2]) await transaction.send({ topic, value: `${end} ${n}`, timestamp: Date.now() - 5000 })
    await transaction[end]()
  }
  await producer.close()
  const described = async () => JSON.parse((await topics('describe', topic, '--json')).stdout)
  await until('the last marker', async () => (await described()).partitions[0].stableOffset === 12)

  const expected = (await readWithJava(brokers, topic, { readCommitted: true })).map(brief)
  assert.is(expected.length, 4)
  assert.equal(tail(brokers, topic, '-n', '3').map(brief), expected.slice(1))
  assert.equal(tail(brokers, topic, '--offset', '4').map(brief), expected.slice(2))
  assert.is((await described()).settings['message.timestamp.type'], 'LogAppendTime')
  assert.match((await topics()).stdout, topic)
})

test.run()
