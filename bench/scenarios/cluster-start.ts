import { timeInFreshProcess } from './fresh-process.ts'
import { interleave, scenario } from './scenario.ts'

const IMPORT = "const { startCluster } = await import('millrace/testing')"
const START = 'await startCluster({ brokers: 3, topics: { orders: 6 } })'

await scenario(async ({ scale }) => {
  const [startMs, withImportMs] = await interleave(Math.ceil(15 * scale), [
    () => timeInFreshProcess(IMPORT, START),
    () => timeInFreshProcess('', `${IMPORT}; ${START}`),
  ])
  return [
    { label: 'ms to start three brokers in a new process', value: startMs, goal: { under: 50 } },
    { label: 'The same with the import', value: withImportMs },
  ]
})
