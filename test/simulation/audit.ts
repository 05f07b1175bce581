import type { Client } from './client.ts'
import { type Entry, isFinal, isStored, showClaim } from './ledger.ts'
import type { Copy, Log } from './logs.ts'
import { isLostTrack } from './plan.ts'
import type { Stage } from './stage.ts'
import { GROUP, verifiesWrites } from './transaction-workload.ts'

/** A timer is rounded up to a millisecond, and is never shorter than one. */
const TIMER_SLACK_MS = 2.001
const RECORD_FAULTS: readonly unknown[] = ['INVALID_RECORD', 'INVALID_TIMESTAMP', 'CORRUPT_MESSAGE']

/** Judges what callers were told by what the logs hold, once nothing more can arrive. */
export function audit(stage: Stage, clients: readonly Client[]): void {
  const { ledger, logs, plan, world } = stage
  for (const topic of Object.keys(plan.topics)) logs.keep(topic)
  const copies: Copy[][] = ledger.entries.map(() => [])
  for (const log of logs.kept) {
    auditLog(stage, log)
    for (const copy of log.copies) copies[copy.id]?.push(copy)
  }
  for (const entry of ledger.entries) {
    auditPresence(stage, entry, copies[entry.id])
    auditTelling(stage, entry)
    auditFailure(stage, entry)
  }
  if (plan.scopes[0].failureMode === 'stop') auditNoGap(stage, copies)
  if (plan.options.transactionalId !== undefined) auditTransactions(stage, copies)
  for (const client of clients) auditClosed(stage, client)
  ledger.violations.push(...world.cluster.protocolErrors)
}

function isIdempotent({ plan: { options } }: Stage): boolean {
  return options.acks === undefined && options.idempotent !== false
}

/** Without topic ids, a new topic takes any batch meant for the old one: a producer forgotten under a full pipeline. */
function sequencesHold({ logs, plan }: Stage, topic: string): boolean {
  return plan.cluster.profile === '4.3' || !logs.recreatedInUse.has(topic)
}

/** Each record is intact, in its place, there once, and behind those that were accepted before it. */
function auditLog(stage: Stage, { topic, copies }: Log): void {
  const { ledger, plan } = stage
  const isExact = isIdempotent(stage) && sequencesHold(stage, topic)
  const isOrdered = plan.options.acks !== 0 && sequencesHold(stage, topic)
  const seen = new Set<number>()
  let last: Copy | undefined
  for (const copy of copies) {
    const { id, partition, offset } = copy
    const entry = ledger.entries[id]
    const { record } = entry ?? {}
    const isIntact = record?.topic === topic && record.value === copy.value && record.key === copy.key
    ledger.require(
      isIntact && (record.partition ?? partition) === partition,
      () => `${topic}/${partition} has a stranger at ${offset}`,
    )
    ledger.require(!isExact || !seen.has(id), () => `#${id} is stored twice`)
    if (isIntact && isOrdered && !seen.has(id) && isStored(entry) && copy.status === 'committed') {
      const before = last
      ledger.require(before?.partition !== partition || before.id < id, () => `#${id} is stored behind #${before?.id}`)
      last = copy
    }
    seen.add(id)
  }
}

function auditPresence(stage: Stage, entry: Entry, copies: readonly Copy[]): void {
  const { ledger, plan } = stage
  const isExact = sequencesHold(stage, entry.record.topic)
  for (const claim of entry.claims) {
    const { error, partition, offset } = claim
    const told = (): string => `#${entry.id} was told "${showClaim(claim)}", but`
    if (error === undefined) {
      if (plan.options.acks === 0 || (!isExact && typeof offset !== 'bigint')) continue
      const isThere = copies.some(
        (copy) => copy.partition === (partition ?? copy.partition) && copy.offset === (offset ?? copy.offset),
      )
      ledger.require(isThere, () => `${told()} it is ${copies.length === 0 ? 'in no log' : `at ${copies[0].offset}`}`)
    } else if (error.outcome === 'unknown') stage.reached.add(`unknown and ${copies.length > 0 ? 'stored' : 'absent'}`)
    else {
      ledger.require(error.outcome === 'not-written', () => `${told()} that is no outcome for a record`)
      ledger.require(copies.length === 0 || !isExact, () => `${told()} it is stored at ${copies[0].offset}`)
    }
  }
}

/** Each record is told of once by each route, the routes agree, and the news comes by the deadline. */
function auditTelling({ ledger, plan }: Stage, entry: Entry): void {
  const { id, claims, timeoutMs } = entry
  const reports = claims.filter(({ source }) => source === 'report').length
  const expected = entry.accepted === 'yes' && entry.scope.handler !== 'none' ? 1 : 0
  ledger.require(reports === expected, () => `#${id} is in ${reports} reports`)
  const fates = new Set(claims.filter(isFinal).map(({ error }) => error?.outcome))
  ledger.require(fates.size <= 1, () => `#${id} has two fates: ${claims.map(showClaim).join(' | ')}`)
  for (const { afterMs, stalledMs = 0, error } of claims) {
    if (afterMs === undefined) continue
    ledger.require(
      afterMs <= timeoutMs + stalledMs + TIMER_SLACK_MS,
      () => `#${id} settled after ${afterMs} of its ${timeoutMs} ms`,
    )
    // The records of one turn share a reading of the clock, even across a stall.
    const isEarly = error?.code === 'DELIVERY_TIMEOUT' && afterMs < timeoutMs * 0.8 && !plan.faults.includes('stall')
    ledger.require(!isEarly, () => `#${id} timed out after ${afterMs} of its ${timeoutMs} ms`)
  }
}

