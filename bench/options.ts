import { join, resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { BROKER_KINDS, BROKER_PLANS, type BrokerKind, isRealKafka } from './broker-kinds.ts'
import { WORK_DIR } from './bundle.ts'
import { CLIENT_NAMES, driverOf, USUAL_CLIENTS } from './clients.ts'
import type { Pace } from './contest.ts'
import { DEFAULT_RELEASE } from './peers/release.ts'
import { ROWS, type Row } from './rows.ts'
import { SCENARIOS } from './scenarios/index.ts'
import { parseSettings, type Settings } from './settings.ts'
import { TARGETS, type Target } from './targets.ts'
import { candidatesFor } from './tuning/candidates.ts'
import { WORKLOADS, type Workload, workloadNamed } from './workloads.ts'

const USUAL_BROKERS: BrokerKind[] = ['sink', 'kafka']
const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name)

function listing(entries: [name: string, text: string][]): string {
  return entries.map(([name, text]) => `  ${name.padEnd(22)}${text}`).join('\n')
}

export const HELP = `Usage: npm run bench -- [options]

With no options: every workload on every client, in about 12 minutes once the peers are installed.

  --quick               Millrace and kafkajs on three workloads, in under a minute; shortens a scenario
  --profile             Profile instead of comparing (default: millrace on 100b)
  --scenario A,B        Run scenarios instead of comparing, or "all"
  --rows A,B            Run these rows and judge their targets: "all", a row, a broker or a workload
  --tune                Try each peer's candidate settings on the rows, and store the best for later runs
  --clients A,B         ${CLIENT_NAMES.join(', ')}
  --workloads A,B       See below
  --broker A,B          Only these brokers; see below (default: sink, kafka)
  --options A=1,B=2     Give Millrace these options, such as copyValues=false
  --release REF         The git ref that the clients named release are built from (default ${DEFAULT_RELEASE})
  --serve BROKER        Only start kafka, zones or regions, and keep it up for runs with --brokers
  --brokers HOST:PORT   Use this plaintext cluster; topics named millrace-bench-* are created and deleted
  --delay-ms N          Make the sink wait this long before each reply (default 0)
  --input FILE          Take records from this file of JSON lines (default: generated events)
  --rounds N            Rounds for each client (default 5)
  --seconds N           Length of a round (default 0.7; 2 for rows; 3 when profiling)
  --warm-up N           Multiply the warm-up, which is 4 s for Java and 1 s for JavaScript (default 1)
  --node PATH           The Node to measure (default: this one, or Node 24 if this is older than 22.22)
  --out DIR             Where results go (default .cache/bench/results)
  --check               Exit with 1 unless every target is met
  --help

Workloads
${listing(WORKLOADS.map(({ name, title }) => [name, title]))}

Brokers
${listing(BROKER_KINDS.map((kind) => [kind, `${BROKER_PLANS[kind].title}: ${BROKER_PLANS[kind].description}`]))}

Rows
${ROWS.map(({ name }) => `  ${name}`).join('\n')}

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
  tune: boolean
  serve: BrokerKind | undefined
  scenarios: string[] | undefined
  plan: Match[]
  targets: Target[]
  millraceOptions: Settings
  release: string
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

function matchOf(broker: BrokerKind, workload: Workload, clients: string[]): Match {
  return { broker, workload, clients: clients.filter((name) => workload.clients.includes(driverOf(name))) }
}

/** A workload named together with a broker runs there even if a full run leaves that out; a sink has no transactions. */
function planOf(brokers: BrokerKind[] | undefined, workloads: string[] | undefined, clients: string[]): Match[] {
  const runsOn = (workload: Workload, broker: BrokerKind): boolean =>
    brokers && workloads ? workload.mode !== 'transactions' || isRealKafka(broker) : workload.brokers.includes(broker)
  return (brokers ?? USUAL_BROKERS).flatMap((broker) =>
    (workloads ?? WORKLOAD_NAMES)
      .map(workloadNamed)
      .filter((workload) => runsOn(workload, broker))
      .map((workload) => matchOf(broker, workload, clients)),
  )
}

function rowsOf(text: string): Row[] {
  const aliases = (row: Row): string[] => ['all', row.name, row.broker, row.workload]
  const chosen = names('rows', text, [...new Set(ROWS.flatMap(aliases))]) ?? []
  return ROWS.filter((row) => aliases(row).some((alias) => chosen.includes(alias)))
}

function onlyTunable({ broker, workload, clients }: Match): Match {
  return { broker, workload, clients: clients.filter((name) => candidatesFor(broker, workload, name).length > 0) }
}

/** A running cluster can stand in for one kind of real broker only. */
function checkUseOfCluster(plan: Match[], hasScenario: boolean): void {
  const kinds = [...new Set(plan.map(({ broker }) => broker).filter(isRealKafka))]
  if (hasScenario || kinds.length === 0) {
    throw new Error('--brokers would go unused: --scenario and the sinks use brokers of their own.')
  }
  if (kinds.length > 1) throw new Error(`--brokers cannot stand for ${kinds.join(' and ')} at once. Choose one.`)
}

const FLAG = { type: 'boolean', default: false } as const
const TEXT = { type: 'string' } as const
/** A round includes the wait for its last records, which on a far broker would weigh too much in a shorter one. */
const ROW_SECONDS = 2
const PRESETS = {
  full: { clients: USUAL_CLIENTS, workloads: undefined, seconds: 0.7 },
  quick: { clients: ['millrace', 'kafkajs'], workloads: ['100b', 'json-lz4', 'serial'], seconds: 0.7 },
  profile: { clients: ['millrace'], workloads: ['100b'], seconds: 3 },
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      ...{ help: { ...FLAG, short: 'h' }, quick: FLAG, profile: FLAG, check: FLAG, tune: FLAG },
      ...{ rows: TEXT, options: TEXT, release: TEXT, serve: TEXT },
      ...{ scenario: TEXT, clients: TEXT, workloads: TEXT, broker: TEXT, brokers: TEXT, 'delay-ms': TEXT },
      ...{ input: TEXT, rounds: TEXT, seconds: TEXT, 'warm-up': TEXT, node: TEXT, out: TEXT },
    },
  })
  const { help, quick, profile, check, tune, scenario, input, node, out } = values
  const preset = profile ? PRESETS.profile : quick ? PRESETS.quick : PRESETS.full
  const brokers = addresses(values.brokers)
  const clients = names('clients', values.clients, CLIENT_NAMES) ?? (profile ? preset.clients : undefined)
  const workloads = names('workloads', values.workloads, WORKLOAD_NAMES) ?? preset.workloads
  let kinds = names('broker', values.broker, BROKER_KINDS)
  if (brokers) kinds ??= ['kafka']
  if (preset !== PRESETS.full) kinds ??= ['sink']
  const namesWork = values.broker !== undefined || values.workloads !== undefined
  if (values.rows !== undefined && (namesWork || quick || scenario)) {
    throw new Error(
      '--rows chooses the work itself, so it does not go with --broker, --workloads, --quick or --scenario.',
    )
  }
  if (tune && (profile || quick || scenario))
    throw new Error('--tune does not go with --profile, --quick or --scenario.')
  const rowsText = values.rows ?? (tune && !namesWork ? 'all' : undefined)
  const rows = rowsText === undefined ? undefined : rowsOf(rowsText)
  const matches =
    rows?.map((row) => matchOf(row.broker, workloadNamed(row.workload), clients ?? row.clients)) ??
    planOf(kinds, workloads, clients ?? preset.clients)
  const plan = (tune ? matches.map(onlyTunable) : matches).filter((match) => match.clients.length > 0)
  if (plan.length === 0) {
    throw new Error(
      `None of these clients ${tune ? 'has settings to try for' : 'runs'} these workloads on this broker. See --help.`,
    )
  }
  if (brokers) checkUseOfCluster(plan, scenario !== undefined)
  const pace = {
    rounds: Math.floor(numberIn('rounds', values.rounds, 1, 1000) ?? 5),
    seconds: numberIn('seconds', values.seconds, 0.01, 60) ?? (rows && !profile ? ROW_SECONDS : preset.seconds),
    warmUpFactor: numberIn('warm-up', values['warm-up'], 0, 15) ?? 1,
  }
  return {
    ...{ help, quick, profile, check, tune, brokers, pace, plan },
    serve: names('serve', values.serve, BROKER_KINDS.filter(isRealKafka))?.[0],
    scenarios: scenario === 'all' ? Object.keys(SCENARIOS) : names('scenario', scenario, Object.keys(SCENARIOS)),
    targets: rows?.flatMap((row) => row.targets) ?? TARGETS,
    millraceOptions: parseSettings(values.options ?? ''),
    release: values.release ?? DEFAULT_RELEASE,
    delayMs: numberIn('delay-ms', values['delay-ms'], 0, 1000) ?? 0,
    input: input === undefined ? undefined : userPath(input),
    node: node && /[\\/]/.test(node) ? userPath(node) : node,
    outDir: out === undefined ? join(WORK_DIR, 'results') : userPath(out),
  }
}
