import { closeSync, constants, fstatSync, open, readSync, statSync } from 'node:fs'
import { Socket } from 'node:net'
import type { Readable } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { promisify } from 'node:util'
import { type Io, unlessAborted } from '../io.ts'
import { IS_NODE } from '../is-node.ts'
import { LINE_FEED } from './reader.ts'

/** Under the 128 KiB from which V8 keeps a string among its large objects. */
export const CHUNK_BYTES = 120 * 1024
export const STANDARD_INPUT = '-'
const SIGNATURE_BYTES = 4

/** Each is valid only until the next is asked for. */
export type Chunks = AsyncGenerator<Buffer, void>

/** Bun and Deno cannot make a socket of a descriptor, or do not read into a given buffer. */
const CAN_ADOPT_PIPES = IS_NODE

/** The bytes of a file or of standard input. They end early once `stop` aborts. */
export async function* readChunks(path: string, stdin: Io['stdin'], stop: AbortSignal): Chunks {
  const fd = path === STANDARD_INPUT ? stdin.fd : await openInput(path)
  const stats = fd === undefined ? undefined : fstatSync(fd)
  if (fd !== undefined && CAN_ADOPT_PIPES && (stats?.isFIFO() || stats?.isSocket())) yield* fromPipe(fd, stop)
  else if (fd === undefined || (path === STANDARD_INPUT && !stats?.isFile() && !stats?.isDirectory())) {
    yield* fromStream(stdin.open(), stop)
  } else {
    try {
      return yield* fromFile(fd, stop)
    } finally {
      if (path !== STANDARD_INPUT) closeSync(fd)
    }
  }
  // Ctrl-C also kills the program that feeds the pipe, perhaps in mid-line. The signal must be seen before the end is.
  await nextTurn()
  await nextTurn()
}

/** Gives the first bytes, up to about a chunk, and the same chunks again from their start. */
export async function peek(chunks: Chunks, isEnough: (head: Buffer) => boolean): Promise<[Buffer, Chunks]> {
  let head = Buffer.alloc(0)
  while (head.length < CHUNK_BYTES && !isEnough(head)) {
    const { done, value } = await chunks.next()
    if (done) break
    head = Buffer.concat([head, value])
  }
  async function* again(): Chunks {
    yield head
    yield* chunks
  }
  return [head, again()]
}

/** Enough for a magic number or a byte order mark, but a short first line is not kept waiting. */
export function peekAtSignature(chunks: Chunks): Promise<[Buffer, Chunks]> {
  return peek(chunks, (head) => head.length >= SIGNATURE_BYTES || head.includes(LINE_FEED))
}

/** Opening a named pipe would wait for a writer, on a thread that no signal can stop. The socket waits instead. */
function openInput(path: string): Promise<number> {
  const noWait = CAN_ADOPT_PIPES && statSync(path).isFIFO() ? constants.O_NONBLOCK : 0
  return promisify(open)(path, constants.O_RDONLY | noWait)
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

/** Likewise with one buffer: a stream's chunks would be freed only tens of megabytes later. */
async function* fromPipe(fd: number, stop: AbortSignal): Chunks {
  const buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES)
  let length = 0
  let wake = (): void => {}
  const callback = (readBytes: number): boolean => {
    length = readBytes
    wake()
    return false
  }
  const options = { fd, readable: true, writable: false, onread: { buffer, callback } }
  const pipe = new Socket(options)
  const onEnd = (): void => wake()
  pipe.on('end', onEnd).on('error', onEnd)
  stop.addEventListener('abort', onEnd)
  try {
    while (!stop.aborted && pipe.readable) {
      await new Promise<void>((resolve) => {
        wake = resolve
        pipe.resume()
      })
      if (length > 0) yield buffer.subarray(0, length)
      length = 0
    }
    if (pipe.errored) throw pipe.errored
  } finally {
    stop.removeEventListener('abort', onEnd)
    pipe.destroy()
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
  } finally {
    stream.destroy()
  }
}
