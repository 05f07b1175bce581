// The command behind `npm run simulate`.
import { parseArgs } from 'node:util'
import { loadSimulator } from './bundle.ts'
import { PLANTED_BUGS } from './planted-bugs.ts'

const USAGE = `Usage: npm run simulate -- [options]

  --seeds N          Run N seeds (default 2000)
  --from N           Start at seed N (default 1)
  --max-failures N   Stop after N failed seeds (default 10)
  --seed N           Replay one seed and print its trace
  --planted          Plant each known bug in turn, and show the first seed that catches it
  --bug NAME         Run or replay with this one bug planted`
/** A shorter campaign may miss a rare branch by chance. */
const MIN_SEEDS_FOR_COVERAGE = 500
const PROGRESS_EVERY_SEEDS = 10_000

function refuse(message: string): never {
  console.error(`${message}\n\n${USAGE}`)
  process.exit(2)
}

function readArguments() {
  const text = { type: 'string' } as const
  const flag = { type: 'boolean' } as const
  const options = { seeds: text, from: text, 'max-failures': text, seed: text, bug: text, planted: flag, help: flag }
  try {
    return parseArgs({ options }).values
  } catch (error) {
    return refuse((error as Error).message)
  }
}

const given = readArguments()

function numberOf(name: 'seeds' | 'from' | 'max-failures' | 'seed', fallback = 1): number {
  const value = Number(given[name] ?? fallback)
  if (Number.isInteger(value) && value >= 1 && value < 2 ** 31) return value
  return refuse(`--${name} must be a whole number from 1 to ${2 ** 31 - 1}, not "${given[name]}".`)
}

const bug = PLANTED_BUGS.find(({ name }) => name === given.bug)
if (given.bug !== undefined && bug === undefined) {
  refuse(`--bug must be one of: ${PLANTED_BUGS.map(({ name }) => name).join(', ')}.`)
}

async function replay(seed: number): Promise<boolean> {
  const { violations } = await (await loadSimulator(bug)).runSeed(seed, console.log)
  console.log(violations.length === 0 ? '\nEvery promise was kept.' : `\nBroken:\n${violations.join('\n')}`)
  return violations.length === 0
}

async function campaign(firstSeed: number, seeds: number, maxFailures: number): Promise<boolean> {
  const { runCampaign, neverReached } = await loadSimulator(bug)
  const startedAt = process.cpuUsage()
  const result = await runCampaign({
    firstSeed,
    seeds,
    maxFailures,
    onSeed: ({ seeds: done, failures }, failure) => {
      if (failure) console.log(`seed ${failure.seed}: ${failure.violations[0]}`)
      if (done % PROGRESS_EVERY_SEEDS === 0) console.log(`${done} seeds, ${failures.length} failed`)
    },
  })
  const { user, system } = process.cpuUsage(startedAt)
  console.log('\n  seeds  reached')
  for (const [name, count] of result.reached) console.log(`${String(count).padStart(7)}  ${name}`)
  const missed = result.seeds >= MIN_SEEDS_FOR_COVERAGE ? neverReached(result) : []
  const cpuMs = ((user + system) / 1000 / result.seeds).toFixed(1)
  console.log(
    `\n${result.seeds} seeds from ${firstSeed}, ${result.records} records, ${result.transactions} transactions: ` +
      `${result.failures.length} failed. ${cpuMs} ms of CPU a seed.`,
  )
  if (missed.length > 0) console.log(`Never reached: ${missed.join(', ')}.`)
  if (result.failures.length > 0)
    console.log(`Replay: npm run simulate -- --seed ${result.failures[0].seed}${bug ? ` --bug ${bug.name}` : ''}`)
  return result.failures.length === 0 && missed.length === 0
}

async function plantEach(firstSeed: number, seeds: number): Promise<boolean> {
  let missed = 0
  const sound = await loadSimulator()
  for (const planted of PLANTED_BUGS) {
    const { runCampaign } = await loadSimulator(planted)
    const [failure] = (await runCampaign({ firstSeed, seeds, maxFailures: 1 })).failures
    if (failure === undefined) missed++
    else if ((await sound.runSeed(failure.seed)).violations.length > 0) {
      console.log(`Seed ${failure.seed} fails with no bug planted. Replay: npm run simulate -- --seed ${failure.seed}`)
      return false
    }
    const verdict = failure
      ? `seed ${failure.seed}: ${failure.violations[0].slice(0, 150)}`
      : `MISSED by ${seeds} seeds`
    console.log(`${planted.name}\n    ${verdict}`)
  }
  console.log(`\n${PLANTED_BUGS.length - missed} of ${PLANTED_BUGS.length} planted bugs were caught.`)
  return missed === 0
}

async function main(): Promise<boolean> {
  if (given.seed !== undefined) return replay(numberOf('seed'))
  if (given.planted) return plantEach(numberOf('from'), numberOf('seeds', 2000))
  return campaign(numberOf('from'), numberOf('seeds', 2000), numberOf('max-failures', 10))
}

if (given.help) console.log(USAGE)
else process.exitCode = (await main()) ? 0 : 1
