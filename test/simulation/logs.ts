import type { OfferedBatch } from '../../lib/testing/requests.ts'
import type { Partition } from '../../lib/testing/state/partition.ts'
import type { LogEntry } from '../../lib/testing/state/producers.ts'
import { type Batch, recordsOf } from '../../lib/testing/wire/batch.ts'
import type { VirtualWorld } from '../support/virtual-world.ts'

/** One batch that a broker stored. */
export interface Append {
  readonly topic: string
  readonly partition: number
  readonly log: Partition
  readonly batch: LogEntry
  readonly copies: Copy[]
  /** Which producer of the run sent it. */
  readonly producer: number
  readonly atMs: number
  /** Its producer had given up on the connection by then. */
  readonly isLate: boolean
  /** When the cluster lost it. Retention and compaction are no loss: a consumer may have read it first. */
  lostAtMs: number
}

/** One stored copy of a record. */
export interface Copy {
  readonly id: number
  readonly offset: bigint
  readonly key: string | null
  readonly value: string
  readonly append: Append
}

/** Each value starts with its record's number in the ledger. */
export function idOf(value: Buffer | null): number {
  return Number.parseInt(String(value), 10)
}

export function idsOf(batch: Batch): number[] {
  return recordsOf(batch).map(({ value }) => idOf(value))
}

/** All that any log has ever held, read by the cluster's own decoders as it is stored. */
export class Logs {
  /** In the order in which they happened. */
  readonly appends: Append[] = []
  /**
   * Batches that a broker took for repeats of another producer's, with an answer that could have been their own. That
   * takes a replaced cluster, the same id, epoch and sequences, and the same timestamp or `LogAppendTime`.
   */
  readonly twins: Append[] = []
  readonly #world: VirtualWorld
  readonly #owners = new Map<LogEntry, number>()
  readonly #copies = new Map<number, Copy[]>()

  constructor(world: VirtualWorld) {
    this.#world = world
  }

  /** Oldest first. */
  copiesOf(id: number): readonly Copy[] {
    return this.#copies.get(id) ?? []
  }

  /** A broker has just dealt with this batch. Whatever it answered, the log shows whether it stored it. */
  noteOffer(offered: OfferedBatch, producer: number, isLate: boolean): void {
    const { topic, partition } = offered
    const log = this.#world.cluster.logOf(topic, partition)
    const last = log?.entries.at(-1)
    if (log === undefined) return
    const about = { topic, partition, log, producer, isLate }
    if (last !== undefined && !last.control && !this.#owners.has(last)) {
      const append = this.#appendOf(about, last, last)
      this.#owners.set(last, producer)
      this.appends.push(append)
      for (const copy of append.copies) this.#copies.set(copy.id, [...this.copiesOf(copy.id), copy])
      return
    }
    const original = log.producers.originalOf(offered)
    if (original === undefined || this.#owners.get(original) === producer) return
    const showsNothing = log.config.timestampType === 'LogAppendTime' || original.maxTimestamp === offered.maxTimestamp
    if (showsNothing) this.twins.push(this.#appendOf(about, original, offered))
  }

  #appendOf(about: Omit<Append, 'batch' | 'copies' | 'atMs' | 'lostAtMs'>, batch: LogEntry, content: Batch): Append {
    const append: Append = { ...about, batch, copies: [], atMs: this.#world.clock.nowMs(), lostAtMs: Infinity }
    for (const { key, value, offsetDelta } of recordsOf(content)) {
      const offset = batch.baseOffset + BigInt(offsetDelta)
      append.copies.push({ id: idOf(value), offset, key: key?.toString() ?? null, value: String(value), append })
    }
    return append
  }

  /** To be called after a log has been cut short or deleted. */
  noteLosses(): void {
    const { cluster, clock } = this.#world
    for (const append of this.appends) {
      const { topic, partition, log, batch } = append
      const isLost = cluster.logOf(topic, partition) !== log || batch.baseOffset >= log.endOffset
      if (isLost) append.lostAtMs = Math.min(append.lostAtMs, clock.nowMs())
    }
  }
}
