/** Three ways to send the same orders as Avro, each with its usual serializer, `acks=all` and idempotence. */
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { promisify } from 'node:util'
import { seededRandom } from '../corpus.ts'

export interface AvroRun {
  client: keyof typeof CLIENTS
  brokers: string
  registryUrl: string
  count: number
  /** The folders whose `node_modules` hold Confluent's client and its serializers. */
  confluentDirs: [client: string, serializers: string]
}

type Send = (count: number) => Promise<void>

const topic = 'avro-orders'
const LINE = {
  type: 'record',
  name: 'Line',
  fields: [
    { name: 'sku', type: 'string' },
    { name: 'quantity', type: 'int' },
    { name: 'cents', type: 'long' },
  ],
}
const SCHEMA = JSON.stringify({
  type: 'record',
  name: 'Order',
  namespace: 'shop',
  fields: [
    { name: 'id', type: 'string' },
    { name: 'customer', type: 'string' },
    { name: 'placedAtMs', type: 'long' },
    { name: 'state', type: { type: 'enum', name: 'State', symbols: ['NEW', 'PAID'] } },
    { name: 'note', type: ['null', 'string'], default: null },
    { name: 'lines', type: { type: 'array', items: LINE } },
  ],
})

const random = seededRandom()
const below = (limit: number): number => Math.floor(random() * limit)
const ORDERS = Array.from({ length: 4096 }, (_, n) => ({
  id: `order-${below(1e9)}`,
  customer: `customer-${below(1e6)}@example.org`,
  placedAtMs: 1_700_000_000_000 + below(1e9),
  state: n % 2 ? 'NEW' : 'PAID',
  note: n % 4 ? null : 'Leave it with the neighbour',
  lines: Array.from({ length: 1 + below(4) }, () => ({ sku: `sku-${below(1e5)}`, quantity: 1, cents: below(1e5) })),
}))
const orderAt = (n: number) => ORDERS[n % ORDERS.length]

async function millrace({ brokers, registryUrl }: AvroRun): Promise<Send> {
  const { Producer } = await import('millrace')
  const { SchemaRegistry } = await import('millrace/schema-registry')
  const type = (await import('avsc')).default.Type.forSchema(JSON.parse(SCHEMA))
  const value = await new SchemaRegistry({ url: registryUrl }).avro({ topic, type, schema: SCHEMA })
  const producer = new Producer({ brokers, serializers: { value } })
  return async (count) => {
    for (let n = 0; n < count; n++) {
      const order = orderAt(n)
      if (!producer.write({ topic, key: order.id, value: order })) await producer.drained(topic)
    }
    await producer.flush()
  }
}

/** By its callback API, which is its fastest. */
async function confluent({ brokers, registryUrl, confluentDirs }: AvroRun): Promise<Send> {
  const [fromClient, fromSerializers] = confluentDirs.map((dir) => createRequire(join(dir, 'package.json')))
  const { Producer, CODES } = fromClient('@confluentinc/kafka-javascript')
  const { SchemaRegistryClient, AvroSerializer, SerdeType } = fromSerializers('@confluentinc/schemaregistry')
  const registry = new SchemaRegistryClient({ baseURLs: [registryUrl] })
  const useSchemaId = await registry.register(`${topic}-value`, { schemaType: 'AVRO', schema: SCHEMA })
  const serializer = new AvroSerializer(registry, SerdeType.VALUE, { useSchemaId, subjectNameStrategyType: 'TOPIC' })
  const producer = new Producer({
    'bootstrap.servers': brokers,
    'enable.idempotence': true,
    'socket.nagle.disable': true,
    'queue.buffering.max.messages': 1_000_000,
    'delivery.report.only.error': true,
    dr_cb: true,
  })
  producer.on('delivery-report', (error: Error | null) => {
    if (error) throw error
  })
  producer.setPollInterval(10)
  await promisify(producer.connect.bind(producer))({ topic })
  const tryProduce = (key: string, value: Buffer): boolean => {
    try {
      return producer.produce(topic, null, value, key)
    } catch (error) {
      if ((error as { code: number }).code !== CODES.ERRORS.ERR__QUEUE_FULL) throw error
      return false
    }
  }
  return async (count) => {
    for (let n = 0; n < count; n++) {
      const order = orderAt(n)
      const value = await serializer.serialize(topic, order)
      while (!tryProduce(order.id, value)) await nextTurn()
    }
    await promisify(producer.flush.bind(producer))(60_000)
  }
}

/** A thousand records to a call, with the next thousand encoded while it is under way. */
async function kafkajs({ brokers, registryUrl }: AvroRun): Promise<Send> {
  const { Kafka, Partitioners, logLevel } = (await import('kafkajs')).default
  const { SchemaRegistry, SchemaType } = await import('@kafkajs/confluent-schema-registry')
  const registry = new SchemaRegistry({ host: registryUrl })
  const { id } = await registry.register({ type: SchemaType.AVRO, schema: SCHEMA }, { subject: `${topic}-value` })
  const kafka = new Kafka({ brokers: brokers.split(','), logLevel: logLevel.NOTHING })
  const producer = kafka.producer({ idempotent: true, createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  return async (count) => {
    let underWay: Promise<unknown> | undefined
    for (let n = 0; n < count; ) {
      const messages = []
      for (; n < count && messages.length < 1000; n++) {
        messages.push({ key: orderAt(n).id, value: await registry.encode(id, orderAt(n)) })
      }
      await underWay
      underWay = producer.send({ topic, acks: -1, messages })
      await nextTurn()
    }
    await underWay
  }
}

export const CLIENTS = { millrace, confluent, kafkajs }

/** Sends `count` records to warm up, and times as many again. */
export async function recordsPerSecond(run: AvroRun): Promise<number> {
  const send = await CLIENTS[run.client](run)
  await send(run.count)
  const startMs = performance.now()
  await send(run.count)
  return (run.count * 1000) / (performance.now() - startMs)
}
