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
 * says which records those are. Only `acks: 0` has batches with no offsets.
 */
function countDelivered(stage: Stage, entries: Entry[], settlements: Settlement[]): number {
  const { ledger, plan } = stage
  const stored = settlements.filter(({ error }) => error === undefined)
  if (plan.options.acks === 0) {
    const isPossible = entries.filter(isStored).length <= sum(stored)
    ledger.require(isPossible, () => 'more records were called delivered than their batches hold')
    return sum(stored)
  }
  const placeOf = ({ topic, partition }: Settlement): string => `${topic}/${partition}`
  const delivered = new Set<Entry>()
  for (const place of new Set(stored.map(placeOf))) {
    const events = stored.filter((event) => placeOf(event) === place)
    const choices = events.map((event) => candidatesFor(stage, event)).sort((one, other) => one.length - other.length)
    const told = new Set(choices.flat(2).filter(isStored))
    ledger.require(choose(choices, delivered, told), () => `the batch events of ${place} do not fit its log`)
  }
  const uncounted = entries.find((entry) => isStored(entry) && !delivered.has(entry))
  ledger.require(uncounted === undefined, () => `#${uncounted?.id} was called delivered, but not counted`)
  return delivered.size
}

/** The runs of records that an event may be about. A log that was cut short or made anew uses its offsets again. */
function candidatesFor({ ledger, logs }: Stage, event: Settlement): Entry[][] {
  const { topic, partition, producer, baseOffset, count, atMs } = event
  return [...logs.appends, ...logs.twins]
    .filter((it) => it.topic === topic && it.partition === partition && it.producer === producer && it.atMs <= atMs)
    .map(({ copies }) => copies.filter(({ offset }) => baseOffset !== null && offset >= baseOffset).slice(0, count))
    .filter(([first]) => first?.offset === baseOffset)
    .map((copies) => copies.flatMap(({ id }) => ledger.entries[id] ?? []))
    .filter((run) => run.length === count && !run.some(hasFailed))
    .reverse()
}

/** Adds one run of each choice to `taken`, so that no record is in two and all of `told` are in one. */
function choose(choices: readonly Entry[][][], taken: Set<Entry>, told: ReadonlySet<Entry>, index = 0): boolean {
  if (index === choices.length) return [...told].every((entry) => taken.has(entry))
  for (const run of choices[index]) {
    if (run.some((entry) => taken.has(entry))) continue
    for (const entry of run) taken.add(entry)
    if (choose(choices, taken, told, index + 1)) return true
    for (const entry of run) taken.delete(entry)
  }
  return false
}
