import type { Bytes, ProducerError, ProducerRecord } from '../../index.ts'
import type { Extras, Header } from '../input/reader.ts'

const MAX_KINDS = 20
const MAX_POSITIONS = 100

/** What every record of a run has in common. */
export interface Template {
  readonly topic: string
  readonly partition: number | null
  readonly headers: readonly Header[] | null
  /** Whether a record that names its partition goes there. */
  readonly keepsPartitions?: boolean
}

/** A record's own headers come before those of `-H`. */
export function toProducerRecord(template: Template, key: Bytes, value: Bytes, extras?: Extras): ProducerRecord {
  const { topic, partition, headers, keepsPartitions } = template
  if (extras === undefined) return { topic, partition, headers, key, value }
  return {
    topic,
    partition: keepsPartitions ? extras.partition : partition,
    headers: [...extras.headers, ...(headers ?? [])],
    timestamp: extras.timestamp,
    key,
    value,
  }
}

/** Where records go. A position is a line's number, counted on through all the files. */
export interface Destination {
  /** The bytes are valid during the call only. `false` asks the caller to wait for `drained`. Never throws. */
  put(position: number, key: Bytes, value: Bytes, extras?: Extras): boolean
  drained(): Promise<void>
  /** Waits until every record is in the account, or until `abandoned`, and then frees everything. Never rejects. */
  finish(abandoned: AbortSignal): Promise<void>
}

/** The records that failed for one reason. */
export interface Failure {
  /** The first such error. */
  readonly error: ProducerError
  count: number
  /** The lowest ones, in order. */
  positions: number[]
}

/** What has become of the records so far. */
export class Account {
  accepted = 0
  /** Of keys and values. */
  acceptedBytes = 0
  stored = 0
  failed = 0
  lastStoredPosition = 0
  firstFailedPosition = Number.POSITIVE_INFINITY
  readonly failures = new Map<string, Failure>()
  /** Aborts when there is no point in reading on. */
  readonly halt = new AbortController()

  store(count: number, lastPosition: number): void {
    this.stored += count
    this.lastStoredPosition = Math.max(this.lastStoredPosition, lastPosition)
  }

  /** `positions` are in order, and the first of `count`. */
  fail(positions: readonly number[], error: ProducerError, count = positions.length): void {
    this.failed += count
    this.firstFailedPosition = Math.min(this.firstFailedPosition, positions[0])
    this.halt.abort()
    const kind = [error.code, error.kafkaCode, error.outcome].join()
    if (!this.failures.has(kind) && this.failures.size === MAX_KINDS) return
    const failure = this.failures.get(kind) ?? { error, count: 0, positions: [] }
    this.failures.set(kind, failure)
    failure.count += count
    const all = [...failure.positions, ...positions.slice(0, MAX_POSITIONS)]
    failure.positions = all.sort((a, b) => a - b).slice(0, MAX_POSITIONS)
  }
}
