import { once } from 'node:events'
import { connect } from 'node:net'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import type { ApiName, RequestBody } from '../../lib/testing/wire/messages.ts'
import type { Draft } from '../../lib/testing/wire/schema.ts'
import { needs, sharedKafka } from '../support/kafka/index.ts'
import { batchOf, decodeReply, nameOf, requestFrame } from '../testing/raw-client.ts'

const test = needs('kafka')

async function ask<Api extends ApiName>(broker: string, api: Api, version: number, body: Draft<RequestBody<Api>>) {
  const [host, port] = broker.split(':')
  const socket = connect({ host, port: Number(port) })
  try {
    socket.write(requestFrame(api, version, body))
    let frame = Buffer.alloc(0)
    while (frame.length < 4 || frame.length < 4 + frame.readInt32BE()) {
      frame = Buffer.concat([frame, (await once(socket, 'data'))[0]])
    }
    return decodeReply(api, version, frame)
  } finally {
    socket.destroy()
  }
}

/** Stores three batches of two records, and gives the answers to reads at each kind of offset and limit. */
async function readings(broker: string, name: string, timestamp: number): Promise<unknown[]> {
  const answers: unknown[] = []
  for (const sequence of [0, 2, 4]) {
    const records = batchOf(['a', 'b'], { producerId: 987_654n, producerEpoch: 3, sequence, timestamp })
    const topics = [{ name, partitions: [{ records }] }]
    await ask(broker, 'Produce', 5, { acks: -1, timeoutMs: 30_000, topics })
  }
  for (const offset of [0n, 3n, 6n, 7n]) {
    for (const maxBytes of [1, 100, 1e6]) {
      const topics = [{ name, partitions: [{ offset, maxBytes }] }]
      const reply = await ask(broker, 'Fetch', 6, { replicaId: -1, maxBytes: 1e6, topics })
      const { errorCode, highWatermark, logStartOffset, records } = reply.topics[0].partitions[0]
      answers.push(
        errorCode === 0 ? `${logStartOffset} ${highWatermark} ${records.toString('hex')}` : nameOf(errorCode),
      )
    }
  }
  for (const wanted of [-2, -1, timestamp, timestamp + 1]) {
    const topics = [{ name, partitions: [{ timestamp: BigInt(wanted) }] }]
    answers.push((await ask(broker, 'ListOffsets', 2, { replicaId: -1, topics })).topics[0].partitions[0])
  }
  return answers
}

test('the embedded cluster answers Fetch and ListOffsets with the same bytes and offsets as Kafka', async () => {
  const kafka = await sharedKafka()
  const topic = await kafka.createTopic({ partitions: 1 })
  const cluster = await startCluster({ topics: { [topic]: 1 } })
  const timestamp = Date.now()

  const embedded = await readings(cluster.brokers[0], topic, timestamp).finally(() => cluster.close())

  assert.equal(embedded, await readings(kafka.brokers[0], topic, timestamp))
})

test.run()
