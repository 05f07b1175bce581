import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import type { BorrowedValue } from '../../../protocol/borrowed-value.ts'
import { type Codec, decompress } from '../../../protocol/codecs/index.ts'
import {
  RECORD_SLACK_BYTES,
  type RecordFields,
  readRecords,
  recordBodyBytes,
  recordBytes,
  writeRecord,
} from '../../../protocol/record.ts'
import { BATCH_HEADER_BYTES } from '../../../protocol/record-batch.ts'
import type { ProducerError } from '../../api/errors.ts'
import type { BatchState, Doubt, HangUp } from './batch-state.ts'
import type { PartitionQueue, Topic } from './topic.ts'

/** How patient a scope is. Only records with equal policies share a batch. */
export interface DeliveryPolicy {
  /** `null` for the topic's own. */
  readonly deliveryTimeoutMs: number | null
  readonly retriesRefusals: boolean
  /** The scope may give up on its batches, so it shares none. */
  readonly exclusive: boolean
}

export const DEFAULT_POLICY: DeliveryPolicy = { deliveryTimeoutMs: null, retriesRefusals: false, exclusive: false }

/** Whose records a run of a batch holds. Every `retain` is followed by one `release`. */
export interface Owner {
  readonly policy: DeliveryPolicy
  /** Once one of its records fails, the producer sends no more. */
  readonly stopsProducer: boolean
  retain(topic: Topic): void
  release(): void
  /** Tells the result of the records from `start` up to `end`, just before their `release`. Runs no user code. */
  settled(batch: Batch, start: number, end: number, result: BatchResult): void
}

/** Someone who waits for one record. Its place is kept current as the record moves between batches. */
export interface Waiter {
  batch: Batch | null
  index: number
  timestampMs: number
  /** Set to have the record taken out of its batch and failed with this. */
  withdrawal: ProducerError | null
  /** Runs no user code. */
  settled(batch: Batch, result: BatchResult): void
  /** No broker can be reached, and `whenOffline` is `'fail'`. Runs no user code. */
  wentOffline(): void
}

export interface Stored {
  readonly kind: 'stored'
  readonly baseOffset: bigint | null
  readonly logAppendTimeMs: number | null
  readonly logStartOffset: bigint | null
}

export interface Failed {
  readonly kind: 'failed'
  readonly error: ProducerError
}

export type BatchResult = Stored | Failed

/** An answer that sending the same batch again would not change. */
export type Refused =
  | Failed
  | { readonly kind: 'too-large'; readonly error: ProducerError }
  /** `culprits` has the positions of the bad records, if the broker named them. */
  | { readonly kind: 'invalid'; readonly error: ProducerError; readonly culprits: ReadonlySet<number> }

/** What one attempt came to. `retry` leaves the batch as it is. */
export type ProduceResult =
  | (Stored & {
      /** The time in the acknowledgement, or -1. An answer that says only "a repeat" has none. */
      readonly brokerTimeMs?: number
    })
  | ((Refused | { readonly kind: 'out-of-sequence' | 'retry'; readonly error: ProducerError }) & {
      /** Set if this attempt may have stored the batch. With no answer (`'maybe-later'`), it may yet do so. */
      readonly written?: 'maybe' | 'maybe-later'
      readonly hangUp?: HangUp
    })

/** The batch whose sound records another carries, and the errors of the rest by their positions in it. */
export interface Sifted {
  readonly source: Batch
  readonly culprits: ReadonlyMap<number, ProducerError>
}

/** Records for one partition, encoded in place behind room for the header. Its size is always exact. */
export class Batch {
  /** Changes only while the batch waits for its topic's partitions. */
  queue: PartitionQueue
  /** Its place in the queue's `BatchList`. */
  previous: Batch | null = null
  next: Batch | null = null
  heapIndex = -1
  /** Rises with each batch opened. */
  readonly serial: number
  readonly policy: DeliveryPolicy
  readonly acceptedAtMs: number
  readonly deadlineMs: number
  /** It takes no records from this time on, so that each gets at least nine tenths of its time. */
  readonly closesAtMs: number

  bytes: Buffer
  /** With `copyValues: false`, the large value of its only record. It counts in `rawBytes`, but is not in `bytes`. */
  borrowed: BorrowedValue | null = null
  /** The size at which it is sealed. */
  limitBytes = 0
  /** The size that the batch may reach without a larger buffer. */
  roomBytes = 0
  /** The header and the records before compression. */
  rawBytes = BATCH_HEADER_BYTES
  count = 0
  baseTimestampMs = Number.NaN
  maxTimestampMs = Number.NaN

  /** Run `i` starts at record `runStarts[i]` and belongs to `runOwners[i]`. */
  runOwners: Owner[]
  runStarts: number[] = [0]
  lastOwner: Owner
  /** By record. It ends at the last record that has one. */
  contexts: unknown[] | null = null
  waiters: Waiter[] | null = null
  /** For a topic whose partitions are not known yet: the partition that each record asked for, or -1. */
  askedPartitions: number[] | null = null
  /** For such a topic: whether any record has a key. */
  hasHeldKeys = false
  /** What the budget is charged for this batch beside its buffer. */
  overheadBytes = 0
  /** The queue, and each socket write or compression job that reads the buffer. At zero the buffer is reused. */
  holds = 1

