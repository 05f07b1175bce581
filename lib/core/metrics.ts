import type { Batch, BatchResult } from './accumulator/batch.ts'
import { BatchCounters } from './accumulator/topic.ts'
import type { Runtime } from './runtime.ts'

/** Latencies are counted in buckets that grow by this factor, from 10 µs to over a day. */
const BUCKET_FACTOR = 1.05
const FIRST_BUCKET_MS = 0.01
const BUCKETS = 480

/** Counts settled batches, and announces them. */
export class Metrics {
  deliveredRecords = 0
  failedRecords = 0
  maxLatencyMs = 0
  readonly #runtime: Runtime
  /** Delivered records by the latency of their batch. */
  readonly #buckets = new Float64Array(BUCKETS)

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  count(batch: Batch, result: BatchResult): void {
    const { scheduler, events } = this.#runtime
    const { queue, count, rawBytes, wireBytes, attempts } = batch
    const latencyMs = Math.max(0, scheduler.nowMs - batch.acceptedAtMs)
    queue.counters ??= new BatchCounters()
    const { counters } = queue
    if (result.kind === 'stored') {
      this.deliveredRecords += count
      this.maxLatencyMs = Math.max(this.maxLatencyMs, latencyMs)
      const bucket = Math.ceil(Math.log(latencyMs / FIRST_BUCKET_MS) / Math.log(BUCKET_FACTOR))
      this.#buckets[Math.min(BUCKETS - 1, Math.max(0, bucket))] += count
      counters.deliveredRecords += count
      counters.deliveredBatches++
      counters.rawBytes += rawBytes
      counters.wireBytes += wireBytes
    } else {
      this.failedRecords += count
      counters.failedRecords += count
      events.log(
        'error',
        `${count === 1 ? 'A record' : `${count} records`} failed (${result.error.outcome}): ${result.error.message}`,
      )
    }
    if (!events.wants('batch')) return
    const baseOffset = result.kind === 'stored' ? result.baseOffset : null
    const error = result.kind === 'failed' ? result.error : undefined
    const { topic, partition } = queue
    events.emit('batch', {
      topic: topic.name,
      partition,
      count,
      bytes: rawBytes,
      wireBytes,
      baseOffset,
      attempts,
      latencyMs,
      error,
    })
  }

  /** The latency within which this share of all delivered records fell, to within 5%. 0 if there are none. */
  latencyPercentileMs(share: number): number {
    let left = this.deliveredRecords * share
    for (const [bucket, count] of this.#buckets.entries()) {
      left -= count
      if (left <= 0) return Math.min(this.maxLatencyMs, FIRST_BUCKET_MS * BUCKET_FACTOR ** bucket)
    }
    return this.maxLatencyMs
  }
}
