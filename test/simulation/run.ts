import './spoil-freed-buffers.ts'
import { audit } from './audit.ts'
import type { TopicPartition } from './make-up.ts'
import { PlainWorkload } from './plain-workload.ts'
import { Stage } from './stage.ts'
import type { Trace } from './trace.ts'
import { TransactionWorkload } from './transaction-workload.ts'
import { AFTERMATH_MS } from './weather.ts'
import type { Workload } from './workload.ts'

/** A storm ends by then even if callers are still waiting, as those without a deadline would be. */
const MAX_STORM_MS = 4000
/** Just over the idleness from which the producer allows that it has been forgotten. */
const IDLE_MS = 61_000
const MAX_RUN_MS = 500_000
const MAX_BACKOFF_MS = 1000
/** Useless answers show as such only in a run, and may come a full backoff apart. */
const STALE_MS = 4 * MAX_BACKOFF_MS
/** What a backlog adds to a recovery for each record, which may need a request of its own. */
const RECORD_MS = 25
/** The same for a record that has to draw several hang-ups before it can be called too large. */
const OVERSIZE_RECORD_MS = 6 * MAX_BACKOFF_MS

export interface SeedResult {
  /** The promises that were broken. */
  readonly violations: readonly string[]
  readonly reached: ReadonlySet<string>
  readonly records: number
  readonly transactions: number
}

/** Runs one seed: storms of faults over a workload, a calm in which new records must succeed, and the audit. */
export async function runSeed(seed: number, print: Trace | null = null): Promise<SeedResult> {
  const stage = new Stage(seed, print)
  const { ledger, world, plan } = stage
  try {
    const workload = new (plan.options.transactionalId === undefined ? PlainWorkload : TransactionWorkload)(stage)
    await world.runUntil(play(stage, workload), MAX_RUN_MS)
    audit(stage)
  } catch (thrown) {
    ledger.violations.push(print ? String((thrown as Error).stack) : String(thrown))
  }
  const { violations, entries, transactions } = ledger
  return { violations, reached: stage.reached, records: entries.length, transactions: transactions.length }
}

async function play(stage: Stage, workload: Workload): Promise<void> {
  const { plan, weather, world, ledger, clients } = stage
  const closeAll = (timeoutMs?: number): Promise<unknown> => Promise.all(clients.map((each) => each.close(timeoutMs)))
  for (let storm = 1; storm <= plan.storms; storm++) {
    const isLast = storm === plan.storms
    weather.startStorm()
    const cancelLimit = weather.after(MAX_STORM_MS, () => weather.endStorm())
    const pause = (): Promise<void> => world.sleep(weather.dice.scaled(5, 1000))
    if (isLast && plan.closesAbruptlyMs !== undefined) {
      await Promise.all([workload.work(), pause().then(() => closeAll(plan.closesAbruptlyMs))])
    } else await workload.work().then(pause)
    cancelLimit()
    weather.endStorm()
    const idleFault = isLast ? null : weather.drawIdleFault()
    if (isLast || idleFault) {
      await Promise.all([inTime(stage, 'settling the backlog', () => workload.drain()), world.sleep(AFTERMATH_MS)])
    }
    if (idleFault) await world.sleep(IDLE_MS).then(idleFault)
  }
  if (plan.closesAbruptlyMs === undefined) {
    const places = [...weather.partitionCounts].flatMap(([topic, count]) =>
      Array.from({ length: count }, (_, partition): TopicPartition => [topic, partition]),
    )
    await inTime(stage, 'storing a new record in each partition', (untilMs) => workload.recover(places, untilMs))
  }
  await closeAll()
  await world.sleep(AFTERMATH_MS)
  ledger.require(world.network.openLinks.size === 0, () => 'a connection is open after close')
  weather.expireTransactions()
  await world.sleep(AFTERMATH_MS)
}

/** Work that starts in a calm has a time limit. */
async function inTime(stage: Stage, what: string, work: (untilMs: number) => Promise<void>): Promise<void> {
  const { clock } = stage.world
  const limitMs = recoveryLimitMs(stage)
  const startMs = clock.nowMs()
  const producersBefore = stage.clients.length
  await work(startMs + limitMs)
  // Each new producer asks the first seed first, and these all stopped before they could have found it stale.
  const areShortLived = (stage.clients.length - producersBefore) * STALE_MS > limitMs
  if (areShortLived && stage.history.has('stale for good', { fromMs: 0, untilMs: Infinity })) return
  const tookMs = Math.round(clock.nowMs() - startMs)
  stage.ledger.require(clock.nowMs() <= startMs + limitMs, () => `${what} took ${tookMs} of ${limitMs} ms of calm`)
}

/** A link that the storm lost shows only when it is next used. So each broker may cost a timeout and a backoff. */
function recoveryLimitMs({ plan, clients, ledger, history }: Stage): number {
  const { requestTimeoutMs = 0, connectTimeoutMs = 0 } = plan.options
  const pending = clients.reduce((sum, { producer }) => sum + producer.stats().records.pending, 0)
  const oversize = ledger.entries.filter(({ record }) => record.value.length > plan.hangUpBytes).length
  const brokerMs = requestTimeoutMs + MAX_BACKOFF_MS
  const backlogMs =
    pending * (RECORD_MS + (plan.flood?.commitMs ?? 0)) + Math.min(pending, oversize) * OVERSIZE_RECORD_MS
  const staleMs = history.has('stale for good', { fromMs: 0, untilMs: Infinity }) ? STALE_MS : 0
  return AFTERMATH_MS + staleMs + connectTimeoutMs + (plan.cluster.brokers + 1) * brokerMs + backlogMs
}
