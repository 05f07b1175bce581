/** The embedded cluster in another process, so that its CPU time and memory are not counted as the producer's. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import type { ClusterOptions } from 'millrace/testing'

const PROGRAM = `
  import { startCluster } from 'millrace/testing'
  let cluster
  const commands = {
    async start(options) {
      await cluster?.close()
      cluster = await startCluster({ ...options, brokers: 2, retentionBytes: 2 ** 20 })
      return cluster.brokers
    },
    async stop() {
      for (const id of [1, 2]) await cluster.stopBroker(id, { elect: false })
    },
    async resume() {
      for (const id of [1, 2]) await cluster.startBroker(id)
    },
    moveLeaders(topic, partitions, id) {
      for (let partition = 0; partition < partitions; partition++) cluster.moveLeader(topic, partition, id)
    },
  }
  process.on('message', async ([name, ...args]) => process.send((await commands[name](...args)) ?? []))
  process.on('disconnect', () => process.exit())`

/** Await each call before the next. The process ends with this one. */
export interface RemoteCluster {
  /** Replaces the last cluster by a new one of two brokers, and gives their addresses. */
  start(options: ClusterOptions): Promise<string[]>
  stop(): Promise<unknown>
  resume(): Promise<unknown>
  moveLeaders(topic: string, partitions: number, broker: number): Promise<unknown>
}

export function spawnCluster(): RemoteCluster {
  const child = spawn(process.execPath, ['--input-type=module', '-e', PROGRAM], {
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  })
  child.on('exit', () => {
    throw new Error('The cluster stopped; its error is above')
  })
  async function call(...command: unknown[]): Promise<string[]> {
    child.send(command)
    return (await once(child, 'message'))[0]
  }
  return {
    start: (options) => call('start', options),
    stop: () => call('stop'),
    resume: () => call('resume'),
    moveLeaders: (...args) => call('moveLeaders', ...args),
  }
}
