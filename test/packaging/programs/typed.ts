// Compiled as ESM and as CommonJS. Each expected error shows that a type is more than `any`.
import { json, Producer, ProducerError } from 'millrace'
import { Kafka } from 'millrace/kafkajs'
import { Spool } from 'millrace/spool'
import { startCluster } from 'millrace/testing'

export async function main(): Promise<bigint | null> {
  const cluster = await startCluster({ topics: { orders: 1 } })
  const producer = new Producer<string, { total: number }>({ brokers: cluster.brokers, serializers: { value: json } })
  // @ts-expect-error
  producer.write({ topic: 'orders', value: { total: 'free' } })
  // @ts-expect-error
  new Producer({ brokers: cluster.brokers, compression: 'brotli' })
  // @ts-expect-error
  cluster.onNext('Reduce', 'disconnect')
  // @ts-expect-error
  new Kafka({ brokers: 9092 })
  // @ts-expect-error
  await Spool.open({ producer })

  try {
    return (await producer.send({ topic: 'orders', value: { total: 42 } })).offset
  } catch (error) {
    if (error instanceof ProducerError && error.outcome === 'not-written') return null
    throw error
  }
}
