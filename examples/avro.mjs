// Avro in Confluent's wire format, with the schema in a registry.
//
//   SCHEMA_REGISTRY_URL=http://localhost:8081 node examples/avro.mjs
import avsc from 'avsc'
import { Producer } from 'millrace'
import { SchemaRegistry } from 'millrace/schema-registry'
import { findCluster } from './cluster.mjs'

const schema = {
  type: 'record',
  name: 'Order',
  namespace: 'shop',
  fields: [
    { name: 'id', type: 'string' },
    { name: 'totalCents', type: 'int' },
  ],
}

const registry = new SchemaRegistry({ url: process.env.SCHEMA_REGISTRY_URL })
const value = await registry.avro({ topic: 'orders', type: avsc.Type.forSchema(schema), schema })

const orders = [
  { id: 'o-17', totalCents: 4200 },
  { id: 'o-18', totalCents: 99 },
]

const cluster = await findCluster({ orders: 1 })
const producer = new Producer({ brokers: cluster.brokers, serializers: { value } })
const { count } = await producer.sendAll(orders.map((order) => ({ topic: 'orders', key: order.id, value: order })))
console.log(`Stored ${count} orders under schema ${value.schemaId}`)
await producer.close()
await cluster.close()
