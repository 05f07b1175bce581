import type { Tally } from './responder.ts'
import { forkServer } from './server-process.ts'

export interface SinkOptions {
  /** Added to every reply, as distance would add it. */
  delayMs?: number
  /** How fast one connection's requests are worked through, one after another as Kafka does. */
  bytesPerSecond?: number
  /** Spent over each Produce, as Kafka waits for its replicas. Meanwhile the connection is not read. */
  commitMs?: number
  /** Reads on, and works on a connection's requests together, as some compatible brokers do. Replies keep their order. */
  isConcurrent?: boolean
  /** By default any free one. */
  port?: number
  /** The port that clients are told to use: that of a link before the sink. */
  advertisedPort?: number
}

/** A broker in another process that acknowledges every record and stores none. */
export interface Sink {
  address: string
  tally(): Promise<Tally>
  close(): Promise<void>
}

/** `serverBundle` is server.ts as plain JavaScript. */
export async function startSink(nodePath: string, serverBundle: string, options: SinkOptions = {}): Promise<Sink> {
  const server = forkServer('sink', nodePath, serverBundle, options)
  const port = await server.nextMessage<number>()
  return {
    address: `127.0.0.1:${options.advertisedPort ?? port}`,
    tally: () => server.ask('tally'),
    close: server.close,
  }
}
