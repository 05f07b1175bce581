import { availableParallelism } from 'node:os'
import { zlibCompressInBackground } from '../../protocol/codecs/zlib.ts'
import { areKernelsInUse } from '../../protocol/kernels/index.ts'
import type { CompressionJob } from '../host.ts'
import { CompressionWorkers } from './compression-workers.ts'

// At these sizes, handing a job over costs the main thread about as much as doing it.
const MAX_INLINE_ZLIB_BYTES = 16 * 1024
const MIN_WORKER_BYTES = 64 * 1024

/** libuv has four threads, and files and DNS need one. */
const MAX_ZLIB_THREADS = 3

/** Takes the compression of large batches off the main thread. */
export interface CompressionOffload {
  /**
   * Starts the job, or returns `false` if the caller should do it on the spot. `done` is called once, on a later turn,
   * and jobs may finish in any order. It gets `null` if the work was lost. Otherwise it gets a whole frame, which is
   * valid during the call only and **may be larger than the input**.
   */
  offload(job: CompressionJob, done: (compressed: Uint8Array | null) => void): boolean
  /** Ends the workers. No `done` follows, and no further job is taken. */
  dispose(): void
}

/** gzip and zstd go to libuv's thread pool. LZ4 and Snappy go to at most `threads` workers. */
export function createCompressionOffload(threads: number): CompressionOffload {
  let workers: CompressionWorkers | undefined
  let disposed = false
  // With more threads than cores, the event loop queues behind the compressors.
  let freeZlibThreads = Math.min(MAX_ZLIB_THREADS, availableParallelism())
  /** Bounded by the producer's memory limit, since each is a batch. */
  const zlibJobs: (() => void)[] = []

  function startZlibJobs(): void {
    for (; freeZlibThreads > 0 && zlibJobs.length > 0; freeZlibThreads--) zlibJobs.shift()?.()
  }

  return {
    offload({ codec, level, bytes }, done) {
      if (disposed) return false
      const finish = (compressed: Uint8Array | null): void => {
        if (!disposed) done(compressed)
      }
      if (codec === 'lz4' || codec === 'snappy') {
        // Workers carry the WebAssembly kernels only.
        if (threads === 0 || bytes.length < MIN_WORKER_BYTES || !areKernelsInUse()) return false
        workers ??= new CompressionWorkers(threads)
        return workers.submit({ codec, bytes, done: finish })
      }
      if (bytes.length <= MAX_INLINE_ZLIB_BYTES) return false
      zlibJobs.push(() =>
        zlibCompressInBackground(codec, level, bytes, (fault, compressed) => {
          freeZlibThreads++
          startZlibJobs()
          finish(fault ? null : compressed)
        }),
      )
      startZlibJobs()
      return true
    },

    dispose() {
      disposed = true
      zlibJobs.length = 0
      workers?.dispose()
    },
  }
}
