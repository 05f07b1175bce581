import { fork } from 'node:child_process'
import { once } from 'node:events'
import type { Tally } from './responder.ts'

export interface SinkOptions {
  /** Added to every reply, as distance would add it. */
  delayMs?: number
  /** How fast one connection's requests are worked through, one after another as Kafka does. */
  bytesPerSecond?: number
}

/** A broker in another process that acknowledges every record and stores none. */
export interface Sink {
  address: string
  tally(): Promise<Tally>
  close(): Promise<void>
}

/** `serverBundle` is server.ts as plain JavaScript. */
export async function startSink(nodePath: string, serverBundle: string, options: SinkOptions = {}): Promise<Sink> {
  const child = fork(serverBundle, [JSON.stringify(options)], { execPath: nodePath, execArgv: [] })
  const exited = once(child, 'exit')

  async function nextMessage<Message>(): Promise<Message> {
    const [message] = await Promise.race([once(child, 'message'), exited.then(() => [])])
    if (message === undefined) throw new Error('The sink stopped; its error is above')
    return message
  }

  return {
    address: `127.0.0.1:${await nextMessage<number>()}`,
    tally() {
      if (child.connected) child.send('tally')
      return nextMessage()
    },
    async close() {
      child.kill()
      await exited
    },
  }
}
