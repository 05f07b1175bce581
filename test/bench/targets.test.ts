import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { drawChart } from '../../bench/chart.ts'
import type { Goal } from '../../bench/goal.ts'
import type { Contest, Metric, Outcome, Sample } from '../../bench/results.ts'
import { judge, TARGETS } from '../../bench/targets.ts'
import { workloadNamed } from '../../bench/workloads.ts'

function ran(recordsPerSecond: number, others: Partial<Sample> = {}): Outcome {
  const blank = { mbPerSecond: 1, cpuUsPerRecord: 1, peakRssMiB: null, p50Ms: null, p99Ms: null, p999Ms: null }
  const summary = { ...blank, recordsPerSecond, ...others }
  return { summary, samples: [summary] }
}

function verdicts(outcomes: Contest['outcomes'], metric: Metric, goal: Goal, rivals = ['java', 'franz-go']) {
  const place = { broker: 'sink', workload: '100b' } as const
  const judgements = judge([{ ...place, outcomes }], [{ ...place, metric, rivals, goal }])
  return judgements.map(({ value, against, verdict }) => [value, against, verdict])
}

test('a rate is held against the fastest rival', () => {
  const outcomes = { millrace: ran(300), java: ran(100), 'franz-go': ran(200) }
  assert.equal(verdicts(outcomes, 'recordsPerSecond', { atLeast: 2 }), [[1.5, 'franz-go', 'missed']])
  assert.equal(verdicts(outcomes, 'recordsPerSecond', { atLeast: 1.5 }), [[1.5, 'franz-go', 'met']])
  assert.equal(verdicts(outcomes, 'recordsPerSecond', { over: 1.5 }), [[1.5, 'franz-go', 'missed']])
})

test('CPU is held against the fastest rival, not the thriftiest', () => {
  const outcomes = { millrace: ran(9), java: ran(2, { cpuUsPerRecord: 4 }), 'franz-go': ran(1) }
  assert.equal(verdicts(outcomes, 'cpuUsPerRecord', { atMost: 0.25 }), [[0.25, 'java', 'met']])
})

test('a latency is held against the quickest rival', () => {
  const outcomes = { millrace: ran(1, { p99Ms: 2 }), java: ran(9, { p99Ms: 8 }), 'franz-go': ran(1, { p99Ms: 1 }) }
  assert.equal(verdicts(outcomes, 'p99Ms', { under: 1 }), [[2, 'franz-go', 'missed']])
})

test('a target is not called met while a rival has no figure', () => {
  const outcomes = { millrace: ran(300), java: ran(100), 'franz-go': { failure: 'it exited' } }
  assert.equal(verdicts(outcomes, 'recordsPerSecond', { atLeast: 2 }), [[3, 'java', 'incomplete']])
  assert.equal(verdicts({ millrace: ran(300) }, 'recordsPerSecond', { atLeast: 2 }), [])
})

test('a run in which Millrace failed misses its target', () => {
  const outcomes = { millrace: { failure: 'it exited' }, java: ran(1), 'franz-go': ran(2) }
  assert.equal(verdicts(outcomes, 'recordsPerSecond', { atLeast: 0 }), [[null, 'franz-go', 'missed']])
})

test('a target with no rival judges the figure itself', () => {
  const outcomes = { millrace: ran(1, { peakRssMiB: 128 }) }
  assert.equal(verdicts(outcomes, 'peakRssMiB', { under: 128 }, []), [[128, null, 'missed']])
})

test('a full run measures what every target needs', () => {
  for (const { broker, workload, rivals } of TARGETS) {
    const { brokers, clients } = workloadNamed(workload)
    assert.ok(brokers.includes(broker) && rivals.every((rival) => clients.includes(rival)), `${broker} ${workload}`)
  }
})

test("the chart's bars are in proportion, and a failure is shown as one", () => {
  const outcomes = { millrace: ran(400), java: ran(100), kafkajs: { failure: 'it exited' } }
  const svg = drawChart([{ broker: 'sink', workload: '100b', outcomes }])
  const [millrace, java, kafkajs] = [...svg.matchAll(/<rect x.*? width="(.*?)"/g)].slice(-3).map(([, it]) => Number(it))
  assert.equal([millrace / java, kafkajs], [4, 0])
  assert.match(svg, '>failed<')
})

test.run()
