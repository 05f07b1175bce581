import { setTimeout as delay } from 'node:timers/promises'
import { until } from '../support/kafka/index.ts'
import type { Stage } from './stage.ts'
import { HASTY_DEADLINE_MS, REQUEST_TIMEOUT_MS } from './writers.ts'

/** A partition and its leader. */
export interface Target {
  readonly topic: string
  readonly partition: number
  readonly broker: number
}

/** Each does its harm, undoes it, and resolves. */
export const FAULTS = {
  async kill({ kafka }, { broker }) {
    await kafka.kill(broker)
    await kafka.restart(broker)
  },

  async 'shut down'({ kafka }, { broker }) {
    await kafka.shutDown(broker)
    await kafka.restart(broker)
  },

  /** Long enough to lose its partitions. It wakes with stale requests in its sockets, believing that it leads. */
  async pause({ kafka }, { broker }) {
    kafka.pause(broker)
    await delay(REQUEST_TIMEOUT_MS + 2000)
    kafka.resume(broker)
  },

  /** The leader appends, but nothing can be acknowledged, so deadlines pass. */
  async 'pause both followers'({ kafka }, { broker }) {
    const followers = kafka.nodeIds.filter((id) => id !== broker)
    for (const id of followers) kafka.pause(id)
    await delay(HASTY_DEADLINE_MS + 1000)
    for (const id of followers) kafka.resume(id)
  },

  async 'move leader'({ kafka }, { topic, partition }) {
    // On a busy machine, the other replicas can fall out of sync at any moment.
    await until(`the leader of ${topic}/${partition} to move`, () =>
      kafka.moveLeader(topic, partition).catch(() => false),
    )
  },

  async 'cut connections'({ proxies }, _target, random) {
    for (let cuts = 0; cuts < 12; cuts++) {
      proxies[cuts % proxies.length].cut()
      await delay(random() * 200)
    }
  },

  async 'lose replies'({ proxies }, { broker }) {
    proxies[broker - 1].loseReplies()
    await delay(REQUEST_TIMEOUT_MS + 500)
  },

  /** They arrive after their own retries, in the middle of later batches and transactions. */
  async 'deliver requests late'({ proxies }, { broker }) {
    const deliver = proxies[broker - 1].holdRequests()
    await delay(REQUEST_TIMEOUT_MS + 1000)
    await deliver()
  },
} satisfies Record<string, (stage: Stage, target: Target, random: () => number) => Promise<void>>

export type FaultName = keyof typeof FAULTS
