import type { ProducerError } from '../../lib/api/errors.ts'
import type { BatchEvent } from '../../lib/api/events.ts'
import type { ProducerRecord } from '../../lib/api/records.ts'
import type { ScopePlan } from './plan.ts'

/** Something that the caller was told about one record. */
export interface Claim {
  /** `refusal` is of the call itself. `checkpoint` is the success of a flush, of `sendAll` or of a stream. */
  readonly source: 'send' | 'report' | 'hook' | 'refusal' | 'checkpoint'
  /** Absent if the record is said to be stored. */
  readonly error?: ProducerError
  readonly partition?: number
  readonly offset?: bigint | null
}

export interface TimedClaim extends Claim {
  /** On the cluster's clock. */
  readonly atMs: number
  /** On the host's monotonic clock, since the call. */
  readonly afterMs: number
  /** How long the process was stalled in that time. */
  readonly stalledMs: number
  /** False where a slow handler, or the rest of a transaction, may have delayed the news. */
  readonly isTimely: boolean
}

/** One record that was offered to a producer. */
export interface Entry {
  readonly id: number
  readonly record: ProducerRecord<string, string> & { readonly value: string }
  readonly scope: ScopePlan
  readonly timeoutMs: number
  /** On the cluster's clock. */
  readonly offeredAtMs: number
  /** The host's monotonic clock, and the length of all its stalls, at the call. */
  readonly host: { readonly nowMs: number; readonly stalledMs: number }
  /** The stall that ended in the turn of the call. The records of one turn share a reading of the clock. */
  readonly unseenMs: number
  /** Which producer of the run took it. */
  readonly producer: number
  readonly transaction: TransactionEntry | null
  /** `sendAll` and a stream are each a `'stop'` scope of their own. */
  readonly route: 'send' | 'write' | 'sendAll' | 'stream'
  /** The signals that can withdraw it. */
  readonly signals: AbortSignal[]
  isAccepted: boolean
  /** The highest id when its call returned. Records from `id` to here were offered from inside it, in no set order. */
  lastNestedId: number
  /** How many hooks are to hear of it. */
  hooks: number
  readonly claims: TimedClaim[]
}

export interface TransactionEntry {
  readonly id: number
  readonly producer: number
  readonly beganAtMs: number
  /** When `commit` or `abort` was called. */
  endCalledAtMs: number
  /** When its producer was next ready for one, which a commit that timed out does not show. */
  overAtMs: number
  /** What `commit` or `abort` said. */
  outcome: 'committed' | 'aborted' | 'unknown'
  /** It called `sendOffsets`, with its own id as the offset. */
  sentOffsets: boolean
  /** A rival had taken the transactional id when `commit` was called. */
  wasFenced: boolean
}

/** The rejection of `beginTransaction`, `commit` or `abort`. */
export interface FailedCall {
  readonly what: string
  readonly producer: number
  readonly error: ProducerError
  readonly fromMs: number
  readonly untilMs: number
}

/** A `batch` event. */
export interface Settlement extends BatchEvent {
  readonly producer: number
  readonly atMs: number
}

/** What callers did, and what they were told. */
export class Ledger {
  readonly entries: Entry[] = []
  readonly transactions: TransactionEntry[] = []
  readonly failedCalls: FailedCall[] = []
  readonly settlements: Settlement[] = []
  readonly violations: string[] = []

  require(holds: unknown, violation: () => string): void {
    if (!holds) this.violations.push(violation())
  }
}

/**
 * Whether a claim gives the record's own fate. If a `send`'s record is on its way, an abort or going offline only stops
 * the wait. The report of a transaction that did not commit is about the transaction.
 */
export function isFinal({ transaction }: Entry, { source, error }: Claim): boolean {
  if (source === 'report' && transaction !== null && error !== undefined) return error.outcome === 'not-written'
  return source !== 'send' || error?.outcome !== 'unknown' || (error.code !== 'ABORTED' && error.code !== 'OFFLINE')
}

export function isStored({ claims }: Entry): boolean {
  return claims.some(({ error }) => error === undefined)
}

export function hasFailed(entry: Entry): boolean {
  return entry.claims.some((claim) => claim.error !== undefined && isFinal(entry, claim))
}

export function showError({ code, kafkaCode, outcome, message }: ProducerError): string {
  return `${code}${kafkaCode ? `/${kafkaCode}` : ''} (${outcome}): ${message}`
}

export function showClaim({ source, error, partition, offset }: Claim): string {
  if (error !== undefined) return `${source}: ${showError(error)}`
  return partition === undefined
    ? `${source}: stored`
    : `${source}: stored in partition ${partition} at offset ${offset}`
}
