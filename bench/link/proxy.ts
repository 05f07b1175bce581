/** The link's process. Each message is a port on loopback, and the answer is a new port that leads to it. */
import { type AddressInfo, connect, createServer, type OnReadOpts, type Socket } from 'node:net'
import { adopt } from '../sink/adopt.ts'
import { DelayLine } from '../sink/delay-line.ts'
import type { LinkOptions } from './link.ts'

const LARGE_READ_BYTES = 512 * 1024
/** A window is used in steps of this size, and so may go unused by as much. */
const SMALL_READ_BYTES = 32 * 1024
/** What one connection may have waiting in the direction that is held. */
const MAX_HELD_BYTES = 16 * 2 ** 20

const { roundTripMs, bulk, windowBytes }: LinkOptions = JSON.parse(process.argv[2])

/** One direction of one connection. It reads only while its window is open and the far side takes what it writes. */
class Lane {
  readonly onread: OnReadOpts
  readonly #isHeld: boolean
  readonly #windowBytes: number | undefined
  readonly #buffer: Buffer
  readonly #line = new DelayLine()
  #from!: Socket
  #to!: Socket
  #inFlightBytes = 0
  #isPaused = false

  constructor(direction: LinkOptions['bulk']) {
    this.#isHeld = direction !== bulk
    this.#windowBytes = this.#isHeld ? MAX_HELD_BYTES : windowBytes
    const readBytes = this.#windowBytes === undefined ? LARGE_READ_BYTES : Math.min(SMALL_READ_BYTES, this.#windowBytes)
    this.#buffer = Buffer.allocUnsafe(readBytes)
    this.onread = { buffer: this.#buffer, callback: (count) => this.#onRead(count) }
  }

  join(from: Socket, to: Socket): void {
    this.#from = from
    this.#to = to
    const afterHeldBytes = (action: () => void) => (): void => this.#line.add(performance.now(), action)
    from.on(
      'end',
      afterHeldBytes(() => to.end()),
    )
    from.on(
      'error',
      afterHeldBytes(() => to.destroy()),
    )
  }

  #onRead(count: number): boolean {
    const bytes = this.#buffer.subarray(0, count)
    const held = this.#isHeld ? Buffer.from(bytes) : undefined
    if (!held) this.#to.write(bytes, this.#resumeIfAble)
    if (this.#windowBytes !== undefined) {
      this.#inFlightBytes += count
      this.#line.add(performance.now() + roundTripMs, () => {
        if (held) this.#to.write(held, this.#resumeIfAble)
        this.#inFlightBytes -= count
        this.#resumeIfAble()
      })
    }
    this.#isPaused = !this.#mayRead()
    return !this.#isPaused
  }

  /** A write that is not finished may still point into the buffer, and the next read would overwrite it. */
  #mayRead(): boolean {
    const hasRoom = this.#windowBytes === undefined || this.#inFlightBytes + this.#buffer.length <= this.#windowBytes
    return hasRoom && this.#to.writableLength === 0
  }

  readonly #resumeIfAble = (): void => {
    if (!this.#isPaused || !this.#mayRead()) return
    this.#isPaused = false
    this.#from.resume()
  }
}

function relay(accepted: Socket, port: number): void {
  const requests = new Lane('requests')
  const replies = new Lane('replies')
  const client = adopt(accepted, requests.onread, { allowHalfOpen: true })
  const target = connect({ host: '127.0.0.1', port, noDelay: true, allowHalfOpen: true, onread: replies.onread })
  requests.join(client, target)
  replies.join(target, client)
}

process.on('message', (targetPort: number) => {
  const server = createServer({ pauseOnConnect: true }, (accepted) => relay(accepted, targetPort))
  server.listen(0, '127.0.0.1', () => process.send?.((server.address() as AddressInfo).port))
})
process.on('disconnect', () => process.exit(0))
