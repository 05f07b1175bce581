import { randomBytes } from 'node:crypto'
import { closeSync, fdatasyncSync, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import type { Spool } from 'millrace/spool'
import { type Figure, interleave, scenario } from './scenario.ts'
import { withFolder, withSpool, writeMany } from './spool-folder.ts'

const topic = 'spool'
/** `appenders` await each of their records; without them one writer takes the promise-free route. */
const CASES = [
  { label: 'One appender, 1 kB', valueBytes: 1000, records: 1500, appenders: 1 },
  { label: '100 appenders, 1 kB', valueBytes: 1000, records: 60_000, appenders: 100 },
  { label: 'write, 100 B', valueBytes: 100, records: 1_500_000, appenders: 0 },
  { label: 'write, 1 kB', valueBytes: 1000, records: 300_000, appenders: 0 },
  { label: 'write, 100 kB', valueBytes: 100_000, records: 3000, appenders: 0 },
]

async function appendEach(spool: Spool, value: Buffer, count: number): Promise<void> {
  for (let i = 0; i < count; i++) await spool.append({ topic, value })
}

/** The disk's own time: blocking calls that add a ready buffer to a file and sync it. */
function diskMs(dir: string, bytes: number, syncs: number): number {
  const block = randomBytes(Math.round(bytes / syncs))
  const file = openSync(join(dir, 'plain'), 'w')
  const startMs = performance.now()
  for (let i = 0; i < syncs; i++) {
    writeSync(file, block)
    fdatasyncSync(file)
  }
  const elapsedMs = performance.now() - startMs
  closeSync(file)
  return elapsedMs
}

await scenario(async ({ scale }) => {
  const figures: Figure[] = []
  for (const { label, valueBytes, records, appenders } of CASES) {
    const value = randomBytes(valueBytes)
    const count = Math.ceil((records * scale) / (appenders || 1)) * (appenders || 1)
    let written = { bytes: 0, syncs: 0 }
    // Kafka is down, so that the disk and the appends are measured and not delivery.
    const timeSpool = (dir: string) =>
      withSpool(dir, null, async (spool) => {
        const startMs = performance.now()
        if (appenders === 0) await writeMany(spool, { topic, value }, count)
        else await Promise.all(Array.from({ length: appenders }, () => appendEach(spool, value, count / appenders)))
        const elapsedMs = performance.now() - startMs
        written = spool.stats()
        return elapsedMs
      })
    const [spoolMs, plainMs] = await interleave(Math.ceil(5 * scale), [
      () => withFolder(count * valueBytes, timeSpool),
      () => withFolder(written.bytes, async (dir) => diskMs(dir, written.bytes, written.syncs)),
    ])
    figures.push(
      { label: `${label}: records/s`, value: (1000 * count) / spoolMs },
      { label: `${label}: kB for each sync`, value: written.bytes / written.syncs / 1000 },
      { label: `${label}: ratio to the disk's own rate`, value: plainMs / spoolMs, goal: { atLeast: 0.5 } },
    )
  }
  return figures
})
