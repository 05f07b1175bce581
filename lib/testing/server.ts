import { once } from 'node:events'
import net from 'node:net'
import tls from 'node:tls'
import { invalidConfig, messageOf, ProducerError } from '../api/errors.ts'
import type { Address } from '../host.ts'
import { clearTimeout, monotonicMs, setTimeout } from '../node/timers.ts'
import { anObject, aString, fields, wholeNumber } from './checks.ts'
import { ClusterCore } from './core.ts'
import type { Environment, Transport } from './environment.ts'
import { CORE_CHECKS, type CoreOptions } from './options.ts'

/** The options of {@link startCluster}. */
export interface ClusterOptions extends CoreOptions {
  /** The address to listen on and advertise. Default `'127.0.0.1'`. */
  readonly host?: string
  /** The first broker's port; the others count up from it. Default: any free ports. */
  readonly port?: number
  /** Serves TLS, with the options of Node's `tls.createServer`. */
  readonly tls?: tls.TlsOptions
}

interface Listener {
  readonly server: net.Server
  /** Every accepted socket, from before its TLS handshake. */
  readonly sockets: Set<net.Socket>
}

/** Node's clock, with timers that can all be cancelled at once. */
class NodeEnvironment implements Environment {
  readonly #timers = new Set<NodeJS.Timeout>()
  #isDisposed = false

  nowMs(): number {
    return monotonicMs()
  }

  wallClockMs(): number {
    return Date.now()
  }

  random(): number {
    return Math.random()
  }

  startTimer(delayMs: number, task: () => void): () => void {
    if (this.#isDisposed) return () => {}
    const timer = setTimeout(() => {
      this.#timers.delete(timer)
      task()
    }, delayMs)
    this.#timers.add(timer)
    return () => {
      this.#timers.delete(timer)
      clearTimeout(timer)
    }
  }

  dispose(): void {
    this.#isDisposed = true
    for (const timer of this.#timers) clearTimeout(timer)
    this.#timers.clear()
  }
}

/** A Kafka cluster that listens on TCP in this process. {@link startCluster} makes one. */
export class Cluster extends ClusterCore {
  readonly #environment: NodeEnvironment
  readonly #tls: tls.TlsOptions | undefined
  readonly #listeners = new Map<number, Listener>()
  /** Starts run in turn, and `close` waits for them, so no listener outlives the cluster. */
  #starts: Promise<unknown> = Promise.resolve()
  #closed: Promise<void> | undefined

  private constructor(options: CoreOptions, tlsOptions: tls.TlsOptions | undefined) {
    const environment = new NodeEnvironment()
    super(options, environment)
    this.#environment = environment
    this.#tls = tlsOptions
  }

  /** The same as {@link startCluster}. */
  static async start(options: ClusterOptions = {}): Promise<Cluster> {
    fields({ ...CORE_CHECKS, host: aString, port: wholeNumber(0, 65535), tls: anObject })(options, 'options')
    const { host = '127.0.0.1', port = 0, tls: tlsOptions, ...coreOptions } = options
    const cluster = new Cluster(coreOptions, tlsOptions)
    try {
      for (const broker of cluster.world.topology.brokers) {
        broker.address = await cluster.#listen(broker.id, { host, port: port && port + broker.id - 1 })
      }
    } catch (thrown) {
      await cluster.close()
      throw thrown
    }
    return cluster
  }

  /** Kills a broker at once; resolves when its port is free. With `elect: false`, metadata goes on naming it. */
  override stopBroker(id: number, options?: { elect?: boolean }): Promise<void> {
    super.stopBroker(id, options)
    const listener = this.#listeners.get(id)
    this.#listeners.delete(id)
    if (!listener) return Promise.resolve()
    // The server's own callback comes before its sockets have closed, and so before a client can have heard of it.
    const closing = [...listener.sockets].map(
      (socket) => new Promise((resolve) => socket.destroy().once('close', resolve)),
    )
    return Promise.all([...closing, new Promise((resolve) => listener.server.close(resolve))]).then(() => {})
  }

  /**
   * Starts a stopped broker, on its old port unless another is given (0 for any free one). It remembers only each
   * producer's last batch.
   */
  override startBroker(id: number, address: Partial<Address> = {}): Promise<void> {
    const started = this.#starts.then(async () => {
      if (this.#closed) throw new ProducerError('CLOSED', 'The cluster is closed. Start another.')
      const old = this.stoppedBroker(id, address).address
      super.startBroker(id, await this.#listen(id, { host: address.host ?? old.host, port: address.port ?? old.port }))
    })
    this.#starts = started.catch(() => {})
    return started
  }

  /** Stops every broker and frees every socket and timer. The records can still be read. */
  close(): Promise<void> {
    this.#closed ??= this.#starts.then(async () => {
      this.#environment.dispose()
      // An orderly close first: clients that are still shutting down would log a reset.
      for (const { sockets } of this.#listeners.values()) for (const socket of sockets) socket.destroy()
      await Promise.all(this.world.topology.brokers.map(({ id }) => this.stopBroker(id, { elect: false })))
    })
    return this.#closed
  }

  /** The same as {@link close}, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #listen(id: number, { host, port }: Address): Promise<Address> {
    const sockets = new Set<net.Socket>()
    try {
      const serve = (socket: net.Socket): void => this.#serve(id, socket)
      const server = this.#tls ? tls.createServer(this.#tls, serve) : net.createServer(serve)
      server.on('connection', (socket: net.Socket) => {
        sockets.add(socket.setNoDelay(true))
        socket.on('close', () => sockets.delete(socket))
      })
      await once(server.listen({ host, port }), 'listening')
      this.#listeners.set(id, { server, sockets })
      return { host, port: (server.address() as net.AddressInfo).port }
    } catch (thrown) {
      throw invalidConfig(
        `Broker ${id} cannot listen on ${host}:${port}: ${messageOf(thrown)}. Check the host, port and tls options.`,
      )
    }
  }

  #serve(id: number, socket: net.Socket): void {
    const connection = this.accept(id, transportOf(socket))
    socket.on('data', (bytes: Buffer) => connection.receive(bytes))
    socket.on('close', () => connection.peerClosed())
    // A client that resets its connection is routine, and 'close' follows.
    socket.on('error', () => {})
  }
}

function transportOf(socket: net.Socket): Transport {
  const secure = socket instanceof tls.TLSSocket ? socket : undefined
  let isWanted = true
  // A client that leaves its replies unread is not read either, so replies cannot pile up.
  const applyFlow = (): void => void (isWanted && !socket.writableNeedDrain ? socket.resume() : socket.pause())
  socket.on('drain', applyFlow)
  return {
    remoteAddress: socket.remoteAddress,
    servername: secure?.servername || undefined,
    clientCertificateName: secure?.getPeerCertificate().subject?.CN?.toString(),
    send(bytes) {
      if (socket.writable && !socket.write(bytes)) applyFlow()
    },
    end: () => socket.destroySoon(),
    reset: () =>
      void (secure || socket.destroyed || socket.writableEnded ? socket.destroy() : socket.resetAndDestroy()),
    setReading(reading) {
      isWanted = reading
      applyFlow()
    },
  }
}

/** Starts a Kafka cluster on loopback, in this process. It keeps the process alive until it is closed. */
export function startCluster(options?: ClusterOptions): Promise<Cluster> {
  return Cluster.start(options)
}
