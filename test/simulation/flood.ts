import type { Client } from './client.ts'
import type { Dice } from './dice.ts'
import type { Plan } from './plan.ts'

/** With these, a flood is about 60 MB, and lasts long enough for every size and count to adapt. */
const RECORDS = 1200
const WINDOW_BYTES = 9_000_000
const TICK_MS = 20
const MAX_TICKS = 150
/** Event Hubs hangs up on a larger request. */
const SMALLEST_REQUEST_LIMIT_BYTES = 1_046_528

/** A backlog in front of slow brokers, under which batches, requests and connections size themselves. */
export interface Flood {
  readonly commitMs: number
  /** Brokers hang up on a larger request. Only a probe can be so large, so this excuses no failure. */
  readonly requestLimitBytes: number
}

/** Turns a plan into one for a flood. Its faults stay, but it loses the small sizes that would only slow it down. */
export function withFlood(dice: Dice, plan: Plan): Plan {
  const maxMessageBytes = dice.maybe(0.4, 400_000)
  const topics = Object.entries(plan.topics).map(([name, rules]) => [
    name,
    { ...rules, partitions: 8, maxMessageBytes },
  ])
  return {
    ...plan,
    flood: { commitMs: dice.int(20, 60), requestLimitBytes: dice.maybe(0.3, SMALLEST_REQUEST_LIMIT_BYTES) ?? Infinity },
    cluster: { ...plan.cluster, brokers: dice.int(1, 2) },
    topics: Object.fromEntries(topics),
    network: { ...plan.network, chunkBytes: Infinity, windowBytes: 4_000_000 },
    options: {
      ...plan.options,
      compression: undefined,
      batchBytes: undefined,
      maxRequestBytes: undefined,
      maxBufferBytes: undefined,
      highWaterMarkBytes: dice.maybe(0.7, WINDOW_BYTES),
      copyValues: dice.maybe(0.4, false),
      requestTimeoutMs: 2000,
      deliveryTimeoutMs: plan.isPatient ? Infinity : dice.pick([1500, 15_000, Infinity]),
      topics: undefined,
    },
    faultGapMs: 600,
    requestFaultChance: 0.02,
    hasLargeRecords: false,
    hangUpBytes: Infinity,
  }
}

/** Keeps the client's window full of large records. */
export async function pour(client: Client): Promise<void> {
  for (let tick = 0, left = RECORDS; tick < MAX_TICKS && left > 0 && client.closedAtMs === Infinity; tick++) {
    const { topics } = client.producer.stats()
    let roomBytes = 2 * WINDOW_BYTES - (topics.alpha?.pendingBytes ?? 0)
    for (; roomBytes > 0 && left > 0; left--) {
      const valueBytes = client.dice.maybe(0.1, 140_000) ?? 40_000
      client.offer(client.outlets[0], valueBytes)
      roomBytes -= valueBytes
    }
    await client.sleep(TICK_MS)
  }
}
