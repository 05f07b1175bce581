import { DEFAULT_BATCH_BYTES, type Settings, type TopicSettings } from '../../config/settings.ts'
import { type LoopClock, Period, type Reading, SATURATED_SHARE } from '../period.ts'

const MIB = 1024 * 1024
/** With a request around it, such a batch is within every Kafka service's default limits. */
export const MAX_GROWN_BATCH_BYTES = 999_000
/** Batches are never sized below this on account of a refusal. */
const MIN_LEARNED_LIMIT_BYTES = 256
/** A request's bytes around its one batch, with the longest topic name but without the client's ids. */
const REQUEST_OVERHEAD_BYTES = 300
const USUAL_WINDOW_BYTES = 16 * MIB
const MAX_WINDOW_BYTES = 64 * MIB
/** A window this small stays in the processor's cache. Half of it was slower for small records, and for a compression thread. */
const QUICK_WINDOW_BYTES = 8 * MIB
/** Each partition needs this much of the window, or its batches cost more than their records. */
const WINDOW_BYTES_PER_PARTITION = 16 * 1024
/** With less of the window than this for each partition, what batches cost is still felt. */
const THIN_BYTES_PER_PARTITION = 64 * 1024
const SLOW_LINK_WINDOW_BYTES = 256 * 1024
const PERIOD_MS = 100
/** Below this share of its time, the event loop has room for more. */
const SPARE_SHARE = 0.75
/** A window above the usual costs memory, so it takes two periods in a row below this share. */
const IDLE_SHARE = 0.6
/** A window grows only as far as is delivered in this time, because under overload a record waits behind all of it. */
const MAX_WAIT_MS = 1000
/** A window that has been mostly empty for this long goes back to the usual one. */
const CALM_MS = 1000
/** A quickest answer is believed for at least this long, and a window that proved too small is not tried for as long. */
const MEMORY_MS = 30_000

/** What the sizer reads of a batch. */
export interface SizedBatch {
  readonly rawBytes: number
  readonly attempts: number
  readonly acceptedAtMs: number
}

/**
 * Sizes one topic's batches and its writer's window, which is the high-water mark. Where the option is `'auto'`, both
 * grow while a backlog waits for the brokers, and shrink while it waits for the event loop.
 */
export class TopicSizer {
  /** The size at which a batch is sealed. */
  batchLimitBytes: number
  /** The size that needs no backlog, and that serves whenever memory is short. */
  usualBatchBytes: number
  /** The pending bytes above which a writer should wait. */
  windowBytes: number
  /**
   * Set while the event loop is the limit, and the window is spread over so many partitions that their batches are small.
   * Two requests of this size keep up the rate, and the rest of the window does more good in batches that are still filling.
   */
  sparingBytes: number | null = null
  /** How the last period with a backlog went. */
  backlog: { readonly atMs: number; readonly busyShare: number } | null = null
  readonly #settings: TopicSettings
  readonly #period: Period
  readonly #maxBatchBytes: number
  readonly #maxWindowBytes: number
  /** A batch may have this size without a probe. */
  #provenBytes: number
  /** Falls when the broker refuses a batch as too large. */
  #ceilingBytes: number
  #wantsLargeBatches = false
  /** The one batch that may pass `#provenBytes`. */
  #probe: SizedBatch | null = null
  #probeAtMs = 0
  #peakPendingBytes = 0
  #awaitedCompression = false
  #deliveredAtMs = 0
  #filledAtMs = 0
  #shrunkAtMs = Number.NEGATIVE_INFINITY
  #keepsWindowUntilMs = 0
  #quickestMs = Number.POSITIVE_INFINITY
  #quickestAtMs = 0

