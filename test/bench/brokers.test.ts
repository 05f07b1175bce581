import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { openBroker } from '../../bench/brokers.ts'
import { bundle } from '../../bench/bundle.ts'
import { type LinkOptions, startLink } from '../../bench/link/link.ts'
import { DelayLine } from '../../bench/sink/delay-line.ts'
import { type Sink, type SinkOptions, startSink } from '../../bench/sink/sink.ts'
import { Writer } from '../../protocol/writer.ts'
import { viewCluster } from '../support/kafka/admin.ts'
import { until } from '../support/kafka/until.ts'

// Times are checked only from below, where a busy machine cannot fail a test.

const MIB = 2 ** 20
const FOR_EVER_MS = 3_600_000
const REPLY_BYTES = 45

/** A Produce v3 whose one batch has `batchBytes` and says that it holds one record. */
function produceRequest(batchBytes: number): Buffer {
  const batch = Buffer.alloc(batchBytes)
  batch.writeInt32BE(batchBytes - 12, 8)
  batch.writeInt32BE(1, 57)
  const out = new Writer(64)
  out.int16(0)
  out.int16(3)
  out.int32(1)
  out.nullableString(null)
  out.nullableString(null)
  out.int16(-1)
  out.int32(1000)
  out.count(1)
  out.string('t')
  out.count(1)
  out.int32(0)
  out.int32(batchBytes)
  const request = Buffer.concat([...out.finish(), batch])
  request.writeInt32BE(request.length - 4)
  return request
}

async function withSink(options: SinkOptions, use: (sink: Sink, dial: () => Socket) => Promise<void>): Promise<void> {
  const sink = await startSink(process.execPath, await bundle('sink/server.ts'), options)
  const sockets: Socket[] = []
  const dial = (): Socket => sockets[sockets.push(connect(Number(sink.address.split(':')[1]), '127.0.0.1')) - 1]
  try {
    await use(sink, dial)
  } finally {
    for (const socket of sockets) socket.destroy()
    await sink.close()
  }
}

function counted(sink: Sink, records: number): Promise<unknown> {
  return until(`${records} records`, async () => (await sink.tally()).records >= records, 20_000)
}

/** Sends each payload on its own connection through a link to an echo server, and gives what came back. */
async function echoed(options: LinkOptions, payloads: Buffer[]): Promise<{ echoes: Buffer[]; elapsedMs: number }> {
  const server = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const link = await startLink(process.execPath, options)
  try {
    const port = await link.route((server.address() as AddressInfo).port)
    const startMs = performance.now()
    const echoes = await Promise.all(payloads.map((payload) => buffer(connect(port, '127.0.0.1').end(payload))))
    return { echoes, elapsedMs: performance.now() - startMs }
  } finally {
    await link.close()
    await once(server.close(), 'close')
  }
}

test('a delay line keeps its order when a later action is due first', async () => {
  const line = new DelayLine()
  const order: string[] = []
  line.add(performance.now() + 5, () => order.push('first'))
  await new Promise((resolve) => line.add(0, () => resolve(order.push('second'))))
  assert.equal(order, ['first', 'second'])
})

test('a slow sink spends its time over each request of a connection in turn, small or large', async () => {
  await withSink({ commitMs: 50 }, async (_, dial) => {
    const requests = [100, 100, 100, 9 * MIB, 100].map(produceRequest)
    const socket = dial().resume()
    const startMs = performance.now()
    socket.write(Buffer.concat(requests))
    await until('every reply', async () => socket.bytesRead === requests.length * REPLY_BYTES, 20_000)
    assert.ok(performance.now() - startMs > requests.length * 49)
  })
})

test('a slow sink reads no further on a connection that waits for an answer, and serves the others', async () => {
  await withSink({ commitMs: FOR_EVER_MS }, async (sink, dial) => {
    dial().write(Buffer.concat([produceRequest(MIB), produceRequest(MIB)]))
    await counted(sink, 1)
    dial().write(produceRequest(20 * MIB))
    await until('the large request', async () => (await sink.tally()).batchBytes > 20 * MIB, 20_000)
    assert.is((await sink.tally()).records, 2)
  })
})

test('a concurrent sink reads on before it has answered', async () => {
  await withSink({ commitMs: FOR_EVER_MS, isConcurrent: true }, async (sink, dial) => {
    const socket = dial().resume()
    socket.write(Buffer.concat([MIB, MIB, MIB].map(produceRequest)))
    await counted(sink, 3)
    assert.is(socket.bytesRead, 0)
  })
})

for (const bulk of ['requests', 'replies'] as const) {
  test(`a link for bulk in ${bulk} carries many megabytes unchanged on several connections, and their ends`, async () => {
    const payloads = [20 * MIB, 6 * MIB, 1].map((length) => randomBytes(length))
    const { echoes } = await echoed({ roundTripMs: 2, bulk }, payloads)
    assert.ok(payloads.every((payload, index) => payload.equals(echoes[index])))
  })

  test(`a link for bulk in ${bulk} adds its round trip`, async () => {
    assert.ok((await echoed({ roundTripMs: 200, bulk }, [Buffer.of(1)])).elapsedMs > 199)
  })
}

test('a link with a window carries no more than that in a round trip', async () => {
  const payload = randomBytes(MIB)
  const { echoes, elapsedMs } = await echoed({ roundTripMs: 50, bulk: 'requests', windowBytes: MIB / 8 }, [payload])
  assert.ok(payload.equals(echoes[0]))
  assert.ok(elapsedMs > 8 * 49)
})

test('the far sink advertises the link, so that no client gets past it', async () => {
  const broker = await openBroker('far', process.execPath)
  try {
    const [advertised] = (await viewCluster([broker.address])).brokers.values()
    const startMs = performance.now()
    await viewCluster([advertised])
    assert.ok(performance.now() - startMs > 99)
  } finally {
    await broker.close()
  }
})

test.run()
