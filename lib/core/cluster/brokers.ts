import type { BrokerEndpoint } from '../../../protocol/api/api.ts'
import { messageOf, ProducerError } from '../../api/errors.ts'
import { formatAddress } from '../../config/addresses.ts'
import type { Address } from '../../host.ts'
import { Backoff } from '../backoff.ts'
import type { Runtime } from '../runtime.ts'
import { NEVER } from '../scheduler.ts'
import { BrokerChannel, type ChannelListener } from './broker-channel.ts'
import type { Connection } from './connection.ts'
import { Continuity, type ContinuityListener } from './continuity.ts'
import { misroutedFault, Node } from './node.ts'

/** A dial or a request that has taken this long no longer keeps us from trying another broker. */
export const PATIENCE_MS = 1000
/** When every open connection has given this many answers that bring no progress, another broker is dialled. */
const FRUITLESS_BEFORE_DIAL = 2
/** The seeds must lead to another cluster for this long before it takes the place of one that still answers. */
const DEFECTION_MS = 60_000

/** A broker's connections. High-priority topics have their own, so that they never queue behind bulk requests. */
export interface Broker {
  readonly normal: BrokerChannel
  readonly high: BrokerChannel
  /** Those that share the Produce requests of `normal`. */
  extra: readonly BrokerChannel[]
}

export interface BrokersListener extends ContinuityListener {
  /** A broker has left the cluster, or moved. */
  brokerLeft(): void
  /** This broker may have hung up because it leads no longer. */
  hungUp(id: number): void
  wentOffline(): void
  /** A connection has finished its handshake. */
  connected(connection: Connection): void
  /** A fault that waiting cannot mend, such as a wrong password. */
  failed(error: ProducerError): void
}

/** Of two with a usable connection: the one passed over longer ago, or else the less busy. */
function isBetter(one: BrokerChannel, other: BrokerChannel): boolean {
  if (one.passedOverAtMs !== other.passedOverAtMs) return one.passedOverAtMs < other.passedOverAtMs
  return (one.connection as Connection).inFlight < (other.connection as Connection).inFlight
}

/** The seeds and the brokers that metadata names, and whether any of them can be reached. */
export class Brokers implements ChannelListener {
  readonly byId = new Map<number, Broker>()
  readonly continuity: Continuity
  state: 'idle' | 'online' | 'offline' = 'idle'
  everAnswered = false
  /** Why the latest dial failed. Cleared by any answer. */
  lastFault: ProducerError | null = null
  readonly #listener: BrokersListener
  readonly #runtime: Runtime
  readonly #connections = new Set<Connection>()
  #seeds = new Map<string, BrokerChannel>()
  #resolving = false
  #resolvedAtMs = Number.NEGATIVE_INFINITY
  readonly #resolveBackoff: Backoff
  #resolveFailed = false
  #nextSpareDialAtMs = Number.NEGATIVE_INFINITY
  /** The first and the latest of a run of answers in which a seed named another cluster. */
  #strangers: { readonly sinceMs: number; readonly atMs: number } | null = null

  constructor(runtime: Runtime, listener: BrokersListener) {
    this.continuity = new Continuity(listener)
    this.#listener = listener
    this.#resolveBackoff = new Backoff(runtime.scheduler)
    this.#runtime = runtime
  }

  get isDialing(): boolean {
    return this.#resolving || this.#candidates().some(({ connection }) => connection?.state === 'connecting')
  }

  get seeds(): Iterable<BrokerChannel> {
    return this.#seeds.values()
  }