  phase: 'open' | 'sealed' | 'compressing' | 'final' | 'gone' = 'open'
  codec: Codec = 'none'
  /** Known once compressed. */
  wireBytes = 0

  /** Given at the first send, and taken back only when the batch is known to be unwritten. */
  identity: ProducerIdentity | null = null
  sequence = -1
  /** Whether the header in `bytes` is current. */
  stamped = false
  attempts = 0
  /** When the latest began. */
  sentAtMs = 0
  state: BatchState = 'queued'
  /** Set if an attempt may have stored it. It then keeps its records and its sequence until the doubt is settled. */
  doubt: Doubt | null = null
  sifted: Sifted | null = null
  /** Nothing else of its partition may be in flight beside it. */
  travelsAlone = false
  /** Its owners were told `unknown` at its deadline, but it keeps its place, as others' sequences depend on it. */
  isReported = false
  /** The last word on it, kept until the batches before it have settled. */
  produceResult: ProduceResult | null = null

  /** The first record must be appended next. */
  constructor(queue: PartitionQueue, bytes: Buffer, owner: Owner, serial: number, acceptedAtMs: number) {
    const timeoutMs = owner.policy.deliveryTimeoutMs ?? queue.topic.settings.deliveryTimeoutMs
    this.queue = queue
    this.serial = serial
    this.policy = owner.policy
    this.acceptedAtMs = acceptedAtMs
    this.deadlineMs = acceptedAtMs + timeoutMs
    this.closesAtMs = acceptedAtMs + timeoutMs / 10
    this.bytes = bytes
    this.runOwners = [owner]
    this.lastOwner = owner
    owner.retain(queue.topic)
  }

  /** The exact size that the batch would have with this record. */
  sizeWith(record: RecordFields): number {
    return this.rawBytes + recordBytes(recordBodyBytes(record, this.count, record.timestampMs - this.baseTimestampMs))
  }

  /** Returns the bytes added, or 0, with nothing changed, if there is no room or the value's size was guessed too low. */
  tryAppend(record: RecordFields): number {
    const start = this.rawBytes
    const timestampDeltaMs = record.timestampMs - this.baseTimestampMs
    const end = writeRecord(this.bytes, start, this.roomBytes, record, this.count, timestampDeltaMs)
    if (end === -1) return 0
    if (record.timestampMs > this.maxTimestampMs) this.maxTimestampMs = record.timestampMs
    this.rawBytes = end
    this.count++
    return end - start
  }

  /** Notes whose the last record is, and who waits for it. */
  attribute(owner: Owner, context: unknown, waiter: Waiter | null): void {
    const index = this.count - 1
    if (owner !== this.lastOwner) {
      this.lastOwner = owner
      this.runOwners.push(owner)
      this.runStarts.push(index)
      owner.retain(this.queue.topic)
    }
    if (context !== undefined) {
      this.contexts ??= []
      while (this.contexts.length < index) this.contexts.push(undefined)
      this.contexts.push(context)
    }
    if (waiter !== null) {
      waiter.batch = this
      waiter.index = index
      this.waiters ??= []
      this.waiters.push(waiter)
    }
  }

  /** Where run `run` ends. */
  runEnd(run: number): number {
    return run + 1 < this.runStarts.length ? this.runStarts[run + 1] : this.count
  }

  /** A copy of the records that outlives the buffer, to be decoded only if someone asks. */
  snapshot(): () => RecordFields[] {
    const { codec, rawBytes, count, baseTimestampMs } = this
    const pieces = this.borrowed?.pieces(this.bytes) ?? [
      this.bytes.subarray(0, codec === 'none' ? rawBytes : this.wireBytes),
    ]
    const body = Buffer.concat(pieces).subarray(BATCH_HEADER_BYTES)
    return () => {
      const raw = codec === 'none' ? body : decompress(codec, body, rawBytes - BATCH_HEADER_BYTES)
      return readRecords(raw, count, baseTimestampMs)
    }
  }
}

export function halfTimeMs({ acceptedAtMs, deadlineMs }: Batch): number {
  return (acceptedAtMs + deadlineMs) / 2
}

/** The buffer that a batch of `rawBytes` needs. */
export function bufferBytesFor(rawBytes: number): number {
  return rawBytes + RECORD_SLACK_BYTES
}

/** The exact size of a batch that holds only this record. */
export function sizeAlone(record: RecordFields): number {
  return BATCH_HEADER_BYTES + recordBytes(recordBodyBytes(record, 0, 0))
}

export function samePolicy(one: DeliveryPolicy, other: DeliveryPolicy): boolean {
  if (one === other) return true
  if (one.exclusive || other.exclusive) return false
  return one.deliveryTimeoutMs === other.deliveryTimeoutMs && one.retriesRefusals === other.retriesRefusals
}
