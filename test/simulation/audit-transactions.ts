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
    const visible = entries.filter((entry) =>
      logs.copiesOf(entry.id).some(({ append }) => append.batch.status === 'committed'),
    ).length
    const allowed = { committed: [entries.length], aborted: [0], unknown: [0, entries.length] }[outcome]
    ledger.require(
      allowed.includes(visible),
      () => `transaction ${id} is ${outcome}, and ${visible} of its ${entries.length} records are visible`,
    )
    ledger.require(!wasFenced || visible === 0, () => `transaction ${id} committed after a rival had fenced it`)
    for (const { source, error } of entries.flatMap(({ claims }) => claims)) {
      const isTrue = error === undefined ? visible > 0 : error.outcome === 'unknown' || visible === 0
      ledger.require(source !== 'report' || isTrue, () => `a report belies transaction ${id}, which is ${outcome}`)
    }
    if (sentOffsets && (outcome === 'committed' || visible > 0)) possibleOffsets = [id]
    else if (sentOffsets && outcome === 'unknown' && entries.length === 0) possibleOffsets.push(id)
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
