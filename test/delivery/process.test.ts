import { execFile } from 'node:child_process'
import dns from 'node:dns'
import { Socket } from 'node:net'
import { networkInterfaces } from 'node:os'
import { setImmediate } from 'node:timers/promises'
import { promisify } from 'node:util'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { events } from '../codecs/samples.ts'
import { assertFields, recordingLogger, rejectionOf } from './helpers.ts'
import { atEnd, cleanUp, closedAddress, producerFor, realCluster } from './loopback.ts'

const record = { topic: 'orders', value: 'paid' }

test.after.each(cleanUp)

/** Runs a program in a process of its own, and gives its output once it has exited with 0. */
async function run(program: string): Promise<{ stdout: string; stderr: string }> {
  const args = ['--import', 'tsx', '--input-type=module', '-e', program]
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { timeout: 50_000 })
  return { stdout, stderr }
}

/** Runs `body` after a send, whose promise is `sent`, by a producer that is never closed. */
function runAfterSend(options: object, body: string): ReturnType<typeof run> {
  return run(`
    import { Producer } from ${JSON.stringify(new URL('../../lib/index.ts', import.meta.url))}
    const sent = new Producer(${JSON.stringify(options)}).send(${JSON.stringify(record)})
    ${body}`)
}

function replace<Target extends object, Name extends keyof Target>(target: Target, name: Name, value: unknown): void {
  const original = target[name]
  target[name] = value as Target[Name]
  atEnd(() => {
    target[name] = original
  })
}

test('a program that awaits a send and never closes exits by itself', async () => {
  const { brokers } = await realCluster()

  assert.equal(await runAfterSend({ brokers }, 'console.log((await sent).offset)'), { stdout: '0n\n', stderr: '' })
})

test('a program that never hears of a failed record is warned as it exits, and one that does is not', async () => {
  const { host, port } = await closedAddress()
  const write = `
    import { Producer } from ${JSON.stringify(new URL('../../lib/index.ts', import.meta.url))}
    const producer = new Producer({ brokers: '${host}:${port}', deliveryTimeoutMs: 300 })
    producer.write(${JSON.stringify(record)})`

  const [deaf, told] = await Promise.all([run(write), run(`${write}\nawait producer.flush().catch(() => {})`)])

  assert.match(deaf.stderr, /MillraceWarning: A record failed, and no send, flush or onBatches handler was told/)
  assert.is(told.stderr, '')
})

test('a wrong address rejects the send, and neither kills nor holds a program that has no listeners', async () => {
  const { host, port } = await closedAddress()

  const { stdout, stderr } = await runAfterSend(
    { brokers: `${host}:${port}`, deliveryTimeoutMs: 2000 },
    'await sent.catch(({ code, outcome }) => console.log(code, outcome))',
  )

  assert.equal([stdout, stderr], ['DELIVERY_TIMEOUT not-written\n', ''])
})

test('an advertised port that is closed is explained with both addresses', async () => {
  const [cluster, closed] = await Promise.all([realCluster(), closedAddress()])
  cluster.advertise(1, closed)

  const error = await rejectionOf(producerFor(cluster.brokers).ping({ topics: ['orders'], timeoutMs: 50_000 }))

  assertFields(error, { code: 'CONNECTION_FAILED', broker: `${closed.host}:${closed.port}` })
  assert.match(error.message, `${cluster.brokers[0]} gave ${error.broker}`)
  assert.match(error.message, /ECONNREFUSED.*advertised\.listeners/)
})

test('closed producers are collected, with their engines', async () => {
  setFlagsFromString('--expose-gc')
  const collect = runInNewContext('gc')
  const cluster = await realCluster()
  const useOne = async (): Promise<WeakRef<object>[]> => {
    // The engine's settings hold the logger, so it lives as long as any part of the engine does.
    const { logger } = recordingLogger()
    const producer = new Producer({ brokers: cluster.brokers, logger })
    await producer.send(record)
    await producer.close()
    return [new WeakRef(producer), new WeakRef(logger)]
  }
  const references: WeakRef<object>[] = []
  for (let round = 0; round < 200; round++) references.push(...(await useOne()))
  const survivors = () => references.filter((reference) => reference.deref() !== undefined).length

  for (let turn = 0; turn < 20 && survivors() > 0; turn++) {
    await setImmediate()
    collect()
  }

  assert.is(survivors(), 0)
  assert.is(cluster.records('orders').length, 200)
})

test('a name that gives ::1 first reaches a broker on IPv4 alone, and nothing is logged', async () => {
  const cluster = await realCluster()
  const addresses = [
    { address: '::1', family: 6 },
    { address: '127.0.0.1', family: 4 },
  ]
  const asked: string[] = []
  replace(dns, 'lookup', (name: string, { all }: dns.LookupOptions, done: (...result: unknown[]) => void) => {
    asked.push(name)
    process.nextTick(done, null, ...(all ? [addresses] : ['::1', 6]))
  })
  const { logger, logs } = recordingLogger()

  await producerFor(cluster.brokers[0].replace('127.0.0.1', 'localhost'), { logger }).send(record)

  assert.equal(asked, ['localhost'])
  assert.equal(logs, [])
})

if (
  Object.values(networkInterfaces())
    .flat()
    .some((each) => each?.address === '::1')
) {
  test('a broker that advertises ::1 is reached there', async () => {
    const cluster = await realCluster({ host: '::1', brokers: 2, topics: { orders: { leader: 2 } } })

    await producerFor(cluster.brokers[0]).send(record)

    assert.match(cluster.brokers[0], /^\[::1\]:\d+$/)
    assert.equal(cluster.values('orders'), ['paid'])
  })
}

test("Nagle's delay is turned off on the producer's socket", async () => {
  const cluster = await realCluster()
  const { setNoDelay } = Socket.prototype
  const undelayed: Socket[] = []
  replace(Socket.prototype, 'setNoDelay', function (this: Socket, enable = true) {
    if (enable) undelayed.push(this)
    return setNoDelay.call(this, enable)
  })

  await producerFor(cluster.brokers).send(record)

  assert.ok(undelayed.some(({ remoteAddress, remotePort }) => `${remoteAddress}:${remotePort}` === cluster.brokers[0]))
})

test('what the default settings write is read by kafkajs with no codec added', async () => {
  const { brokers } = await realCluster()
  const value = events(100_000).toString()
  await producerFor(brokers).send({ topic: 'orders', key: 'o-17', value, headers: { trace: 'abc' } })

  // In a process of its own, as kafkajs raises a process warning on Node 24.
  const { stdout } = await run(`
    import kafkajs from 'kafkajs'
    const kafka = new kafkajs.Kafka({ brokers: ${JSON.stringify(brokers)}, logLevel: 0, connectionTimeout: 20000 })
    const consumer = kafka.consumer({ groupId: 'readers' })
    await consumer.subscribe({ topic: 'orders', fromBeginning: true })
    await consumer.run({
      async eachMessage({ message: { key, value, headers } }) {
        process.stdout.write(JSON.stringify([key, value, headers.trace].map(String)), () => process.exit())
      },
    })`)

  assert.equal(JSON.parse(stdout), ['o-17', value, 'abc'])
})

test.run()
