import type { Address, LinkEvents } from '../../lib/host.ts'
import type { VirtualClock } from './virtual-clock.ts'
import type { VirtualCluster } from './virtual-cluster.ts'
import { type Deliver, type Direction, socketError, VirtualLink } from './virtual-link.ts'

const MAX_REMEMBERED_DIALS = 1000

/** The fields of a {@link VirtualNetwork} that say how it carries bytes. */
export type NetworkConditions = Partial<
  Pick<VirtualNetwork, 'latencyMs' | 'jitterMs' | 'sendDelayMs' | 'bytesPerMs' | 'chunkBytes' | 'windowBytes'>
>

/** A fault on the way to one broker or, with none named, to all. */
interface Scoped {
  readonly broker: number | undefined
}

function covers({ broker }: Scoped, link: VirtualLink): boolean {
  return broker === undefined || broker === link.broker
}

/** The wires between virtual hosts and the cluster. Every public field may be changed at any time. */
export class VirtualNetwork {
  /** One way. */
  latencyMs = 1
  /** Up to this much is added at random. Order is kept. */
  jitterMs = 0
  /** From a write until its first byte leaves. */
  sendDelayMs = 0.125
  /** From client to broker, for each link. */
  bytesPerMs = Infinity
  /** The most that arrives at once, in either direction. `'random'` is from 1 byte to 64 KiB, mostly small. */
  chunkBytes: number | 'random' = Infinity
  /** The most that may have left and be unread, before writes back up. */
  windowBytes = 256 * 1024
  /** DNS: from a name to a broker's host, or to `null` for a failed look-up. A broker's own host needs no entry. */
  readonly names = new Map<string, string | null>()
  /** The last 1,000 dials. */
  readonly dials: (Address & { atMs: number })[] = []
  dialCount = 0
  /** The links that a client has dialled and that have not ended. */
  readonly openLinks = new Set<VirtualLink>()
  readonly clock: VirtualClock
  readonly cluster: VirtualCluster
  readonly #random: () => number
  readonly #refusals = new Set<Scoped>()
  readonly #holes = new Set<Scoped>()
  readonly #heldUp = new Set<VirtualLink>()
  readonly #resets = new Set<Scoped & { direction: Direction; bytesLeft: number }>()

  constructor(clock: VirtualClock, cluster: VirtualCluster, random: () => number) {
    this.clock = clock
    this.cluster = cluster
    this.#random = random
  }

  /** Refuses new connections. Returns a function that ends this. */
  refuseDials(broker?: number): () => void {
    const refusal = { broker }
    this.#refusals.add(refusal)
    return () => void this.#refusals.delete(refusal)
  }

  /** Holds up every packet, dials included. Returns a function that heals it, whereupon they all arrive, late. */
  blackHole(broker?: number): () => void {
    const hole = { broker }
    this.#holes.add(hole)
    return () => {
      this.#holes.delete(hole)
      this.#resumeLinks()
    }
  }

  /** Silently drops the links that are open now, for good, as a NAT does. New ones work. */
  loseLinks(broker?: number): void {
    for (const link of this.openLinks) if (covers({ broker }, link)) link.lose()
  }

  /** Resets the links that are open now. What has already left still reaches the broker. */
  resetLinks(broker?: number): void {
    for (const link of this.openLinks) if (covers({ broker }, link)) link.fail(socketError('ECONNRESET', 'read'))
  }

  /** Lets `bytes` more pass in one direction, then resets the link that carries the next. */
  resetAfter(bytes: number, direction: Direction = 'request', broker?: number): void {
    this.#resets.add({ broker, direction, bytesLeft: bytes })
  }

  /** Ends every refusal and black hole, and cancels the planned resets. */
  heal(): void {
    this.#refusals.clear()
    this.#holes.clear()
    this.#resets.clear()
    this.#resumeLinks()
  }

  #resumeLinks(): void {
    for (const link of this.#heldUp) this.clock.startTimer(0, () => link.resume())
    this.#heldUp.clear()
  }

  dial(address: Address, events: LinkEvents, deliver: Deliver): VirtualLink {
    const { host, port } = address
    this.dialCount++
    if (this.dials.push({ host, port, atMs: this.clock.nowMs() }) > MAX_REMEMBERED_DIALS) this.dials.shift()
    const link = new VirtualLink(this, address, events, deliver)
    this.openLinks.add(link)
    const resolved = this.names.has(host) ? this.names.get(host) : host
    const neighbours = resolved ? this.cluster.brokersOn(resolved) : []
    if (neighbours.length === 0 && !this.names.get(host)) {
      this.clock.startTimer(this.latencyMs, () => link.fail(socketError('ENOTFOUND', `getaddrinfo ${host}`)))
      return link
    }
    const broker = neighbours.find((each) => each.address.port === port)
    link.broker = broker?.id
    link.connect(() => {
      const isThere = broker?.running === true && broker.address.host === resolved && broker.address.port === port
      return isThere && ![...this.#refusals].some((refusal) => covers(refusal, link))
    })
    return link
  }

  /** Whether the client's end of a connection has gone, which the broker may not know yet. */
  isAbandoned(connectionId: number): boolean {
    for (const link of this.openLinks) if (link.connectionId === connectionId) return false
    return true
  }

  nextLatencyMs(): number {
    return this.jitterMs === 0 ? this.latencyMs : this.latencyMs + this.#random() * this.jitterMs
  }

  nextChunkBytes(): number {
    return this.chunkBytes === 'random' ? Math.floor(2 ** (this.#random() * 16)) : this.chunkBytes
  }

  /** Whether a black hole covers the link. If so it is resumed when one heals. */
  isHeldUp(link: VirtualLink): boolean {
    if (this.#holes.size === 0 || ![...this.#holes].some((hole) => covers(hole, link))) return false
    this.#heldUp.add(link)
    return true
  }

  /** How many of these bytes may pass. Fewer than all means that the link is then reset. */
  bytesBeforeReset(direction: Direction, link: VirtualLink, bytes: number): number {
    for (const reset of this.#resets) {
      if (reset.direction !== direction || !covers(reset, link)) continue
      const passing = Math.min(bytes, reset.bytesLeft)
      reset.bytesLeft -= passing
      if (passing < bytes) this.#resets.delete(reset)
      return passing
    }
    return bytes
  }
}
