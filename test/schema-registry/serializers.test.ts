import { create } from '@bufbuild/protobuf'
import Ajv from 'ajv'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { z } from 'zod'
import { MoneySchema } from '../../examples/protobuf/money_pb.js'
import { Manifest_ParcelSchema, ManifestSchema, ShipmentSchema } from '../../examples/protobuf/shipment_pb.js'
import { fails, INVOICE, invoiceTypes, MONEY, ORDER, record, typeOf, withRegistry } from './support.ts'

const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString('hex')
const topic = 'orders'

test("an Avro value follows a zero byte and its schema's id", () =>
  withRegistry(async (registry) => {
    await registry.avro({ subject: 'first', type: typeOf(MONEY) })
    const serialize = await registry.avro({ topic, type: typeOf(ORDER) })

    // By the Avro specification: the string's zigzag length and its bytes, then the zigzag integer.
    assert.is(hex(serialize({ id: 'o-17', totalCents: 4200 })), '0000000002086f2d3137d041')
    assert.equal([serialize.schemaId, serialize.subject], [2, 'orders-value'])
  }))

test('Avro values of any size keep their bytes while later ones are encoded, and after one is refused', () =>
  withRegistry(async (registry) => {
    const type = typeOf(ORDER)
    const serialize = await registry.avro({ topic, type })
    const sizes = fc.array(fc.oneof(fc.nat(40), fc.integer({ min: 65_500, max: 65_540 }), fc.nat(200_000)))

    const keepsBytes = fc.property(sizes, (lengths) => {
      const orders = lengths.map((length, totalCents) => ({ id: String(totalCents % 10).repeat(length), totalCents }))
      const encoded = orders.map((order) => {
        if (order.id.length % 7 === 0) assert.throws(() => serialize({ ...order, totalCents: 0.5 }))
        return serialize(order)
      })
      const header = Buffer.from([0, 0, 0, 0, 1])
      return encoded.every((bytes, at) => Buffer.concat([header, type.toBuffer(orders[at])]).equals(bytes))
    })

    fc.assert(keepsBytes, { seed: 1, numRuns: 60 })
  }))

test('a getter on an Avro value may call the same serializer', () =>
  withRegistry(async (registry) => {
    const serialize = await registry.avro({ topic, type: typeOf(ORDER) })
    const expected = ['outer', 'inner'].map((id) => hex(serialize({ id, totalCents: 1 })))
    let inner = new Uint8Array()

    const outer = serialize({
      id: 'outer',
      get totalCents() {
        inner = serialize({ id: 'inner', totalCents: 1 })
        return 1
      },
    })

    assert.equal([hex(outer), hex(inner)], expected)
  }))

test('an Avro value that does not fit is refused by the name of its field, and is not quoted', () =>
  withRegistry(async (registry) => {
    const state = { name: 'state', type: { type: 'enum', name: 'State', symbols: ['NEW', 'PAID'] }, default: 'NEW' }
    const type = typeOf(record('Cart', { name: 'orders', type: { type: 'array', items: ORDER } }, state))
    const serialize = await registry.avro({ topic, type })

    const wrong = { orders: [{ id: 'a', totalCents: 'secret' }] }
    const error = await fails(() => serialize(wrong), 'INVALID_RECORD', /orders\.0\.totalCents must be int, and is a s/)
    assert.not.match(JSON.stringify(error), 'secret')
    await fails(() => serialize({}), 'INVALID_RECORD', /field orders is missing/)
    await fails(() => serialize({ orders: [], state: 'x' }), 'INVALID_RECORD', /state must be one of NEW, PAID/)
    await fails(() => serialize('text'), 'INVALID_RECORD', /the value must be shop\.Cart/)
  }))

test('a schema given beside its type is registered whole, with what avsc forgets', () =>
  withRegistry(async (registry, server) => {
    const schema = record('Tick', { name: 'at', type: { type: 'long', logicalType: 'timestamp-millis' }, owner: 'ops' })

    await registry.avro({ topic, type: typeOf(schema), schema: Buffer.from(`\ufeff${JSON.stringify(schema)}\r\n`) })

    assert.equal(JSON.parse(server.versions('orders-value')[0].schema), schema)
  }))

