import { BROKER_PLANS, type BrokerKind } from './broker-kinds.ts'
import type { Round } from './drivers/driver.ts'
import type { Settings } from './settings.ts'
import { median, percentile } from './statistics.ts'
import { workloadNamed } from './workloads.ts'

/** The figures of one round. Null is a figure that this workload or system does not give. */
export interface Sample {
  recordsPerSecond: number
  mbPerSecond: number
  cpuUsPerRecord: number
  peakRssMiB: number | null
  p50Ms: number | null
  p99Ms: number | null
  p999Ms: number | null
}

export type Metric = keyof Sample

export type Outcome = { summary: Sample; samples: Sample[] } | { failure: string }

export interface Contest {
  broker: BrokerKind
  workload: string
  outcomes: Record<string, Outcome>
  /** For each client that was given any. */
  settings?: Record<string, Settings>
}

export interface Results {
  /** The machine, the versions and the settings, each under a label fit to print. */
  setup: Record<string, string>
  /** The reason, for each client or broker that could not be had. */
  missing: Record<string, string>
  contests: Contest[]
}

export function toSample(round: Round, recordBytes: number, peakRssMiB: number | null): Sample {
  const { records, seconds, cpuSeconds, latenciesUs } = round
  const latencyMs = (percent: number): number | null =>
    latenciesUs.length > 0 ? percentile(latenciesUs, percent) / 1000 : null
  return {
    recordsPerSecond: records / seconds,
    mbPerSecond: (records * recordBytes) / seconds / 1e6,
    cpuUsPerRecord: (cpuSeconds * 1e6) / records,
    peakRssMiB,
    p50Ms: latencyMs(50),
    p99Ms: latencyMs(99),
    p999Ms: latencyMs(99.9),
  }
}

/** The median of each figure over the rounds, but the highest of the peaks. */
export function summarise(samples: Sample[]): Sample {
  const summary = { ...samples[0] }
  for (const metric of Object.keys(summary) as Metric[]) {
    const values = samples.map((sample) => sample[metric]).filter((value) => value !== null)
    if (values.length > 0) summary[metric] = metric === 'peakRssMiB' ? Math.max(...values) : median(values)
  }
  return summary
}

/** A client's figure in a contest, or null if it did not run or failed. */
export function figureOf(contest: Contest, client: string, metric: Metric): number | null {
  const outcome = contest.outcomes[client]
  return outcome && 'summary' in outcome ? outcome.summary[metric] : null
}

/** The median of one client's figure divided by another's in the same round, in which a slow spell cancels out. */
export function medianRatio(contest: Contest, client: string, rival: string, metric: Metric): number {
  const [own, other] = [client, rival].map((name) => {
    const outcome = contest.outcomes[name]
    return 'samples' in outcome ? outcome.samples.map((sample) => Number(sample[metric])) : []
  })
  return median(own.map((value, round) => value / other[round]))
}

export const METRIC_LABELS: Record<Metric, string> = {
  recordsPerSecond: 'records/s',
  mbPerSecond: 'MB/s',
  cpuUsPerRecord: 'CPU µs/record',
  peakRssMiB: 'peak RSS MiB',
  p50Ms: 'p50 ms',
  p99Ms: 'p99 ms',
  p999Ms: 'p99.9 ms',
}

export function titleOf({ broker, workload }: { broker: BrokerKind; workload: string }): string {
  return `${BROKER_PLANS[broker].title}: ${workloadNamed(workload).title}`
}
