// It is compiled, not run. Each line under @ts-expect-error must be refused.
import { defineTopic, json, Producer, type ProducerRecord, type Scope } from 'millrace'
import type { Spool } from 'millrace/spool'

type Order = { total: number; state?: 'open' | 'paid' }
type Payment = { cents: number }

const orders = defineTopic<string, Order>('orders', { value: json })
const payments = defineTopic<number, Payment>('payments', { key: String, value: json })
const inferred = defineTopic('inferred', { value: (order: Order) => json(order) })
const logs = defineTopic('logs')
const producer = new Producer({ brokers: '' })
declare const spool: Spool
declare const named: ProducerRecord

producer.send({ topic: orders, key: 'o-17', value: { total: 42, state: 'paid' }, headers: [['a', 'b']] })
producer.write({ topic: orders, value: null })
producer.write({ topic: inferred, value: { total: 1 } })
producer.write({ topic: logs, value: Buffer.of(1) })
producer.sendAll([{ topic: 'logs', value: 'line', headers: [['a', 'b']] }])
producer.sendAll([
  { topic: orders, value: { total: 1, state: 'open' } },
  { topic: payments, key: 1, value: { cents: 1 } },
  { topic: 'logs', value: 'line' },
])
producer.sendAll(
  (async function* () {
    yield { topic: orders, value: { total: 1 } }
  })(),
)
producer.transaction((tx) => tx.write({ topic: payments, key: 1, value: { cents: 1 } }))
producer.ensureTopics([orders, payments, 'logs'])
spool.append({ topic: orders, value: { total: 1 } })
named.topic.toUpperCase()
export const standIn: Pick<Scope, 'write' | 'drained' | 'sendAll'> = {
  write: (record: ProducerRecord) => record.topic === 'logs',
  drained: async (_topic?: string) => {},
  sendAll: async (_records: Iterable<ProducerRecord> | AsyncIterable<ProducerRecord>) => ({ count: 0 }),
}

// @ts-expect-error
producer.send({ topic: payments, value: { total: 42 } })
// @ts-expect-error
producer.send({ topic: orders, value: 'text' })
// @ts-expect-error
producer.send({ topic: orders, key: 17, value: { total: 42 } })
// @ts-expect-error
producer.write({ topic: orders, value: { total: 42, extra: true } })
// @ts-expect-error
producer.write({ topic: inferred, value: { cents: 1 } })
// @ts-expect-error
producer.write({ topic: logs, value: { total: 42 } })
// @ts-expect-error
producer.write({ topic: 'orders', value: { total: 42 } })
// @ts-expect-error
producer.scope().write({ topic: payments, value: { total: 42 } })
// @ts-expect-error
producer.transaction((tx) => tx.send({ topic: payments, value: { total: 42 } }))
// @ts-expect-error
spool.write({ topic: payments, value: { total: 42 } })
const crossed = [
  { topic: orders, value: { cents: 1 } },
  { topic: payments, value: { total: 1 } },
]
// @ts-expect-error
producer.sendAll(crossed)
// @ts-expect-error
defineTopic<string, Order>('orders', { partitions: 1 })
// @ts-expect-error
defineTopic<string, Order>('orders')
// @ts-expect-error
defineTopic<number, Order>('orders', { value: json })