test('a type that would write other bytes than its schema describes is refused', () =>
  withRegistry(async (registry) => {
    const swapped = { ...ORDER, fields: ORDER.fields.toReversed() }
    await fails(() => registry.avro({ topic, type: typeOf(ORDER), schema: swapped }), 'INVALID_CONFIG', /id,totalCents/)

    await registry.avro({ subject: 'money', type: typeOf(MONEY) })
    const { invoice } = invoiceTypes(record('Money', { name: 'cents', type: 'double' }))
    const references = [{ name: 'shop.Money', subject: 'money' }]
    const prepare = () => registry.avro({ topic, type: invoice, references })
    await fails(prepare, 'INVALID_CONFIG', /writes net\.cents as double, but .* has net\.cents as long/)
  }))

for (const schema of [undefined, INVOICE]) {
  test(`an Avro reference is named and not repeated, ${schema ? 'in the given schema' : 'by the type alone'}`, () =>
    withRegistry(async (registry, server) => {
      const { money, invoice } = invoiceTypes()
      await registry.avro({ subject: 'money', type: money })

      await registry.avro({ topic, type: invoice, schema, references: [{ name: 'shop.Money', subject: 'money' }] })

      const [registered] = server.versions('orders-value')
      assert.equal(registered.references, [{ name: 'shop.Money', subject: 'money', version: 1 }])
      assert.not.match(registered.schema, 'cents')
    }))
}

test('each strategy names its subject', () =>
  withRegistry(async (registry) => {
    const type = typeOf(ORDER)
    const prepared = await Promise.all([
      registry.avro({ topic, type, isKey: true }),
      registry.avro({ type, subjectNameStrategy: 'record' }),
      registry.protobuf({ topic, schema: MoneySchema, subjectNameStrategy: 'topic-record' }),
      registry.jsonSchema({ schema: { title: 'Any' }, validator: z.unknown(), subjectNameStrategy: 'record' }),
      registry.avro({ subject: ':.eu:a/b c', type }),
    ])

    assert.equal(
      prepared.map(({ subject }) => subject),
      ['orders-key', 'shop.Order', 'orders-shop.Money', 'Any', ':.eu:a/b c'],
    )
  }))

test("a Protobuf message's indexes follow the id, and the first message has one zero byte for them", () =>
  withRegistry(async (registry) => {
    const afterId = async (schema: typeof ShipmentSchema) =>
      hex((await registry.protobuf({ topic, schema }))({}).subarray(5))

    assert.is(await afterId(ShipmentSchema), '00')
    assert.is(await afterId(ManifestSchema), '0202')
    assert.is(await afterId(Manifest_ParcelSchema), '040202')
  }))

test("a Protobuf file's imports are registered under their paths, except the built-in and the listed ones", () =>
  withRegistry(async (registry, server) => {
    await registry.protobuf({ topic, schema: ShipmentSchema })
    await registry.protobuf({ subject: 'money', schema: MoneySchema })
    const references = [{ name: 'money.proto', subject: 'money', version: 1 }]
    await registry.protobuf({ subject: 'listed', schema: ShipmentSchema, references, source: 'syntax = "proto3";' })

    assert.equal(server.versions('orders-value')[0].references, [{ ...references[0], subject: 'money.proto' }])
    assert.equal(server.versions('listed')[0].references, references)
    assert.is(server.versions('listed')[0].schema, 'syntax = "proto3";')
  }))

