import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { byFunction } from '../../bench/profile.ts'
import { summarise, toSample } from '../../bench/results.ts'
import { median, percentile } from '../../bench/statistics.ts'

test('a percentile is the sample of nearest rank, in numeric order', () => {
  const samples = Array.from({ length: 200 }, (_, index) => 200 - index)
  assert.equal(
    [0, 50, 99, 99.9, 100].map((percent) => percentile(samples, percent)),
    [1, 100, 198, 200, 200],
  )
})

test('the median of an even count lies between the middle two', () => {
  assert.equal([median([100, 9, 20]), median([100, 9, 20, 30])], [20, 25])
})

test('a round becomes rates, CPU per record and latencies in milliseconds', () => {
  const round = { records: 4000, seconds: 2, cpuSeconds: 1, latenciesUs: [3000, 500, 1500] }
  assert.equal(toSample(round, 1000, 64), {
    recordsPerSecond: 2000,
    mbPerSecond: 2,
    cpuUsPerRecord: 250,
    peakRssMiB: 64,
    p50Ms: 1.5,
    p99Ms: 3,
    p999Ms: 3,
  })
})

test('a summary has the median rate, the highest peak, and no latency where none was taken', () => {
  const sample = (records: number, peakMiB: number) =>
    toSample({ records, seconds: 1, cpuSeconds: 1, latenciesUs: [] }, 1, peakMiB)
  const { recordsPerSecond, peakRssMiB, p99Ms } = summarise([sample(10, 50), sample(900, 90), sample(20, 60)])
  assert.equal([recordsPerSecond, peakRssMiB, p99Ms], [20, 90, null])
})

test("a profile adds up a function's cost over all its callers", () => {
  const frame = (functionName: string) => ({
    functionName,
    url: '/a/b.js',
    lineNumber: 4,
    columnNumber: 0,
    scriptId: '',
  })
  assert.equal(
    byFunction([
      [frame('seal'), 5],
      [frame('encode'), 3],
      [frame('encode'), 4],
    ]),
    [
      ['encode b.js:5', 7],
      ['seal b.js:5', 5],
    ],
  )
})

test.run()
