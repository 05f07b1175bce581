import { Worker } from 'node:worker_threads'
import { maxFrameBytes } from '../../protocol/codecs/frames.ts'
import type { BlockCodec } from '../../protocol/kernels/blocks.ts'
import { THREAD_SOURCE } from './compression-thread.generated.ts'
import type { Parcel } from './compression-thread.ts'

/** Enough to keep a worker busy through a long turn of the main thread. Further jobs wait here, uncopied. */
const MAX_POSTED_JOBS = 16
/** After this many deaths with no result between them, workers are given up for good. */
export const MAX_DEATHS_IN_A_ROW = 3
/** Buffers come in multiples of this, so that one fits the next batch of about the same size. */
const BUFFER_STEP_BYTES = 64 * 1024
const MAX_SPARE_BUFFER_BYTES = 2 * 1024 * 1024

interface Job {
  readonly codec: BlockCodec
  readonly bytes: Uint8Array
  readonly done: (frame: Uint8Array | null) => void
}

interface Thread {
  readonly worker: Worker
  /** Oldest first, the order in which the worker answers. */
  readonly posted: Job[]
}

/** Worker threads for LZ4 and Snappy. They start when there is work for them, and never keep the process alive. */
export class CompressionWorkers {
  readonly #threads = new Set<Thread>()
  /** Bounded by the producer's memory limit, since each job is a batch. Never holds a job while there is no thread. */
  readonly #waiting: Job[] = []
  /** Never more than were once posted at the same time. */
  readonly #spareBuffers: ArrayBuffer[] = []
  #maxThreads: number
  #deathsInARow = 0

  constructor(maxThreads: number) {
    this.#maxThreads = maxThreads
  }

  /** `false` if no worker can be had. */
  submit(job: Job): boolean {
    if (this.#leastBusyThread() === undefined) return false
    this.#waiting.push(job)
    this.#postWaiting()
    return true
  }

  /** Ends the workers and forgets their jobs. */
  dispose(): void {
    for (const { worker } of this.#threads) void worker.terminate()
    this.#maxThreads = 0
    this.#threads.clear()
    this.#waiting.length = 0
    this.#spareBuffers.length = 0
  }

  #postWaiting(): void {
    while (this.#waiting.length > 0) {
      const thread = this.#leastBusyThread()
      if (thread === undefined || thread.posted.length >= MAX_POSTED_JOBS) return
      const job = this.#waiting.shift() as Job
      thread.posted.push(job)
      // One copy and a transfer cost the main thread less than filling batches in shared memory would.
      const buffer = this.#takeBuffer(maxFrameBytes(job.bytes.length))
      new Uint8Array(buffer).set(job.bytes)
      thread.worker.postMessage({ codec: job.codec, buffer, length: job.bytes.length } satisfies Parcel, [buffer])
    }
  }

  #takeBuffer(minBytes: number): ArrayBuffer {
    const spare = this.#spareBuffers.pop()
    if (spare !== undefined && spare.byteLength >= minBytes) return spare
    return new ArrayBuffer(Math.ceil(minBytes / BUFFER_STEP_BYTES) * BUFFER_STEP_BYTES)
  }

  /** Starts another if all are busy and the limit allows. */
  #leastBusyThread(): Thread | undefined {
    let best: Thread | undefined
    for (const thread of this.#threads) {
      if (best === undefined || thread.posted.length < best.posted.length) best = thread
    }
    if (best?.posted.length === 0 || this.#threads.size >= this.#maxThreads) return best
    return this.#startThread() ?? best
  }

  #startThread(): Thread | undefined {
    let worker: Worker
    try {
      // Without the process's flags and environment, the worker does not run its preloaded loaders and agents again.
      worker = new Worker(THREAD_SOURCE, {
        eval: true,
        execArgv: [],
        env: {},
        resourceLimits: { maxYoungGenerationSizeMb: 1 },
      })
    } catch {
      // The runtime or its permissions allow no more threads.
      this.#maxThreads = this.#threads.size
      return undefined
    }
    const thread: Thread = { worker, posted: [] }
    this.#threads.add(thread)
    worker.on('message', (parcel: Parcel) => this.#answered(thread, parcel))
    worker.on('messageerror', () => this.#died(thread))
    worker.on('error', () => this.#died(thread))
    worker.on('exit', () => this.#died(thread))
    // Last, because adding a message listener references the worker's port again.
    worker.unref()
    return thread
  }

  #answered(thread: Thread, { buffer, length }: Parcel): void {
    if (!this.#threads.has(thread)) return
    this.#deathsInARow = 0
    thread.posted.shift()?.done(new Uint8Array(buffer, 0, length))
    if (buffer.byteLength <= MAX_SPARE_BUFFER_BYTES && this.#threads.has(thread)) this.#spareBuffers.push(buffer)
    this.#postWaiting()
  }

  #died(thread: Thread): void {
    if (!this.#threads.delete(thread)) return
    void thread.worker.terminate()
    if (++this.#deathsInARow >= MAX_DEATHS_IN_A_ROW) this.#maxThreads = 0
    this.#postWaiting()
    const stranded = this.#threads.size === 0 ? this.#waiting.splice(0) : []
    for (const job of [...thread.posted, ...stranded]) job.done(null)
  }
}