test('what the Protobuf library would drop or coerce is refused by the name of its field', () =>
  withRegistry(async (registry) => {
    const serialize = await registry.protobuf({ topic, schema: ShipmentSchema })
    const cases: [unknown, RegExp][] = [
      [{ order_id: 'a' }, /field order_id is not in shop\.Shipment/],
      [{ orderId: 7 }, /field orderId must be a string, and is a number/],
      [{ postage: { cents: 2n ** 63n } }, /field postage\.cents must be an int64/],
      [{ parcels: [{}, { weightKg: 'heavy' }] }, /field parcels\.1\.weightKg must be a number/],
      [{ parcels: {} }, /field parcels must be an array/],
      [{ sentAt: new Date() }, /field sentAt must be a google\.protobuf\.Timestamp, and is a Date/],
      [{ quantities: { pens: 1.5 } }, /field quantities\.pens must be an int32/],
      [{ quantities: new Map() }, /field quantities must be an object, and is a Map/],
      [{ destination: 'home' }, /field destination must be .* address or locker/],
      [{ destination: { case: 'locker', value: -1 } }, /field destination\.locker must be a uint32/],
      [{ note: 5 }, /field note must be a string/],
      [create(MoneySchema), /the value must be a shop\.Shipment, and is a shop\.Money/],
    ]

    for (const [value, message] of cases) await fails(() => serialize(value), 'INVALID_RECORD', message)
  }))

test('what a Standard Schema returns is sent as JSON, and its issue names the field', () =>
  withRegistry(async (registry) => {
    const validator = z.object({ lines: z.array(z.object({ sku: z.string() })), currency: z.string().default('€') })
    const serialize = await registry.jsonSchema<unknown>({ topic, schema: z.toJSONSchema(validator), validator })

    assert.is(Buffer.from(serialize({ lines: [], stray: 1 })).toString(), '\0\0\0\0\x01{"lines":[],"currency":"€"}')
    await fails(() => serialize({ lines: [{ sku: 1 }] }), 'INVALID_RECORD', /field lines\.0\.sku was refused: .*string/)
  }))

test("Ajv's errors name the field, whether it is wrong, missing or one too many", () =>
  withRegistry(async (registry) => {
    const properties = { 'a/b': { type: 'integer' } }
    const schema = { type: 'object', properties, required: ['a/b'], additionalProperties: false }
    const serialize = await registry.jsonSchema({ topic, schema, validator: new Ajv().compile(schema) })

    await fails(() => serialize({ 'a/b': 'x' }), 'INVALID_RECORD', /field a\/b must be integer/)
    await fails(() => serialize({}), 'INVALID_RECORD', /field a\/b is missing/)
    await fails(() => serialize({ 'a/b': 1, c: 1 }), 'INVALID_RECORD', /field c is not in it/)
  }))

test('an asynchronous validator lets nothing through', () =>
  withRegistry(async (registry) => {
    const validator = z.string().refine(async () => true)
    const serialize = await registry.jsonSchema({ topic, schema: {}, validator })
    await fails(() => serialize('a'), 'INVALID_RECORD', /asynchronous/)

    const compiled = new Ajv().compile({ $async: true })
    await fails(() => registry.jsonSchema({ topic, schema: {}, validator: compiled }), 'INVALID_CONFIG', /asynchronous/)
  }))

test('the usual slips in preparing a serializer are named', () =>
  withRegistry(async (registry) => {
    const type = typeOf(ORDER)
    const cases: [() => unknown, RegExp][] = [
      [() => registry.avro({ topic, type: ORDER } as never), /avsc\.Type\.forSchema/],
      [() => registry.avro({ type }), /topic, or its subject/],
      [() => registry.avro({ topic, type, schema: './order.avsc' }), /not its path/],
      [() => registry.avro({ topic, type, iskey: true } as never), /Did you mean isKey/],
      [() => registry.avro({ type: typeOf('string'), subjectNameStrategy: 'record' }), /schema with a name/],
      [() => registry.avro({ topic, type, references: [{ name: 'a' }] } as never), /references\[0\]\.subject/],
      [() => registry.protobuf({ topic, schema: 'message A {}' } as never), /OrderSchema/],
      [() => registry.jsonSchema({ topic, schema: z.object({}), validator: z.object({}) }), /z\.toJSONSchema/],
      [() => registry.jsonSchema({ topic, schema: {} } as never), /validator must be/],
    ]

    for (const [call, message] of cases) await fails(call, 'INVALID_CONFIG', message)
  }))

test.run()
