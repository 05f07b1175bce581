// Telemetry and racks, on two real brokers with a plug-in that receives metrics.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as assert from 'uvu/assert'
import type { ProducerOptions } from '../../lib/index.ts'
import { inRoot } from '../../scripts/build/files.mjs'
import { cleanUp, openProducer } from '../security/support.ts'
import {
  compileJava,
  type KafkaCluster,
  kafkaVersion,
  needs,
  program,
  scratchFolder,
  startKafka,
  until,
} from '../support/kafka/index.ts'
import { QUICK_JVM } from '../support/kafka/jars.ts'
import { runProgram } from '../support/kafka/processes.ts'

const test = needs('java')
const PREFIX = 'org.apache.kafka.producer.'
const STANDARD = ['connection.creation.rate', 'connection.creation.total'].concat(
  ['node.request.latency', 'produce.throttle.time', 'record.queue.time', 'request.latency'].flatMap((name) => [
    `${name}.avg`,
    `${name}.max`,
  ]),
)

let kafka: KafkaCluster
let folder: ReturnType<typeof scratchFolder>
let classPath: string
let topic: string

const tool = (name: string, line: string) =>
  runProgram(program('java'), [...QUICK_JVM, '-cp', classPath, `org.apache.kafka.tools.${name}`, ...line.split(' ')])
const subscribe = (name: string, metrics: string) =>
  tool(
    'ClientMetricsCommand',
    `--bootstrap-server ${kafka.brokers} --alter --name ${name} --match client_id=${name}.* --interval 300 --metrics ${metrics}`,
  )

function points(client: string) {
  const rows = readFileSync(join(folder.path, 'points'), 'utf8')
    .split('\n')
    .map((line) => line.split('\t'))
  return rows
    .filter(([id]) => id === client)
    .map(([, instance, isLast, name, kind, labels, value, atMs]) => ({
      instance,
      isLast: isLast === 'true',
      name: name.replace(PREFIX, ''),
      kind,
      labels,
      value: Number(value),
      atMs: Number(atMs),
    }))
}

function open(clientId: string, options: Partial<ProducerOptions> = {}) {
  const producer = openProducer({ brokers: kafka.brokers, clientId, ...options })
  const asked: string[] = []
  producer.on('request', ({ api }) => api.includes('Telemetry') && asked.push(api))
  const sendUntil = (what: string, isDone: () => boolean) =>
    until(
      what,
      () => Promise.all([0, 1].map((partition) => producer.send({ topic, partition, value: 'a' }))).then(isDone),
      20_000,
    )
  return { producer, asked, sendUntil }
}

test.before(async () => {
  folder = scratchFolder()
  writeFileSync(join(folder.path, 'points'), '')
  classPath = await compileJava(inRoot('test/support/kafka/MetricsReceiver.java'), kafkaVersion)
  const properties = { 'metric.reporters': 'MetricsReceiver', 'receiver.path': join(folder.path, 'points') }
  kafka = await startKafka({ brokers: 2, classPath, properties })
  topic = await kafka.createTopic({ partitions: 6, replicationFactor: 1 })
  await Promise.all([subscribe('all', '*'), subscribe('some', `${PREFIX}connection.`)])
})

test.after.each(cleanUp)

test.after(async () => {
  await kafka.stop()
  folder.remove()
})

test("the standard metrics arrive with the names, kinds and labels of Java's producer, and a last push at close", async () => {
  const settings = `--producer-props bootstrap.servers=${kafka.brokers} client.id=all-java batch.size=1`
  await tool('ProducerPerformance', `--topic ${topic} --num-records 150 --throughput 50 --record-size 1 ${settings}`)
  const { producer, sendUntil } = open('all-own')
  await sendUntil('three pushes', () => new Set(points('all-own').map(({ atMs }) => atMs)).size >= 3)
  await producer.send({ topic, value: 'a' })
  const connects = new Set(Object.values(producer.stats().brokers).map((each) => each.connects))
  await producer.close()

  const own = points('all-own')
  const shapeOf = ({ name, kind, labels }: (typeof own)[0]) => `${name} ${kind} ${labels}`
  const ofJava = new Set(points('all-java').map(shapeOf))
  assert.equal([...new Set(own.map(({ name }) => name))].sort(), STANDARD)
  assert.equal(
    own.map(shapeOf).filter((shape) => !ofJava.has(shape)),
    [],
    [...ofJava].filter((each) => STANDARD.includes(each.split(' ')[0])).join('\n'),
  )
  assert.is(new Set(own.map(({ instance }) => instance)).size, 1)
  assert.is(own.at(-1)?.isLast, true)
  const total = own.filter(({ name }) => name.endsWith('.total')).reduce((sum, { value }) => sum + value, 0)
  assert.ok(total >= Math.max(2, ...connects) && total <= 4, `${total} connections`)
  assert.ok(
    own.every(
      ({ name, value, atMs }) => Math.abs(atMs - Date.now()) < 60_000 && value >= (name.includes('latency') ? 1e-3 : 0),
    ),
  )
})

test('only what is subscribed to is pushed, and a change of the subscription is followed', async () => {
  const { sendUntil } = open('some-own')
  await sendUntil('a push', () => points('some-own').length > 0)
  assert.equal([...new Set(points('some-own').map(({ name }) => name))].sort(), STANDARD.slice(0, 2))
  await subscribe('some', `${PREFIX}request.latency.max`)
  await sendUntil('the new metric', () => points('some-own').at(-1)?.name === 'request.latency.max')
})

test('a client that nobody subscribes to asks once, and with telemetry off it does not ask', async () => {
  const [unwanted, off] = [open('nobody'), open('all-off', { telemetry: false })]
  await off.sendUntil('a record', () => true)
  await unwanted.sendUntil('the question', () => unwanted.asked.length > 0)
  await Promise.all([unwanted.producer.close(), off.producer.close()])
  assert.equal([unwanted.asked, off.asked], [['GetTelemetrySubscriptions'], []])
})

test("keyless records go to leaders in the client's rack, keys stay where they were, and an unknown rack changes nothing", async () => {
  const leaders = (await kafka.partitions(topic))
    .toSorted((one, other) => one.partition - other.partition)
    .map(({ leader }) => leader)
  async function partitionsOf(clientRack: string | undefined, keyed: boolean): Promise<number[]> {
    const { producer } = open('racks', { clientRack, batchBytes: 1 })
    const sends = Array.from({ length: 200 }, (_, n) =>
      producer.send({ topic, key: keyed ? `${n}` : null, value: 'a' }),
    )
    return (await Promise.all(sends)).map(({ partition }) => partition)
  }
  const brokersOf = async (rack: string) =>
    [...new Set((await partitionsOf(rack, false)).map((each) => leaders[each]))].sort()
  assert.equal([await brokersOf('rack-1'), await brokersOf('rack-2'), await brokersOf('far')], [[1], [2], [1, 2]])
  assert.equal(await partitionsOf('rack-1', true), await partitionsOf(undefined, true))
})

test.run()
