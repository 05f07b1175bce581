/** What the operations of the `scaling` scenario share. */
import type { Producer, ProducerOptions } from 'millrace'
import type { ClusterOptions } from 'millrace/testing'
import type { RemoteCluster } from './remote-cluster.ts'

/** In both outages the brokers are down when the work begins. */
export type Condition = 'healthy' | 'outage that ends' | 'outage past the deadline'

export interface Stage {
  readonly n: number
  readonly brokers: string[]
  readonly cluster: RemoteCluster
  /** It has delivered a record. */
  readonly producer: Producer
  readonly deliveryTimeoutMs: number
  /** Aborts when the deadline has passed, for waits that have none. */
  pastDeadline(): AbortSignal
  /** Waits for calls, and throws if one fails in a way that the condition does not explain. */
  settle(calls: Promise<unknown>[]): Promise<unknown>
  /** A new folder, and a task for after the measurement. */
  readonly dir: string
  afterwards(task: () => Promise<unknown>): void
}

export type Work = () => Promise<unknown>

export interface Operation {
  /** The smaller of the two sizes. */
  n: number
  cluster?(n: number): ClusterOptions
  producer?: Partial<ProducerOptions>
  /** Codes of failures that are the operation's purpose. */
  failsWith?: string[]
  /** Runs with the cluster up, and gives the work that is measured. */
  prepare(stage: Stage): Work | Promise<Work>
}

export const topic = 'events'
export const record = { topic, value: 'x'.repeat(100) }

export function times<Result>(n: number, make: (index: number) => Result): Result[] {
  return Array.from({ length: n }, (_, index) => make(index))
}

/** Starts `n` calls, each with its own signal, and then aborts them one by one. */
export function abortEach(n: number, start: (signal: AbortSignal) => Promise<unknown>): Promise<unknown>[] {
  const controllers = times(n, () => new AbortController())
  const calls = controllers.map(({ signal }) => start(signal))
  // With no reason given, each abort would build an exception that costs more than the call.
  for (const controller of controllers) controller.abort('no longer wanted')
  return calls
}
