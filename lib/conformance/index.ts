import { invalidConfig, messageOf } from '../api/errors.ts'
import { nearestName } from '../config/nearest-name.ts'
import type { Address } from '../host.ts'
import { monotonicMs } from '../node/timers.ts'
import { codecChecks } from './checks/codecs.ts'
import { idempotenceChecks } from './checks/idempotence.ts'
import { recordChecks } from './checks/records.ts'
import { requestChecks } from './checks/requests.ts'
import { transactionChecks } from './checks/transactions.ts'
import { validationChecks } from './checks/validation.ts'
import { versionChecks } from './checks/versions.ts'
import { type Target, withClient } from './client.ts'
import type { Security } from './connection.ts'
import { type ConformanceOptions, readOptions } from './options.ts'
import type { CheckResult, ConformanceReport } from './report.ts'
import { deleteTopic } from './topics.ts'
import { type Check, Trial } from './trial.ts'
import { Findings } from './verdict.ts'

export type { ConformanceOptions } from './options.ts'
export type { CheckResult, ConformanceReport } from './report.ts'
export { formatReport, formatResult, formatSummary, toJUnitXml } from './report.ts'

const DEFAULT_TIMEOUT_MS = 30_000

/** The name and rule of every check, or of those that `only` selects, in the order of running. */
export function listChecks(only?: readonly string[]): { name: string; rule: string }[] {
  return selectChecks(only).map(({ name, rule }) => ({ name, rule }))
}

/**
 * Checks that a cluster treats producers as Apache Kafka does. Each check makes its own topics, named
 * `millrace-conformance-…`, and deletes them. Rejects only for bad options or a cluster that cannot be reached.
 */
export async function runConformance(options: ConformanceOptions): Promise<ConformanceReport> {
  const { seeds, ...security } = readOptions(options)
  const { only, onResult, signal, timeoutMs = DEFAULT_TIMEOUT_MS } = options
  const checks = selectChecks(only)
  const target = await reach(seeds, security, timeoutMs)

  const results: CheckResult[] = []
  const leftoverTopics: string[] = []
  for (const check of checks) {
    if (signal?.aborted) break
    const topicsMade: string[] = []
    const result = await runCheck(check, target, timeoutMs, topicsMade)
    // With new connections, since the check may have ended by losing its own.
    for (const topic of topicsMade) {
      await withClient(target, timeoutMs, (client) => deleteTopic(client, topic)).catch(() =>
        leftoverTopics.push(topic),
      )
    }
    results.push(result)
    onResult?.(result)
  }
  const count = (wanted: CheckResult['status']): number => results.filter(({ status }) => status === wanted).length
  return { results, passed: count('pass'), failed: count('fail'), unsupported: count('unsupported'), leftoverTopics }
}

function selectChecks(only?: readonly string[]): Check[] {
  const groupOf = ({ name }: Check): string => name.split('.')[0]
  const sets = [
    versionChecks,
    requestChecks,
    recordChecks,
    codecChecks,
    validationChecks,
    idempotenceChecks,
    transactionChecks,
  ]
  const all = sets.flatMap((checks) => checks())
  if (!only) return all
  const groups = [...new Set(all.map(groupOf))]
  const names = [...groups, ...all.map(({ name }) => name)]
  for (const wanted of only) {
    if (names.includes(wanted)) continue
    const nearest = nearestName(wanted, names)
    const hint = nearest ? `Did you mean '${nearest}'?` : `The groups are ${groups.join(', ')}.`
    throw invalidConfig(`There is no check or group named ${JSON.stringify(wanted)}. ${hint}`)
  }
  return all.filter((check) => only.includes(check.name) || only.includes(groupOf(check)))
}

/** Finds a seed that answers, so that a wrong address or password is one error and not a failure of every check. */
async function reach(seeds: Address[], security: Security, timeoutMs: number): Promise<Target> {
  const faults: string[] = []
  for (const seed of seeds) {
    const target = { ...security, seed }
    try {
      await withClient(target, timeoutMs, (client) => client.metadata([]))
      return target
    } catch (error) {
      faults.push(`${seed.host}:${seed.port} (${messageOf(error)})`)
    }
  }
  throw new Error(`No broker could be reached: ${faults.join(', ')}. Check the address and the tls and sasl options.`)
}

async function runCheck(
  { name, rule, run }: Check,
  target: Target,
  timeoutMs: number,
  topicsMade: string[],
): Promise<CheckResult> {
  const findings = new Findings()
  const startMs = monotonicMs()
  await withClient(target, timeoutMs, (client) => run(new Trial(client, findings, topicsMade))).catch((error) =>
    findings.stoppedBy(error),
  )
  return { name, rule, ...findings.verdict(), durationMs: Math.round(monotonicMs() - startMs) }
}
