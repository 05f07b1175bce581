import { availableParallelism, cpus, release, totalmem, type } from 'node:os'
import { basename } from 'node:path'
import { BROKER_PLANS, type BrokerKind, isRealKafka } from './broker-kinds.ts'
import { type Broker, openBroker, openCluster } from './brokers.ts'
import { type Client, prepareClient } from './clients.ts'
import { runContest, Track } from './contest.ts'
import type { Entry } from './corpus-format.ts'
import { lastLines } from './install.ts'
import type { NodeBinary } from './node-binary.ts'
import type { Match, Options } from './options.ts'
import { profile } from './profile.ts'
import { conclusion, contestTable, save, setupList } from './report.ts'
import type { Results } from './results.ts'
import { rowName } from './rows.ts'
import { isMillrace, judge } from './targets.ts'
import { tune } from './tuning/tune.ts'
import { readWinners } from './tuning/winners.ts'
import { NATIVE } from './workloads.ts'

/** A new JVM is slow until it has compiled what a workload uses, and that would fall on whichever client came first. */
const KAFKA_WARM_UP_MS = 8000

function describeSetup({ pace, input, profile }: Options, node: NodeBinary, clients: Client[]): Results['setup'] {
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`
  return {
    Machine: `${hardware}, ${type()} ${release()}`,
    Node: node.version,
    Clients: clients.map(({ name, version }) => `${name} ${version}`).join(', '),
    Input: input ? basename(input) : 'generated',
    Figures: `${profile ? 'one round' : `medians of ${pace.rounds} interleaved rounds`} of ${pace.seconds} s`,
  }
}

function brokerFor(kind: BrokerKind, { brokers, delayMs }: Options, node: NodeBinary): Promise<Broker> {
  return brokers && isRealKafka(kind) ? openCluster(brokers) : openBroker(kind, node.path, delayMs)
}

/** The clients of a match, each with its settings for it. */
function entrantsOf({ broker, workload, clients: names }: Match, clients: Client[], options: Options): Client[] {
  const winners = readWinners()[rowName(broker, workload.name)] ?? {}
  const millraceOptions = { ...workload.millraceOptions, ...options.millraceOptions }
  return clients
    .filter(({ name }) => names.includes(name))
    .map((it) => ({ ...it, settings: it.name === 'millrace' ? millraceOptions : (it.settings ?? winners[it.name]) }))
}

async function play(match: Match, track: Track, clients: Client[], options: Options, results: Results): Promise<void> {
  const { pace, targets, outDir } = options
  if (isRealKafka(match.broker) && !options.brokers) {
    await runContest(track, [{ ...clients[0], warmUpMs: KAFKA_WARM_UP_MS }], { ...pace, rounds: 0 })
  }
  if (options.profile) {
    for (const client of clients) console.log(`\n${await profile(track, client, pace.seconds, outDir)}`)
    return
  }
  if (options.tune) {
    for (const client of clients) {
      if (await tune(match.broker, track, client, pace)) continue
      results.missing[`${client.name} on ${rowName(match.broker, match.workload.name)}`] = 'every candidate failed'
    }
    return
  }
  const outcomes = await runContest(track, clients, pace)
  const given = clients.flatMap(({ name, settings = {} }) =>
    Object.keys(settings).length > 0 ? [[name, settings]] : [],
  )
  const contest = { broker: match.broker, workload: match.workload.name, outcomes, settings: Object.fromEntries(given) }
  results.contests.push(contest)
  console.log(`\n${contestTable(contest)}`)
  save(results, targets, outDir)
}

/** Runs the plan, printing and saving as it goes. Gives whether Millrace ran without fault and, if asked, met its targets. */
export async function compare(options: Options, node: NodeBinary, input: Entry[]): Promise<boolean> {
  const { plan, targets } = options
  const names = new Set(plan.flatMap((match) => match.clients))
  if (options.profile && NATIVE.some((name) => names.has(name))) throw new Error('--profile is for JavaScript clients.')
  const clients: Client[] = []
  const missing: Results['missing'] = {}
  const noteMissing = (name: string) => (error: Error) => {
    missing[name] = lastLines(error.message)
  }
  for (const name of names) {
    await prepareClient(name, node, options.release).then((it) => clients.push(it), noteMissing(name))
  }
  const results: Results = { setup: describeSetup(options, node, clients), missing, contests: [] }
  console.log(setupList(results))

  let played = 0
  for (const kind of new Set(plan.map((match) => match.broker))) {
    const label = BROKER_PLANS[kind].title
    const broker = await brokerFor(kind, options, node).catch(noteMissing(label))
    if (!broker) continue
    results.setup[label] = broker.description
    try {
      for (const match of plan.filter((match) => match.broker === kind)) {
        const entrants = entrantsOf(match, clients, options)
        if (entrants.length === 0) continue
        const track = await Track.open(match.workload, broker, input)
        await play(match, track, entrants, options, results).finally(() => track.close())
        played++
      }
    } finally {
      await broker.close()
    }
  }

  console.log(`\n${conclusion(results, targets)}`)
  if (results.contests.length > 0) {
    save(results, targets, options.outDir)
    console.log(`\nresults.md, results.json and chart.svg are in ${options.outDir}`)
  }
  const outcomes = results.contests.flatMap((contest) => Object.entries(contest.outcomes))
  const faulty = [...Object.keys(missing), ...outcomes.filter(([, it]) => 'failure' in it).map(([name]) => name)]
  const isMet = played === plan.length && judge(results.contests, targets).every(({ verdict }) => verdict === 'met')
  return played > 0 && !faulty.some(isMillrace) && (isMet || !options.check)
}
