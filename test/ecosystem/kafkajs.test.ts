// The installed package beside kafkajs, and beside libraries that import kafkajs themselves.
import { cpSync, mkdtempSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import * as assert from 'uvu/assert'
import { type Cluster, startCluster } from '../../lib/testing/index.ts'
import { isCodecAvailable } from '../../protocol/codecs/index.ts'
import { Project } from '../packaging/project.ts'
import { needs, program } from '../support/kafka/index.ts'
import { ecosystem } from './install.ts'

const test = needs('node24')
const REGISTER = 'millrace/kafkajs/register'
/** The embedded cluster runs on the tests' own Node. */
const HAS_ZSTD = isCodecAvailable('zstd')
let project: Project
let cluster: Cluster

test.before(async () => {
  const path = mkdtempSync(join(await ecosystem(), 'project-'))
  process.once('exit', () => rmSync(path, { recursive: true, force: true }))
  cpSync(new URL('programs', import.meta.url), path, { recursive: true })
  project = await new Project(path).installTarball()
})
test.before.each(async () => {
  cluster = await startCluster()
})
test.after.each(() => cluster.close())

const run = (...args: string[]) =>
  project.run([program('node24'), '--no-warnings', ...args], {
    BROKERS: cluster.brokers.join(),
    HAS_ZSTD: HAS_ZSTD ? 'yes' : '',
  })
/** kafkajs itself goes no higher than version 7. */
const isAllFromMillrace = () => cluster.requests('Produce').every(({ version }) => version > 7)

test('NestJS emits, and gets a reply, through Millrace', async () => {
  for (const topic of ['placed', 'sum', 'sum.reply']) cluster.createTopic(topic)
  assert.equal(JSON.parse(await run('--import', REGISTER, 'nest.cjs')), { sum: '6', noteLength: 250 })
  assert.equal([isAllFromMillrace(), cluster.batches('placed')[0].codec], [true, 'lz4'])
})

for (const steps of [
  ['otel', REGISTER, 'kafkajs'],
  [REGISTER, 'otel', 'kafkajs'],
  ['otel', 'kafkajs', REGISTER, 'kafkajs'],
  ['otel', 'millrace/kafkajs'],
  ['millrace/kafkajs', 'otel'],
  [REGISTER, 'otel', 'millrace/kafkajs'],
]) {
  test(`kafkajs's instrumentation has one span for each message, with ${steps.join(', then ')}`, async () => {
    const { isMillrace, spans } = JSON.parse(await run('traced.cjs', ...steps))
    const parents = cluster.records('t').map(({ headers }) => String(headers[0]?.[1]).split('-')[2])
    assert.equal([isMillrace, spans.map(([name]) => name)], [true, ['send t', 'send t', 'transaction']])
    assert.equal(
      parents,
      spans.slice(0, 2).map(([, id]) => id),
    )
  })
}

for (const args of [
  ['--import', REGISTER, 'one-client.mjs', 'millrace/kafkajs'],
  ['one-client.mjs', 'millrace/kafkajs'],
  ['--require', REGISTER, 'one-client.mjs', 'kafkajs'],
]) {
  test(`kafkajs's consumer reads every codec, and errors are of its classes, in node ${args.join(' ')}`, async () => {
    assert.equal(JSON.parse(await run(...args)), { isWhole: true, isInstance: [true, true, false] })
    assert.equal(
      cluster.batches('t').map(({ codec }) => codec),
      ['gzip', 'snappy', 'lz4', ...(HAS_ZSTD ? ['zstd'] : [])],
    )
    assert.ok(isAllFromMillrace())
  })
}

test('a Kafka class that was imported too early keeps its own producer, and says so', async () => {
  const output = await run(
    '--input-type=module',
    '--eval',
    `import { Kafka } from 'kafkajs'
    import '${REGISTER}'
    new Kafka({ brokers: [], logCreator: () => ({ log }) => console.log(log.message) }).producer()`,
  )
  assert.match(output, /^This producer is not Millrace's.*--import/)
})

test('without kafkajs, the producer works, and what needs kafkajs says so', async () => {
  const bare = await new Project().installTarball()
  bare.write(
    'bare.mjs',
    `import { Kafka, KafkaJSError } from 'millrace/kafkajs'
    const kafka = new Kafka({ brokers: ${JSON.stringify(cluster.brokers)} })
    const producer = kafka.producer()
    await producer.connect()
    await producer.send({ topic: 't', messages: [{ value: 'alone' }] })
    await producer.disconnect()
    try { kafka.consumer({}) } catch (error) { console.log(error instanceof KafkaJSError, error.message) }
    await import('${REGISTER}').catch((error) => console.log(error.message))`,
  )
  assert.match(
    await bare.run([process.execPath, 'bare.mjs']),
    /^true .*Install kafkajs.*\n.*needs kafkajs\. Install it/,
  )
  assert.equal(cluster.values('t'), ['alone'])
})

test.run()
