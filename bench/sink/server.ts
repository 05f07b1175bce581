/** The sink's process: it listens on loopback, sends its port to its parent, and answers each message with its tally. */
import { type AddressInfo, createServer, Socket, type SocketConstructorOpts } from 'node:net'
import { FrameBuffer } from './frame-buffer.ts'
import { respond, type SinkState } from './responder.ts'
import type { SinkOptions } from './sink.ts'

const { delayMs = 0, bytesPerSecond = Number.POSITIVE_INFINITY }: SinkOptions = JSON.parse(process.argv[2])
const isInstant = delayMs === 0 && bytesPerSecond === Number.POSITIVE_INFINITY
const state: SinkState = { port: 0, tally: { records: 0, batchBytes: 0, weakRecords: 0 }, nextProducerId: 1n }

function serve(accepted: Socket): void {
  const frames = new FrameBuffer()
  const delayed: Uint8Array[] = []
  let busyUntilMs = 0

  function onFrame(frame: Buffer): void {
    const reply = respond(frame, state)
    if (isInstant) return void socket.write(reply)
    const nowMs = performance.now()
    busyUntilMs = Math.max(busyUntilMs, nowMs) + (1000 * frame.length) / bytesPerSecond
    // Timers of different lengths may fire out of order, so each sends the oldest reply rather than its own.
    delayed.push(reply)
    setTimeout(() => socket.write(delayed.shift() as Uint8Array), busyUntilMs - nowMs + delayMs)
  }

  function onRead(count: number): boolean {
    frames.advance(count, onFrame)
    return true
  }

  // A server cannot ask for `onread`, without which each read allocates; so its handle moves to a socket that does.
  const handle = (accepted as unknown as { _handle: unknown })._handle
  const socket = new Socket({
    handle,
    onread: { buffer: () => frames.room(), callback: onRead },
  } as SocketConstructorOpts)
  socket.setNoDelay(true)
  socket.on('error', () => socket.destroy())
  socket.resume()
}

const server = createServer({ pauseOnConnect: true }, serve).listen(0, '127.0.0.1', () => {
  state.port = (server.address() as AddressInfo).port
  process.send?.(state.port)
})
process.on('message', () => process.send?.(state.tally))
process.on('disconnect', () => process.exit(0))
