import { SchemaRegistry as PeerClient, SchemaType } from '@kafkajs/confluent-schema-registry'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { parseAvro, whyUnreadable } from '../../lib/testing/schema-registry/avro-compatibility.ts'
import { fails, ORDER, record, typeOf, withRegistry } from './support.ts'

test("the embedded registry's verdict on two Avro schemas is avsc's", () => {
  const primitive = fc.constantFrom('null', 'int', 'long', 'double', 'string', 'bytes')
  const plain = fc.oneof(
    primitive,
    primitive.map((items) => ({ type: 'array', items })),
    fc.subarray(['null', 'int', 'string'], { minLength: 1 }),
  )
  const withDefault = { type: 'int', default: 0 }
  const field = (name: string, type: fc.Arbitrary<unknown>) =>
    fc.oneof(
      fc.constantFrom([], [{ name, ...withDefault }]),
      type.map((each) => [{ name, type: each }]),
    )
  const anEnum = fc.subarray(['A', 'B'], { minLength: 1 }).map((symbols) => ({ type: 'enum', name: 'E', symbols }))
  const next = { name: 'next', type: ['null', 'Node'] }
  const schemas = fc
    .tuple(field('a', plain), field('b', anEnum))
    .map((fields) => record('Node', ...fields.flat(), next))
  const verdicts = new Set<boolean>()

  const agrees = fc.property(schemas, schemas, (reader, writer) => {
    let isReadable = true
    try {
      typeOf(reader, { wrapUnions: true }).createResolver(typeOf(writer, { wrapUnions: true }))
    } catch {
      isReadable = false
    }
    verdicts.add(isReadable)
    return isReadable === (whyUnreadable(parseAvro(reader, new Map()), parseAvro(writer, new Map())) === undefined)
  })

  fc.assert(agrees, { seed: 1, numRuns: 500 })
  assert.is(verdicts.size, 2)
})

test('a transitive level looks at every version, and a plain one at the last', async () => {
  const versions = [[], [{ name: 'a', type: 'int', default: 0 }], [{ name: 'a', type: 'int' }]]
  const registerAll = (compatibility: 'BACKWARD' | 'BACKWARD_TRANSITIVE' | 'FORWARD', order = versions) =>
    withRegistry(
      async (registry) => {
        for (const fields of order) await registry.avro({ subject: 's', type: typeOf(record('R', ...fields)) })
      },
      { compatibility },
    )

  await registerAll('BACKWARD')
  await fails(() => registerAll('BACKWARD_TRANSITIVE'), 'SCHEMA_REFUSED', /incompatible/)
  await fails(() => registerAll('FORWARD', [versions[2], versions[0]]), 'SCHEMA_REFUSED', /incompatible/)
})

test("kafkajs's registry client shares ids with Millrace's through it, and decodes its bytes", () =>
  withRegistry(async (registry, { url }) => {
    const peer = new PeerClient({ host: url })
    const { id } = await peer.register({ type: SchemaType.AVRO, schema: JSON.stringify(ORDER) }, { subject: 'a' })
    const serialize = await registry.avro({ subject: 'b', type: typeOf(ORDER), schema: ORDER })

    assert.is(serialize.schemaId, id)
    assert.is(await peer.getLatestSchemaId('b'), id)
    const order = { id: 'o-17', totalCents: 4200 }
    assert.equal({ ...(await new PeerClient({ host: url }).decode(Buffer.from(serialize(order)))) }, order)
  }))

test.run()
