import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Cluster } from '../../lib/testing/index.ts'
import { withCluster } from './support.ts'

/** A cold start: a new instance of the module, which is never closed and must not hold this process. */
async function coldStart(cluster: Cluster) {
  process.env.KAFKA_BROKERS = cluster.brokers.join()
  const { handler } = await import(`../../examples/lambda/handler.mjs?${cluster.brokers}`)
  return (bodies: string[], remainingMs = 60_000) =>
    handler(
      { Records: bodies.map((body, index) => ({ messageId: `m-${index}`, body })) },
      { getRemainingTimeInMillis: () => remainingMs },
    )
}

/** What `task` gives, and what it logs as errors. */
async function withErrorLog<Result>(task: () => Promise<Result>): Promise<[Result, string]> {
  const { error } = console
  const lines: string[] = []
  console.error = (line) => lines.push(line)
  try {
    return [await task(), lines.join('\n')]
  } finally {
    console.error = error
  }
}

test('the handler returns with its records stored, and a warm invocation opens no connection', () =>
  withCluster({ topics: { events: 1 } }, async (cluster) => {
    const invoke = await coldStart(cluster)
    assert.equal(await invoke(['a', 'b']), { batchItemFailures: [] })
    assert.equal(cluster.values('events'), ['a', 'b'])
    const connections = cluster.acceptedCount()

    await invoke(['c'])

    assert.equal([cluster.values('events'), cluster.acceptedCount()], [['a', 'b', 'c'], connections])
  }))

test('the handler reports only the message that Kafka refuses', () =>
  withCluster({ topics: { events: { maxMessageBytes: 1000 } } }, async (cluster) => {
    const invoke = await coldStart(cluster)

    const [result] = await withErrorLog(() => invoke(['a', 'b'.repeat(2000), 'c']))

    assert.equal(result, { batchItemFailures: [{ itemIdentifier: 'm-1' }] })
    assert.equal(cluster.values('events'), ['a', 'c'])
  }))

test('with Kafka down the handler gives up by its own deadline, and those records are not sent later', () =>
  withCluster({ topics: { events: 1 } }, async (cluster) => {
    const invoke = await coldStart(cluster)
    await cluster.stopBroker(1)

    const [result, log] = await withErrorLog(() => invoke(['a'], 1200))
    await cluster.startBroker(1)
    await invoke(['b'])

    assert.equal(result, { batchItemFailures: [{ itemIdentifier: 'm-0' }] })
    assert.match(log, 'deliveryTimeoutMs (200)')
    assert.equal(cluster.values('events'), ['b'])
  }))

test.run()
