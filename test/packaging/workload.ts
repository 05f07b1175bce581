// Runs programs/workload.cjs and judges what it stored.
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import type { Project } from './project.ts'

/** Enough for batches that leave the main thread. */
const RECORDS_PER_CODEC = 2000
export const CODECS_OF_EVERY_NODE = ['none', 'gzip', 'snappy', 'lz4']

interface Stored {
  key: Buffer | null
  value: Buffer | null
}

interface Plan {
  options: object
  /** Of one partition, and empty. */
  topic: string
  codecs?: string[]
  read(): Stored[] | Promise<Stored[]>
}

/** Gives the number of batches that worker threads compressed. */
export async function assertProduces(project: Project, command: string[], plan: Plan): Promise<number> {
  const { options, topic, codecs = CODECS_OF_EVERY_NODE } = plan
  const PLAN = JSON.stringify({ options, topic, codecs, count: RECORDS_PER_CODEC })
  const { compressed, lastOffset, workerReplies } = JSON.parse(await project.run(command, { PLAN }))

  const sent = codecs.flatMap((codec) =>
    Array.from({ length: RECORDS_PER_CODEC }, (_, index) => [
      codec,
      Buffer.from(`${index} ${'é€😀 water '.repeat(10)}`),
    ]),
  )
  sent.push(['last', Buffer.from([0, 255])])
  const stored = await plan.read()
  assert.is(stored.length, sent.length)
  for (const [index, { key, value }] of stored.entries()) assert.equal([String(key), value], sent[index])
  assert.is(lastOffset, sent.length - 1)
  assert.equal(
    compressed,
    codecs.filter((codec) => codec !== 'none'),
  )
  return workerReplies
}

/** `assertProduces` on an embedded cluster of its own. */
export async function assertProducesToEmbedded(project: Project, command: string[], options = {}): Promise<number> {
  const cluster = await startCluster({ topics: { events: 1 } })
  try {
    const read = () => cluster.records('events')
    return await assertProduces(project, command, {
      options: { brokers: cluster.brokers, ...options },
      topic: 'events',
      read,
    })
  } finally {
    await cluster.close()
  }
}
