import type { ProducerError } from './errors.ts'

/** A key, value or header value. A string goes out as UTF-8. Null and empty differ. */
export type Bytes = string | Uint8Array | null

/**
 * A record's headers: an object or a `Map` (an array value repeats the name, `undefined` is left out), or an array of
 * pairs. Order is kept.
 */
export type Headers =
  | { readonly [name: string]: HeaderValue }
  | ReadonlyMap<string, HeaderValue>
  | readonly (readonly [name: string, value: HeaderValue])[]

/** One header's value, or several under one name. */
export type HeaderValue = Bytes | undefined | readonly (Bytes | undefined)[]

/** What is sent. Its bytes are copied before the call returns, so the record and its buffers can be reused at once. */
export interface ProducerRecord<Key = Bytes, Value = Bytes> {
  /** The topic's name. */
  topic: string
  /** Required. Only an explicit `null` is a tombstone. */
  value: Value | null
  /** Records with equal keys go to one partition, in order. */
  key?: Key | null | undefined
  /** Names and values that travel beside the value. */
  headers?: Headers | null | undefined
  /** Overrides the partitioner. */
  partition?: number | null | undefined
  /** Whole epoch milliseconds or a `Date`. The default is the time of the call. */
  timestamp?: number | Date | null | undefined
  /** Anything. It never goes on the wire, and comes back in batch reports and in `sendAll`'s progress. */
  context?: unknown
}

/**
 * A record as {@link BatchReport.records} gives it back. It can be sent again as it is. It holds bytes, so a producer
 * with serializers sends it through `scope({ serializers: {} })`.
 */
export interface ReturnedRecord {
  /** The topic's name. */
  topic: string
  /** Absent if the record named none, and failed before one was chosen. */
  partition?: number
  /** The key's bytes, after any serializer. */
  key: Buffer | null
  /** The value's bytes, after any serializer. */
  value: Buffer | null
  /** In order. */
  headers: [name: string, value: Buffer | null][]
  /** Epoch milliseconds. */
  timestamp: number
  /** As given. */
  context: unknown
}

/** Where a record was stored. */
export class Delivery {
  /** The topic's name. */
  readonly topic: string
  /** The partition that holds the record. */
  readonly partition: number
  /** `null` when the broker gave none, as with `acks: 0`. */
  readonly offset: bigint | null
  /** The timestamp in the log, in epoch milliseconds: the record's own, or `logAppendTime` if there is one. */
  readonly timestamp: number
  /** When the broker stored the record, on a topic set to `LogAppendTime`. Otherwise `null`. */
  readonly logAppendTime: number | null
  /** The partition's earliest offset, if the broker gave it. */
  readonly logStartOffset: bigint | null

  constructor(
    topic: string,
    partition: number,
    offset: bigint | null,
    timestamp: number,
    logAppendTime: number | null,
    logStartOffset: bigint | null,
  ) {
    this.topic = topic
    this.partition = partition
    this.offset = offset
    this.timestamp = timestamp
    this.logAppendTime = logAppendTime
    this.logStartOffset = logStartOffset
  }

  /** Offsets become decimal strings, as JSON has no integers that large. */
  toJSON(): Record<string, string | number | null> {
    const { topic, partition, timestamp, logAppendTime } = this
    const offset = this.offset?.toString() ?? null
    return {
      topic,
      partition,
      offset,
      timestamp,
      logAppendTime,
      logStartOffset: this.logStartOffset?.toString() ?? null,
    }
  }
}

/** The fate of consecutive records of one scope in one batch. */
export interface BatchReport {
  /** The topic's name. */
  readonly topic: string
  /** -1 if the records failed before a partition was chosen. */
  readonly partition: number
  /** How many records. */
  readonly count: number
  /** Their encoded size before compression; their share by count if the batch held other scopes' records too. */
  readonly bytes: number
  /** The first record's offset; the others follow it one by one. `null` on failure, or if the broker gave none. */
  readonly baseOffset: bigint | null
  /** How often the batch was sent. */
  readonly attempts: number
  /** From the acceptance of the batch's first record to the outcome. */
  readonly latencyMs: number
  /** Absent if the records are stored. In a transaction, that means that it has committed. */
  readonly error: ProducerError | undefined
  /** Each record's `context`, in order. Empty if none of them had one. */
  readonly contexts: readonly unknown[]
  /** The failed records, to be kept or sent again. Empty if the broker acknowledged them, even in a transaction that aborted. */
  records(): ReturnedRecord[]
}

/** One partition of a topic. */
export interface PartitionInfo {
  /** Its number, from 0. */
  readonly partition: number
  /** The leader's broker id, or `null` while there is none. */
  readonly leader: number | null
  /** The brokers that hold a copy. */
  readonly replicas: readonly number[]
  /** The replicas that are up to date. */
  readonly inSyncReplicas: readonly number[]
  /** The replicas that are down. */
  readonly offlineReplicas: readonly number[]
}

/** What `ping` found. */
export interface ClusterInfo {
  /** `null` if the broker gave none. */
  clusterId: string | null
  /** The live brokers, at the addresses that they advertise. */
  brokers: { id: number; host: string; port: number }[]
}
