import { parseArgs } from 'node:util'
import { runSeed } from './run.ts'

const options = { seeds: { type: 'string', default: '1000' }, from: { type: 'string', default: '1' } } as const
const { seeds, from } = parseArgs({ options }).values
const totals: Record<string, number> = { seeds: 0, failed: 0 }
for (let seed = Number(from); seed < Number(from) + Number(seeds); seed++) {
  const { faults, met } = await runSeed(seed).catch((error) => ({ faults: [error.stack], met: {} }))
  for (const [name, count] of Object.entries({ ...met, seeds: 1, failed: Number(faults.length > 0) }))
    totals[name] = (totals[name] ?? 0) + count
  if (faults.length > 0) console.log(`Seed ${seed}: ${faults.join('; ').slice(0, 700)}`)
}
console.table(totals)
process.exit(totals.seeds > 0 && totals.failed === 0 ? 0 : 1)
