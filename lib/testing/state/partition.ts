import type { Settings, TopicSettings } from '../options.ts'
import { AT, type Batch, isCommitMarker } from '../wire/batch.ts'
import { type LogEntry, ProducerStates } from './producers.ts'

export interface AbortedTransaction {
  readonly producerId: bigint
  readonly firstOffset: bigint
  readonly markerOffset: bigint
}

export function endOf(entry: LogEntry): bigint {
  return entry.baseOffset + BigInt(entry.count)
}

/** One partition's log. Its replicas share it, so replication is instant. */
export class Partition {
  readonly topic: string
  readonly index: number
  readonly config: TopicSettings
  readonly replicas: number[]
  /** -1 for none. */
  leader = -1
  leaderEpoch = 0
  /** Leaderless only for want of a running replica, so the next one to start takes over. */
  awaitsReplica = false
  producers: ProducerStates
  /** The sweep of expired producers that was last applied. */
  lastSweep = 0
  entries: LogEntry[] = []
  aborted: AbortedTransaction[] = []
  startOffset = 0n
  endOffset = 0n
  readonly #settings: Settings
  #sizeBytes = 0

  constructor(topic: string, index: number, replicas: number[], config: TopicSettings, settings: Settings) {
    this.topic = topic
    this.index = index
    this.replicas = replicas
    this.config = config
    this.#settings = settings
    this.producers = new ProducerStates(settings)
  }

  /** `read_committed` consumers read up to here. */
  get lastStableOffset(): bigint {
    const firstOpen = this.producers.firstOpenOffset()
    if (firstOpen !== undefined && firstOpen < this.startOffset) return this.startOffset
    return firstOpen ?? this.endOffset
  }

  /** Takes ownership of the batch's bytes. */
  append(batch: Batch): LogEntry {
    const entry: LogEntry = { ...batch, baseOffset: this.endOffset, status: 'committed' }
    entry.bytes.writeBigInt64BE(entry.baseOffset, AT.baseOffset)
    entry.bytes.writeInt32BE(this.leaderEpoch, AT.leaderEpoch)
    this.#add(entry)
    this.#applyRetention()
    return entry
  }

  #add(entry: LogEntry): void {
    this.entries.push(entry)
    this.endOffset = endOf(entry)
    this.#sizeBytes += entry.bytes.length
    if (entry.producerId < 0n) return
    const ended = this.producers.remember(entry)
    if (!entry.transactional) return
    if (!entry.control) {
      entry.status = 'open'
      return
    }
    entry.status = isCommitMarker(entry) ? 'committed' : 'aborted'
    for (const member of ended) member.status = entry.status
    if (entry.status === 'aborted' && ended.length > 0) {
      this.aborted.push({
        producerId: entry.producerId,
        firstOffset: ended[0].baseOffset,
        markerOffset: entry.baseOffset,
      })
    }
  }

  #applyRetention(): void {
    let dropped = 0
    for (let size = this.#sizeBytes; size > this.config.retentionBytes && dropped < this.entries.length - 1; ) {
      size -= this.entries[dropped++].bytes.length
    }
    if (dropped > 0) this.startAt(this.entries[dropped].baseOffset)
  }

  /** Deletes what lies below `offset`. Past the end, the log continues from there. */
  startAt(offset: bigint): void {
    while (this.entries.length > 0 && endOf(this.entries[0]) <= offset) {
      this.#sizeBytes -= this.entries[0].bytes.length
      this.entries.shift()
    }
    while (this.aborted.length > 0 && this.aborted[0].markerOffset < offset) this.aborted.shift()
    this.startOffset = offset
    if (this.endOffset < offset) this.endOffset = offset
    if (this.#settings.profile.release < 2.5) this.producers.forget((last) => endOf(last) <= offset)
  }

  /** Loses the batches that hold the last `count` offsets, and what they taught about their producers. */
  rollBack(count: number): void {
    const limit = this.endOffset - BigInt(count)
    const kept = this.entries.filter((entry) => endOf(entry) <= limit)
    this.entries = []
    this.aborted = []
    this.#sizeBytes = 0
    this.endOffset = this.startOffset
    this.producers = new ProducerStates(this.#settings)
    for (const entry of kept) this.#add(entry)
  }

  /** The position in `entries` of the first batch that reaches `offset`. */
  positionOf(offset: bigint): number {
    let low = 0
    let high = this.entries.length
    while (low < high) {
      const middle = (low + high) >>> 1
      if (endOf(this.entries[middle]) <= offset) low = middle + 1
      else high = middle
    }
    return low
  }
}
