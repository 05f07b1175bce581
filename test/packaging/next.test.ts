import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import { freePort, tether, until } from '../support/kafka/index.ts'
import { projectWithTools } from './project.ts'

test('a Next.js route builds with no configuration and no connection, and then produces', async () => {
  const { project, tool } = await projectWithTools()
  const [node, next] = tool('next/dist/bin/next')
  const cluster = await startCluster({ topics: { orders: 1 } })
  const variables = { BROKERS: cluster.brokers.join() }
  try {
    assert.not.match(await project.run([node, next, 'build'], variables), /warning/i)
    assert.is(cluster.acceptedCount(), 0)

    const port = String(await freePort())
    const server = tether(
      spawn(node, [next, 'start', '-H', '127.0.0.1', '-p', port], project.processOptions(variables)),
    )
    const exited = once(server, 'exit')
    try {
      const url = `http://127.0.0.1:${port}/orders`
      await until('Next.js to listen', () => fetch(url).then(Boolean, () => false))
      const value = 'paid '.repeat(100)
      const response = await fetch(url, { method: 'POST', body: value })

      assert.is(response.status, 200)
      assert.equal(cluster.values('orders'), [value])
      assert.is(cluster.batches('orders')[0].codec, 'lz4')
    } finally {
      server.kill('SIGKILL')
      await exited
    }
  } finally {
    await cluster.close()
  }
})

test.run()
