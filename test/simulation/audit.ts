import { auditTransactions } from './audit-transactions.ts'
import { auditCauses, mayBeOvertaken } from './causes.ts'
import { type Entry, isFinal, isStored, showClaim } from './ledger.ts'
import type { Copy } from './logs.ts'
import { isIdempotent } from './plan.ts'
import { auditClosed } from './recount.ts'
import type { Stage } from './stage.ts'

/** A timer is rounded up to a millisecond, and is never shorter than one. */
const TIMER_SLACK_MS = 2.001

/** Judges what callers were told by what the logs have held, once nothing more can arrive. */
export function audit(stage: Stage): void {
  const { ledger, plan, world, clients } = stage
  auditIntact(stage)
  for (const entry of ledger.entries) {
    auditPresence(stage, entry)
    if (isIdempotent(plan)) auditOnce(stage, entry)
    auditTelling(stage, entry)
  }
  if (plan.options.acks !== 0) auditOrder(stage)
  if (plan.scopes[0].failureMode === 'stop') auditNoGap(stage)
  if (plan.options.transactionalId !== undefined) auditTransactions(stage)
  auditCauses(stage)
  for (const client of clients) auditClosed(stage, client)
  ledger.violations.push(...world.cluster.protocolErrors)
}

/** A log holds only records that were accepted, as they were at the call. */
function auditIntact({ ledger, logs }: Stage): void {
  for (const { topic, partition, copies } of logs.appends) {
    for (const { id, key, value, offset } of copies) {
      const { record, isAccepted } = ledger.entries[id] ?? {}
      const isIntact = record?.topic === topic && record.value === value && record.key === key
      ledger.require(
        isIntact && isAccepted && (record.partition ?? partition) === partition,
        () => `${topic}/${partition} has a stranger at ${offset}`,
      )
    }
  }
}

/** Whatever the cluster has lost since, a delivered record was once at its offset. */
function auditPresence(stage: Stage, entry: Entry): void {
  const { ledger, plan, logs } = stage
  const copies = logs.copiesOf(entry.id)
  for (const claim of entry.claims) {
    const { error, partition, offset, atMs } = claim
    const told = (): string => `#${entry.id} was told "${showClaim(claim)}", but`
    if (error === undefined) {
      const fits = ({ id, append, offset: at }: Copy): boolean =>
        id === entry.id && append.partition === (partition ?? append.partition) && at === (offset ?? at)
      if (copies.some(fits)) continue
      const isTwin = logs.twins.some((twin) => twin.copies.some(fits))
      if (isTwin) stage.reached.add('delivered as the twin of another batch')
      ledger.require(
        isTwin || plan.options.acks === 0,
        () => `${told()} it is ${copies.length === 0 ? 'in no log' : `at ${copies[0].offset}`}`,
      )
    } else if (error.outcome === 'unknown') stage.reached.add(`unknown and ${copies.length > 0 ? 'stored' : 'absent'}`)
    else if (error.outcome === 'not-written') {
      const copy = copies.find(({ append }) => append.lostAtMs > atMs)
      ledger.require(copy === undefined, () => `${told()} it is stored at ${copy?.offset}`)
    } else ledger.require(!isFinal(entry, claim), () => `${told()} that is no outcome for a record`)
  }
}

/** A broker that has forgotten a batch stores its repeat. The producer cannot know when that is so. */
function auditOnce(stage: Stage, { id }: Entry): void {
  const copies = stage.logs.copiesOf(id)
  for (let index = 1; index < copies.length; index++) {
    const [first, second] = [copies[index - 1].append, copies[index].append]
    if (first.lostAtMs <= second.atMs) continue
    const isRepeat = (['producerId', 'epoch', 'sequence'] as const).every((it) => first.batch[it] === second.batch[it])
    const between = { topic: first.topic, partition: first.partition, fromMs: first.atMs, untilMs: second.atMs }
    stage.ledger.require(isRepeat && stage.history.has('forgotten', between), () => `#${id} is stored twice`)
    stage.reached.add('repeat stored by a broker that forgot')
  }
}

/** Each record is told of once by each route, the routes agree, and the news comes by the deadline. */
function auditTelling({ ledger }: Stage, entry: Entry): void {
  const { id, claims, timeoutMs, isAccepted, scope, hooks } = entry
  const told = (by: string): number => claims.filter(({ source }) => source === by).length
  const reports = isAccepted && scope.handler !== 'none' ? 1 : 0
  ledger.require(told('report') === reports, () => `#${id} is in ${told('report')} reports`)
  ledger.require(told('hook') === hooks, () => `#${id} was told to ${told('hook')} of its ${hooks} hooks`)
  const fates = new Set(claims.filter((claim) => isFinal(entry, claim)).map(({ error }) => error?.outcome))
  ledger.require(fates.size <= 1, () => `#${id} has two fates: ${claims.map(showClaim).join(' | ')}`)
  for (const { afterMs, stalledMs, isTimely } of claims) {
    ledger.require(
      !isTimely || afterMs <= timeoutMs + stalledMs + entry.unseenMs + TIMER_SLACK_MS,
      () => `#${id} settled after ${afterMs} of its ${timeoutMs} ms`,
    )
  }
}

/** A producer's delivered records stand in each partition in the order of their calls. */
function auditOrder({ ledger, logs, plan }: Stage): void {
  const latest = new Map<string, Copy>()
  for (const { topic, partition, producer, batch, copies, atMs } of logs.appends) {
    if (batch.status !== 'committed') continue
    const place = `${producer} ${topic}/${partition}`
    for (const copy of copies) {
      const entry = ledger.entries[copy.id]
      if (entry === undefined || !isStored(entry)) continue
      // Of several copies, the one that the caller was told of counts. Without idempotence, the first does.
      const all = logs.copiesOf(copy.id)
      const isTold = entry.claims.some(({ offset }) => offset === copy.offset)
      const counts =
        all.length === 1 ||
        (isIdempotent(plan) ? isTold && all.every((it) => it === copy || it.offset !== copy.offset) : copy === all[0])
      if (!counts) continue
      const before = latest.get(place)
      const isOvertaken = before !== undefined && before.append.lostAtMs > atMs && before.id > entry.lastNestedId
      ledger.require(!isOvertaken, () => `#${copy.id} is stored behind #${before?.id}`)
      latest.set(place, copy)
    }
  }
}

/** Under `'stop'` on the producer, nothing of its own is stored behind a record that is not. */
function auditNoGap(stage: Stage): void {
  const { ledger, plan, logs } = stage
  const gaps = new Map<string, Entry>()
  for (const entry of ledger.entries) {
    const { id, scope, record, claims, route, producer } = entry
    if (scope !== plan.scopes[0] || route === 'sendAll' || route === 'stream') continue
    const failure = claims.find(({ error }) => entry.isAccepted && error?.outcome === 'not-written')
    if (failure !== undefined) gaps.set(`${producer} ${record.topic}/${failure.partition}`, entry)
    for (const { append } of logs.copiesOf(id)) {
      const { topic, partition, atMs } = append
      const gap = gaps.get(`${producer} ${topic}/${partition}`)
      if (gap === undefined || id <= gap.lastNestedId) continue
      // A broker that has forgotten the producer takes the batch behind one that it refuses.
      const isExcused = mayBeOvertaken(stage, { producer, topic, partition, fromMs: gap.offeredAtMs, untilMs: atMs })
      ledger.require(isExcused, () => `#${id} is stored though the producer stopped on #${gap.id}`)
    }
  }
}
