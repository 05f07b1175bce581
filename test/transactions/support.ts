import type { ProducerError } from '../../lib/api/errors.ts'
import type { HostedProducer } from '../../lib/producer/producer.ts'
import type { ApiName } from '../../lib/testing/wire/messages.ts'
import type { Transaction, TransactionOffsets } from '../../lib/transactions/transactions.ts'
import { type Orders, orders } from '../delivery/helpers.ts'
import type { SimulationOptions } from '../support/simulate.ts'

/** The brokers on which a producer carries on by itself after any fault, by their transaction protocol. */
export const PROTOCOLS = [
  ['v1', { profile: '3.9' }],
  ['v2', { profile: '4.3' }],
] as const satisfies readonly (readonly [string, SimulationOptions])[]

export const ID = 'biller'
export const REQUEST_TIMEOUT_MS = 1000
export const DEADLINE_MS = 10_000

/** A simulation whose producer has a transactional id, and writes to `orders`. */
export interface Billing extends Orders {
  /** Starts a transaction of these values. */
  transact(values: readonly string[], producer?: HostedProducer): Promise<void>
  /** Runs one to its commit. */
  commit(...values: string[]): Promise<void>
  /** Begins one, and runs until these values are stored in it. */
  open(...values: string[]): Promise<Transaction>
  /** What a `read_committed` consumer sees. */
  visible(): (string | null)[]
  /** Each EndTxn that was read, as `commit` or `abort`. */
  ends(): string[]
  /** The offsets that the group `billing` has committed. */
  offsets(): bigint[]
  /** Gives a function that lists the APIs of the requests read since now. */
  watch(): () => ApiName[]
}

export function billing(...layers: SimulationOptions[]): Billing {
  const defaults = { transactionalId: ID, requestTimeoutMs: REQUEST_TIMEOUT_MS, deliveryTimeoutMs: DEADLINE_MS }
  const options = Object.assign(defaults, ...layers.map((layer) => layer.options))
  const world = orders(Object.assign({ topics: { orders: 1, carts: 2 } }, ...layers, { options }))
  const { cluster, runUntil } = world
  const transact: Billing['transact'] = (values, producer = world.producer) =>
    producer.transaction((tx) => {
      for (const value of values) tx.write(order(value))
    })
  return {
    ...world,
    transact,
    commit: (...values) => runUntil(transact(values)),
    async open(...values) {
      const tx = await runUntil(world.producer.beginTransaction())
      await runUntil(Promise.all(values.map((value) => tx.send(order(value)))))
      return tx
    },
    visible: () => cluster.values('orders'),
    ends: () => cluster.requests('EndTxn').map(({ body }) => (body.commit ? 'commit' : 'abort')),
    offsets: () => cluster.committedOffsets('billing').map(({ offset }) => offset),
    watch() {
      const apis: ApiName[] = []
      cluster.onRequest(({ api }) => void apis.push(api))
      return () => apis
    },
  }
}

export function order(value: string): { topic: string; value: string } {
  return { topic: 'orders', value }
}

/** Partition 0 of `carts`, consumed by the group `billing`. */
export function consumed(nextOffset: bigint | string, more: Partial<TransactionOffsets> = {}): TransactionOffsets {
  return { groupId: 'billing', offsets: [{ topic: 'carts', partition: 0, nextOffset }], ...more }
}

export function summary({ code, outcome }: ProducerError): string {
  return `${code} ${outcome}`
}
