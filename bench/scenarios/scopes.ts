import { Producer, type Scope } from 'millrace'
import { interleave, scenario } from './scenario.ts'

const SCOPES = 1000
const RECORDS_PER_CHECKPOINT = 100
const topic = 'scopes'
const value = Buffer.alloc(100, 'x')

/** A task for each entry writes some records and flushes, as one that checkpoints does. */
async function checkpointing(scopes: Scope[], laps: number): Promise<void> {
  async function task(scope: Scope): Promise<void> {
    for (let lap = 0; lap < laps; lap++) {
      for (let i = 0; i < RECORDS_PER_CHECKPOINT; i++) if (!scope.write({ topic, value })) await scope.drained(topic)
      await scope.flush()
    }
  }
  await Promise.all(scopes.map(task))
}

/** The worst case: no two neighbours in a batch share a scope. */
async function alternating(scopes: Scope[], laps: number): Promise<void> {
  for (let lap = 0; lap < laps * RECORDS_PER_CHECKPOINT; lap++) {
    for (let i = 0; i < SCOPES; i++) if (!scopes[i].write({ topic, value })) await scopes[i].drained(topic)
  }
  await Promise.all(scopes.map((scope) => scope.flush()))
}

await scenario(async ({ scale, withSink }) => {
  const laps = Math.ceil(10 * scale)
  const recordsPerRun = laps * RECORDS_PER_CHECKPOINT * SCOPES
  let rates: number[] = []
  await withSink({}, async (brokers) => {
    const producer = new Producer({ brokers })
    const one: Scope[] = Array(SCOPES).fill(producer.scope())
    const many = one.map(() => producer.scope())
    let sent = 0
    const rateOf = (work: typeof alternating, scopes: Scope[]) => async () => {
      const startMs = performance.now()
      await work(scopes, laps)
      sent += recordsPerRun
      return (1000 * recordsPerRun) / (performance.now() - startMs)
    }
    rates = await interleave(
      7,
      [checkpointing, alternating].flatMap((work) => [rateOf(work, one), rateOf(work, many)]),
    )
    await producer.close()
    return sent
  })
  return ['1,000 tasks that flush every 100 records', 'A different scope for each record'].flatMap((work, index) => {
    const [one, many] = rates.slice(2 * index)
    return [
      { label: `${work}: records/s with one scope`, value: one },
      { label: `${work}: ratio with 1,000`, value: many / one, goal: { atLeast: 0.8 } },
    ]
  })
})
