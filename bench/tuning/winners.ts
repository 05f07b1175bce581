import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { BENCH_DIR } from '../bundle.ts'
import type { Settings } from '../settings.ts'

/** By row, then by client. */
type Winners = Record<string, Record<string, Settings>>

export const WINNERS_FILE = join(BENCH_DIR, 'tuning', 'winners.json')

export function readWinners(file: string = WINNERS_FILE): Winners {
  return JSON.parse(readFileSync(file, 'utf8'))
}

/** Replaces one client's settings for one row, and keeps all the others. */
export function storeWinner(row: string, client: string, settings: Settings, file: string = WINNERS_FILE): void {
  const winners = readWinners(file)
  winners[row] = { ...winners[row], [client]: settings }
  writeFileSync(file, `${JSON.stringify(winners, null, 2)}\n`)
}
