/** The sink's process: it listens on loopback, sends its port to its parent, and answers each message with its tally. */
import { type AddressInfo, createServer, type Socket } from 'node:net'
import { adopt } from './adopt.ts'
import { DelayLine } from './delay-line.ts'
import { FrameBuffer } from './frame-buffer.ts'
import { isProduce, respond, type SinkState } from './responder.ts'
import type { SinkOptions } from './sink.ts'

const options: SinkOptions = JSON.parse(process.argv[2])
const { delayMs = 0, bytesPerSecond = Number.POSITIVE_INFINITY, commitMs = 0, isConcurrent = false } = options
const isInstant = delayMs === 0 && commitMs === 0 && bytesPerSecond === Number.POSITIVE_INFINITY
const readsOnlyWhenIdle = commitMs > 0 && !isConcurrent
const state: SinkState = { port: 0, tally: { records: 0, batchBytes: 0, weakRecords: 0 }, nextProducerId: 1n }

function serve(accepted: Socket): void {
  const frames = new FrameBuffer()
  const replies = new DelayLine()
  let busyUntilMs = 0

  function onFrame(frame: Buffer): void {
    const reply = respond(frame, state)
    if (isInstant) return void socket.write(reply)
    // A small request may have come in the same read as the one before it. Its turn still starts when that one ends.
    const startMs = isConcurrent ? performance.now() : Math.max(busyUntilMs, performance.now())
    busyUntilMs = startMs + (1000 * frame.length) / bytesPerSecond + (isProduce(frame) ? commitMs : 0)
    replies.add(busyUntilMs + delayMs, () => {
      socket.write(reply)
      if (readsOnlyWhenIdle && replies.isEmpty) socket.resume()
    })
  }

  function onRead(count: number): boolean {
    frames.advance(count, onFrame)
    return !readsOnlyWhenIdle || replies.isEmpty
  }

  const socket = adopt(accepted, { buffer: () => frames.room(), callback: onRead })
}

const server = createServer({ pauseOnConnect: true }, serve).listen(options.port ?? 0, '127.0.0.1', () => {
  const { port } = server.address() as AddressInfo
  state.port = options.advertisedPort ?? port
  process.send?.(port)
})
process.on('message', () => process.send?.(state.tally))
process.on('disconnect', () => process.exit(0))
