// A Next.js route. The build imports it, and so constructs the producer.
import { Producer } from 'millrace'

const producer = new Producer({ brokers: process.env.BROKERS, compression: 'lz4' })

export async function POST(request) {
  return Response.json(await producer.send({ topic: 'orders', value: await request.text() }))
}
