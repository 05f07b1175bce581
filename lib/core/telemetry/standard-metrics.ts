import { PRODUCE } from '../../../protocol/api/produce.ts'
import type { Metric } from '../../../protocol/otlp.ts'
import type { TimingObserver } from '../metrics.ts'

const PREFIX = 'org.apache.kafka.producer.'

class Timing {
  count = 0
  totalMs = 0
  maxMs = 0

  add(ms: number): void {
    this.count++
    this.totalMs += ms
    this.maxMs = Math.max(this.maxMs, ms)
  }
}

/** What happened between two pushes. */
class Interval {
  readonly requests = new Timing()
  readonly throttles = new Timing()
  readonly queued = new Timing()
  readonly byNode = new Map<number, Timing>()
}

/** The producer metrics that KIP-714 asks of every client. */
export class StandardMetrics implements TimingObserver {
  readonly #startMs: number
  #takenAtMs: number
  #takenConnects = 0
  #interval = new Interval()

  /** Times here are in epoch milliseconds. */
  constructor(startMs: number) {
    this.#startMs = startMs
    this.#takenAtMs = startMs
  }

  batchSent(queuedMs: number): void {
    this.#interval.queued.add(queuedMs)
  }

  requestAnswered(nodeId: number | null, apiKey: number, roundTripMs: number, throttleTimeMs: number): void {
    const { requests, throttles, byNode } = this.#interval
    if (apiKey === PRODUCE.key) {
      requests.add(roundTripMs)
      throttles.add(throttleTimeMs)
    }
    if (nodeId === null) return
    if (!byNode.has(nodeId)) byNode.set(nodeId, new Timing())
    byNode.get(nodeId)?.add(roundTripMs)
  }

  /** Ends the interval. A timing that had no sample in it is left out, as zero would be false. */
  take(connects: number, wantsDeltas: boolean, nowMs: number): Metric[] {
    const { requests, throttles, queued, byNode } = this.#interval
    const startMs = this.#takenAtMs
    const newConnects = connects - this.#takenConnects
    this.#interval = new Interval()
    this.#takenAtMs = nowMs
    this.#takenConnects = connects

    const gauge = (name: string, points: Metric['points']): Metric => ({ name, kind: 'gauge', startMs, points })
    function averageAndMax(name: string, timings: [Timing, Record<string, string>?][]): Metric[] {
      const sampled = timings.filter(([{ count }]) => count > 0)
      const points = (read: (timing: Timing) => number): Metric['points'] =>
        sampled.map(([timing, labels = {}]) => ({ value: read(timing), labels }))
      const [averages, maxima] = [points(({ totalMs, count }) => totalMs / count), points(({ maxMs }) => maxMs)]
      return sampled.length === 0 ? [] : [gauge(`${name}.avg`, averages), gauge(`${name}.max`, maxima)]
    }
    const name = 'connection.creation.total'
    const metrics: Metric[] = [
      wantsDeltas
        ? { name, kind: 'delta', startMs, points: [{ value: newConnects }] }
        : { name, kind: 'cumulative', startMs: this.#startMs, points: [{ value: connects }] },
      gauge('connection.creation.rate', [{ value: (newConnects * 1000) / Math.max(1, nowMs - startMs) }]),
      ...averageAndMax('request.latency', [[requests]]),
      ...averageAndMax('produce.throttle.time', [[throttles]]),
      ...averageAndMax('record.queue.time', [[queued]]),
      ...averageAndMax(
        'node.request.latency',
        Array.from(byNode, ([id, timing]) => [timing, { node_id: `node-${id}` }]),
      ),
    ]
    return metrics.map((metric) => ({ ...metric, name: PREFIX + metric.name }))
  }
}
