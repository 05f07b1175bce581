import { randomInt } from 'node:crypto'
import { parseArgs } from 'node:util'
import { missing } from '../support/kafka/index.ts'
import { kafkaAtLeast, kafkaVersion, parseKafkaVersion } from '../support/kafka/versions.ts'
import { FAULTS, type FaultName } from './faults.ts'
import { playRound, type Round, type RoundOptions } from './round.ts'

const USAGE = `Usage: npm run chaos -- [options]

Starts three Kafka brokers on loopback, harms them under load, and has Java's consumer judge what was stored.

  --seconds N               How long faults go on; each strikes at least once (default 120, at most 3600)
  --rate N                  Records a second for each of the two plain writers (default 2000)
  --seed N                  Picks the faults' order and targets (default: random)
  --kafka 4.4|3.9           The release (default 4.4)
  --transaction-version N   1 or 2 (default: the release's)
  --fault NAME              Only this fault; may be repeated: ${Object.keys(FAULTS).join(', ')}`

/** The ledger holds every record, and a Set takes 2^24. */
const MAX_RECORDS = 10_000_000

function readOptions(): RoundOptions {
  const { values } = parseArgs({
    options: {
      seconds: { type: 'string', default: '120' },
      rate: { type: 'string', default: '2000' },
      seed: { type: 'string', default: String(randomInt(1_000_000)) },
      kafka: { type: 'string', default: kafkaVersion },
      'transaction-version': { type: 'string' },
      fault: { type: 'string', multiple: true, default: Object.keys(FAULTS) },
    },
  })
  const whole = (name: 'seconds' | 'rate' | 'seed' | 'transaction-version', min: number, max: number): number => {
    const value = Number(values[name])
    if (Number.isInteger(value) && value >= min && value <= max) return value
    throw new Error(`--${name} takes a whole number from ${min} to ${max}`)
  }
  const version = parseKafkaVersion(values.kafka)
  if (!kafkaAtLeast('3.9', version)) throw new Error('--kafka takes 3.9 or later: older brokers accept late writes')
  const stranger = values.fault.find((name) => !Object.hasOwn(FAULTS, name))
  if (stranger !== undefined) throw new Error(`There is no fault "${stranger}". See --help`)
  const seconds = whole('seconds', 0, 3600)
  return {
    version,
    transactionVersion: values['transaction-version'] ? (whole('transaction-version', 1, 2) as 1 | 2) : undefined,
    seed: whole('seed', 0, 2 ** 32),
    faults: values.fault as FaultName[],
    durationMs: seconds * 1000,
    recordsPerSecond: whole('rate', 1, Math.floor(MAX_RECORDS / Math.max(120, seconds))),
    log: console.log,
  }
}

function tally(names: readonly string[]): string {
  const counts = new Map<string, number>()
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1)
  return list(counts)
}

function list(counts: ReadonlyMap<string, number>): string {
  return Array.from(counts, ([name, count]) => `${count.toLocaleString('en')} ${name}`).join(', ') || 'none'
}

function report({ struck, patient, hasty, transactional, violations }: Round): void {
  console.log(`\n${struck.length} faults: ${tally(struck)}`)
  for (const writer of [patient, hasty, transactional]) {
    const { name, ledger, retries, errors } = writer
    console.log(`\n${name}\n  records       ${tally(ledger.entries.map(({ fate }) => fate))}`)
    if (writer === transactional) {
      console.log(`  transactions  ${tally(ledger.transactions.map(({ verdict }) => verdict))}`)
      console.log(`  replaced      ${transactional.replacements} producers`)
    }
    console.log(`  errors        ${list(errors)}\n  retried       ${retries.toLocaleString('en')} batches`)
    console.log(`  read by Java  ${ledger.foundCount.toLocaleString('en')}\n  violations    ${ledger.violationCount}`)
  }
  console.log(violations.length > 0 ? `\nFAILED\n${violations.join('\n')}` : '\nThe log agrees with every ledger.')
}

if (process.argv.includes('--help')) console.log(USAGE)
else {
  try {
    const options = readOptions()
    const lack = missing('java')
    if (lack !== undefined) throw new Error(lack)
    console.log(`Kafka ${options.version}, three brokers, seed ${options.seed}`)
    const round = await playRound(options)
    report(round)
    process.exitCode = round.violations.length > 0 ? 1 : 0
  } catch (error) {
    console.error(error instanceof Error ? error.message : error)
    process.exitCode = 1
  }
}
