// Avro in Confluent's wire format, through a schema registry client.
//
//   SCHEMA_REGISTRY_URL=http://localhost:8081 node examples/avro.mjs
import { SchemaRegistry, SchemaType } from '@kafkajs/confluent-schema-registry'
import { Producer } from 'millrace'
import { findCluster } from './cluster.mjs'

const ORDER = {
  type: 'record',
  name: 'Order',
  namespace: 'shop',
  fields: [
    { name: 'id', type: 'string' },
    { name: 'totalCents', type: 'int' },
  ],
}

const host = process.env.SCHEMA_REGISTRY_URL
if (!host) throw new Error('Set SCHEMA_REGISTRY_URL to the address of your schema registry.')
const registry = new SchemaRegistry({ host })
const schema = { type: SchemaType.AVRO, schema: JSON.stringify(ORDER) }
const { id: schemaId } = await registry.register(schema, { subject: 'orders-value' })

const orders = [
  { id: 'o-17', totalCents: 4200 },
  { id: 'o-18', totalCents: 99 },
]

// The client's `encode` is asynchronous and a serializer is not, so each value is encoded before it is sent.
async function* toRecords() {
  for (const order of orders) yield { topic: 'orders', key: order.id, value: await registry.encode(schemaId, order) }
}

const cluster = await findCluster({ orders: 1 })
const producer = new Producer({ brokers: cluster.brokers })
const { count } = await producer.sendAll(toRecords())
console.log(`Stored ${count} orders under schema ${schemaId}`)
await producer.close()
await cluster.close()
