import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { BrokerKind } from '../../bench/broker-kinds.ts'
import { parseOptions } from '../../bench/options.ts'
import { type Outcome, type Sample, summarise } from '../../bench/results.ts'
import { ROWS, rowName } from '../../bench/rows.ts'
import { formatSettings, parseSettings } from '../../bench/settings.ts'
import { judge } from '../../bench/targets.ts'
import { candidatesFor } from '../../bench/tuning/candidates.ts'
import { winnerOf } from '../../bench/tuning/tune.ts'
import { readWinners, storeWinner } from '../../bench/tuning/winners.ts'
import { workloadNamed } from '../../bench/workloads.ts'

function planOf(...args: string[]): string[] {
  return parseOptions(args).plan.map(({ broker, workload, clients }) => `${rowName(broker, workload.name)} ${clients}`)
}

/** An outcome whose rate and median latency in each round are both the given figure. */
function rounds(...figures: number[]): Outcome {
  const blank = { mbPerSecond: 1, cpuUsPerRecord: 1, peakRssMiB: null, p99Ms: null, p999Ms: null }
  const samples: Sample[] = figures.map((figure) => ({ ...blank, recordsPerSecond: figure, p50Ms: figure }))
  return { summary: summarise(samples), samples }
}

test('rows are chosen by name, by broker or by workload, and narrowed to some clients', () => {
  assert.equal(planOf('--rows', 'zones/1kib'), ['zones/1kib millrace,release,java,librdkafka,franz-go'])
  assert.equal(planOf('--rows', 'far,500kb', '--clients', 'millrace,release'), [
    'far/1kib millrace,release',
    'far/json-paced millrace,release',
    'sink/500kb millrace,release',
  ])
  assert.throws(() => planOf('--rows', 'near'), /no 'near'. Choose from: all, slow\/1kib/)
  assert.throws(() => planOf('--rows', 'far', '--workloads', 'json'), /--rows chooses the work itself/)
})

test('an earlier release runs where Millrace does, and only when named', () => {
  assert.equal(planOf('--broker', 'slow', '--workloads', 'json,adapter', '--clients', 'release'), ['slow/json release'])
  assert.not.match(planOf().join(), 'release')
})

test('a running cluster stands for one kind of real broker', () => {
  assert.equal(planOf('--rows', 'zones', '--brokers', 'localhost', '--clients', 'java'), ['zones/1kib java'])
  assert.throws(() => planOf('--rows', 'zones,regions', '--brokers', 'localhost'), /zones and regions at once/)
  assert.throws(() => planOf('--rows', 'slow', '--brokers', 'localhost'), /would go unused/)
})

test('every row runs the rivals that its targets name', () => {
  const { plan } = parseOptions(['--rows', 'all'])
  for (const [index, { name, targets }] of ROWS.entries()) {
    for (const client of ['millrace', ...targets.flatMap(({ rivals }) => rivals)]) {
      assert.ok(plan[index].clients.includes(client), `${name} ${client}`)
    }
  }
})

test('a ratio is the median of the ratios within each round', () => {
  const outcomes = { millrace: rounds(10, 20, 90), 'franz-go': rounds(5, 40, 30) }
  const [{ value }] = judge([{ broker: 'slow', workload: '1kib', outcomes }], ROWS[0].targets)
  assert.is(value, 2)
})

test('settings keep their types on the way to a driver', () => {
  const settings = { copyValues: false, 'linger.ms': 0, batchBytes: 'auto' }
  assert.equal(parseSettings(formatSettings(settings)), settings)
  assert.throws(() => parseOptions(['--options', 'copyValues']), /'copyValues' is not a setting/)
})

test('tuning leaves Millrace, its releases and an untuned peer alone', () => {
  assert.equal(planOf('--tune', '--rows', 'regions'), ['regions/json-paced java,librdkafka,franz-go,confluent'])
  assert.throws(() => planOf('--tune', '--clients', 'millrace'), /has settings to try/)
})

test('the winner has the highest rate or the lowest latency, and did not fail', () => {
  const outcomes = { broken: { failure: 'it exited' }, low: rounds(1, 2, 99), high: rounds(5, 5, 5) }
  assert.is(winnerOf({ broker: 'slow', workload: '1kib', outcomes }), 'high')
  assert.is(winnerOf({ broker: 'slow', workload: 'json-paced', outcomes }), 'low')
  assert.is(winnerOf({ broker: 'slow', workload: '1kib', outcomes: { broken: outcomes.broken } }), undefined)
})

test('storing a winner keeps the other rows and clients', () => {
  const dir = mkdtempSync(join(tmpdir(), 'millrace-bench-'))
  const file = join(dir, 'winners.json')
  try {
    writeFileSync(file, JSON.stringify({ a: { java: { x: 1 }, go: { x: 2 } }, b: { java: { x: 3 } } }))
    storeWinner('a', 'java', { y: 4 }, file)
    assert.equal(readWinners(file), { a: { java: { y: 4 }, go: { x: 2 } }, b: { java: { x: 3 } } })
  } finally {
    rmSync(dir, { recursive: true })
  }
})

test('each stored winner is one of the candidates, so that tuning tries it again', () => {
  for (const [row, winners] of Object.entries(readWinners())) {
    const [broker, workload] = row.split('/')
    for (const [client, settings] of Object.entries(winners)) {
      const candidates = candidatesFor(broker as BrokerKind, workloadNamed(workload), client)
      assert.ok(candidates.map(formatSettings).includes(formatSettings(settings)), `${row} ${client}`)
    }
  }
})

test.run()
