import { parseArgs } from 'node:util'
import { faultsOf, runCampaign } from './campaign.ts'

const { values } = parseArgs({ options: { rounds: { type: 'string', default: '200' } } })
const rounds = Number(values.rounds)
if (!Number.isInteger(rounds) || rounds < 1) {
  console.error('Usage: npm run chaos:spool -- [--rounds N]')
  process.exit(2)
}
const result = await runCampaign({ rounds, roundsPerOutage: Math.max(4, Math.min(20, rounds)), log: console.log })
console.table({ rounds, ...result })
const faults = faultsOf(result)
console.log(faults.length === 0 ? 'Passed' : `FAILED: ${faults.join(', ')}`)
process.exitCode = faults.length === 0 ? 0 : 1
