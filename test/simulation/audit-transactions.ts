import { mayHaveTimedOut } from './causes.ts'
import type { TransactionEntry } from './ledger.ts'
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
    // A log that was lost first got no marker.
    const isWhole = appends.every((each) =>
      each.some((it) => it.batch.status === 'committed' || it.lostAtMs < Infinity),
    )
    ledger.require(
      { committed: isWhole, aborted: visible === 0, unknown: isWhole || visible === 0 }[outcome],
      () => `transaction ${id} is ${outcome}, and ${visible} of its ${entries.length} records are visible`,
    )
    ledger.require(!wasFenced || visible === 0, () => `transaction ${id} committed after a rival had fenced it`)
    for (const { source, error } of entries.flatMap(({ claims }) => claims)) {
      const isTrue =
        error === undefined ? isWhole && outcome !== 'aborted' : error.outcome === 'unknown' || visible === 0
      ledger.require(source !== 'report' || isTrue, () => `a report belies transaction ${id}, which is ${outcome}`)
    }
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
