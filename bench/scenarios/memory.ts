import { setImmediate as nextTurn } from 'node:timers/promises'
import { Producer, type ProducerOptions } from 'millrace'
import { Kafka, logLevel } from 'millrace/kafkajs'
import { MIB } from '../memory.ts'
import { scenarioOfCases } from './cases.ts'
import { spawnCluster } from './remote-cluster.ts'
import { heldMiB } from './scenario.ts'

const LIMIT_MIB = 16
const MAX_RATIO = 1.5
/** A route that holds this many times the limit has missed by enough, and is not driven further. */
const RUNAWAY_RATIO = 30
const CALLS_PER_TURN = 100
/** A route that waits instead of refusing is full once it has taken no record for so many turns. */
const STALLED_TURNS = 5
/** A refusal fails a whole transaction and frees its records, so memory is also sampled just short of the limit. */
const FIRST_SAMPLE_SHARE = 0.8
const SAMPLE_STEP_SHARE = 0.03
const topic = 'events'
const record = { topic, value: 'x'.repeat(50) }
const LIMITS = { maxBufferBytes: LIMIT_MIB * MIB, deliveryTimeoutMs: 600_000 }

/** A producer that has reached the cluster, and one call that gives it a record. The caller keeps nothing of it. */
type Route = (brokers: string[]) => Promise<{ producer: Producer; call(index: number): unknown }>
type Call = (index: number) => unknown

function prepared(prepare: (producer: Producer) => Call | Promise<Call>, options?: Partial<ProducerOptions>): Route {
  return async (brokers) => {
    const producer = new Producer({ brokers, ...LIMITS, highWaterMarkBytes: LIMITS.maxBufferBytes, ...options })
    if (options?.transactionalId === undefined) await producer.send(record)
    return { producer, call: await prepare(producer) }
  }
}

function route(call: (producer: Producer, index: number) => unknown, options?: Partial<ProducerOptions>): Route {
  return prepared((producer) => (index) => call(producer, index), options)
}

function writeAndFlush(scope: Pick<Producer, 'write' | 'flush'>, signal?: AbortSignal): Promise<void> {
  scope.write(record)
  return scope.flush({ signal })
}

const newSignal = () => new AbortController().signal

const ROUTES: Record<string, Route> = {
  write: route((producer) => producer.write(record)),
  'write with a context': route((producer, context) => producer.write({ ...record, context }), { onBatches() {} }),
  'write and flush': route((producer) => writeAndFlush(producer)),
  'write and flush with a signal': route((producer) => writeAndFlush(producer, newSignal())),
  'write to many partitions': route((producer, index) =>
    producer.write({ ...record, topic: 'wide', partition: index % 2000 }),
  ),
  'write to new topics': route((producer, index) => producer.write({ ...record, topic: `topic-${index}` })),
  'write with an interceptor': prepared((producer) => {
    producer.intercept(() => ({ onSettled() {} }))
    return () => producer.write(record)
  }),
  send: route((producer) => producer.send(record)),
  'send with a signal': route((producer) => producer.send(record, { signal: newSignal() })),
  'scope with write': route((producer) => producer.scope().write(record)),
  'scope with send': route((producer) => producer.scope().send(record)),
  'scope with flush': route((producer) => writeAndFlush(producer.scope())),
  'scope with drained': route((producer) => {
    const scope = producer.scope()
    return scope.write(record) || scope.drained(topic)
  }),
  'scope with onBatches': route((producer) => producer.scope({ onBatches() {} }).write(record)),
  'scope with its own deadline': route((producer, index) =>
    producer.scope({ deliveryTimeoutMs: LIMITS.deliveryTimeoutMs + index }).write(record),
  ),
  'scope with its own signal': route((producer) => producer.scope({ signal: newSignal() }).write(record)),
  'sendAll of one record': route((producer, context) => producer.sendAll([{ ...record, context }])),
  'sendAll with a signal': route((producer) => producer.sendAll([record], { signal: newSignal() })),
  'sendAll of many records': route((producer, context) => producer.sendAll(Array(100).fill({ ...record, context }))),
  'stream of one record': route(
    (producer) => new Promise((_, reject) => producer.stream().on('error', reject).end(record)),
  ),
  'stream of many records': prepared((producer) => {
    const stream = producer.stream().on('error', () => {})
    return () => stream.writableNeedDrain || stream.write(record)
  }),
  transaction: prepared(
    async (producer) => {
      const transaction = await producer.beginTransaction()
      await transaction.send(record)
      return () => transaction.send(record)
    },
    { transactionalId: 'memory' },
  ),
  async 'kafkajs send'(brokers) {
    const made: Producer[] = []
    const millrace = { ...LIMITS, onProducer: (producer: Producer) => void made.push(producer) }
    const adapter = new Kafka({ brokers, logLevel: logLevel.NOTHING }).producer({ millrace })
    const call = () => adapter.send({ topic, messages: [{ value: record.value }] })
    await adapter.connect()
    await call()
    return { producer: made[0], call }
  },
}

await scenarioOfCases(ROUTES, async function* (open) {
  const cluster = spawnCluster()
  const { producer, call } = await open(await cluster.start({ topics: { [topic]: 1, wide: 2000 } }))
  await producer.partitionsFor('wide')
  await cluster.stop()
  let isFull = false
  const refused = (thrown: unknown): void => {
    const { code, cause } = thrown as { code?: string; cause?: { code?: string } }
    if (code !== 'BUFFER_FULL' && cause?.code !== 'BUFFER_FULL') throw thrown
    isFull = true
  }
  let pending = 0
  const beforeMiB = heldMiB()
  const isRunaway = () => process.memoryUsage().heapUsed / MIB > beforeMiB + RUNAWAY_RATIO * LIMIT_MIB
  let peak = { value: 0, records: 0, share: 0 }
  let nextSampleShare = FIRST_SAMPLE_SHARE
  const chargedShare = () => producer.stats().bufferedBytes / LIMITS.maxBufferBytes
  const sample = (): void => {
    const value = (heldMiB() - beforeMiB) / LIMIT_MIB
    if (value > peak.value) peak = { value, records: pending, share: chargedShare() }
    nextSampleShare = chargedShare() + SAMPLE_STEP_SHARE
  }
  for (let index = 0, stalledTurns = 0; !isFull && stalledTurns < STALLED_TURNS && !isRunaway(); ) {
    try {
      for (const end = index + CALLS_PER_TURN; index < end; index++) {
        const result = call(index)
        if (result instanceof Promise) result.catch(refused)
      }
    } catch (thrown) {
      refused(thrown)
    }
    await nextTurn()
    const { records } = producer.stats()
    stalledTurns = records.pending === pending ? stalledTurns + 1 : 0
    pending = records.pending
    if (chargedShare() >= nextSampleShare) sample()
  }
  sample()
  if (peak.records === 0) throw new Error('The route held no record, so nothing was measured')
  const label = `${peak.records} records, charged ${Math.round(100 * peak.share)}%`
  yield { label, value: peak.value, goal: { atMost: MAX_RATIO } }
})
