import { recordsOf } from '../../lib/testing/wire/batch.ts'
import type { VirtualCluster } from '../support/virtual-cluster.ts'

/** One stored copy of a record. */
export interface Copy {
  readonly id: number
  readonly partition: number
  readonly offset: bigint
  readonly key: string | null
  readonly value: string
  readonly status: 'committed' | 'aborted' | 'open'
}

/** What a topic held when it was deleted or cut short, or holds at the end: by partition, then by offset. */
export interface Log {
  readonly topic: string
  readonly copies: readonly Copy[]
}

/** Each value starts with its record's number in the ledger. */
export function idOf(value: Buffer | null): number {
  return Number.parseInt(String(value), 10)
}

/** Reads the cluster's logs with the cluster's own decoders, and keeps those that a fault is about to destroy. */
export class Logs {
  readonly kept: Log[] = []
  /** Topics that were deleted while requests for them were under way. */
  readonly recreatedInUse = new Set<string>()
  readonly #cluster: VirtualCluster

  constructor(cluster: VirtualCluster) {
    this.#cluster = cluster
  }

  keep(topic: string): void {
    const copies = this.#cluster.batches(topic).flatMap((batch) =>
      recordsOf(batch).map(({ key, value, offsetDelta }) => ({
        id: idOf(value),
        partition: batch.partition,
        offset: batch.baseOffset + BigInt(offsetDelta),
        key: key?.toString() ?? null,
        value: String(value),
        status: batch.status,
      })),
    )
    this.kept.push({ topic, copies })
  }

  noteRecreatedInUse(topic: string): void {
    this.recreatedInUse.add(topic)
  }
}
