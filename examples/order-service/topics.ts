// The service's two topics. Each is one value: a name, types, a serializer and settings.
import avsc from 'avsc'
import { defineTopic } from 'millrace'
import type { SchemaRegistry } from 'millrace/schema-registry'
import { z } from 'zod'

export interface Order {
  id: string
  customerId: string
  totalCents: number
}

const orderSchema: avsc.Schema = {
  type: 'record',
  name: 'shop.Order',
  fields: [
    { name: 'id', type: 'string' },
    { name: 'customerId', type: 'string' },
    { name: 'totalCents', type: 'int' },
  ],
}

const Payment = z.object({ orderId: z.string(), cents: z.int().positive() }).meta({ title: 'Payment' })
export type Payment = z.infer<typeof Payment>

/** Asks the registry once. An incompatible schema rejects here, before the service takes a request. */
export async function prepareTopics(registry: SchemaRegistry) {
  const orders = defineTopic<string, Order>('orders', {
    value: await registry.avro<Order>({ topic: 'orders', type: avsc.Type.forSchema(orderSchema), schema: orderSchema }),
    partitions: 12,
    config: { 'cleanup.policy': 'compact' },
  })
  const paymentSchema = z.toJSONSchema(Payment, { target: 'draft-7' })
  const payments = defineTopic<string, Payment>('payments', {
    value: await registry.jsonSchema({ topic: 'payments', schema: paymentSchema, validator: Payment }),
    partitions: 6,
  })
  return { orders, payments }
}

export type Topics = Awaited<ReturnType<typeof prepareTopics>>
