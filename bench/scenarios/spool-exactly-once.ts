import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { spawnCluster } from './remote-cluster.ts'
import { type Figure, interleave, scenario } from './scenario.ts'
import { withFolder } from './spool-folder.ts'

const topic = 'spool-exactly-once'
const CASES = [
  { lineBytes: 100, lines: 1_000_000 },
  { lineBytes: 1000, lines: 200_000 },
]

/** From the command's start until the file's last line is in Kafka. */
async function timeCommand(brokers: string, lines: number, flags: string[]): Promise<number> {
  const startMs = performance.now()
  const args = ['dist/cli.js', 'produce', '-b', brokers, '-t', topic, '-c', String(lines), '--json', ...flags]
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] })
  const [output] = await Promise.all([text(child.stdout), once(child, 'exit')])
  if (JSON.parse(output).spool?.delivered !== lines) throw new Error(`Not every line was delivered: ${output}`)
  return performance.now() - startMs
}

await scenario(async ({ scale }) => {
  const brokers = process.env.KAFKA_BROKERS ?? (await spawnCluster().start({ topics: { [topic]: 3 } })).join()
  const figures: Figure[] = []
  for (const { lineBytes, lines: allLines } of CASES) {
    const lines = Math.ceil(allLines * scale)
    await withFolder(lines * lineBytes, async (folder) => {
      const file = join(folder, 'app.log')
      writeFileSync(file, Buffer.alloc(lines * lineBytes, `${'x'.repeat(lineBytes - 1)}\n`))
      const variant = (flags: () => string[]) => () =>
        withFolder(3 * lines * lineBytes, (dir) => timeCommand(brokers, lines, ['--spool', dir, ...flags()]))
      const [plainMs, exactMs] = await interleave(Math.ceil(5 * scale), [
        variant(() => [file]),
        variant(() => ['--follow', file, '-X', `transactional.id=${randomUUID()}`]),
      ])
      figures.push(
        { label: `${lineBytes} B: lines/s through a plain spool`, value: (1000 * lines) / plainMs },
        {
          label: `${lineBytes} B: followed and exactly once, as a ratio`,
          value: plainMs / exactMs,
          goal: { atLeast: 0.5 },
        },
      )
    })
  }
  return figures
})
