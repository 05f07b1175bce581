import { Histogram } from '../histogram.ts'

/** They last for as long as the partition's topic is remembered. */
export class PartitionCounters {
  deliveredRecords = 0
  failedRecords = 0
  deliveredBatches = 0
  rawBytes = 0
  wireBytes = 0
  retries = 0
}

/** A seed and a broker at one address share these. */
export class NodeCounters {
  requests = 0
  sentBytes = 0
  timeouts = 0
  errors = 0
  connects = 0
  throttleTimeMs = 0
  roundTripMs = 0
}

/** Hears of each timing, which the counters do not keep. */
export interface TimingObserver {
  /** A batch is on its way for the first time. */
  batchSent(queuedMs: number): void
  requestAnswered(nodeId: number | null, apiKey: number, roundTripMs: number, throttleTimeMs: number): void
}

interface CountedBatch {
  readonly queue: { counters: Readonly<PartitionCounters> | null }
  readonly count: number
  readonly rawBytes: number
  readonly wireBytes: number
}

function countersOf({ queue }: CountedBatch): PartitionCounters {
  queue.counters ??= new PartitionCounters()
  return queue.counters
}

function countCode(counts: Record<string, number>, code: string, amount: number): void {
  counts[code] = (counts[code] ?? 0) + amount
}

/**
 * Every counter of one producer. Those of a partition or a node hang on that object, so that they go when it does, but
 * only this class writes them.
 */
export class Metrics {
  /** From acceptance to acknowledgement, with each record counted at the latency of its batch. */
  readonly latency = new Histogram()
  /** Set once a cluster offers to take telemetry. */
  observer: TimingObserver | null = null
  /** To all nodes, those that have left included. */
  connects = 0
  readonly #totals = { accepted: 0, delivered: 0, failed: 0, dropped: 0, retries: 0 }
  /** By code. */
  readonly errors: Readonly<Record<'refused' | 'failed' | 'fromBrokers', Record<string, number>>> = {
    refused: {},
    failed: {},
    fromBrokers: {},
  }

  get totals(): Readonly<Record<'accepted' | 'delivered' | 'failed' | 'dropped' | 'retries', number>> {
    return this.#totals
  }

  get pendingRecords(): number {
    const { accepted, delivered, failed } = this.#totals
    return accepted - delivered - failed
  }

  recordAccepted(): void {
    this.#totals.accepted++
  }

  recordRefused(code: string, isDropped: boolean): void {
    countCode(this.errors.refused, code, 1)
    if (isDropped) this.#totals.dropped++
  }

  attemptRefused(node: { counters: NodeCounters }, kafkaCode: string): void {
    node.counters.errors++
    countCode(this.errors.fromBrokers, kafkaCode, 1)
  }

  batchDelivered(batch: CountedBatch, latencyMs: number): void {
    const counters = countersOf(batch)
    this.#totals.delivered += batch.count
    this.latency.add(latencyMs, batch.count)
    counters.deliveredRecords += batch.count
    counters.deliveredBatches++
    counters.rawBytes += batch.rawBytes
    counters.wireBytes += batch.wireBytes
  }

  batchFailed(batch: CountedBatch, code: string): void {
    countCode(this.errors.failed, code, batch.count)
    this.#totals.failed += batch.count
    countersOf(batch).failedRecords += batch.count
  }

  batchRetried(batch: CountedBatch): void {
    this.#totals.retries++
    countersOf(batch).retries++
  }

  countOn(
    { counters }: { counters: NodeCounters },
    name: Exclude<keyof NodeCounters, 'roundTripMs'>,
    amount = 1,
  ): void {
    counters[name] += amount
    if (name === 'connects') this.connects++
  }

  requestAnswered(
    node: { id: number | null; counters: NodeCounters },
    apiKey: number,
    roundTripMs: number,
    throttleTimeMs: number,
  ): void {
    node.counters.roundTripMs = roundTripMs
    this.observer?.requestAnswered(node.id, apiKey, roundTripMs, throttleTimeMs)
  }
}
