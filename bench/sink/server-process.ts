import { fork } from 'node:child_process'
import { once } from 'node:events'

/** A server in another process, which ends with this one. It answers each message with one: ask one thing at a time. */
export interface ServerProcess {
  nextMessage<Message>(): Promise<Message>
  ask<Message>(question: string | number): Promise<Message>
  close(): Promise<void>
}

/** Runs `serverBundle`, a file of plain JavaScript, with `options` in JSON as its argument. */
export function forkServer(name: string, nodePath: string, serverBundle: string, options: object): ServerProcess {
  const child = fork(serverBundle, [JSON.stringify(options)], { execPath: nodePath, execArgv: [] })
  const exited = once(child, 'exit')

  async function nextMessage<Message>(): Promise<Message> {
    const [message] = await Promise.race([once(child, 'message'), exited.then(() => [])])
    if (message === undefined) throw new Error(`The ${name} stopped; its error is above`)
    return message
  }

  return {
    nextMessage,
    ask(question) {
      if (child.connected) child.send(question)
      return nextMessage()
    },
    async close() {
      child.kill()
      await exited
    },
  }
}
