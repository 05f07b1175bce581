import { setTimeout as sleep } from 'node:timers/promises'
import { Producer } from 'millrace'
import { scenarioOfCases } from './cases.ts'
import { type Condition, type Operation, record, topic } from './operation.ts'
import { PRODUCER_OPERATIONS } from './producer-operations.ts'
import { type RemoteCluster, spawnCluster } from './remote-cluster.ts'
import { cpuUs } from './scenario.ts'
import { withFolder } from './spool-folder.ts'
import { SPOOL_OPERATIONS } from './spool-operations.ts'

const CONDITIONS: Condition[] = ['healthy', 'outage that ends', 'outage past the deadline']
const MAX_RATIO = 15
const ROUNDS = 3
const OUTAGE_MS = 20
const SHORT_DEADLINE_MS = 150
const LONG_DEADLINE_MS = 600_000

/** The CPU time of one run, with a new cluster and a new producer. */
async function cpuUsOf(operation: Operation, n: number, condition: Condition, cluster: RemoteCluster, dir: string) {
  const isFatal = condition === 'outage past the deadline'
  const deliveryTimeoutMs = isFatal ? SHORT_DEADLINE_MS : LONG_DEADLINE_MS
  const brokers = await cluster.start({ topics: { [topic]: 4 }, ...operation.cluster?.(n) })
  const producer = new Producer({ brokers, deliveryTimeoutMs, ...operation.producer })
  if (operation.producer?.transactionalId === undefined) {
    await producer.scope({ deliveryTimeoutMs: LONG_DEADLINE_MS }).send(record)
  } else await producer.initTransactions()

  const check = (error: { code: string; errors?: { code: string }[] }): void => {
    // A failed flush stands for its records' errors.
    const causes = error.errors?.length ? error.errors : [error]
    if (!isFatal && !causes.every(({ code }) => operation.failsWith?.includes(code))) throw error
    if (error instanceof TypeError || error.code === 'INVALID_CONFIG') throw error
  }
  const tasks: (() => Promise<unknown>)[] = []
  const work = await operation.prepare({
    n,
    brokers,
    cluster,
    producer,
    deliveryTimeoutMs,
    dir,
    pastDeadline: () => AbortSignal.timeout(deliveryTimeoutMs),
    settle: (calls) => Promise.all(calls.map((call) => call.catch(check))),
    afterwards: (task) => tasks.push(task),
  })
  if (condition !== 'healthy') await cluster.stop()
  globalThis.gc?.()

  const startUs = cpuUs()
  await Promise.all([work(), condition === 'outage that ends' && sleep(OUTAGE_MS).then(cluster.resume)])
  const spentUs = cpuUs() - startUs

  if (isFatal) await cluster.resume()
  for (const task of tasks) await task().catch(() => {})
  await producer.close({ timeoutMs: 0 }).catch(() => {})
  return spentUs
}

await scenarioOfCases({ ...PRODUCER_OPERATIONS, ...SPOOL_OPERATIONS }, async function* (operation, scale) {
  const cluster = spawnCluster()
  const n = Math.ceil(operation.n * scale)
  const rounds = Math.ceil(ROUNDS * scale)
  for (const condition of CONDITIONS) {
    // Noise only ever adds time, so the least of the rounds is the best estimate for either size.
    const leastUs = async (size: number, count: number): Promise<number> => {
      let least = Number.POSITIVE_INFINITY
      for (let round = 0; round < count; round++) {
        least = Math.min(least, await withFolder(0, (dir) => cpuUsOf(operation, size, condition, cluster, dir)))
      }
      return least
    }
    // The large size goes first. Cold code would make the small one dear, and so flatter the ratio.
    const largeUs = await leastUs(10 * n, Math.min(rounds, 2))
    const smallUs = await leastUs(n, rounds)
    const label = `${condition}, ${Math.round(smallUs / 1000)} ms for ${n}`
    yield { label, value: largeUs / smallUs, goal: { atMost: MAX_RATIO } }
  }
})
