import { once } from 'node:events'
import { connect, createServer, type Socket } from 'node:net'
import { freePort } from '../support/kafka/index.ts'

/** One client's connection, and the proxy's own to the broker. */
interface Link {
  readonly client: Socket
  readonly broker: Socket
  losesReplies: boolean
  /** Requests kept back, which the producer's `maxInFlight` bounds. */
  held: Buffer[] | null
}

/** Stands before one broker on loopback, and harms the connections that are open. New ones always work. */
export class FaultyProxy {
  readonly port: number
  /** Where new connections go. */
  brokerPort: number
  readonly #links = new Set<Link>()
  readonly #server = createServer({ noDelay: true })

  private constructor(port: number, brokerPort: number) {
    this.port = port
    this.brokerPort = brokerPort
    this.#server.on('connection', (client) => this.#join(client, this.brokerPort))
  }

  static async before(brokerPort: number): Promise<FaultyProxy> {
    const proxy = new FaultyProxy(await freePort(), brokerPort)
    await once(proxy.#server.listen(proxy.port, '127.0.0.1'), 'listening')
    return proxy
  }

  /** Resets the connections. */
  cut(): void {
    for (const { client, broker } of this.#links) {
      if (!client.destroyed) client.resetAndDestroy()
      broker.destroy()
    }
  }

  /** Requests still reach the broker, but no reply comes back. */
  loseReplies(): void {
    for (const link of this.#links) link.losesReplies = true
  }

  /**
   * Keeps requests back. The function returned delivers them, even those whose client has given up and gone, and
   * resolves when the broker has closed the connections of those.
   */
  holdRequests(): () => Promise<unknown> {
    const links = [...this.#links]
    for (const link of links) link.held = []
    const deliver = (link: Link): Promise<unknown> | null => {
      const { client, broker, held } = link
      link.held = null
      if (broker.destroyed) return null
      broker.write(Buffer.concat(held ?? []))
      // Kafka acts on the requests that it has read from a connection, even if that has ended.
      return client.destroyed ? new Promise((resolve) => broker.end().once('close', resolve)) : null
    }
    return () => Promise.all(links.map(deliver))
  }

  async close(): Promise<void> {
    this.#server.close()
    this.cut()
    await once(this.#server, 'close')
  }

  #join(client: Socket, brokerPort: number): void {
    const broker = connect({ host: '127.0.0.1', port: brokerPort, noDelay: true })
    const link: Link = { client, broker, losesReplies: false, held: null }
    this.#links.add(link)
    client.on('data', (chunk: Buffer) => (link.held === null ? broker.write(chunk) : link.held.push(chunk)))
    broker.on('data', (chunk: Buffer) => link.losesReplies || client.write(chunk))
    client.on('close', () => link.held === null && broker.end())
    broker.on('close', () => {
      client.destroy()
      this.#links.delete(link)
    })
    // Each error is followed by a close.
    for (const socket of [client, broker]) socket.on('error', () => {})
  }
}
