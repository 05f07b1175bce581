import { parseArgs } from 'node:util'
import { faultsOf, runCampaign } from './campaign.ts'
import { runExactlyOnce } from './exactly-once.ts'

const { values } = parseArgs({
  options: { rounds: { type: 'string', default: '200' }, 'exactly-once': { type: 'boolean' } },
})
const rounds = Number(values.rounds)
if (!Number.isInteger(rounds) || rounds < 1) {
  console.error('Usage: npm run chaos:spool -- [--rounds N] [--exactly-once]')
  process.exit(2)
}
const options = { rounds, roundsPerOutage: Math.max(4, Math.min(20, rounds)), log: console.log }
let faults: string[]
if (values['exactly-once']) {
  const { rows, lines, ...rest } = await runExactlyOnce(options)
  console.table({ rounds, ...rest })
  console.table({ rows, lines })
  faults = Object.entries({ rows, lines }).flatMap(([name, { lost, repeated, foreign }]) =>
    lost + repeated + foreign > 0 ? name : [],
  )
} else {
  const result = await runCampaign(options)
  console.table({ rounds, ...result })
  faults = faultsOf(result)
}
console.log(faults.length === 0 ? 'Passed' : `FAILED: ${faults.join(', ')}`)
process.exitCode = faults.length === 0 ? 0 : 1
