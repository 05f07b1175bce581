import type { ProducerRecord } from '../../lib/api/records.ts'
import type { SeenRequest } from '../../lib/testing/requests.ts'
import { type Orders, orders } from '../delivery/helpers.ts'
import type { SimulationOptions } from '../support/simulate.ts'

export interface Conditions extends SimulationOptions {
  /** What the broker takes over each Produce. */
  readonly commitMs?: number
  readonly roundTripMs?: number
  readonly partitions?: number
}

/** A Produce request without its records, which would fill the heap. */
export interface Seen extends Pick<SeenRequest, 'atMs' | 'sizeBytes'> {
  readonly connection: number
  readonly batches: readonly { partition: number; sizeBytes: number }[]
}

export interface SlowOrders extends Orders {
  readonly seen: Seen[]
  /** Sends a small record each millisecond, and gives the latencies of the second half, sorted. */
  trickle(durationMs: number): Promise<number[]>
  /** Writes as fast as backpressure allows, and gives the bytes delivered for each millisecond of the second half. */
  saturate(durationMs: number, fields?: Partial<ProducerRecord>): Promise<number>
}

export const VALUE = Buffer.alloc(20_000, 'v')

/** Brokers that take time, as real ones do. */
export function slowOrders({ commitMs = 0, roundTripMs = 0.2, partitions = 4, ...rest }: Conditions = {}): SlowOrders {
  const network = { latencyMs: roundTripMs / 2, sendDelayMs: 0.01, windowBytes: 100_000_000, ...rest.network }
  const world = orders({ topics: { orders: partitions }, retentionBytes: 1_000_000, ...rest, network })
  const { producer, cluster, clock, sleep, runUntil } = world
  const seen: Seen[] = []
  cluster.onRequest(({ api, atMs, sizeBytes, connection, batches }) => {
    if (api !== 'Produce') return undefined
    const sizes = batches.map(({ partition, bytes }) => ({ partition, sizeBytes: bytes.length }))
    seen.push({ atMs, sizeBytes, connection: connection.id, batches: sizes })
    return commitMs === 0 ? undefined : { replyDelayMs: commitMs }
  })

  async function trickle(durationMs: number): Promise<number[]> {
    const latencies: Promise<number>[] = []
    for (let count = 0; count < durationMs; count++) {
      const startMs = clock.nowMs()
      latencies.push(world.send('small', { key: `key ${count}` }).then(() => clock.nowMs() - startMs))
      await sleep(1)
    }
    return (await Promise.all(latencies)).slice(durationMs / 2).sort((one, other) => one - other)
  }

  async function saturate(durationMs: number, fields?: Partial<ProducerRecord>): Promise<number> {
    const delivered = (): number => producer.stats().records.delivered
    const halfWay = sleep(durationMs / 2).then(delivered)
    let isOver = false
    const end = sleep(durationMs).then(() => {
      isOver = true
      return delivered()
    })
    for (let count = 0; !isOver; count++) {
      const record = { topic: 'orders', partition: count % partitions, value: VALUE, ...fields }
      if (!producer.write(record)) await Promise.race([producer.drained('orders'), end])
    }
    return (((await end) - (await halfWay)) * VALUE.length * 2) / durationMs
  }

  return {
    ...world,
    seen,
    trickle: (durationMs) => runUntil(trickle(durationMs)),
    saturate: (durationMs, fields) => runUntil(saturate(durationMs, fields), durationMs * 2),
  }
}

export function median(sorted: readonly number[]): number {
  return sorted[sorted.length >> 1]
}

export function largest(seen: readonly Seen[], what: 'request' | 'batch'): number {
  return Math.max(...seen.flatMap((each) => (what === 'request' ? [each] : each.batches)).map((it) => it.sizeBytes))
}
