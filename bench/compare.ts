import { availableParallelism, cpus, release, totalmem, type } from 'node:os'
import { basename } from 'node:path'
import { type Broker, openCluster, openKafka, openSink } from './brokers.ts'
import { type Client, prepareClient } from './clients.ts'
import { runContest, Track } from './contest.ts'
import type { Entry } from './corpus-format.ts'
import { lastLines } from './install.ts'
import type { NodeBinary } from './node-binary.ts'
import type { Match, Options } from './options.ts'
import { profile } from './profile.ts'
import { conclusion, contestTable, save, setupList } from './report.ts'
import type { Results } from './results.ts'
import { isMillrace, judge } from './targets.ts'
import { type BrokerKind, NATIVE } from './workloads.ts'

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

function openBroker(kind: BrokerKind, options: Options, node: NodeBinary): Promise<Broker> {
  if (kind === 'sink') return openSink(node.path, options.delayMs)
  return options.brokers ? openCluster(options.brokers) : openKafka()
}

async function play(match: Match, track: Track, clients: Client[], options: Options, results: Results): Promise<void> {
  if (options.profile) {
    for (const client of clients) console.log(`\n${await profile(track, client, options.pace.seconds, options.outDir)}`)
    return
  }
  const outcomes = await runContest(track, clients, options.pace)
  const contest = { broker: match.broker, workload: match.workload.name, outcomes }
  results.contests.push(contest)
  console.log(`\n${contestTable(contest)}`)
  save(results, options.outDir)
}

/** Runs the plan, printing and saving as it goes. Gives whether Millrace ran without fault and, if asked, met its targets. */
export async function compare(options: Options, node: NodeBinary, input: Entry[]): Promise<boolean> {
  const { plan } = options
  const names = new Set(plan.flatMap((match) => match.clients))
  if (options.profile && NATIVE.some((name) => names.has(name))) throw new Error('--profile is for JavaScript clients.')
  const clients: Client[] = []
  const missing: Results['missing'] = {}
  const noteMissing = (name: string) => (error: Error) => {
    missing[name] = lastLines(error.message)
  }
  for (const name of names) await prepareClient(name, node).then((it) => clients.push(it), noteMissing(name))
  const results: Results = { setup: describeSetup(options, node, clients), missing, contests: [] }
  console.log(setupList(results))

  let played = 0
  for (const kind of new Set(plan.map((match) => match.broker))) {
    const label = kind === 'sink' ? 'Sink' : 'Kafka'
    const broker = await openBroker(kind, options, node).catch(noteMissing(label))
    if (!broker) continue
    results.setup[label] = broker.description
    try {
      for (const match of plan.filter((match) => match.broker === kind)) {
        const entrants = clients.filter(({ name }) => match.clients.includes(name))
        if (entrants.length === 0) continue
        const track = await Track.open(match.workload, broker, input)
        await play(match, track, entrants, options, results).finally(() => track.close())
        played++
      }
    } finally {
      await broker.close()
    }
  }

  console.log(`\n${conclusion(results)}`)
  if (results.contests.length > 0) {
    save(results, options.outDir)
    console.log(`\nresults.md, results.json and chart.svg are in ${options.outDir}`)
  }
  const outcomes = results.contests.flatMap((contest) => Object.entries(contest.outcomes))
  const faulty = [...Object.keys(missing), ...outcomes.filter(([, it]) => 'failure' in it).map(([name]) => name)]
  const isMet = judge(results.contests).every(({ verdict }) => verdict === 'met')
  return played > 0 && !faulty.some(isMillrace) && (isMet || !options.check)
}
