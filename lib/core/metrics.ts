import type { Batch, Fate } from './accumulator/batch.ts'
import { BatchCounters } from './accumulator/topic.ts'
import type { Runtime } from './runtime.ts'

/** Latencies are counted in buckets that grow by this factor, from 10 µs to over a day. */
const BUCKET_FACTOR = 1.05
const FIRST_BUCKET_MS = 0.01
const BUCKETS = 480

/** Counts settled batches, and announces them. */
export class Tally {
  deliveredRecords = 0
  failedRecords = 0
  maxLatencyMs = 0
  readonly #runtime: Runtime
  /** Delivered records by the latency of their batch. */
  readonly #buckets = new Float64Array(BUCKETS)

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  count(batch: Batch, fate: Fate): void {
    const { scheduler, watcher } = this.#runtime
    const { queue, count, rawBytes, wireBytes, attempts } = batch
    const latencyMs = Math.max(0, scheduler.nowMs - batch.acceptedAtMs)
    queue.counters ??= new BatchCounters()
    const { counters } = queue
    if (fate.kind === 'stored') {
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
      watcher.log(
        'error',
        `${count === 1 ? 'A record' : `${count} records`} failed (${fate.error.outcome}): ${fate.error.message}`,
      )
    }
    if (!watcher.wants('batch')) return
    const baseOffset = fate.kind === 'stored' ? fate.baseOffset : null
    const error = fate.kind === 'failed' ? fate.error : undefined
    const { topic, partition } = queue
    watcher.emit('batch', {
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
