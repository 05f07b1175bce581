import type { ProducerError } from '../../lib/errors.ts'
import type { ProducerRecord } from '../../lib/records.ts'
import type { ScopePlan } from './plan.ts'

/** Something that the caller was told about one record. */
export interface Claim {
  /** `refusal` is at the call. `checkpoint` is the success of a flush or of `sendAll`. */
  readonly source: 'send' | 'report' | 'refusal' | 'checkpoint'
  /** Absent if the record is said to be stored. */
  readonly error?: ProducerError
  readonly partition?: number
  readonly offset?: bigint | null
  /** On the host's monotonic clock, since the call. Absent where a slow handler may have delayed the news. */
  readonly afterMs?: number
  /** How long the process was stalled in that time. */
  readonly stalledMs?: number
}

/** One record that was offered to a producer. */
export interface Entry {
  /** Counts up in the order of the calls. */
  readonly id: number
  readonly record: ProducerRecord<string, string> & { readonly value: string }
  /** The broker or the producer has reason to refuse it. */
  readonly isBad: boolean
  readonly scope: ScopePlan
  readonly timeoutMs: number
  readonly offeredAtMs: number
  readonly stalledAtMs: number
  /** Which producer of the run took it. */
  readonly producer: number
  readonly transaction: TransactionEntry | null
  /** A `'drop'` scope and `sendAll` do not say whether they took a record. */
  accepted: 'yes' | 'no' | 'perhaps'
  /** `sendAll` is a scope of its own. */
  isFromSendAll?: true
  readonly claims: Claim[]
}

export interface TransactionEntry {
  readonly id: number
  /** What `commit` or `abort` said. */
  outcome: 'committed' | 'aborted' | 'unknown'
  error?: ProducerError
  /** It called `sendOffsets`, with its own id as the offset. */
  sentOffsets: boolean
  /** A rival had taken the transactional id when `commit` was called. */
  wasFenced: boolean
}

/** What callers did, and what they were told. */
export class Ledger {
  readonly entries: Entry[] = []
  readonly transactions: TransactionEntry[] = []
  readonly violations: string[] = []

  require(holds: unknown, violation: () => string): void {
    if (!holds) this.violations.push(violation())
  }
}

/** The abort of a `send` whose record is on its way only stops the wait, so its fate is still to come. */
export function isFinal({ source, error }: Claim): boolean {
  return source !== 'send' || error?.code !== 'ABORTED' || error.outcome !== 'unknown'
}

export function isStored({ claims }: Entry): boolean {
  return claims.some(({ error }) => error === undefined)
}

export function showClaim({ source, error, partition, offset }: Claim): string {
  if (error !== undefined) return `${source}: ${error.code} (${error.outcome}): ${error.message}`
  return partition === undefined
    ? `${source}: stored`
    : `${source}: stored in partition ${partition} at offset ${offset}`
}
