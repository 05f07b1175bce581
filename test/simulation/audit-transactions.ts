import { mayHaveTimedOut } from './causes.ts'
import { type Entry, showClaim, type TransactionEntry } from './ledger.ts'
import type { Append } from './logs.ts'
import { GROUP, verifiesWrites } from './plan.ts'
import type { Stage } from './stage.ts'

/** A transaction is visible whole or not at all, as its end and its reports said, and so are its offsets. */
export function auditTransactions(stage: Stage): void {
  const { ledger, world, weather, logs } = stage
  let possibleOffsets = [0]
  for (const transaction of ledger.transactions) {
    const { id, outcome, sentOffsets, wasFenced } = transaction
    const entries = ledger.entries.filter((entry) => entry.transaction === transaction)
    const appends = entries.map((entry) => logs.copiesOf(entry.id).map(({ append }) => append))
    const visible = appends.filter((each) => each.some(({ batch }) => batch.status === 'committed')).length
    if (
      appends.flat().some((append) => isOrphan(stage, transaction, append) || isLateRepeat(stage, transaction, append))
    )
      continue
    // A log that was lost first got no marker.
    const isWhole = appends.every((each) =>
      each.some((it) => it.batch.status === 'committed' || it.lostAtMs < Infinity),
    )
    ledger.require(
      { committed: isWhole, aborted: visible === 0, unknown: isWhole || visible === 0 }[outcome],
      () => `transaction ${id} is ${outcome}, and ${visible} of its ${entries.length} records are visible`,
    )
    ledger.require(!wasFenced || visible === 0, () => `transaction ${id} committed after a rival had fenced it`)
    auditReports(stage, transaction, entries, isWhole, visible > 0)
    if (sentOffsets && (outcome === 'committed' || visible > 0)) possibleOffsets = [id]
    else if (sentOffsets && outcome === 'unknown' && isWhole) possibleOffsets.push(id)
  }
  const offsets = [...weather.formerClusters, world.cluster].flatMap((cluster) => cluster.committedOffsets(GROUP))
  const committedOffset = Number(offsets.at(-1)?.offset ?? 0)
  ledger.require(
    possibleOffsets.includes(committedOffset),
    () => `the group has the offsets of transaction ${committedOffset}, not of ${possibleOffsets.join(' or ')}`,
  )
  for (const append of logs.appends) {
    const isHanging = append.batch.status === 'open' && append.lostAtMs === Infinity
    ledger.require(!isHanging || mayHang(stage, append), () => `#${append.copies[0].id} is in a transaction for ever`)
  }
}

/** A write that a replaced cluster took with no sign, for a transaction that only the old cluster knew of. */
function isOrphan({ plan, history }: Stage, { beganAtMs, outcome }: TransactionEntry, { atMs }: Append): boolean {
  const hasTopicIds = Number(plan.cluster.profile) >= 2.8
  return !hasTopicIds && outcome === 'aborted' && history.has('replaced', { fromMs: beganAtMs, untilMs: atMs })
}

/** A broker that has forgotten the producer, and does not verify writes, stores a late copy in the next transaction. */
function isLateRepeat({ plan, history }: Stage, { beganAtMs, outcome }: TransactionEntry, append: Append): boolean {
  const { topic, partition, isLate, atMs } = append
  const wasForgotten = history.has('forgotten', { topic, partition, fromMs: beganAtMs, untilMs: atMs })
  return !verifiesWrites(plan) && outcome === 'aborted' && isLate && wasForgotten
}

/** Reports wait for the end. Then all say "stored" if it committed, and otherwise none does. */
function auditReports(
  { ledger }: Stage,
  { id, outcome, endCalledAtMs }: TransactionEntry,
  entries: readonly Entry[],
  isWhole: boolean,
  isVisible: boolean,
): void {
  const reports = entries.flatMap(({ claims }) => claims.filter(({ source }) => source === 'report'))
  // After a commit that timed out, the reports bring the true outcome.
  const hasCommitted = outcome === 'committed' || (outcome === 'unknown' && reports.some(({ error }) => !error))
  for (const report of reports) {
    const { error, offset, atMs } = report
    const isTrue =
      error === undefined
        ? hasCommitted && isWhole && atMs >= endCalledAtMs
        : !hasCommitted && offset === null && (error.outcome === 'unknown' || !isVisible)
    ledger.require(isTrue, () => `transaction ${id} is ${outcome}, and was told "${showClaim(report)}"`)
  }
}

/** A broker that does not verify writes takes one whose transaction is over, and nothing then ends it (KIP-890). */
function mayHang(stage: Stage, { topic, partition, producer, copies, isLate, atMs }: Append): boolean {
  const { ledger, history, plan } = stage
  if (verifiesWrites(plan)) return false
  const { beganAtMs } = ledger.entries[copies[0].id].transaction as TransactionEntry
  const during = { topic, partition, producer, fromMs: beganAtMs, untilMs: atMs }
  return (
    isLate || history.has('forgotten', during) || history.has('early abort', during) || mayHaveTimedOut(stage, during)
  )
}
