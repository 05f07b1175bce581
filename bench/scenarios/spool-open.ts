import { execFileSync } from 'node:child_process'
import { median } from '../statistics.ts'
import { scenario } from './scenario.ts'
import { withFolder, withSpool, writeMany } from './spool-folder.ts'

const record = { topic: 'spool', value: Buffer.alloc(1000, 'x') }

/** Opens the spool while Kafka is down, and lets it read ahead as far as it will. */
const PROGRAM = `
  import { setTimeout as delay } from 'node:timers/promises'
  import { Producer } from 'millrace'
  import { Spool } from 'millrace/spool'
  const producer = new Producer({ brokers: 'localhost', connect: () => Promise.reject(new Error('Kafka is down')) })
  const startMs = performance.now()
  const spool = await Spool.open({ dir: process.argv[1], producer, maxBytes: Infinity })
  const openMs = performance.now() - startMs
  await delay(1000)
  gc()
  const rssMiB = process.memoryUsage.rss() / 2 ** 20
  console.log(JSON.stringify({ openMs, rssMiB, pending: spool.stats().pending }))
  await spool.close()
  await producer.close()`

function measure(bytes: number, runs: number): Promise<{ openMs: number; rssMiB: number }> {
  const count = Math.ceil(bytes / record.value.length)
  return withFolder(bytes, async (dir) => {
    await withSpool(dir, null, (spool) => writeMany(spool, record, count))
    const args = ['--expose-gc', '--input-type=module', '-e', PROGRAM, dir]
    const samples = Array.from({ length: runs }, () => JSON.parse(String(execFileSync(process.execPath, args))))
    if (samples.some(({ pending }) => pending !== count)) throw new Error(`The spool did not hold ${count} records`)
    return { openMs: median(samples.map(({ openMs }) => openMs)), rssMiB: median(samples.map(({ rssMiB }) => rssMiB)) }
  })
}

await scenario(async ({ scale }) => {
  const runs = Math.ceil(5 * scale)
  const small = await measure(10e6, runs)
  const large = await measure(10e9 * scale, runs)
  const size = `${10 * scale} GB`
  return [
    { label: 'ms to open with 10 MB waiting', value: small.openMs },
    { label: `ms to open with ${size} waiting`, value: large.openMs, goal: { under: 1000 } },
    { label: 'RSS in MiB with 10 MB waiting', value: small.rssMiB },
    { label: `RSS with ${size} waiting, as a ratio`, value: large.rssMiB / small.rssMiB, goal: { atMost: 1.1 } },
  ]
})
