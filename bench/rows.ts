import type { BrokerKind } from './broker-kinds.ts'
import type { Goal } from './goal.ts'
import type { Metric } from './results.ts'
import type { Target } from './targets.ts'
import { JAVASCRIPT, NATIVE } from './workloads.ts'

/** One workload on one broker, with what Millrace is to reach there. */
export interface Row {
  name: string
  broker: BrokerKind
  workload: string
  clients: string[]
  targets: Target[]
}

type Aim = Pick<Target, 'metric' | 'rivals' | 'goal'>

const PACED = 'json-paced'
const PACED_PEERS = [...NATIVE, 'confluent']

export function rowName(broker: BrokerKind, workload: string): string {
  return `${broker}/${workload}`
}

function rate(rivals: string[], goal: Goal): Aim {
  return { metric: 'recordsPerSecond', rivals, goal }
}

function latency(metric: Metric, rivals: string[], atMost: number): Aim {
  return { metric, rivals, goal: { atMost } }
}

function row(broker: BrokerKind, workload: string, aims: Aim[], rssMiB = broker === 'sink' ? 128 : 200): Row {
  const peers = workload === PACED ? ['release-1-in-flight', ...PACED_PEERS] : NATIVE
  const all: Aim[] = [...aims, { metric: 'peakRssMiB', rivals: [], goal: { under: rssMiB } }]
  return {
    name: rowName(broker, workload),
    broker,
    workload,
    clients: [...new Set(['millrace', 'release', ...peers, ...aims.flatMap(({ rivals }) => rivals)])],
    targets: all.map((aim) => ({ broker, workload, ...aim })),
  }
}

const NO_SLOWER = rate(['release'], { atLeast: 1 })

/** What `--rows` runs: brokers that take time, and the quick sink, where nothing may be lost for their sake. */
export const ROWS: Row[] = [
  row('slow', '1kib', [rate(NATIVE, { atLeast: 1.2 })]),
  row('slow', PACED, [
    latency('p50Ms', PACED_PEERS, 1),
    latency('p99Ms', PACED_PEERS, 1),
    latency('p50Ms', ['release-1-in-flight'], 1),
    latency('p99Ms', ['release-1-in-flight'], 1),
  ]),
  row('concurrent', '1kib', [NO_SLOWER]),
  row('concurrent', PACED, [latency('p50Ms', ['release'], 1)]),
  row('far', '1kib', [rate(NATIVE, { atLeast: 1.2 })]),
  row('far', PACED, [latency('p50Ms', ['release'], 0.9)]),
  row('narrow', '1kib', [NO_SLOWER]),
  row('kafka', '1kib', [rate(NATIVE, { atLeast: 1 })]),
  row('zones', '1kib', [rate(NATIVE, { atLeast: 1 })]),
  row('regions', PACED, [latency('p50Ms', ['confluent-untuned'], 1 / 3), latency('p50Ms', ['confluent'], 1 / 3)]),
  row('sink', '100b', [rate(NATIVE, { atLeast: 2 })]),
  row('sink', '1kib', [rate(NATIVE, { atLeast: 1 })]),
  row('sink', '1kib-lz4', [rate(NATIVE, { atLeast: 1.1 })]),
  row('sink', 'json-lz4', [rate(NATIVE, { atLeast: 1.2 })]),
  row('sink', 'json-1000p', [rate(['franz-go'], { atLeast: 1 })], 160),
  row('sink', '500kb', [rate(['java'], { atLeast: 1.2 })]),
  row('sink', '500kb-no-copy', [rate(NATIVE, { atLeast: 0.8 })]),
  row('sink', 'serial', [rate(JAVASCRIPT, { over: 1 })]),
]
