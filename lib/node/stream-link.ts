import { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import type { Link, LinkEvents } from '../host.ts'
import type { Clock } from './clock.ts'

const KEEP_ALIVE_DELAY_MS = 60_000

/** A link over a socket or any other duplex stream. */
export class StreamLink implements Link {
  /** Closed or destroyed: no event follows. */
  isOver = false
  readonly #events: LinkEvents
  readonly #clock: Clock
  #stream: Duplex | null = null
  /** The `released` callbacks of writes that the stream has not finished with, oldest first. */
  readonly #writes: ((written: boolean) => void)[] = []

  constructor(events: LinkEvents, clock: Clock) {
    this.#events = events
    this.#clock = clock
  }

  /** `openEvent` is `null` for a stream that is open already. */
  attach(stream: Duplex, openEvent: string | null, explain: (error: Error) => Error): void {
    this.#stream = stream
    stream.on('error', (error) => this.end(explain(error)))
    if (this.isOver) {
      stream.destroy()
      return
    }
    const socket = stream as Partial<Socket>
    socket.setNoDelay?.(true)
    socket.setKeepAlive?.(true, KEEP_ALIVE_DELAY_MS)
    socket.unref?.()
    // Each further address of a name is tried on a new handle, which would hold the process again.
    if (socket.connecting) stream.once('connect', () => socket.unref?.())
    stream.on('data', (chunk: unknown) => this.#take(chunk))
    // Proxy clients hand over a paused socket, which a listener does not start.
    stream.resume()
    // A TLS socket that ends in its handshake has its error by now, but emits it only later.
    const ended = (): void => this.end(stream.errored ? explain(stream.errored) : null)
    stream.on('end', ended)
    stream.on('close', ended)
    const opened = (): void => {
      if (!this.isOver) this.#events.opened()
    }
    if (stream.destroyed) ended()
    else if (openEvent === null) opened()
    else stream.once(openEvent, opened)
  }

  receive(bytes: Buffer, length: number): void {
    if (!this.isOver) this.#events.received(bytes, length)
  }

  end(fault: Error | null): void {
    if (this.isOver) return
    this.destroy()
    this.#events.closed(fault)
  }

  write(chunks: readonly Uint8Array[], released: (written: boolean) => void): void {
    const stream = this.#stream as Duplex
    this.#writes.push(released)
    if (!(stream instanceof Socket)) {
      // Any other stream may keep a chunk past its callback, or answer from inside the write.
      const copy = Buffer.concat(chunks)
      this.#clock.defer(() => this.isOver || stream.write(copy, this.#written))
    } else if (chunks.length === 1) stream.write(chunks[0], this.#written)
    else {
      stream.cork()
      for (let index = 0; index < chunks.length - 1; index++) stream.write(chunks[index])
      stream.write(chunks[chunks.length - 1], this.#written)
      stream.uncork()
    }
  }

  destroy(): void {
    if (this.isOver) return
    this.isOver = true
    this.#stream?.destroy()
    // A destroyed stream need not call back. Its descriptor is closed, so no more of these bytes can leave.
    if (this.#writes.length === 0) return
    this.#clock.defer(() => {
      for (const released of this.#writes.splice(0)) released(false)
    })
  }

  #take(chunk: unknown): void {
    if (Buffer.isBuffer(chunk)) this.receive(chunk, chunk.length)
    else if (chunk instanceof Uint8Array) this.receive(Buffer.from(chunk), chunk.length)
    else this.end(new Error('the stream from the connect function must give bytes, so set no encoding on it'))
  }

  readonly #written = (error?: Error | null): void => {
    if (!this.isOver) this.#writes.shift()?.(!error && !this.#stream?.destroyed)
  }
}
