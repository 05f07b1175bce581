import { inspectSpool, Spool } from 'millrace/spool'
import { type Operation, record, type Stage, times, type Work } from './operation.ts'
import { writeMany } from './spool-folder.ts'

const MAX_RECORD_BYTES = 150
const oversized = { ...record, value: 'x'.repeat(MAX_RECORD_BYTES + 1) }

async function open({ dir, producer, afterwards }: Stage): Promise<Spool> {
  const spool = await Spool.open({ dir, producer })
  afterwards(() => spool.close({ timeoutMs: 0 }))
  return spool
}

/** The work is followed by a flush, so that delivery is measured too. */
function spooling(n: number, prepare: (spool: Spool, stage: Stage) => Work | Promise<Work>): Operation {
  return {
    n,
    producer: { maxRecordBytes: MAX_RECORD_BYTES },
    async prepare(stage) {
      const spool = await open(stage)
      const work = await prepare(spool, stage)
      return async () => {
        await work()
        await stage.settle([spool.flush({ signal: stage.pastDeadline() })])
      }
    },
  }
}

/** The work finds `n` records set aside, and gets the ids of one in a hundred. */
function amongRejected(work: (spool: Spool, ids: string[]) => Promise<unknown>): Operation {
  return spooling(2000, async (spool, { n }) => {
    await writeMany(spool, oversized, n)
    await spool.flush()
    const ids = (await listIds(spool)).filter((_, index) => index % 100 === 0)
    return () => work(spool, ids)
  })
}

async function listIds(spool: Spool, filter = {}): Promise<string[]> {
  const ids: string[] = []
  for await (const { id } of spool.rejected(filter)) ids.push(id)
  return ids
}

async function inTurn<Item>(items: Item[], call: (item: Item) => Promise<unknown>): Promise<void> {
  for (const item of items) await call(item)
}

export const SPOOL_OPERATIONS: Record<string, Operation> = {
  'spool append': spooling(
    10_000,
    (spool, { n }) =>
      () =>
        Promise.all(times(n, () => spool.append(record))),
  ),
  'spool write and drained': spooling(
    20_000,
    (spool, { n }) =>
      () =>
        writeMany(spool, record, n),
  ),
  'spool write and sync': spooling(
    3000,
    (spool, { n }) =>
      () =>
        Promise.all(times(n, () => Promise.all([spool.write(record), spool.sync()]))),
  ),
  'spool append and flush': spooling(2000, (spool, { n, settle, pastDeadline }) => () => {
    const signal = pastDeadline()
    return settle(times(n, () => Promise.all([spool.append(record), spool.flush({ signal })])))
  }),
  'spool flush, aborted': {
    ...spooling(2000, (spool, { n, settle }) => async () => {
      await writeMany(spool, record, n)
      const controllers = times(n, () => new AbortController())
      const flushes = settle(controllers.map(({ signal }) => spool.flush({ signal })))
      // They begin to wait once their records are synced.
      await spool.sync()
      for (const controller of controllers) controller.abort('no longer wanted')
      await flushes
    }),
    failsWith: ['ABORTED'],
  },
  'spool stats': spooling(2000, (spool, { n }) => async () => {
    await writeMany(spool, record, n)
    for (let index = 0; index < n; index++) spool.stats()
  }),
  'spool, many topics': spooling(
    50,
    (spool, { n }) =>
      () =>
        Promise.all(times(n, (index) => spool.append({ ...record, topic: `topic-${index}` }))),
  ),
  'spool close, inspect and open': {
    n: 20_000,
    async prepare(stage) {
      const first = await open(stage)
      return async () => {
        await writeMany(first, record, stage.n)
        await first.close({ timeoutMs: 0 })
        await inspectSpool(stage.dir)
        await stage.settle([(await open(stage)).flush({ signal: stage.pastDeadline() })])
      }
    },
  },
  'spool sets records aside': spooling(
    2000,
    (spool, { n }) =>
      () =>
        writeMany(spool, oversized, n),
  ),
  'spool rejected': amongRejected((spool) => listIds(spool)),
  'spool rejected, by id': amongRejected((spool, ids) => inTurn(ids, (id) => listIds(spool, { ids: [id] }))),
  'spool discard, by id': amongRejected((spool, ids) => inTurn(ids, (id) => spool.discard({ ids: [id] }))),
  'spool resend, by id': amongRejected((spool, ids) => inTurn(ids, (id) => spool.resend({ ids: [id] }))),
  'spool resend and discard of all': amongRejected((spool) => spool.resend().then(() => spool.discard())),
}
