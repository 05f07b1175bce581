import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Scope } from 'millrace'
import { Kafka, logLevel } from 'millrace/kafkajs'
import { abortEach, type Operation, record, type Stage, times, topic } from './operation.ts'

/** An operation that needs no preparation. `start` gives the calls to wait for. */
function calls(n: number, start: (stage: Stage) => Promise<unknown>[], rest: Partial<Operation> = {}): Operation {
  return { n, prepare: (stage) => () => stage.settle(start(stage)), ...rest }
}

function written<Target extends Pick<Scope, 'write'>>(scope: Target, n = 1): Target {
  for (let index = 0; index < n; index++) scope.write(record)
  return scope
}

/** `n` calls behind a backlog of `n` records. */
function behindBacklog(n: number, call: (stage: Stage) => unknown, rest?: Partial<Operation>): Operation {
  const start = (stage: Stage) => [
    written(stage.producer, stage.n).flush(),
    ...times(stage.n, async () => await call(stage)),
  ]
  return calls(n, start, rest)
}

function adapter(n: number, topicOf: (index: number) => string, inTransaction = false): Operation {
  return {
    n,
    async prepare({ n, brokers, deliveryTimeoutMs, settle, afterwards }) {
      const kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING, retry: { initialRetryTime: 50, retries: 20 } })
      const transactional = inTransaction ? { transactionalId: 'adapter' } : {}
      const producer = kafka.producer({ ...transactional, millrace: { deliveryTimeoutMs } })
      afterwards(() => producer.disconnect())
      await producer.connect()
      const transaction = inTransaction ? await producer.transaction() : null
      const sender = transaction ?? producer
      const messages = [{ value: record.value }]
      const send = (index: number) =>
        index % 2 === 0
          ? sender.send({ topic: topicOf(index), messages })
          : sender.sendBatch({ topicMessages: [{ topic: topicOf(index), messages: [...messages, ...messages] }] })
      return () => settle([...times(n, send), ...(transaction ? [transaction.commit()] : [])])
    },
  }
}

/** One call in ten is aborted, each in a turn of its own, so that the producer cannot deal with them in one pass. */
function abortedInTurns(n: number, start: (stage: Stage, signal: AbortSignal) => Promise<unknown>): Operation {
  return calls(
    n,
    (stage) => {
      const controllers = times(stage.n, () => new AbortController())
      const abortSome = async (): Promise<void> => {
        for (let index = 0; index < stage.n; index += 10) await nextTurn(controllers[index].abort('no longer wanted'))
      }
      return [...controllers.map(({ signal }) => start(stage, signal)), abortSome()]
    },
    { failsWith: ['ABORTED'] },
  )
}

const TRANSACTIONAL = { producer: { transactionalId: 'scaling' } }
const ABORTS = { failsWith: ['ABORTED'] }
/** A health check does not wait for an outage to end. */
const INQUIRES = { failsWith: ['CONNECTION_FAILED'] }