  /**
   * A connection for a request that any broker can answer, avoiding those that are stuck or unhelpful. With `mayDial` it sees to it
   * that there will be one, and that a pump follows.
   */
  anyConnection(mayDial: boolean): Connection | null {
    const { nowMs } = this.#runtime.scheduler
    let best: BrokerChannel | null = null
    let slow: Connection | null = null
    for (const channel of this.#candidates()) {
      const connection = channel.usable()
      if (connection === null) continue
      if (nowMs - connection.busySinceMs > PATIENCE_MS || nowMs < connection.throttledUntilMs) {
        if (slow === null || connection.busySinceMs > slow.busySinceMs) slow = connection
      } else if (best === null || isBetter(channel, best)) best = channel
    }
    if (best === null) return !mayDial || this.#dialAnother() ? null : slow
    if (mayDial && best.fruitlessAnswers >= FRUITLESS_BEFORE_DIAL && nowMs >= this.#nextSpareDialAtMs) {
      if (this.#dialAnother()) this.#nextSpareDialAtMs = nowMs + PATIENCE_MS
    }
    return best.connection
  }

  /** The connection's answer brought no progress, so others are asked first, and in the end it is given up. */
  passOver(connection: Connection): void {
    this.#channelOf(connection)?.passOver()
  }

  /** As `passOver`, for an answer that holds records back. What the connection took before no longer saves it. */
  refusedWrites(connection: Connection): void {
    this.#channelOf(connection)?.produced(false)
  }

  /**
   * Takes the cluster id that a connection has given. Returns false, and closes the connection, if it leads to a
   * stranger. Only a seed can say that another cluster is ours now, as a broker's old address may go to anyone.
   */
  verify(connection: Connection, clusterId: string | null): boolean {
    const known = this.continuity.clusterId
    if (clusterId !== null && known !== null && clusterId !== known) {
      if (connection.node.id !== null || this.#staysLoyal(connection)) {
        connection.close(misroutedFault(connection.node, `cluster ${clusterId}, not ${known}`))
        return false
      }
      this.#runtime.events.log('warn', `The cluster's id changed from ${known} to ${clusterId}.`)
      for (const other of this.#connections) if (other !== connection) other.close(null)
      for (const id of this.byId.keys()) this.#remove(id)
    }
    if (clusterId !== null) this.continuity.adopt(clusterId)
    connection.isVerified = true
    return true
  }

  /** Whether every broker and seed has failed a dial since `sinceMs`. */
  allFailedSince(sinceMs: number): boolean {
    if (this.#seeds.size === 0 && (!this.#resolveFailed || this.#resolvedAtMs < sinceMs)) return false
    return this.#candidates().every(({ dialFailedAtMs }) => dialFailedAtMs !== null && dialFailedAtMs >= sinceMs)
  }

  /** Takes the full list of brokers from a Metadata reply. */
  replace(brokers: readonly BrokerEndpoint[], source: Node): void {
    const ids = new Set(brokers.map(({ nodeId }) => nodeId))
    for (const id of this.byId.keys()) if (!ids.has(id)) this.#remove(id)
    for (const broker of brokers) this.learn(broker, source)
  }

  /** Takes one broker's address. Returns null for one that cannot be dialled. */
  learn({ nodeId, host, port }: Address & { nodeId: number }, source: Node | null): Broker | null {
    const known = this.byId.get(nodeId)
    if (known?.normal.node.address.host === host && known.normal.node.address.port === port) return known
    this.#remove(nodeId)
    if (host === '' || port < 1 || port > 65_535) return null
    const seed = this.#seeds.get(formatAddress({ host, port }))
    const node = new Node({ host, port }, nodeId, source?.label ?? null, seed?.node.counters)
    const broker = {
      normal: new BrokerChannel(this.#runtime, node, this),
      high: new BrokerChannel(this.#runtime, node, this),
      extra: [],
    }
    if (seed !== undefined) broker.normal.adopt(seed)
    this.byId.set(nodeId, broker)
    return broker
  }

  /** Adds or retires extra channels until there are `count`, and returns them. None dials until it is needed. */
  setExtraChannels(broker: Broker, count: number): readonly BrokerChannel[] {
    const { normal, extra } = broker
    for (const channel of extra.slice(count)) channel.retire()
    const length = normal.retired ? 0 : count
    broker.extra = Array.from({ length }, (_, at) => extra[at] ?? new BrokerChannel(this.#runtime, normal.node, this))
    return broker.extra
  }

  /** Forgets the cluster and starts again from the seeds (KIP-1102). */
  rebootstrap(): void {
    this.#runtime.host.reached?.('rebootstrap')
    for (const id of this.byId.keys()) this.#remove(id)
    for (const seed of this.#seeds.values()) seed.retire()
    this.#seeds.clear()
  }

  closeAll(): void {
    for (const connection of this.#connections) connection.close(null)
  }

  opened(connection: Connection): void {
    this.#connections.add(connection)
  }

  ready(connection: Connection): void {
    this.#listener.connected(connection)
  }

  closed(connection: Connection, fault: ProducerError | null): void {
    this.#connections.delete(connection)
    if (fault?.kafkaCode !== 'REBOOTSTRAP_REQUIRED' || connection.node.id === null) return
    if (!this.#stillAnswers(connection)) this.rebootstrap()
  }

  answered(node: Node): void {
    this.lastFault = null
    if (this.state === 'online') return
    if (this.state === 'offline')
      this.#runtime.events.log('info', `Back online: ${node.label} answers.`, { broker: node.label })
    this.state = 'online'
    this.everAnswered = true
    this.#runtime.events.emit('online', { broker: node.label, brokerId: node.id })
  }

  hungUp({ id }: Node): void {
    if (id !== null) this.#listener.hungUp(id)
  }

  dialFailed(fault: ProducerError): void {
    this.#nextSpareDialAtMs = -NEVER
    this.#noteFailure(fault)
    if (this.everAnswered || fault.retriable) return
    // One seed's refusal of the credentials holds for all. Other faults may be that seed's alone.
    const allRefuse = this.#candidates().every(({ lastFault }) => lastFault !== null && !lastFault.retriable)
    if (fault.code === 'AUTHENTICATION_FAILED' || allRefuse) this.#listener.failed(fault)
  }

  #noteFailure(fault: ProducerError): void {
    this.lastFault = fault
    if (this.state === 'offline' || !this.allFailedSince(Number.NEGATIVE_INFINITY)) return
    this.state = 'offline'
    this.#runtime.events.emit('offline', { error: fault })
    this.#runtime.events.log('warn', `No broker can be reached. ${fault.message}`, fault)
    this.#listener.wentOffline()
  }

  /**
   * Whether some other connection to the cluster that we know is open, and not stuck. An idle one may have died
   * unseen, so it is given a request, which tells by the next time.
   */
  #stillAnswers(except: Connection): boolean {
    const { nowMs } = this.#runtime.scheduler
    const alive = [...this.#connections].filter(
      (other) =>
        other !== except && other.isVerified && other.state === 'ready' && nowMs - other.busySinceMs <= PATIENCE_MS,
    )
    for (const other of alive) if (other.inFlight === 0) other.sendHeartbeat()
    return alive.length > 0
  }

  #staysLoyal(seed: Connection): boolean {
    const { nowMs } = this.#runtime.scheduler
    const run = this.#strangers
    const sinceMs = run !== null && nowMs - run.atMs < DEFECTION_MS ? run.sinceMs : nowMs
    this.#strangers = { sinceMs, atMs: nowMs }
    return nowMs - sinceMs < DEFECTION_MS && this.#stillAnswers(seed)
  }

  #channelOf(connection: Connection): BrokerChannel | undefined {
    const channels = [...this.#candidates(), ...[...this.byId.values()].flatMap(({ high, extra }) => [high, ...extra])]
    return channels.find((channel) => channel.connection === connection)
  }

  /** By address: when an open connection last added to a run of answers that brought no progress. */
  #unhelpful(): Map<string, number> {
    const open = this.#candidates().filter(({ connection }) => connection?.state === 'ready')
    const fruitless = open.filter(({ fruitlessAnswers }) => fruitlessAnswers >= FRUITLESS_BEFORE_DIAL)
    return new Map(fruitless.map(({ node, passedOverAtMs }) => [node.label, passedOverAtMs]))
  }

  #candidates(): BrokerChannel[] {
    return [...Array.from(this.byId.values(), ({ normal }) => normal), ...this.#seeds.values()]
  }

  /** Dials the channel that has waited longest, so the seeds get their turn when the brokers fail (KIP-899). */
  #dialAnother(): boolean {
    const { scheduler, host } = this.#runtime
    const unhelpful = this.#unhelpful()
    // A seed may be the very broker that we want to get away from.
    const turnOf = ({ node, dialedAtMs }: BrokerChannel): number => (unhelpful.has(node.label) ? NEVER : dialedAtMs)
    this.#refreshSeeds(unhelpful)
    let next: BrokerChannel | null = null
    let retryAtMs = NEVER
    for (const channel of this.#candidates()) {
      const patientUntilMs = channel.dialedAtMs + PATIENCE_MS
      if (channel.connection?.state === 'connecting' && scheduler.nowMs < patientUntilMs) {
        scheduler.pumpBy(patientUntilMs)
        return true
      }
      if (channel.connection !== null) continue
      if (channel.retryAtMs > scheduler.nowMs) retryAtMs = Math.min(retryAtMs, channel.retryAtMs)
      else if (next === null || turnOf(channel) < turnOf(next)) next = channel
    }
    scheduler.pumpBy(next === null ? retryAtMs : scheduler.nowMs + PATIENCE_MS)
    if (next === null) return false
    if (next.node.id === null && this.byId.size > 0) host.reached?.('rebootstrap')
    next.demand()
    return true
  }

  /** Asks for the seeds at first, and again whenever all of them have failed or brought no progress. */
  #refreshSeeds(unhelpful: ReadonlyMap<string, number>): void {
    const { scheduler, host } = this.#runtime
    const spent = [...this.#seeds.values()].every(
      ({ dialFailedAtMs, givenUpAtMs, node }) =>
        Math.max(dialFailedAtMs ?? -NEVER, givenUpAtMs, unhelpful.get(node.label) ?? -NEVER) > this.#resolvedAtMs,
    )
    if (this.#resolving || !spent || this.#resolveBackoff.postpones()) return
    this.#resolving = true
    host.resolveSeeds((result) => scheduler.handle(() => this.#takeSeeds(result)))
  }

  #takeSeeds(result: readonly Address[] | Error): void {
    const { scheduler } = this.#runtime
    this.#resolving = false
    this.#resolvedAtMs = scheduler.nowMs
    this.#resolveFailed = result instanceof Error
    // Even a good answer is not asked for again at once.
    if (!this.#resolveFailed) this.#resolveBackoff.succeed()
    this.#resolveBackoff.fail()
    if (result instanceof Error) {
      const message = `The brokers function failed: ${messageOf(result)}`
      this.#noteFailure(new ProducerError('CONNECTION_FAILED', message, { retriable: true, cause: result }))
      return
    }
    const old = this.#seeds
    this.#seeds = new Map()
    if (result.some((address) => !old.has(formatAddress(address)))) this.#nextSpareDialAtMs = -NEVER
    for (const address of result) {
      const label = formatAddress(address)
      this.#seeds.set(label, old.get(label) ?? new BrokerChannel(this.#runtime, new Node(address, null, null), this))
    }
    for (const [label, seed] of old) if (!this.#seeds.has(label)) seed.retire()
  }

  #remove(id: number): void {
    const broker = this.byId.get(id)
    if (broker === undefined) return
    this.byId.delete(id)
    this.#listener.brokerLeft()
    broker.normal.retire()
    broker.high.retire()
    this.setExtraChannels(broker, 0)
  }
}
