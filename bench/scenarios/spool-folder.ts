/** What the spool's scenarios share. They write under the project's .cache, as the system's temporary folder may be memory. */
import { mkdirSync, mkdtempSync, rmSync, statfsSync } from 'node:fs'
import { join } from 'node:path'
import { Producer, type ProducerRecord } from 'millrace'
import { Spool } from 'millrace/spool'

const PARENT = join('.cache', 'bench')

/** Runs `work` in a new folder on a disk with room for `neededBytes`, and deletes the folder. */
export async function withFolder<Result>(neededBytes: number, work: (dir: string) => Promise<Result>): Promise<Result> {
  mkdirSync(PARENT, { recursive: true })
  const { bavail, bsize } = statfsSync(PARENT)
  if (bavail * bsize < 1.2 * neededBytes) throw new Error(`${PARENT} needs ${Math.ceil(1.2e-9 * neededBytes)} GB free`)
  const dir = mkdtempSync(join(PARENT, 'spool-'))
  try {
    return await work(dir)
  } finally {
    rmSync(dir, { recursive: true, force: true })
  }
}

/** Runs `work` on a spool that delivers to `brokers`, or with `null` on one whose Kafka is down. */
export async function withSpool<Result>(
  dir: string,
  brokers: string | null,
  work: (spool: Spool, producer: Producer) => Promise<Result>,
): Promise<Result> {
  const down = { brokers: 'localhost', connect: () => Promise.reject(new Error('Kafka is down')) }
  const producer = new Producer(brokers === null ? down : { brokers })
  const spool = await Spool.open({ dir, producer, maxBytes: Number.POSITIVE_INFINITY })
  try {
    return await work(spool, producer)
  } finally {
    await spool.close()
    await producer.close()
  }
}

export async function writeMany(spool: Spool, record: ProducerRecord, count: number): Promise<void> {
  for (let i = 0; i < count; i++) if (!spool.write(record)) await spool.drained()
  await spool.sync()
}
