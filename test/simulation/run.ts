import './spoil-freed-buffers.ts'
import type { ProducerError } from '../../lib/errors.ts'
import { audit } from './audit.ts'
import type { Client } from './client.ts'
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
    audit(stage, workload.clients)
  } catch (thrown) {
    ledger.violations.push(print ? String((thrown as Error).stack) : String(thrown))
  }
  const { violations, entries, transactions } = ledger
  return { violations, reached: stage.reached, records: entries.length, transactions: transactions.length }
}

async function play(stage: Stage, workload: Workload): Promise<void> {
  const { plan, weather, world, ledger } = stage
  const closeAll = (timeoutMs?: number): Promise<unknown> =>
    Promise.all(workload.clients.map((client) => close(stage, client, timeoutMs)))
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
    if (isLast || idleFault) await Promise.all([workload.drain(), world.sleep(AFTERMATH_MS)])
    if (idleFault) await world.sleep(IDLE_MS).then(idleFault)
  }
  if (plan.closesAbruptlyMs === undefined) {
    const counts = [...weather.partitionCounts]
    await workload.recover(counts.flatMap(([topic, count]) => Array.from({ length: count }, (_, at) => [topic, at])))
  }
  await closeAll()
  await world.sleep(AFTERMATH_MS)
  ledger.require(world.network.openLinks.size === 0, () => 'a connection is open after close')
  weather.expireTransactions()
  await world.sleep(AFTERMATH_MS)
}

async function close({ ledger, trace }: Stage, client: Client, timeoutMs: number | undefined): Promise<void> {
  await client.sleep(0)
  trace?.(`  producer ${client.number} is to close`)
  await client.producer.close({ timeoutMs }).catch((error: ProducerError) => {
    ledger.require(error.code === 'FLUSH_FAILED', () => `close rejected with ${error.code}: ${error.message}`)
  })
  await client.settled()
}
