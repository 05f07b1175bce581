// Confluent's own deserializers judge the bytes, as Java's consumer reads them from Kafka. They get each schema from
// the embedded registry, or from the one at SCHEMA_REGISTRY_URL.
import { createRequire } from 'node:module'
import { join } from 'node:path'
import Ajv from 'ajv'
import * as assert from 'uvu/assert'
import { Manifest_ParcelSchema, ShipmentSchema } from '../../examples/protobuf/shipment_pb.js'
import { SchemaRegistry, type SchemaSerializer } from '../../lib/schema-registry/index.ts'
import { startSchemaRegistry } from '../../lib/testing/index.ts'
import { INVOICE, invoiceTypes } from '../schema-registry/support.ts'
import { needs, readWithJava } from '../support/kafka/index.ts'
import { toolchains } from '../toolchains/install.ts'
import { withTopic } from './produce-support.ts'

const test = needs('kafka', 'java')

/** Sends the values with the serializer, and gives what Confluent's deserializer of that name makes of them. */
async function roundTrip(
  deserializer: string,
  prepare: (registry: SchemaRegistry, topic: string) => Promise<SchemaSerializer<unknown>>,
  values: unknown[],
): Promise<Record<string, unknown>[]> {
  const confluent = createRequire(join(await toolchains(), 'package.json'))('@confluentinc/schemaregistry')
  const server = await startSchemaRegistry()
  const url = process.env.SCHEMA_REGISTRY_URL ?? server.url
  const decoded: Record<string, unknown>[] = []
  await withTopic({ partitions: 1 }, {}, async ({ brokers, topic, producer }) => {
    const scope = producer.scope({ serializers: { value: await prepare(new SchemaRegistry({ url }), topic) } })
    await scope.sendAll(values.map((value) => ({ topic, value })))
    const client = new confluent.SchemaRegistryClient({ baseURLs: [url] })
    const reader = new confluent[deserializer](client, confluent.SerdeType.VALUE, { validate: true })
    for (const { value } of await readWithJava(brokers, topic)) decoded.push(await reader.deserialize(topic, value))
  }).finally(server.close)
  return decoded
}

test('Confluent reads Avro, with a reference', async () => {
  const { money, invoice } = invoiceTypes()
  const values = Array.from({ length: 10_000 }, (_, n) => ({
    net: { cents: n * 1e9 },
    tax: n % 2 ? { cents: -n } : null,
  }))
  const prepare = async (registry: SchemaRegistry, topic: string) => {
    const { subject } = await registry.avro({ subject: `${topic}-money`, type: money })
    return registry.avro({ topic, type: invoice, schema: INVOICE, references: [{ name: 'shop.Money', subject }] })
  }

  assert.is(JSON.stringify(await roundTrip('AvroDeserializer', prepare, values)), JSON.stringify(values))
})

test('Confluent reads Protobuf, with an import and well-known types', async () => {
  const shipment = {
    orderId: 'o-17 €',
    postage: { $typeName: 'shop.Money', currency: 'EUR', cents: 2n ** 60n },
    parcels: [{ $typeName: 'shop.Manifest.Parcel', weightKg: 1.5, fragile: true }],
    sentAt: { $typeName: 'google.protobuf.Timestamp', seconds: 1_700_000_000n, nanos: 5 },
    quantities: { pens: 3 },
    destination: { case: 'locker', value: 12 },
    note: 'Ring twice',
    extra: { floors: [1, 2] },
  }
  const prepare = (registry: SchemaRegistry, topic: string) => registry.protobuf({ topic, schema: ShipmentSchema })

  const decoded = await roundTrip('ProtobufDeserializer', prepare, [shipment])

  assert.equal(decoded, [{ $typeName: 'shop.Shipment', ...shipment }])
})

test('Confluent finds a nested Protobuf message by its indexes', async () => {
  const prepare = (registry: SchemaRegistry, topic: string) =>
    registry.protobuf({ topic, schema: Manifest_ParcelSchema })

  const decoded = await roundTrip('ProtobufDeserializer', prepare, [{ weightKg: 2 }])

  assert.equal(decoded, [{ $typeName: 'shop.Manifest.Parcel', weightKg: 2, fragile: false }])
})

test('Confluent reads and validates JSON, with a reference', async () => {
  const money = { type: 'object', properties: { cents: { type: 'integer' } }, required: ['cents'] }
  const schema = { type: 'object', properties: { by: { type: 'string' }, amount: { $ref: 'money.json' } } }
  const ajv = new Ajv({ schemas: { 'money.json': money } })
  const values = [{ by: 'Zoë 🙂', amount: { cents: 4200 } }]
  const prepare = async (registry: SchemaRegistry, topic: string) => {
    const subject = `${topic}-money`
    await registry.jsonSchema({ subject, schema: money, validator: ajv.compile(money) })
    const references = [{ name: 'money.json', subject }]
    return registry.jsonSchema({ topic, schema, validator: ajv.compile(schema), references })
  }

  assert.equal(await roundTrip('JsonDeserializer', prepare, values), values)
})

test.run()
