import { timeInFreshProcess } from './fresh-process.ts'
import { interleave, scenario } from './scenario.ts'

await scenario(async ({ scale }) => {
  const imports = ['millrace', 'kafkajs'].map((name) => () => timeInFreshProcess('', `await import('${name}')`))
  const [millraceMs, kafkajsMs] = await interleave(Math.ceil(15 * scale), imports)
  return [
    { label: 'ms to import millrace', value: millraceMs },
    { label: 'ms to import kafkajs', value: kafkajsMs },
    { label: 'Ratio', value: millraceMs / kafkajsMs, goal: { under: 1 } },
  ]
})
