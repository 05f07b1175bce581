import type { BrokerKind } from '../broker-kinds.ts'
import type { Client } from '../clients.ts'
import { type Pace, runContest, type Track } from '../contest.ts'
import { contestTable } from '../report.ts'
import { type Contest, figureOf } from '../results.ts'
import { rowName } from '../rows.ts'
import { formatSettings, type Settings } from '../settings.ts'
import { bestOf } from '../targets.ts'
import { workloadNamed } from '../workloads.ts'
import { candidatesFor } from './candidates.ts'
import { storeWinner } from './winners.ts'

function labelOf(client: Client, settings: Settings): string {
  return `${client.name} ${formatSettings(settings)}`.trim()
}

/** The entrant with the best median of the workload's headline figure, unless all failed. */
export function winnerOf(contest: Contest): string | undefined {
  const { headline } = workloadNamed(contest.workload)
  const finishers = Object.keys(contest.outcomes).filter((name) => figureOf(contest, name, headline) !== null)
  return bestOf(contest, finishers, headline)
}

/** Races a peer's candidate settings against each other, and stores the best. Gives whether there was one. */
export async function tune(broker: BrokerKind, track: Track, client: Client, pace: Pace): Promise<boolean> {
  const { workload } = track
  const entrants = candidatesFor(broker, workload, client.name).map((settings) => ({
    ...client,
    name: labelOf(client, settings),
    settings,
  }))
  const contest = { broker, workload: workload.name, outcomes: await runContest(track, entrants, pace) }
  const winnerName = winnerOf(contest)
  const winner = entrants.find(({ name }) => name === winnerName)
  if (winner) storeWinner(rowName(broker, workload.name), client.name, winner.settings)
  console.log(`\n${contestTable(contest)}\n\n${winner ? `Stored: ${winner.name}` : 'Nothing stored: all failed.'}`)
  return winner !== undefined
}
