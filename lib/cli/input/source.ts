import { closeSync, fstatSync, open, readSync } from 'node:fs'
import { Socket } from 'node:net'
import type { Readable } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { promisify } from 'node:util'
import { type Io, unlessAborted } from '../io.ts'

export const CHUNK_BYTES = 64 * 1024
export const STANDARD_INPUT = '-'

/** Each is valid only until the next is asked for. */
export type Chunks = AsyncGenerator<Buffer, void>

/** The bytes of a file or of standard input. They end early once `stop` aborts. */
export async function* readChunks(path: string, stdin: Io['stdin'], stop: AbortSignal): Chunks {
  if (path === STANDARD_INPUT) {
    const { fd } = stdin
    yield* fd !== undefined && fstatSync(fd).isFile() ? fromFile(fd, stop) : fromStream(stdin, stop)
    return
  }
  const fd = await promisify(open)(path, 'r')
  if (fstatSync(fd).isFIFO()) {
    // As for `<(command)`. A plain read would block the process for as long as the writer is silent.
    yield* fromStream(new Socket({ fd, readable: true, writable: false }), stop)
    return
  }
  try {
    yield* fromFile(fd, stop)
  } finally {
    closeSync(fd)
  }
}

/** One buffer serves the whole file. Reading on this thread is quicker than a trip to the pool and back. */
async function* fromFile(fd: number, stop: AbortSignal): Chunks {
  const buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES)
  while (!stop.aborted) {
    const length = readSync(fd, buffer)
    if (length === 0) return
    yield buffer.subarray(0, length)
    await nextTurn()
  }
}

async function* fromStream(stream: Readable, stop: AbortSignal): Chunks {
  const chunks = stream[Symbol.asyncIterator]()
  try {
    while (!stop.aborted) {
      const next = chunks.next()
      const result = await unlessAborted(stop, next)
      if (result === undefined || result.done) break
      yield result.value
    }
    // What has left the pipe cannot be read a second time.
    if (stream.readableLength > 0) yield stream.read()
    // Ctrl-C also kills the program that feeds the pipe, perhaps in mid-line. The signal must be seen before the end is.
    await nextTurn()
    await nextTurn()
  } finally {
    stream.destroy()
  }
}
