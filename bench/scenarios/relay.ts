import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Producer } from 'millrace'
import { seededRandom } from '../corpus.ts'
import { peakRssMiB } from '../memory.ts'
import { scenario } from './scenario.ts'

const MIN_BYTES = 2000
const MAX_BYTES = 5_000_000
const topic = 'relay'

await scenario(async ({ scale, withSink }) => {
  // Rows are views of one buffer, so what is measured is the producer and not a database driver's garbage.
  const source = randomBytes(MAX_BYTES)
  const random = seededRandom()
  const startMs = performance.now()
  let bytes = 0
  await withSink({ delayMs: 100 }, async (brokers) => {
    let rows = 0
    let marked = 0
    const producer = new Producer({
      brokers,
      async onBatches(reports) {
        await sleep(50)
        for (const report of reports) marked += report.contexts?.length ?? 0
      },
    })
    while (bytes < 2e9 * scale) {
      const value = source.subarray(0, Math.round(MIN_BYTES * (MAX_BYTES / MIN_BYTES) ** random()))
      bytes += value.length
      rows++
      if (!producer.write({ topic, key: `row-${rows}`, value, context: rows })) await producer.drained(topic)
    }
    await producer.close()
    if (marked !== rows) throw new Error(`${rows} rows were sent, and the handler heard of ${marked}`)
    return rows
  })
  return [
    { label: 'GB relayed', value: bytes / 1e9 },
    { label: 'MB/s', value: bytes / 1000 / (performance.now() - startMs) },
    { label: 'Peak RSS, MiB', value: peakRssMiB(process.pid), goal: { under: 200 } },
  ]
})
