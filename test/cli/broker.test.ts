import { once } from 'node:events'
import { connect } from 'node:net'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { until } from '../support/kafka/until.ts'
import { decodeReply, requestFrame } from '../testing/raw-client.ts'
import { millrace, start } from './support.ts'

/** `exchange` sends bytes on a new connection, and gives the reply, or nothing if the broker hangs up. */
async function withBroker(flags: string[], work: (exchange: (bytes: Buffer) => Promise<Buffer>) => Promise<unknown>) {
  const run = start(['broker', '--port', '0', '--json', ...flags])
  try {
    const [host, port] = JSON.parse(await until('the broker', () => run.stdout)).brokers.split(':')
    await work(async (bytes) => {
      const socket = connect({ host, port: Number(port) })
      socket.write(bytes)
      const [reply] = await Promise.race([once(socket, 'data'), once(socket, 'end')])
      socket.destroy()
      return reply
    })
  } finally {
    run.pressCtrlC()
  }
  return run.done
}

test('broker says why it closed a connection, and what a consumer that wants KIP-848 can do', async () => {
  const { stderr } = await withBroker([], async (exchange) => {
    await exchange(Buffer.of(0x16, 3, 1, 2))
    await exchange(requestFrame('Produce', 2, {}))
    await exchange(requestFrame('ConsumerGroupHeartbeat', 0, {}))
  })

  const lines = stderr.trim().split('\n')
  assert.match(lines[0], /closed connection 1, because it sent .* looks like TLS/)
  assert.match(lines[1], 'closed connection 2, because it sent Produce v2, which is not served.')
  assert.match(lines[2], /KIP-848.*group.protocol=classic/)
  assert.is(lines.length, 3)
})

test('broker listens on --host, gives clients the name in --advertise, and answers no sooner than --latency-ms', async () => {
  const flags = ['--host', '127.0.0.2', '--advertise', 'localhost', '--latency-ms', '100']

  const { stdout } = await withBroker(flags, async (exchange) => {
    const startMs = performance.now()
    const { brokers } = decodeReply('Metadata', 1, await exchange(requestFrame('Metadata', 1, {})))
    assert.ok(performance.now() - startMs >= 95)
    assert.is(brokers[0].host, 'localhost')
  })

  assert.match(stdout, '127.0.0.2:')
})

test('broker refuses a host that clients could not use, and names the flag that helps', async () => {
  for (const [flags, remedy] of [
    [['--advertise', '0.0.0.0'], 'Add --advertise with a name'],
    [['--host', 'localhost:9092'], 'The port goes in --port'],
  ] as const) {
    const { exitCode, stderr } = await millrace(['broker', '--port', '0', ...flags])
    assert.match(stderr, remedy)
    assert.is(exitCode, 2)
  }
})

test.run()
