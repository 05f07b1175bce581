import type { Spool } from 'millrace/spool'
import { type Figure, interleave, scenario } from './scenario.ts'
import { withFolder, withSpool, writeMany } from './spool-folder.ts'

const record = { topic: 'spool', value: Buffer.alloc(100, 'x') }
const LAPS = 50
/** A disk's rate wanders, so the used spool takes turns with a new one. */
const LAPS_COMPARED = 16

await scenario(async ({ scale, withSink }) => {
  const lapRecords = Math.ceil((10e6 * scale) / LAPS)
  const figures: Figure[] = []

  async function measure(label: string, brokers: string | null): Promise<number> {
    const withNewSpool = <Result>(laps: number, use: (spool: Spool) => Promise<Result>): Promise<Result> =>
      withFolder(laps * lapRecords * 140, (dir) => withSpool(dir, brokers, use))
    async function lap(spool: Spool): Promise<number> {
      const startMs = performance.now()
      await writeMany(spool, record, lapRecords)
      if (brokers !== null) await spool.flush()
      return (1000 * lapRecords) / (performance.now() - startMs)
    }
    await withNewSpool(LAPS + LAPS_COMPARED, async (used) => {
      for (let done = 0; done < LAPS; done++) await lap(used)
      const { bytes } = used.stats()
      const [usedRate, newRate] = await withNewSpool(LAPS_COMPARED, (unused) =>
        interleave(LAPS_COMPARED - 1, [() => lap(used), () => lap(unused)]),
      )
      figures.push(
        { label: `${label}: records/s in a new spool`, value: newRate },
        { label: `${label}: ratio after ten million`, value: usedRate / newRate, goal: { atLeast: 0.9 } },
        { label: `${label}: MB on disk after ten million`, value: bytes / 1e6 },
      )
    })
    return (LAPS + 2 * LAPS_COMPARED) * lapRecords
  }

  await measure('Appended while Kafka is down', null)
  await withSink({}, (brokers) => measure('Appended and delivered', brokers))
  return figures
})
