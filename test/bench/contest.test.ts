import { appendFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Broker } from '../../bench/brokers.ts'
import { runContest, Track } from '../../bench/contest.ts'
import { generateInput } from '../../bench/corpus.ts'
import { DriverProcess } from '../../bench/driver-process.ts'
import { workloadNamed } from '../../bench/workloads.ts'

/** Runs drivers that each claim three records a round, and "deliver" each character of their text to a file. */
async function contestOf(deliveries: Record<string, string>) {
  const dir = mkdtempSync(join(tmpdir(), 'millrace-bench-'))
  const log = join(dir, 'log')
  appendFileSync(log, '')
  const broker: Broker = {
    description: 'a file',
    address: log,
    createTopic: async () => 'topic',
    count: async () => readFileSync(log).length,
    deleteTopic: async () => {},
    close: async () => {},
  }
  const driver = `process.stdin.on('data', () => {
    if (!process.argv[1]) throw new RangeError('out of order')
    fs.appendFileSync(process.env.BENCH_BROKERS, process.argv[1])
    console.log('a log line\\n' + JSON.stringify({ records: 3, seconds: 1, cpuSeconds: 1, latenciesUs: [] }))
  })`
  const clients = Object.entries(deliveries).map(([name, text]) => ({
    name,
    version: '1',
    warmUpMs: 0,
    command: [process.execPath, '-e', driver, text],
  }))
  const track = await Track.open(workloadNamed('100b'), broker, generateInput())
  try {
    const outcomes = await runContest(track, clients, { rounds: 2, seconds: 0, warmUpFactor: 1 })
    const results = Object.values(outcomes).map((it) => ('failure' in it ? it.failure : it.samples.length))
    return { results, log: readFileSync(log, 'utf8') }
  } finally {
    await track.close()
    rmSync(dir, { recursive: true })
  }
}

test('clients take turns after a warm-up that is not counted, and the first place rotates', async () => {
  assert.equal(await contestOf({ a: 'aaa', b: 'bbb' }), { results: [2, 2], log: 'aaabbbaaabbbbbbaaa' })
})

test('a client that loses a record gets no figures, and the others go on', async () => {
  const { results } = await contestOf({ lossy: 'xx', sound: 'aaa' })
  assert.equal(results, ['it reported 3 records, and the broker received 2', 2])
})

test('a client that repeats a record gets no figures', async () => {
  assert.equal((await contestOf({ repeating: 'xxxx' })).results, ['it reported 3 records, and the broker received 4'])
})

test('a client that crashes is reported with its error', async () => {
  assert.equal((await contestOf({ crashing: '' })).results, ['it exited: RangeError: out of order'])
})

test('a client that hangs is killed at the time limit', async () => {
  const driver = new DriverProcess([process.execPath, '-e', 'process.stdin.resume()'], {})
  assert.is(await driver.round('0', 50).catch((error) => error.message), 'no result within 0.05 s')
})

test('a client whose program is gone is reported', async () => {
  const driver = new DriverProcess([join(tmpdir(), 'no-such-millrace-driver')], {})
  assert.match(await driver.round('0', 60_000).catch((error) => error.message), 'ENOENT')
})

test.run()
