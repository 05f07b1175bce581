import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { FETCH } from '../../lib/conformance/apis.ts'
import { withClient } from '../../lib/conformance/client.ts'
import { until } from '../support/kafka/until.ts'
import { asText, closedAddress, millrace, newFolder, numbered, start, withCluster } from './support.ts'

test('conformance passes a sound cluster, and leaves no topic', () =>
  withCluster({}, async (cluster, b) => {
    const { exitCode, stdout } = await millrace(['conformance', ...b, '--only', 'epochs, validation.crc'])
    assert.match(stdout, /^pass +validation.crc: [\s\S]*\n4 passed, 0 failed, 0 unsupported\n$/)
    assert.equal([exitCode, cluster.topics], [0, []])
  }))

test('conformance fails a broken rule in its output, its exit code and JUnit XML', () =>
  withCluster({ breakRule: 'crc' }, async (_, b) => {
    const junit = join(newFolder(), 'report.xml')
    const { exitCode, stdout } = await millrace(['conformance', ...b, '--only', 'validation.crc', '--junit', junit])
    assert.match(stdout, /FAIL +validation.crc.*\n +expected: .*\n +actual: /)
    assert.match(readFileSync(junit, 'utf8'), /name="validation.crc".*\n *<failure/)
    assert.is(exitCode, 1)
  }))

test('conformance that is interrupted cleans up, and does not pass', () =>
  withCluster({}, async (cluster, b) => {
    const held = cluster.onNext('Produce', 'hold')
    const run = start(['conformance', ...b, '--only', 'records', '--json'])
    await held.struck
    run.pressCtrlC()
    held.release()
    const { exitCode, stdout } = await run.done
    assert.equal([exitCode, JSON.parse(stdout).results.length, cluster.topics], [130, 1, []])
  }))

test('conformance lists its checks without a cluster, and ends with 4 if it finds none', async () => {
  assert.ok(JSON.parse((await millrace(['conformance', '--list', '--json'])).stdout).checks.length >= 40)
  assert.is((await millrace(['conformance', '-b', await closedAddress()])).exitCode, 4)
})

test('perf stores as many records of the size as it reports, and counts each in its histogram', () =>
  withCluster({ topics: { t: 3 } }, async (cluster, b) => {
    const { stdout, exitCode } = await millrace(['perf', ...b, '-t', 't', '-c', '5,000', '-s', '33', '--json'])
    const { stored, bytes, histogram } = JSON.parse(stdout)
    const counted = histogram.reduce((sum: number, { count }: { count: number }) => sum + count, 0)
    assert.equal([exitCode, stored, bytes, counted], [0, 5000, 165_000, 5000])
    assert.is(new Set(cluster.values('t').filter((value) => /^[A-Z]{33}$/.test(value ?? ''))).size, 5000)
  }))

test("perf keeps to its throughput, and a broker's delay shows in its latency", () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    cluster.onNext('Produce', { delayMs: 50 }, { times: 100 })
    const { stdout } = await millrace(['perf', ...b, '-t', 't', '-c', '21', '--throughput', '50', '--json'])
    const { elapsedMs, latencyMs } = JSON.parse(stdout)
    assert.ok(elapsedMs >= 400 && latencyMs.p50 >= 45, stdout)
  }))

test('perf says what limited its rate', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    cluster.onNext('Produce', { throttleMs: 100 }, { times: 12 })
    const { stdout } = await millrace(['perf', ...b, '-t', 't', '-c', '200', '-s', '100000'])
    assert.match(stdout, 'Limited by quota: the brokers are throttling')
  }))

test('perf draws its histogram within the terminal', () =>
  withCluster({}, async (_, b) => {
    const { stdout } = await millrace(['perf', ...b, '-t', 't', '-c', '100'], { isTerminal: true })
    const widths = stdout.match(/^ {2}up to .*█$/gm)?.map(({ length }) => length) ?? []
    assert.ok(widths.length > 0 && Math.max(...widths) < 80, stdout)
  }))

test('perf stops at a refusal, and ends with 1', () =>
  withCluster({ topics: { t: { compacted: true } } }, async (_, b) => {
    const { exitCode, stderr } = await millrace(['perf', ...b, '-t', 't', '--throughput', '10'])
    assert.match(stderr, /records? failed.*INVALID_RECORD/)
    assert.is(exitCode, 1)
  }))

test('broker serves its topics on loopback, drops what is beyond its retention, and ends on Ctrl-C', async () => {
  const run = start(['broker', '--port', '0', '--nodes', '2', '-t', 'wide:4', '--retention-mib', '1', '--json'])
  try {
    const { brokers } = JSON.parse(await until('the broker', () => run.stdout))
    assert.match(brokers, /^127.0.0.1:\d+,127.0.0.1:\d+$/)
    assert.match((await millrace(['doctor', '-b', brokers, '-t', 'wide'])).stdout, '4 partitions: 2 on broker 1')
    const stdin = asText(numbered(3000, 1000))
    assert.is((await millrace(['produce', '-b', brokers, '-t', 'wide', '-p', '0'], { stdin })).exitCode, 0)
    const seed = { host: '127.0.0.1', port: Number(/:(\d+)/.exec(brokers)?.[1]) }
    const errorCodes = await withClient({ seed, tls: null, mechanism: null }, 60_000, async (client) => {
      const connection = await client.connection()
      const fetch = (offset: number) =>
        connection.call(FETCH, { topic: 'wide', partition: 0, offset, committedOnly: false })
      return [(await fetch(1000)).errorCode, (await fetch(2500)).errorCode]
    })
    assert.equal(errorCodes, [1, 0], 'OFFSET_OUT_OF_RANGE, then none')
  } finally {
    run.pressCtrlC()
  }
  assert.is((await run.done).exitCode, 0)
})

test('broker says so if its port is taken', () =>
  withCluster({}, async (cluster) => {
    const { exitCode, stderr } = await millrace(['broker', '--port', cluster.brokers[0].split(':')[1]])
    assert.match(stderr, /EADDRINUSE.*another --port/)
    assert.is(exitCode, 4)
  }))

test.run()
