import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'

const LIMIT_MS = 150_000
const pathOf = (name: string): string => fileURLToPath(new URL(`../../examples/${name}.mjs`, import.meta.url))

/** Runs an example against a new cluster, and gives what it printed and what the cluster stored. */
async function run(name: string) {
  const cluster = await startCluster({ topicDefaults: { partitions: 3 } })
  const env = { ...process.env, KAFKA_BROKERS: cluster.brokers.join() }
  const running = promisify(execFile)(process.execPath, [pathOf(name)], { env, timeout: LIMIT_MS })
  const { stdout, stderr } = await running.finally(() => cluster.close())
  assert.is(stderr, '')
  return { cluster, stdout, lines: stdout.trimEnd().split('\n') }
}

test('in the checkpoints example, all that a checkpoint covers is stored, and one task fails alone', async () => {
  const { cluster, lines } = await run('checkpoints')

  assert.equal(lines, [
    'north: safe through page 5',
    'south: safe through page 2, then RECORD_TOO_LARGE',
    'west: safe through page 5',
  ])
  const countOf = (pattern: RegExp) => cluster.values('copies').filter((value) => pattern.test(`${value}`)).length
  assert.equal([/^north/, /^south\/[12]/, /^south\/[45]/, /^west/].map(countOf), [500, 200, 0, 500])
})

test('the timeouts example names each trouble', async () => {
  const { stdout } = await run('timeouts')
  assert.match(stdout, /^leader down: DELIVERY_TIMEOUT, waiting for connection.*\n.*ECONNREFUSED/m)
  assert.match(stdout, /^no leader: DELIVERY_TIMEOUT, waiting for leader/m)
  assert.match(stdout, /^too few replicas: DELIVERY_TIMEOUT.*\n.*NOT_ENOUGH_REPLICAS/m)
  assert.match(stdout, /^over quota: DELIVERY_TIMEOUT, waiting for throttle/m)
})

test('in the stuck-topic example the other topic is stored, and no log line goes uncounted', async () => {
  const { lines } = await run('stuck-topic')

  const [waiting, dropped, stored] = `${lines[1]} ${lines[2]}`.match(/\d+/g)?.map(Number) ?? []
  assert.is(lines[0], 'orders: 20000 stored')
  assert.equal([waiting + dropped, stored, dropped > 0], [20_000, waiting, true])
})

test('in the priority example only the high-priority alert overtakes the bulk records', async () => {
  const { stdout } = await run('priority')
  assert.match(stdout, /^normal: .* overtook 0 .*\nhigh: .* overtook [1-5] /)
})

test("the worker threads each have their own producer, and every key's records are in order", async () => {
  const { cluster, lines } = await run('worker-threads')

  const nextByKey = new Map<string, number>()
  for (const { key, value } of cluster.records('readings')) {
    const next = nextByKey.get(`${key}`) ?? 0
    assert.is(`${value}`, `${next}`)
    nextByKey.set(`${key}`, next + 1)
  }
  assert.equal(lines, ['stored 10000 + 10000 + 10000 records'])
  assert.equal([...nextByKey.values()], Array(30).fill(1000))
  assert.is(new Set(cluster.batches('readings').map(({ producerId }) => producerId)).size, 3)
})

test('the Prometheus example serves typed metrics on loopback, and stops on SIGTERM', async () => {
  const env = { ...process.env, KAFKA_BROKERS: '', PORT: '0' }
  const child = spawn(process.execPath, [pathOf('prometheus')], { env, timeout: LIMIT_MS })
  const exited = once(child, 'close')
  try {
    const [url] = await Promise.race([once(createInterface(child.stdout), 'line'), exited])
    assert.match(url, /^http:\/\/127\.0\.0\.1:\d+\/metrics$/)

    const text = await (await fetch(url)).text()

    assert.match(text, 'millrace_state{state="online"} 1')
    assert.match(text, /^millrace_topic_delivered_total\{topic="ticks"\} [1-9]/m)
  } finally {
    child.kill('SIGTERM')
  }
  // Windows has no signals: there the process is simply ended.
  if (process.platform !== 'win32') assert.equal(await exited, [0, null])
})

test.run()
