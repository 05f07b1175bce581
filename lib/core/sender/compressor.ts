import { compressInPlace } from '../../../protocol/codecs/index.ts'
import { BATCH_HEADER_BYTES } from '../../../protocol/record-batch.ts'
import type { Accumulator } from '../accumulator/accumulator.ts'
import type { Batch } from '../accumulator/batch.ts'
import type { Runtime } from '../runtime.ts'
import { ThreadChoice } from './thread-choice.ts'

/** A pump compresses for about this long, then lets the event loop turn. */
const SLICE_MS = 2
/** Jobs off the main thread hold a second copy of their batch, so there are few at a time. */
const MAX_JOBS = 16
/** No host offloads a batch smaller than this. */
const MIN_OFFLOAD_BYTES = 16 * 1024

/** Seals batches and compresses each once, in place. A batch that would not shrink stays as it is. */
export class Compressor {
  readonly #runtime: Runtime
  readonly #accumulator: Accumulator
  /** `null` if `compressionThreads` is a number. */
  readonly #threadChoice: ThreadChoice | null
  /** Full batches that can be compressed elsewhere while they wait their turn. */
  readonly #ahead = new Set<Batch>()
  /** The batches that are being compressed elsewhere. */
  readonly #jobs = new Set<Batch>()

  constructor(runtime: Runtime, accumulator: Accumulator) {
    this.#runtime = runtime
    this.#accumulator = accumulator
    this.#threadChoice = runtime.settings.compressionThreads === 'auto' ? new ThreadChoice(runtime.host) : null
  }

  filled(batch: Batch): void {
    if (batch.queue.partition < 0 || !this.#mayOffload(batch)) return
    this.#ahead.add(batch)
    // The writer may go on for milliseconds before the next pump, and the threads need not wait for that.
    this.workAhead()
  }

  /** Whether the batch is in its final form. If not, that is under way and a pump will follow. */
  compress(batch: Batch): boolean {
    if (batch.phase === 'open') this.#accumulator.seal(batch)
    if (batch.phase !== 'sealed') return batch.phase === 'final'
    const { codec, level, highPriority } = batch.queue.topic.settings
    const { host, scheduler } = this.#runtime
    if (codec === 'none') return this.#finish(batch, -1)
    if (!highPriority && host.nowMs() - scheduler.nowMs > SLICE_MS) {
      scheduler.requestPump()
      return false
    }
    if (this.#mayOffload(batch) && ((this.#jobs.size >= MAX_JOBS && !highPriority) || this.#offload(batch)))
      return false
    const startMs = host.nowMs()
    this.#finish(batch, compressInPlace(codec, level, batch.bytes, BATCH_HEADER_BYTES, batch.rawBytes))
    if (codec === 'lz4' || codec === 'snappy') this.#threadChoice?.compressed(batch.rawBytes, startMs, host.nowMs())
    return true
  }

  workAhead(): void {
    for (const batch of this.#ahead) {
      if (batch.phase === 'sealed' && this.#jobs.size >= MAX_JOBS) return
      this.#ahead.delete(batch)
      if (batch.phase === 'sealed') this.#offload(batch)
    }
  }

  /** A disposed host never answers, so its jobs' buffers are let go here. */
  releaseJobs(): void {
    for (const batch of this.#jobs) this.#accumulator.store.release(batch)
    this.#jobs.clear()
  }

  #mayOffload({ rawBytes, queue }: Batch): boolean {
    const { codec } = queue.topic.settings
    if (codec === 'none' || rawBytes < MIN_OFFLOAD_BYTES) return false
    if (codec === 'gzip' || codec === 'zstd') return true
    const { settings, scheduler } = this.#runtime
    return this.#threadChoice?.usesThread(scheduler.nowMs) ?? settings.compressionThreads !== 0
  }

  #offload(batch: Batch): boolean {
    const { codec, level } = batch.queue.topic.settings
    const { host, scheduler } = this.#runtime
    if (codec === 'none') return false
    const job = { codec, level, bytes: batch.bytes.subarray(BATCH_HEADER_BYTES, batch.rawBytes) }
    if (!host.offloadCompression(job, (compressed) => scheduler.handle(() => this.#take(batch, compressed))))
      return false
    batch.phase = 'compressing'
    this.#accumulator.store.hold(batch)
    this.#jobs.add(batch)
    if (codec === 'lz4' || codec === 'snappy') this.#threadChoice?.offloaded(batch.rawBytes, scheduler.nowMs)
    return true
  }

  #take(batch: Batch, compressed: Uint8Array | null): void {
    const { codec, level } = batch.queue.topic.settings
    this.#jobs.delete(batch)
    if (batch.phase === 'compressing') {
      if (compressed === null) {
        this.#finish(batch, compressInPlace(codec, level, batch.bytes, BATCH_HEADER_BYTES, batch.rawBytes))
      } else if (BATCH_HEADER_BYTES + compressed.length < batch.rawBytes) {
        batch.bytes.set(compressed, BATCH_HEADER_BYTES)
        this.#finish(batch, BATCH_HEADER_BYTES + compressed.length)
      } else this.#finish(batch, -1)
    }
    this.#accumulator.store.release(batch)
  }

  /** `compressedEnd` is -1 for a batch that stays uncompressed. */
  #finish(batch: Batch, compressedEnd: number): true {
    batch.phase = 'final'
    batch.wireBytes = compressedEnd === -1 ? batch.rawBytes : compressedEnd
    if (compressedEnd !== -1) batch.codec = batch.queue.topic.settings.codec
    return true
  }
}
