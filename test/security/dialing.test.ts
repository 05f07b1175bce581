import { Socket } from 'node:net'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { startCluster } from '../../lib/testing/index.ts'

test("each address of a name gets longer than Node's 250 ms, with and without TLS", async () => {
  const cluster = await startCluster()
  const { connect } = Socket.prototype
  const attemptsMs = new Set<number>()
  Socket.prototype.connect = function (...args) {
    attemptsMs.add(args.flat()[0].autoSelectFamilyAttemptTimeout)
    return connect.apply(this, args)
  }
  try {
    for (const options of [{}, { tls: true, connectTimeoutMs: 4000 }]) {
      const producer = new Producer({ brokers: cluster.brokers, ...options })
      await producer.ping().catch(() => {})
      await producer.close()
    }
  } finally {
    Socket.prototype.connect = connect
    await cluster.close()
  }
  assert.equal([...attemptsMs], [2000, 1000])
})

test.run()