  constructor(producer: Settings, settings: TopicSettings, clock: LoopClock) {
    const { maxRequestBytes, maxBufferBytes, clientId, transactionalId, idempotent } = producer
    const { batchBytes, highWaterMarkBytes } = settings
    const aroundBytes = REQUEST_OVERHEAD_BYTES + Buffer.byteLength(clientId + (transactionalId ?? ''))
    // A batch must fit a request, and be small beside the budget, or a writer that heeds backpressure could exhaust it.
    const fitBytes = Math.min(
      maxRequestBytes === 'auto' ? Number.POSITIVE_INFINITY : maxRequestBytes - aroundBytes,
      Math.floor(maxBufferBytes / 16),
    )
    const fit = (bytes: number): number => Math.max(1, Math.min(bytes, fitBytes))
    this.#provenBytes = fit(batchBytes === 'auto' ? DEFAULT_BATCH_BYTES : batchBytes)
    const grownBytes = fit(Math.min(MAX_GROWN_BATCH_BYTES, Math.floor(maxBufferBytes / 64)))
    // A probe may be refused or cut off, and only with idempotence can it then be sent again in safety.
    this.#maxBatchBytes =
      batchBytes === 'auto' && idempotent ? Math.max(this.#provenBytes, grownBytes) : this.#provenBytes
    this.#ceilingBytes = this.#maxBatchBytes
    this.#maxWindowBytes = Math.min(MAX_WINDOW_BYTES, maxBufferBytes / 4)
    this.#settings = settings
    this.#period = new Period(clock)
    this.batchLimitBytes = this.#provenBytes
    this.usualBatchBytes = this.#provenBytes
    this.windowBytes = highWaterMarkBytes === 'auto' ? USUAL_WINDOW_BYTES : highWaterMarkBytes
  }

  /** Whether a refusal has set the size of batches. */
  get isLowered(): boolean {
    return this.#ceilingBytes < this.#maxBatchBytes && this.batchLimitBytes === this.#ceilingBytes
  }

  /** Gives a new batch its limit. */
  opened(batch: SizedBatch): number {
    if (!this.#wantsLargeBatches || this.#probe !== null || batch.acceptedAtMs < this.#probeAtMs)
      return this.batchLimitBytes
    if (this.batchLimitBytes < this.#ceilingBytes) this.#probe = batch
    return this.#ceilingBytes
  }

  /** Whether the batch is larger than any that the topic is known to take. */
  isProbe(batch: SizedBatch): boolean {
    return batch === this.#probe && batch.rawBytes > this.#provenBytes
  }

  /** A probe could not be risked, and the next would fare no better. */
  pauseProbes(nowMs: number): void {
    this.#probeAtMs = nowMs + MEMORY_MS
  }

  closed(batch: SizedBatch): void {
    if (batch === this.#probe) this.#probe = null
  }

  /** The broker has refused a batch of this size. That only sizes later batches: it still judges each record. */
  refused(rawBytes: number): void {
    const halfBytes = Math.max(MIN_LEARNED_LIMIT_BYTES, rawBytes >> 1)
    // A refused probe says nothing against the size that was in use.
    this.#ceilingBytes = Math.min(
      this.#ceilingBytes,
      rawBytes > this.#provenBytes ? Math.max(halfBytes, this.batchLimitBytes) : halfBytes,
    )
    if (this.#settings.batchBytes === 'auto') {
      this.#provenBytes = Math.min(this.#provenBytes, Math.max(DEFAULT_BATCH_BYTES, this.#ceilingBytes))
    }
    this.#setBatchLimit()
  }

  /** A connection had nothing in flight, as the topic's next batch was still being compressed. */
  awaitedCompression(): void {
    this.#awaitedCompression = true
  }

  /** The topic's limit may have been raised since a batch was refused. */
  relax(): void {
    this.#ceilingBytes = Math.min(this.#ceilingBytes * 2, this.#maxBatchBytes)
    this.#setBatchLimit()
  }

  /** A batch is stored, `attemptMs` after it was last sent. `pendingBytes` still includes it. */
  delivered(batch: SizedBatch, nowMs: number, attemptMs: number, pendingBytes: number, partitionCount: number): void {
    if (this.isProbe(batch)) {
      // Records seldom fill a batch to the last byte.
      this.#provenBytes = batch.rawBytes > this.#ceilingBytes * 0.9 ? this.#ceilingBytes : batch.rawBytes
      this.#setBatchLimit()
    }
    if (attemptMs <= this.#quickestMs || nowMs - this.#quickestAtMs > MEMORY_MS) {
      this.#quickestMs = attemptMs
      this.#quickestAtMs = nowMs
    }
    // The rate across a fault, or across a pause of the writer's, is not the link's.
    if (batch.attempts > 1 || batch.acceptedAtMs - this.#deliveredAtMs > PERIOD_MS) this.#period.reset()
    this.#deliveredAtMs = nowMs
    this.#peakPendingBytes = Math.max(this.#peakPendingBytes, pendingBytes)
    const reading = this.#period.add(batch.rawBytes, nowMs, Math.max(PERIOD_MS, this.#quickestMs))
    if (reading === null) return
    if (this.#peakPendingBytes * 8 > this.windowBytes) this.#filledAtMs = nowMs
    if (this.#peakPendingBytes * 4 > this.windowBytes * 3) this.#followBacklog(reading, nowMs, partitionCount)
    else if (nowMs - this.#filledAtMs > CALM_MS) {
      this.#wantsLargeBatches = false
      this.sparingBytes = null
      if (this.#settings.highWaterMarkBytes === 'auto' && this.windowBytes > USUAL_WINDOW_BYTES) {
        this.windowBytes = USUAL_WINDOW_BYTES
      }
    }
    this.#peakPendingBytes = 0
    this.#awaitedCompression = false
    this.#setBatchLimit()
  }

  #followBacklog(reading: Reading, nowMs: number, partitionCount: number): void {
    const { perMs } = reading
    // A thread that cannot keep up is a limit of our own, as a busy event loop is.
    const busyShare = this.#awaitedCompression ? 1 : reading.busyShare
    const { highWaterMarkBytes, deliveryTimeoutMs } = this.#settings
    // One lot is under way while the next is written. With less, a loop that is busy with other work would wait too.
    const neededBytes = 2 * perMs * this.#quickestMs
    const waitsForBrokers = busyShare < SPARE_SHARE || this.windowBytes < neededBytes
    const isSaturated = busyShare > SATURATED_SHARE && this.windowBytes / 2 >= neededBytes
    const isIdle = Math.max(busyShare, this.backlog?.busyShare ?? 0) < IDLE_SHARE || this.windowBytes < neededBytes
    this.backlog = { atMs: nowMs, busyShare }
    if (highWaterMarkBytes === 'auto') {
      const leastBytes = Math.max(QUICK_WINDOW_BYTES, partitionCount * WINDOW_BYTES_PER_PARTITION)
      // On a slow link, a record at the back of the window must still meet its deadline.
      const inTimeBytes = Math.max(SLOW_LINK_WINDOW_BYTES, (perMs * deliveryTimeoutMs) / 4)
      const mostBytes = Math.max(USUAL_WINDOW_BYTES, Math.min(this.#maxWindowBytes, perMs * MAX_WAIT_MS))
      const allowedBytes = Math.min(inTimeBytes, mostBytes)
      if (this.windowBytes > 2 * allowedBytes) this.windowBytes /= 2
      else if (
        (this.windowBytes < USUAL_WINDOW_BYTES ? waitsForBrokers : isIdle) &&
        this.windowBytes * 2 <= allowedBytes
      ) {
        this.windowBytes *= 2
        this.#grew(nowMs)
      } else if (isSaturated && this.windowBytes / 2 >= leastBytes && nowMs >= this.#keepsWindowUntilMs) {
        this.windowBytes /= 2
        this.#shrunkAtMs = nowMs
      }
    }
    const isThin = this.windowBytes < partitionCount * THIN_BYTES_PER_PARTITION
    if (this.sparingBytes !== null) {
      this.sparingBytes = waitsForBrokers ? null : neededBytes
      if (waitsForBrokers) this.#grew(nowMs)
    } else if (isSaturated && isThin && nowMs >= this.#keepsWindowUntilMs) {
      this.sparingBytes = neededBytes
      this.#shrunkAtMs = nowMs
    }
    // A large batch must not take a slow link long.
    if (perMs * MAX_WAIT_MS < MAX_GROWN_BATCH_BYTES) this.#wantsLargeBatches = false
    else if (highWaterMarkBytes === 'auto' && this.windowBytes < USUAL_WINDOW_BYTES) this.#wantsLargeBatches = false
    else if (waitsForBrokers) this.#wantsLargeBatches = true
  }

  /** The window, or its share in flight, has grown. If it had only just shrunk, that is not tried again for a while. */
  #grew(nowMs: number): void {
    if (nowMs - this.#shrunkAtMs < CALM_MS) this.#keepsWindowUntilMs = nowMs + MEMORY_MS
  }

  #setBatchLimit(): void {
    const mostBytes = Math.min(this.#provenBytes, this.#ceilingBytes)
    this.usualBatchBytes = this.#settings.batchBytes === 'auto' ? Math.min(DEFAULT_BATCH_BYTES, mostBytes) : mostBytes
    this.batchLimitBytes = this.#wantsLargeBatches ? mostBytes : this.usualBatchBytes
  }
}
