import type { RareBranch } from '../../lib/host.ts'
import { FAULTS } from './faults.ts'
import { CALLBACKS } from './plan.ts'
import { runSeed } from './run.ts'

export { runSeed }

const ENGINE_BRANCHES: readonly RareBranch[] = [
  'doubt',
  'epoch-bump',
  'new-producer-id',
  'renumber',
  'split',
  'wrap',
  'found-in-log',
  'absent-from-log',
  'suspect-acknowledgement',
  'sift',
  'oversize-hang-up',
  'kept-for-followers',
  'withdraw',
  'leader-hint',
  'rebootstrap',
  'topic-recreated',
  'connections-changed',
  'request-probe',
  'batch-probe',
]

/** A campaign that never gets to one of these has not tested it. */
export const MUST_REACH: readonly string[] = [
  ...ENGINE_BRANCHES,
  'unknown and stored',
  'unknown and absent',
  'repeat stored by a broker that forgot',
  ...['DELIVERY_TIMEOUT', 'RECORD_TOO_LARGE', 'BUFFER_FULL', 'ABORTED', 'STOPPED', 'CLOSED'],
  ...['v1', 'v2'].flatMap((protocol) =>
    ['committed', 'aborted', 'unknown'].map((end) => `transaction ${end} under ${protocol}`),
  ),
  'fenced',
  ...CALLBACKS.map((name) => `call back in: ${name}`),
  ...Object.keys(FAULTS).map((name) => `fault: ${name}`),
]

export interface Failure {
  readonly seed: number
  readonly violations: readonly string[]
}

export interface CampaignOptions {
  readonly firstSeed: number
  readonly seeds: number
  /** The campaign stops at this many failed seeds. */
  readonly maxFailures: number
  /** Called after each seed. */
  onSeed?(campaign: Campaign, failure: Failure | null): void
}

export interface Campaign {
  seeds: number
  records: number
  transactions: number
  readonly failures: Failure[]
  /** For each of `MUST_REACH`, the number of seeds that got there. */
  readonly reached: Map<string, number>
}

export async function runCampaign({ firstSeed, seeds, maxFailures, onSeed }: CampaignOptions): Promise<Campaign> {
  const reached = new Map(MUST_REACH.map((name) => [name, 0]))
  const campaign: Campaign = { seeds: 0, records: 0, transactions: 0, failures: [], reached }
  const { stackTraceLimit } = Error
  // Capturing stacks would take a large share of the time. A replay has them.
  Error.stackTraceLimit = 0
  try {
    while (campaign.seeds < seeds && campaign.failures.length < maxFailures) {
      const seed = firstSeed + campaign.seeds++
      const result = await runSeed(seed)
      campaign.records += result.records
      campaign.transactions += result.transactions
      for (const [name, count] of reached) if (result.reached.has(name)) reached.set(name, count + 1)
      const failure = result.violations.length === 0 ? null : { seed, violations: result.violations }
      if (failure) campaign.failures.push(failure)
      onSeed?.(campaign, failure)
    }
  } finally {
    Error.stackTraceLimit = stackTraceLimit
  }
  return campaign
}

export function neverReached({ reached }: Campaign): string[] {
  return [...reached].filter(([, count]) => count === 0).map(([name]) => name)
}
