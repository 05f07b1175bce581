import type { Client } from './client.ts'
import { type Entry, hasFailed, isStored, type Settlement } from './ledger.ts'
import type { Stage } from './stage.ts'

/** The counters equal a recount, and nothing is held. */
export function auditClosed(stage: Stage, { producer, host, number }: Client): void {
  const { ledger } = stage
  const { records, bufferedBytes } = producer.stats()
  const entries = ledger.entries.filter((entry) => entry.producer === number)
  const settlements = ledger.settlements.filter((settlement) => settlement.producer === number)
  const accepted = entries.filter(({ isAccepted }) => isAccepted).length
  const dropped = entries.filter((entry) => isDropped(stage, entry)).length
  const delivered = countDelivered(stage, entries, settlements)
  const failed = sum(settlements.filter(({ error }) => error !== undefined))
  const [said, recount] = [records, { accepted, delivered, failed, dropped, pending: 0 }].map((it) =>
    JSON.stringify(it),
  )
  ledger.require(said === recount && delivered + failed === accepted, () => `stats say ${said}, a recount ${recount}`)
  const held = { bufferedBytes, timers: host.timersPending, process: host.isProcessHeld, host: !host.isDisposed }
  ledger.require(!Object.values(held).some(Boolean), () => `a closed producer holds ${JSON.stringify(held)}`)
}

function sum(settlements: readonly Settlement[]): number {
  return settlements.reduce((total, { count }) => total + count, 0)
}

/** `write` throws for each record that it does not take, unless its scope drops records. */
function isDropped({ ledger }: Stage, { id, route, isAccepted, claims, scope, transaction }: Entry): boolean {
  if (route !== 'write') return false
  const threw = claims.some(({ source }) => source === 'refusal')
  const drops = scope.failureMode === 'drop' && transaction === null
  ledger.require(threw === (!isAccepted && !drops), () => `write ${threw ? 'threw' : 'did not throw'} for #${id}`)
  return drops && !isAccepted
}

/**
 * Nobody is told of a record that is written with no handler, but a `batch` event gives its offsets, and the log
 * says which records those are. A batch with no offsets can only be counted.
 */
function countDelivered({ ledger, logs }: Stage, entries: Entry[], settlements: Settlement[]): number {
  const stored = settlements.filter(({ error }) => error === undefined)
  if (stored.some(({ baseOffset }) => baseOffset === null)) {
    const isPossible = entries.filter(isStored).length <= sum(stored)
    ledger.require(isPossible, () => 'more records were called delivered than their batches hold')
    return sum(stored)
  }
  const delivered = new Set<Entry>()
  for (const { topic, partition, producer, baseOffset, count, atMs } of stored) {
    // A log that was cut short or made anew uses its offsets again.
    const candidates = logs.appends
      .filter(({ batch, atMs: appendedAtMs }) => batch.baseOffset === baseOffset && appendedAtMs <= atMs)
      .filter((append) => append.topic === topic && append.partition === partition && append.producer === producer)
      .map(({ copies }) => copies.flatMap(({ id }) => ledger.entries[id] ?? []))
      .filter((held) => held.length === count && !held.some((entry) => delivered.has(entry) || hasFailed(entry)))
    const held = candidates.find((each) => each.some(isStored)) ?? candidates.at(-1)
    ledger.require(held, () => `a batch event names ${count} records at ${topic}/${partition}/${baseOffset} in vain`)
    for (const entry of held ?? []) delivered.add(entry)
  }
  const uncounted = entries.find((entry) => isStored(entry) && !delivered.has(entry))
  ledger.require(uncounted === undefined, () => `#${uncounted?.id} was called delivered, but not counted`)
  return delivered.size
}
