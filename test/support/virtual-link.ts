import type { Address, Link, LinkEvents } from '../../lib/host.ts'
import type { Connection } from '../../lib/testing/connection.ts'
import type { VirtualNetwork } from './virtual-network.ts'

export type Direction = 'request' | 'reply'

/** Runs a callback in the client's process, which may be stalled. */
export type Deliver = (task: () => void) => void

interface Write {
  readonly chunks: readonly Uint8Array[]
  /** What the chunks held at the call. */
  readonly expected: Buffer
  readonly released: (written: boolean) => void
  sentBytes: number
}

/** One direction of a link: what is under way, in order. */
interface Pipe {
  readonly arrivals: { atMs: number; arrive: () => void }[]
  lastArrivalMs: number
}

export function socketError(code: string, what: string): Error {
  return Object.assign(new Error(`${what} ${code}`), { code })
}

/** A TCP connection on the virtual network. */
export class VirtualLink implements Link {
  readonly address: Address
  /** The broker at the other end, if the name led to one. */
  broker: number | undefined
  readonly #network: VirtualNetwork
  readonly #events: LinkEvents
  readonly #deliver: Deliver
  readonly #writes: Write[] = []
  readonly #pipes: Record<Direction, Pipe> = {
    request: { arrivals: [], lastArrivalMs: 0 },
    reply: { arrivals: [], lastArrivalMs: 0 },
  }
  #connection: Connection | undefined
  #isOpen = false
  #isEnded = false
  #isDestroyed = false
  #isLost = false
  #isSending = false
  #isPeerReading = true
  /** Bytes that have left and that the broker has not read. */
  #unreadBytes = 0

  constructor(network: VirtualNetwork, address: Address, events: LinkEvents, deliver: Deliver) {
    this.address = address
    this.#network = network
    this.#events = events
    this.#deliver = deliver
  }

  /** The cluster's number for the connection at the other end, once it has been accepted. */
  get connectionId(): number | undefined {
    return this.#connection?.info.id
  }

  /** Sends the first packet. `isListening` is asked when it arrives. */
  connect(isListening: () => boolean): void {
    this.#carry('request', () => {
      if (this.#isEnded) return
      if (this.broker === undefined || !isListening()) {
        const fault = socketError('ECONNREFUSED', `connect ${this.address.host}:${this.address.port}`)
        this.#carry('reply', () => this.fail(fault))
        return
      }
      this.#carry('reply', () => {
        this.#isOpen = true
        this.#tell(() => this.#events.opened())
        this.#send()
      })
      this.#connection = this.#network.cluster.accept(this.broker, {
        send: (bytes) => this.#reply(bytes),
        end: () => this.#carry('reply', () => this.fail(null)),
        reset: () => this.#carry('reply', () => this.fail(socketError('ECONNRESET', 'read'))),
        setReading: (reading) => {
          this.#isPeerReading = reading
          if (reading) this.#unreadBytes = 0
          this.#send()
        },
      })
    })
  }

  write(chunks: readonly Uint8Array[], released: (written: boolean) => void): void {
    this.#writes.push({ chunks: [...chunks], expected: Buffer.concat(chunks), released, sentBytes: 0 })
    if (this.#isEnded) this.#releaseAll()
    else this.#send()
  }

  destroy(): void {
    this.#isDestroyed = true
    this.#end()
  }

  /** Ends the link from outside. Bytes that have already left still reach the broker. */
  fail(fault: Error | null): void {
    if (this.#isEnded) return
    this.#network.clock.startTimer(0, () => this.#tell(() => this.#events.closed(fault)))
    this.#end()
  }

  /** Drops everything from now on, in both directions, and tells neither end. */
  lose(): void {
    this.#isLost = true
  }

  /** Goes on with what a black hole held up. */
  resume(): void {
    this.#arrive('request')
    this.#arrive('reply')
  }

  #end(): void {
    if (this.#isEnded) return
    this.#isEnded = true
    this.#network.openLinks.delete(this)
    this.#releaseAll()
    this.#carry('request', () => this.#connection?.peerClosed())
  }

  #releaseAll(): void {
    for (const { released } of this.#writes.splice(0)) {
      this.#network.clock.startTimer(0, () => this.#deliver(() => released(false)))
    }
  }

  #tell(task: () => void): void {
    this.#deliver(() => {
      if (!this.#isDestroyed) task()
    })
  }

  #send(delayMs = this.#network.sendDelayMs): void {
    if (this.#isSending || !this.#isOpen || this.#writes.length === 0) return
    this.#isSending = true
    this.#network.clock.startTimer(delayMs, () => {
      this.#isSending = false
      this.#sendPiece()
    })
  }

  /** The caller's chunks are read only now, as a socket reads them, so a buffer that was reused too early shows. */
  #sendPiece(): void {
    const network = this.#network
    const write = this.#writes.at(0)
    const room = network.windowBytes - this.#unreadBytes
    if (!write || room <= 0) return
    const wanted = Math.min(write.expected.length - write.sentBytes, room, network.nextChunkBytes())
    const size = network.bytesBeforeReset('request', this, wanted)
    const piece = write.expected.subarray(write.sentBytes, write.sentBytes + size)
    assertUnchanged(write, size)
    write.sentBytes += size
    this.#unreadBytes += size
    this.#carry('request', () => {
      this.#connection?.receive(piece)
      if (this.#isPeerReading) this.#unreadBytes = Math.max(0, this.#unreadBytes - size)
      this.#send()
    })
    if (size < wanted) {
      this.fail(socketError('ECONNRESET', 'write'))
      return
    }
    const isWhole = write.sentBytes === write.expected.length
    if (isWhole) this.#writes.shift()
    this.#send(size / network.bytesPerMs)
    if (isWhole) this.#deliver(() => write.released(true))
  }

  #reply(frame: Buffer): void {
    for (let at = 0; at < frame.length; ) {
      const piece = frame.subarray(at, at + this.#network.nextChunkBytes())
      at += piece.length
      this.#carry('reply', () => this.#receive(piece))
    }
  }

  #receive(piece: Buffer): void {
    if (this.#isEnded) return
    const size = this.#network.bytesBeforeReset('reply', this, piece.length)
    if (size > 0) {
      this.#tell(() => {
        // Longer than `size`, and spoilt afterwards, as a socket's shared read buffer is.
        const shared = Buffer.allocUnsafe(size + 8).fill(0xdd, size)
        piece.copy(shared, 0, 0, size)
        this.#events.received(shared, size)
        shared.fill(0xdd)
      })
    }
    if (size < piece.length) this.fail(socketError('ECONNRESET', 'read'))
  }

  #carry(direction: Direction, arrive: () => void): void {
    const { clock } = this.#network
    const pipe = this.#pipes[direction]
    pipe.lastArrivalMs = Math.max(pipe.lastArrivalMs, clock.nowMs() + this.#network.nextLatencyMs())
    pipe.arrivals.push({ atMs: pipe.lastArrivalMs, arrive })
    clock.at(pipe.lastArrivalMs, () => this.#arrive(direction))
  }

  #arrive(direction: Direction): void {
    const { arrivals } = this.#pipes[direction]
    if (this.#isLost) arrivals.length = 0
    else if (this.#network.isHeldUp(this)) return
    while (arrivals.length > 0 && arrivals[0].atMs <= this.#network.clock.nowMs()) arrivals.shift()?.arrive()
  }
}

function assertUnchanged({ chunks, expected, sentBytes }: Write, size: number): void {
  let start = 0
  for (const chunk of chunks) {
    const from = Math.max(sentBytes, start)
    const to = Math.min(sentBytes + size, start + chunk.length)
    if (from < to && expected.compare(chunk, from - start, to - start, from, to) !== 0) {
      throw new Error('a buffer was changed before the link had released it')
    }
    start += chunk.length
  }
}
