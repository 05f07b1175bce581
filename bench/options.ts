import { join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { WORK_DIR } from './bundle.ts'
import { CLIENT_NAMES } from './clients.ts'
import type { Pace } from './contest.ts'
import { SCENARIOS } from './scenarios/index.ts'
import { type BrokerKind, WORKLOADS, type Workload, workloadNamed } from './workloads.ts'

const BROKER_KINDS: BrokerKind[] = ['sink', 'kafka']
const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name)

function listing(entries: [name: string, text: string][]): string {
  return entries.map(([name, text]) => `  ${name.padEnd(22)}${text}`).join('\n')
}

export const HELP = `Usage: npm run bench -- [options]

With no options: every workload on every client, in about 12 minutes once the peers are installed.

  --quick               Millrace and kafkajs on three workloads, in under a minute; shortens a scenario
  --profile             Profile instead of comparing (default: millrace on 100b)
  --scenario A,B        Run scenarios instead of comparing, or "all"
  --clients A,B         ${CLIENT_NAMES.join(', ')}
  --workloads A,B       See below
  --broker sink|kafka   Only this kind of broker
  --brokers HOST:PORT   Use this plaintext cluster; topics named millrace-bench-* are created and deleted
  --delay-ms N          Make the sink wait this long before each reply (default 0)
  --input FILE          Take records from this file of JSON lines (default: generated events)
  --rounds N            Rounds for each client (default 5)
  --seconds N           Length of a round (default 0.7; 3 when profiling)
  --warm-up N           Multiply the warm-up, which is 4 s for Java and 1 s for JavaScript (default 1)
  --node PATH           The Node to measure (default: this one, or Node 24 if this is older than 22.22)
  --out DIR             Where results go (default .cache/bench/results)
  --check               Exit with 1 unless every target is met
  --help

Workloads
${listing(WORKLOADS.map(({ name, title }) => [name, title]))}

Scenarios
${listing(Object.entries(SCENARIOS))}`

/** One workload on one kind of broker. */
export interface Match {
  broker: BrokerKind
  workload: Workload
  clients: string[]
}

export interface Options {
  help: boolean
  quick: boolean
  profile: boolean
  check: boolean
  scenarios: string[] | undefined
  plan: Match[]
  pace: Pace
  brokers: string[] | undefined
  delayMs: number
  input: string | undefined
  node: string | undefined
  outDir: string
}

function names<Name extends string>(flag: string, text: string | undefined, known: Name[]): Name[] | undefined {
  const chosen = text?.split(',').map((name) => name.trim() as Name)
  const unknown = chosen?.find((name) => !known.includes(name))
  if (unknown !== undefined) throw new Error(`--${flag} has no '${unknown}'. Choose from: ${known.join(', ')}.`)
  return chosen && [...new Set(chosen)]
}

function numberIn(flag: string, text: string | undefined, min: number, max: number): number | undefined {
  if (text === undefined) return undefined
  const value = text.trim() === '' ? Number.NaN : Number(text)
  if (!(value >= min && value <= max)) throw new Error(`--${flag} takes a number from ${min} to ${max}, not '${text}'.`)
  return value
}

function addresses(text: string | undefined): string[] | undefined {
  const list = text?.split(/[\s,]+/).filter(Boolean)
  if (list?.length === 0) throw new Error('--brokers takes one or more addresses, such as localhost:9092.')
  return list?.map((address) => (/:\d+$/.test(address) ? address : `${address}:9092`))
}

/** npm runs scripts in the project's folder, and notes in INIT_CWD where the user was. */
function userPath(path: string): string {
  return resolve(process.env.INIT_CWD ?? '.', path)
}

/** A workload named together with a broker runs there even if a full run leaves that out; the sink has no transactions. */
function planOf(brokers: BrokerKind[] | undefined, workloads: string[] | undefined, clients: string[]): Match[] {
  const runsOn = (workload: Workload, broker: BrokerKind): boolean =>
    workload.brokers.includes(broker) || (broker === 'kafka' && brokers !== undefined && workloads !== undefined)
  const plan = (brokers ?? BROKER_KINDS).flatMap((broker) =>
    (workloads ?? WORKLOAD_NAMES)
      .map(workloadNamed)
      .filter((workload) => runsOn(workload, broker))
      .map((workload) => ({ broker, workload, clients: workload.clients.filter((name) => clients.includes(name)) }))
      .filter((match) => match.clients.length > 0),
  )
  if (plan.length === 0) throw new Error('None of these clients runs these workloads on this broker. See --help.')
  return plan
}

const FLAG = { type: 'boolean', default: false } as const
const TEXT = { type: 'string' } as const
const PRESETS = {
  full: { clients: CLIENT_NAMES, workloads: undefined, seconds: 0.7 },
  quick: { clients: ['millrace', 'kafkajs'], workloads: ['100b', 'json-lz4', 'serial'], seconds: 0.7 },
  profile: { clients: ['millrace'], workloads: ['100b'], seconds: 3 },
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      ...{ help: { ...FLAG, short: 'h' }, quick: FLAG, profile: FLAG, check: FLAG },
      ...{ scenario: TEXT, clients: TEXT, workloads: TEXT, broker: TEXT, brokers: TEXT, 'delay-ms': TEXT },
      ...{ input: TEXT, rounds: TEXT, seconds: TEXT, 'warm-up': TEXT, node: TEXT, out: TEXT },
    },
  })
  const { help, quick, profile, check, scenario, input, node, out } = values
  const preset = profile ? PRESETS.profile : quick ? PRESETS.quick : PRESETS.full
  const brokers = addresses(values.brokers)
  const clients = names('clients', values.clients, CLIENT_NAMES) ?? preset.clients
  const workloads = names('workloads', values.workloads, WORKLOAD_NAMES) ?? preset.workloads
  let kinds = names('broker', values.broker, BROKER_KINDS)
  if (brokers) kinds ??= ['kafka']
  if (preset !== PRESETS.full) kinds ??= ['sink']
  if (brokers && (scenario || !kinds?.includes('kafka'))) {
    throw new Error('--brokers would go unused: --scenario and --broker sink use brokers of their own.')
  }
  const pace = {
    rounds: Math.floor(numberIn('rounds', values.rounds, 1, 1000) ?? 5),
    seconds: numberIn('seconds', values.seconds, 0.01, 60) ?? preset.seconds,
    warmUpFactor: numberIn('warm-up', values['warm-up'], 0, 15) ?? 1,
  }
  return {
    ...{ help, quick, profile, check, brokers, pace },
    scenarios: scenario === 'all' ? Object.keys(SCENARIOS) : names('scenario', scenario, Object.keys(SCENARIOS)),
    plan: planOf(kinds, workloads, clients),
    delayMs: numberIn('delay-ms', values['delay-ms'], 0, 1000) ?? 0,
    input: input === undefined ? undefined : userPath(input),
    node: node && /[\\/]/.test(node) ? userPath(node) : node,
    outDir: out === undefined ? join(WORK_DIR, 'results') : userPath(out),
  }
}
