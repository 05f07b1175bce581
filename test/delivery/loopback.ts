import { once } from 'node:events'
import { type AddressInfo, createServer, type Server, Socket } from 'node:net'
import { Producer, type ProducerOptions } from '../../lib/index.ts'
import { type Cluster, type ClusterOptions, startCluster } from '../../lib/testing/index.ts'

// Real sockets on loopback. A test file runs `cleanUp` after each test.

const cleanups: (() => unknown)[] = []

export function atEnd(cleanup: () => unknown): void {
  cleanups.push(cleanup)
}

export async function cleanUp(): Promise<void> {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup()
}

export function producerFor(brokers: ProducerOptions['brokers'], options: Partial<ProducerOptions> = {}): Producer {
  const producer = new Producer({ brokers, ...options })
  atEnd(() => producer.close({ timeoutMs: 0 }))
  return producer
}

/** A cluster with the topic `orders`. */
export async function realCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = await startCluster({ topics: { orders: 1 }, ...options })
  atEnd(() => cluster.close())
  return cluster
}

/** Starts the server on a free port, and gives its `host:port`. */
export async function listen(server: Server): Promise<string> {
  const sockets: Socket[] = []
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  atEnd(() => {
    for (const socket of sockets) socket.destroy()
    return new Promise((resolve) => server.close(resolve))
  })
  return `127.0.0.1:${(server.address() as AddressInfo).port}`
}

/** An address that refuses connections. Its port is the near end of a connection, so nobody else can come to listen there. */
export async function closedAddress(): Promise<{ host: string; port: number }> {
  const server = createServer()
  await listen(server)
  const socket = new Socket().connect((server.address() as AddressInfo).port, '127.0.0.1')
  await once(socket, 'connect')
  atEnd(() => socket.destroy())
  return { host: '127.0.0.1', port: socket.localPort as number }
}
