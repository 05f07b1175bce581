import type { BrokerKind } from './broker-kinds.ts'
import { type Goal, meets } from './goal.ts'
import { type Contest, figureOf, type Metric, medianRatio } from './results.ts'
import { JAVASCRIPT, NATIVE, WORKLOADS } from './workloads.ts'

/** A goal for Millrace's figure divided by its best rival's or, with no rivals, for the figure itself. */
export interface Target {
  broker: BrokerKind
  workload: string
  metric: Metric
  rivals: string[]
  goal: Goal
}

export interface Judgement extends Target {
  value: number | null
  /** The rival that the value is a ratio to. */
  against: string | null
  /** `incomplete` is met against the rivals that ran, when others did not. */
  verdict: 'met' | 'missed' | 'incomplete'
}

const RATE = 'recordsPerSecond'

function target(broker: BrokerKind, workload: string, metric: Metric, rivals: string[], goal: Goal): Target {
  return { broker, workload, metric, rivals, goal }
}

export const TARGETS: Target[] = [
  target('sink', '100b', RATE, NATIVE, { atLeast: 2 }),
  target('sink', '100b', 'cpuUsPerRecord', NATIVE, { atMost: 1 / 3 }),
  target('sink', '100b', RATE, ['kafkajs'], { atLeast: 15 }),
  target('sink', '100b-lz4', RATE, NATIVE, { atLeast: 1.2 }),
  target('sink', 'json-lz4', RATE, NATIVE, { atLeast: 1.2 }),
  target('sink', '1kib', RATE, NATIVE, { atLeast: 1 }),
  target('sink', 'json', RATE, ['java', 'librdkafka'], { atLeast: 1.3 }),
  target('sink', 'json-1000p', RATE, ['librdkafka'], { atLeast: 1 }),
  target('sink', '500kb', RATE, ['java'], { atLeast: 1.2 }),
  target('sink', 'promises', RATE, JAVASCRIPT, { atLeast: 10 }),
  target('sink', 'serial', RATE, JAVASCRIPT, { over: 1 }),
  target('sink', 'steady', 'p99Ms', JAVASCRIPT, { under: 1 }),
  target('sink', 'start', 'p50Ms', JAVASCRIPT, { under: 1 }),
  target('sink', 'adapter', RATE, ['kafkajs'], { atLeast: 10 }),
  target('sink', 'adapter-idempotent', RATE, ['kafkajs'], { atLeast: 10 }),
  target('kafka', '100b', RATE, NATIVE, { over: 1 }),
  target('kafka', '1kib', RATE, NATIVE, { over: 1 }),
  target('kafka', 'json-lz4', RATE, NATIVE, { over: 1 }),
  target('kafka', 'serial', RATE, JAVASCRIPT, { over: 1 }),
  target('kafka', 'transactions', RATE, ['java'], { atLeast: 1 }),
  ...WORKLOADS.filter(({ mode, partitions }) => mode === 'stream' && partitions === 12).flatMap(({ name, brokers }) =>
    brokers.map((broker) => target(broker, name, 'peakRssMiB', [], { under: 128 })),
  ),
]

export function isMillrace(client: string): boolean {
  return client.startsWith('millrace')
}

/** The fastest rival that ran, or for a latency the quickest. CPU is held against the fastest too. */
export function bestOf(contest: Contest, rivals: string[], metric: Metric): string | undefined {
  const merit = (rival: string): number =>
    metric.endsWith('Ms') ? -Number(figureOf(contest, rival, metric)) : Number(figureOf(contest, rival, RATE))
  return rivals.toSorted((a, b) => merit(b) - merit(a))[0]
}

function judgeOne(target: Target, contest: Contest): Judgement[] {
  const { metric, rivals, goal } = target
  const subject = Object.keys(contest.outcomes).find(isMillrace)
  const present = rivals.filter((rival) => figureOf(contest, rival, metric) !== null)
  const against = bestOf(contest, present, metric) ?? null
  if (subject === undefined || (rivals.length > 0 && against === null)) return []
  if ('failure' in contest.outcomes[subject]) return [{ ...target, value: null, against, verdict: 'missed' }]
  const own = figureOf(contest, subject, metric)
  if (own === null) return []
  const value = against === null ? own : medianRatio(contest, subject, against, metric)
  const success = present.length === rivals.length ? 'met' : 'incomplete'
  return [{ ...target, value, against, verdict: meets(value, goal) ? success : 'missed' }]
}

/** The verdict on each target that these contests say something about. */
export function judge(contests: Contest[], targets: Target[] = TARGETS): Judgement[] {
  return targets.flatMap((target) => {
    const contest = contests.find(({ broker, workload }) => broker === target.broker && workload === target.workload)
    return contest ? judgeOne(target, contest) : []
  })
}
