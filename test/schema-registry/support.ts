import avsc from 'avsc'
import * as assert from 'uvu/assert'
import type { ProducerError } from '../../lib/index.ts'
import { SchemaRegistry, type SchemaRegistryOptions } from '../../lib/schema-registry/index.ts'
import { type EmbeddedRegistry, type EmbeddedRegistryOptions, startSchemaRegistry } from '../../lib/testing/index.ts'

export const record = (name: string, ...fields: object[]) => ({ type: 'record', name, namespace: 'shop', fields })
export const typeOf = (schema: unknown, options?: object) => avsc.Type.forSchema(schema as avsc.Schema, options)

export const ORDER = record('Order', { name: 'id', type: 'string' }, { name: 'totalCents', type: 'int' })
export const MONEY = record('Money', { name: 'cents', type: 'long' })
export const INVOICE = record('Invoice', { name: 'net', type: 'Money' }, { name: 'tax', type: ['null', 'shop.Money'] })

/** The types of `MONEY` and of `INVOICE`, which names it. */
export function invoiceTypes(money = MONEY) {
  const registry = {}
  return { money: typeOf(money, { registry }), invoice: typeOf(INVOICE, { registry }) }
}

export async function withRegistry(
  use: (registry: SchemaRegistry, server: EmbeddedRegistry) => Promise<void>,
  serverOptions: EmbeddedRegistryOptions = {},
  options: Partial<SchemaRegistryOptions> = {},
): Promise<void> {
  const server = await startSchemaRegistry(serverOptions)
  try {
    await use(new SchemaRegistry({ url: server.url, ...options }), server)
  } finally {
    await server.close()
  }
}

/** Asserts that the call throws or rejects with this code and message. */
export async function fails(call: () => unknown, code: string, message: RegExp): Promise<ProducerError> {
  const error = await (async () => call())().then(
    () => assert.unreachable(`expected ${code}: ${message}`),
    (thrown) => thrown,
  )
  assert.is(error.code, code, error.stack)
  assert.match(error.message, message, `${error.message} does not match ${message}`)
  return error
}
