import { median } from '../statistics.ts'
import { type Figure, scenario } from './scenario.ts'
import { withFolder, withSpool, writeMany } from './spool-folder.ts'

const record = { topic: 'spool', value: Buffer.alloc(100, 'x') }
const LAPS = 50
/** A disk's rate wanders, so the first and the last tenth are each the median of their laps. */
const LAPS_COMPARED = 5

await scenario(async ({ scale, withSink }) => {
  const lapRecords = Math.ceil((10e6 * scale) / LAPS)
  const figures: Figure[] = []

  async function measure(label: string, brokers: string | null): Promise<number> {
    const rates: number[] = []
    const laps = (count: number) =>
      withFolder(count * lapRecords * 140, (dir) =>
        withSpool(dir, brokers, async (spool) => {
          rates.length = 0
          for (let lap = 0; lap < count; lap++) {
            const startMs = performance.now()
            await writeMany(spool, record, lapRecords)
            if (brokers !== null) await spool.flush()
            rates.push((1000 * lapRecords) / (performance.now() - startMs))
          }
          return spool.stats().bytes
        }),
      )
    // Warmed up in another spool, or a slow start would flatter the end.
    await laps(LAPS_COMPARED)
    const bytes = await laps(LAPS)
    const [first, last] = [rates.slice(0, LAPS_COMPARED), rates.slice(-LAPS_COMPARED)].map(median)
    figures.push(
      { label: `${label}: records/s in the first tenth`, value: first },
      { label: `${label}: ratio in the last tenth`, value: last / first, goal: { atLeast: 0.9 } },
      { label: `${label}: MB on disk at the end`, value: bytes / 1e6 },
    )
    return (LAPS_COMPARED + LAPS) * lapRecords
  }

  await measure('Appended while Kafka is down', null)
  await withSink({}, (brokers) => measure('Appended and delivered', brokers))
  return figures
})
