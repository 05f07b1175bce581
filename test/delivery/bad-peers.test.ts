import { createServer as createHttpServer } from 'node:http'
import { connect, createServer, type Socket } from 'node:net'
import { setImmediate } from 'node:timers/promises'
import { createServer as createTlsServer } from 'node:tls'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { noise } from '../codecs/samples.ts'
import { assertBetween, assertFields, fateOf, orders, rejectionOf, warmOrders } from './helpers.ts'
import { atEnd, cleanUp, listen, producerFor, realCluster } from './loopback.ts'

const record = { topic: 'orders', value: 'paid' }
const MIB = 1024 * 1024

test.after.each(cleanUp)

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex')

async function dribble(socket: Socket, bytes: Buffer): Promise<void> {
  socket.setNoDelay(true)
  for (const byte of bytes) {
    socket.write(Buffer.of(byte))
    await setImmediate()
  }
}

/** A peer that answers the first bytes of each connection, and then keeps it open. */
function peerThat(answer: (socket: Socket) => unknown): Promise<string> {
  return listen(createServer((socket) => socket.once('data', () => answer(socket))))
}

const ANSWERS: [what: string, bytes: Buffer, cause: RegExp][] = [
  ["a TLS alert, as Kafka's TLS listener does", hex('15 0303 0002 02 50'), /expects TLS\. Set the tls option/],
  ['an SSH banner', Buffer.from('SSH-2.0-OpenSSH_9.6\r\n'), /answered in SSH/],
  ['a line of text', Buffer.from('-ERR unknown command\r\n'), /answered with text.*not a Kafka broker/],
  ['garbage', noise(4096, 0x5eed_beef), /not a Kafka broker/],
  ['a length of 2 GiB', hex('7fffffff 00000000'), /length of 2147483647 bytes, over the limit/],
  ['a negative length', hex('ffffffff 00000000'), /over the limit/],
  ['a length of 50 MiB', hex('03200000 00000000'), /over the limit/],
  ['zeros', Buffer.alloc(64), /too short for a reply/],
  ["another request's id", hex('0000000a 00000063 0000 00000000'), /correlation id 99/],
  ['an array of two billion versions', hex('0000000b 00000000 0000 ffffffff07'), /ApiVersions.*malformed/],
]

// The deadline is infinite, so only a verdict on the peer can end these sends.
for (const [what, bytes, cause] of ANSWERS) {
  for (const [how, write] of [
    ['at once', (socket: Socket) => socket.write(bytes)],
    ['one byte at a time', (socket: Socket) => dribble(socket, bytes.subarray(0, 64))],
  ] as const) {
    test(`a peer that answers ${how} with ${what} fails a send without waiting, and is named`, async () => {
      const broker = await peerThat(write)
      const before = process.memoryUsage().arrayBuffers

      const error = await rejectionOf(producerFor(broker, { deliveryTimeoutMs: Infinity }).send(record))

      assertFields(error, { code: 'CONNECTION_FAILED', outcome: 'not-written', broker })
      assert.match(error.message, cause)
      assert.ok(process.memoryUsage().arrayBuffers - before < 20 * MIB)
    })
  }
}

test('a web server is named as one', async () => {
  const broker = await listen(createHttpServer())

  const error = await rejectionOf(producerFor(broker, { deliveryTimeoutMs: Infinity }).send(record))

  assert.match(error.message, /answered in HTTP.*REST proxy/)
})

test("a TLS server's refusal of plain bytes points at TLS", async () => {
  const broker = await listen(createTlsServer())

  assert.match((await rejectionOf(producerFor(broker).ping())).message, 'expects TLS')
})

test('a peer that hangs up without a word is said never to have spoken Kafka', async () => {
  const broker = await peerThat((socket) => socket.end())

  assert.match((await rejectionOf(producerFor(broker).ping())).message, 'never spoke Kafka')
})

test('a peer that trickles a reply without end does not outlast connectTimeoutMs', async () => {
  const broker = await peerThat((socket) => {
    socket.write(hex('00010000 00000000'))
    const timer = setInterval(() => socket.write('x'), 10)
    atEnd(() => clearInterval(timer))
  })

  const error = await rejectionOf(producerFor(broker, { connectTimeoutMs: 300 }).ping({ timeoutMs: 60_000 }))

  assert.match(error.message, 'within connectTimeoutMs (300)')
})

test('a real broker whose replies come one byte at a time is understood', async () => {
  const cluster = await realCluster()
  const [host, port] = cluster.brokers[0].split(':')
  const proxy = await listen(
    createServer(async (client) => {
      const upstream = client.pipe(connect(Number(port), host))
      for await (const chunk of upstream.on('error', () => {})) await dribble(client, chunk)
    }),
  )
  cluster.advertise(1, { host, port: Number(proxy.split(':')[1]) })

  assert.is((await producerFor(proxy).send(record)).offset, 0n)
})

test('one seed that is not Kafka does not fail records while another works', async () => {
  const [web, cluster] = await Promise.all([listen(createHttpServer()), realCluster()])

  await producerFor([web, ...cluster.brokers]).send(record)

  assert.equal(cluster.values('orders'), ['paid'])
})

const GARBLES: [what: string, editBytes: (frame: Buffer) => Buffer][] = [
  ['is garbage', () => noise(100, 0x5eed_beef)],
  ['claims 2 GiB', (frame) => Buffer.concat([hex('7fffffff'), frame.subarray(4)])],
  ['claims 90 MiB and stops', (frame) => Buffer.concat([hex('05a00000'), frame.subarray(4)])],
  ['has no body', (frame) => Buffer.concat([hex('00000004'), frame.subarray(4, 8)])],
  ['comes twice', (frame) => Buffer.concat([frame, frame])],
]

for (const [what, editBytes] of GARBLES) {
  test(`an acknowledgement that ${what} costs a connection, and the record is stored once`, async () => {
    const { cluster, deliver } = await warmOrders()
    cluster.onNext('Produce', { editBytes })

    await deliver(['next'])
    await deliver(['last'])

    assert.is(new Set(cluster.requests('Produce').map(({ connection }) => connection.id)).size, 2)
    assert.equal(cluster.values('orders'), ['first', 'next', 'last'])
  })
}

test('whichever byte of a reply is spoilt, a send settles by its deadline and the producer carries on', async () => {
  const api = fc.constantFrom('ApiVersions', 'Metadata', 'InitProducerId', 'Produce' as const)
  const byte = fc.oneof(fc.constantFrom(0, 1, 0x7f, 0x80, 0xff), fc.nat(255))
  await fc.assert(
    fc.asyncProperty(api, fc.constantFrom('4.3', '1.0' as const), fc.nat(), byte, async (name, profile, at, value) => {
      const { cluster, clock, producer, send, advance, runUntil } = orders({
        profile,
        options: { deliveryTimeoutMs: 60_000 },
      })
      cluster.onNext(name, {
        editBytes: (frame) => Buffer.from(frame).fill(value, at % frame.length, (at % frame.length) + 1),
      })

      await runUntil(fateOf(send('first')))
      assertBetween(clock.nowMs(), 0, 60_002)
      cluster.dropConnections()
      await advance(200_000)

      await runUntil(send('next'))
      assert.is(producer.state, 'online')
    }),
    { seed: 1, numRuns: 300 },
  )
})

test.run()