/** A sound record fails only for a cause: never for a bad neighbour, and never for a fault that passes. */
function auditFailure(stage: Stage, { id, record, claims, isBad, transaction, scope, timeoutMs }: Entry): void {
  const { ledger, plan } = stage
  const error = claims.find((claim) => claim.error !== undefined)?.error
  if (error === undefined) return
  stage.reached.add(error.code)
  if (isBad || transaction !== null) return
  const blamesRecord = error.code === 'RECORD_TOO_LARGE' || RECORD_FAULTS.includes(error.kafkaCode)
  const isOvertaken = error.message.includes('took a later one') && sequencesHold(stage, record.topic)
  const isUnjust = isOvertaken || (blamesRecord && error.outcome === 'not-written' && !plan.faults.includes('refusal'))
  const mustSucceed = plan.isPatient && timeoutMs === Infinity && scope.abortsAfterMs === undefined
  const isExcused = error.code === 'STOPPED' || isLostTrack(plan, error)
  ledger.require(
    !isUnjust && (!mustSucceed || isExcused),
    () => `#${id} failed for no cause: ${error.code}: ${error.message}`,
  )
}

/** Under `'stop'` on the producer, nothing of its own is stored behind a record that is not. */
function auditNoGap(stage: Stage, copies: readonly Copy[][]): void {
  const { ledger, plan } = stage
  const gaps = new Map<string, number>()
  for (const { id, scope, record, claims, isFromSendAll } of ledger.entries) {
    if (scope !== plan.scopes[0] || !sequencesHold(stage, record.topic) || isFromSendAll) continue
    const failure = claims.find(({ source, error }) => source !== 'refusal' && error?.outcome === 'not-written')
    if (failure !== undefined) gaps.set(`${record.topic}/${failure.partition}`, id)
    const gap = copies[id].length === 0 ? undefined : gaps.get(`${record.topic}/${copies[id][0].partition}`)
    ledger.require(gap === undefined, () => `#${id} is stored though the producer stopped on #${gap}`)
  }
}

function auditTransactions({ ledger, world, plan }: Stage, copies: readonly Copy[][]): void {
  const committedOffset = Number(world.cluster.committedOffsets(GROUP)[0]?.offset ?? 0)
  let possibleOffsets = [0]
  for (const transaction of ledger.transactions) {
    const { id, outcome, sentOffsets, wasFenced } = transaction
    const entries = ledger.entries.filter((entry) => entry.transaction === transaction)
    const visible = entries.filter((entry) => copies[entry.id].some(({ status }) => status === 'committed')).length
    const allowed = { committed: [entries.length], aborted: [0], unknown: [0, entries.length] }[outcome]
    ledger.require(
      allowed.includes(visible),
      () => `transaction ${id} is ${outcome}, and ${visible} of its ${entries.length} records are visible`,
    )
    ledger.require(!wasFenced || visible === 0, () => `transaction ${id} committed after a rival had fenced it`)
    if (sentOffsets && (outcome === 'committed' || visible > 0)) possibleOffsets = [id]
    else if (sentOffsets && outcome === 'unknown' && entries.length === 0) possibleOffsets.push(id)
  }
  ledger.require(
    possibleOffsets.includes(committedOffset),
    () => `the group has the offsets of transaction ${committedOffset}, not of ${possibleOffsets.join(' or ')}`,
  )
  const hanging = copies.flat().find(({ status }) => status === 'open')
  ledger.require(
    hanging === undefined || !verifiesWrites(plan),
    () => `#${hanging?.id} is in a transaction that never ends`,
  )
}

/** The counters equal a recount, as far as callers were told, and nothing is held. */
function auditClosed({ ledger }: Stage, { producer, host, number }: Client): void {
  const { records, bufferedBytes } = producer.stats()
  const entries = ledger.entries.filter((entry) => entry.producer === number && entry.accepted !== 'no')
  const taken = entries.filter(({ accepted }) => accepted === 'yes')
  // A record that was taken would have been reported.
  const doubtful = entries.filter(({ accepted, scope }) => accepted === 'perhaps' && scope.handler === 'none').length
  const delivered = taken.filter(isStored).length
  const failed = taken.filter(({ claims }) => claims.some((claim) => claim.error && isFinal(claim))).length
  const agrees =
    records.accepted >= taken.length &&
    records.accepted <= taken.length + doubtful &&
    records.delivered >= delivered &&
    records.failed >= failed &&
    records.delivered + records.failed === records.accepted &&
    records.pending === 0
  ledger.require(
    agrees,
    () =>
      `stats say ${JSON.stringify(records)}, and a recount ${JSON.stringify({ accepted: taken.length, delivered, failed })}`,
  )
  const held = { bufferedBytes, timers: host.timersPending, process: host.isProcessHeld, host: !host.isDisposed }
  ledger.require(!Object.values(held).some(Boolean), () => `a closed producer holds ${JSON.stringify(held)}`)
}