export const PRODUCER_OPERATIONS: Record<string, Operation> = {
  send: calls(10_000, ({ n, producer }) => times(n, () => producer.send(record))),
  'send with one signal': calls(10_000, ({ n, producer }) => {
    const { signal } = new AbortController()
    return times(n, () => producer.send(record, { signal }))
  }),
  'send, aborted': calls(
    3000,
    ({ n, producer }) => abortEach(n, (signal) => producer.send(record, { signal })),
    ABORTS,
  ),
  'send, aborted in turns': abortedInTurns(2000, ({ producer }, signal) => producer.send(record, { signal })),
  write: calls(50_000, ({ n, producer }) => [written(producer, n).flush()]),
  'write and flush': calls(3000, ({ n, producer }) => times(n, () => written(producer).flush())),
  'write and flush, aborted': calls(
    3000,
    ({ n, producer }) => [...abortEach(n, (signal) => written(producer).flush({ signal })), producer.flush()],
    ABORTS,
  ),
  flush: behindBacklog(3000, ({ producer }) => producer.flush()),
  drained: behindBacklog(10_000, ({ producer }) => producer.drained(topic), { producer: { highWaterMarkBytes: 4096 } }),
  'sendAll of many records': calls(50_000, ({ n, producer }) => [producer.sendAll(Array(n).fill(record))]),
  'sendAll, many calls': calls(2000, ({ n, producer }) => times(n, () => producer.sendAll([record]))),
  'stream of many records': calls(20_000, ({ n, producer }) => [
    pipeline(Readable.from(Array(n).fill(record)), producer.stream()),
  ]),
  'stream, many of them': calls(1000, ({ n, producer }) => times(n, () => pipeline([record], producer.stream()))),
  'scope with send': calls(3000, ({ n, producer }) => times(n, () => producer.scope().send(record))),
  'scope with flush': calls(3000, ({ n, producer }) => times(n, () => written(producer.scope()).flush())),
  'scope with onBatches': calls(3000, ({ n, producer }) =>
    times(n, () => written(producer.scope({ onBatches() {} })).flush()),
  ),
  'scope with its own deadline': calls(2000, ({ n, producer, deliveryTimeoutMs }) =>
    times(n, (index) => written(producer.scope({ deliveryTimeoutMs: deliveryTimeoutMs + (index % 100) })).flush()),
  ),
  'two deadlines in turn': calls(3000, ({ n, producer, deliveryTimeoutMs }) => {
    const scopes = [1, 3].map((factor) => producer.scope({ deliveryTimeoutMs: factor * deliveryTimeoutMs }))
    for (let index = 0; index < n; index++) scopes[index % 2].write(record)
    return scopes.map((scope) => scope.flush())
  }),
  'scope with its own signal': calls(1000, ({ n, producer }) =>
    times(n, () => written(producer.scope({ signal: new AbortController().signal })).flush()),
  ),
  'scope, aborted': calls(
    1000,
    ({ n, producer }) => abortEach(n, (signal) => written(producer.scope({ signal })).flush()),
    ABORTS,
  ),
  'scope, aborted in turns': abortedInTurns(1000, ({ producer }, signal) =>
    written(producer.scope({ signal })).flush(),
  ),
  stats: behindBacklog(2000, ({ producer }) => void producer.stats()),
  ping: behindBacklog(2000, ({ producer }) => producer.ping({ topics: [topic] }), INQUIRES),
  partitionsFor: behindBacklog(2000, ({ producer }) => producer.partitionsFor(topic), INQUIRES),
  'intercept, many records': calls(10_000, ({ n, producer }) => {
    producer.intercept(() => ({ headers: { seen: 'yes' }, onSettled() {} }))
    return [written(producer, n).flush()]
  }),
  'intercept, added and removed': behindBacklog(10_000, ({ producer }) => producer.intercept(() => {})()),
  'transaction of many records': calls(
    10_000,
    ({ n, producer }) => [producer.transaction((transaction) => Promise.all(times(n, () => transaction.send(record))))],
    TRANSACTIONAL,
  ),
  'transaction, aborted': {
    n: 10_000,
    ...TRANSACTIONAL,
    failsWith: ['TRANSACTION_ABORTED'],
    async prepare({ n, producer, settle }) {
      const transaction = await producer.beginTransaction()
      return () => settle([...times(n, () => transaction.send(record)), transaction.abort()])
    },
  },
  'transactions, queued': calls(
    100,
    ({ n, producer, pastDeadline }) => {
      // Each would wait out a deadline of its own, so the queue is ended by closing.
      pastDeadline().addEventListener('abort', () => producer.close({ timeoutMs: 0 }).catch(() => {}))
      const offsets = { groupId: 'scaling', offsets: [{ topic, partition: 0, nextOffset: 1 }] }
      return times(n, () => producer.transaction((transaction) => written(transaction).sendOffsets(offsets)))
    },
    TRANSACTIONAL,
  ),
  close: calls(3000, ({ n, producer }) => [...times(n, () => producer.scope().send(record)), producer.close()]),
  'close at once': calls(
    3000,
    ({ n, producer }) => [...times(n, () => written(producer.scope()).flush()), producer.close({ timeoutMs: 0 })],
    { failsWith: ['CLOSED'] },
  ),
  'leaders of a wide topic move': {
    n: 1000,
    cluster: (n) => ({ topics: { wide: n } }),
    async prepare({ n, producer, cluster, settle }) {
      const round = () => settle(times(n, (partition) => producer.send({ ...record, topic: 'wide', partition })))
      await cluster.moveLeaders('wide', n, 1)
      await producer
        .scope({ deliveryTimeoutMs: 60_000 })
        .sendAll(times(n, (partition) => ({ ...record, topic: 'wide', partition })))
      await cluster.moveLeaders('wide', n, 2)
      return round
    },
  },
  'many topics': calls(500, ({ n, producer }) => [
    ...times(n, (index) => producer.send({ ...record, topic: `topic-${index}` })),
    Promise.resolve(producer.stats()),
  ]),
  'kafkajs send and sendBatch': adapter(5000, () => topic),
  'kafkajs, many topics': adapter(300, (index) => `topic-${index}`),
  'kafkajs transaction': adapter(5000, () => topic, true),
}
