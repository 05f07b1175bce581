import { Producer } from 'millrace'
import { median } from '../statistics.ts'
import { heldMiB, scenario } from './scenario.ts'

const LIVE_TOPICS = 8
const STEPS_PER_TENTH = 100
const value = Buffer.alloc(100, 'x')

await scenario(async ({ scale, withSink }) => {
  const recordsPerStep = Math.ceil(100_000 * scale)
  const tenths: { rate: number; heapMiB: number; heldMiB: number }[] = []
  await withSink({}, async (brokers) => {
    // The run lasts under a minute, so topics must age faster than they would in a service.
    const producer = new Producer({ brokers, metadataMaxAgeMs: 1000 })
    const topics = Array.from({ length: LIVE_TOPICS }, (_, index) => `first-${index}`)
    let steps = 0

    /** Replaces the oldest topic, writes to all, and gives the rate. */
    async function step(): Promise<number> {
      topics[steps % LIVE_TOPICS] = `soak-${steps++}`
      const startMs = performance.now()
      for (let i = 0; i < recordsPerStep; i++) {
        const topic = topics[i % LIVE_TOPICS]
        if (!producer.write({ topic, value })) await producer.drained(topic)
      }
      await producer.flush()
      return (1000 * recordsPerStep) / (performance.now() - startMs)
    }

    // A cold first tenth would make any last one look fast.
    for (let i = 0; i < STEPS_PER_TENTH / 2; i++) await step()
    while (tenths.length < 10) {
      const rates: number[] = []
      while (rates.length < STEPS_PER_TENTH) rates.push(await step())
      tenths.push({ rate: median(rates), heldMiB: heldMiB(), heapMiB: process.memoryUsage().heapUsed / 2 ** 20 })
    }
    await producer.close()
    return steps * recordsPerStep
  })
  const [first, last] = [tenths[0], tenths[9]]
  return [
    { label: 'Records', value: 10 * STEPS_PER_TENTH * recordsPerStep },
    { label: 'records/s in the first tenth', value: first.rate },
    { label: 'The last tenth, as a ratio', value: last.rate / first.rate, goal: { atLeast: 0.9 } },
    { label: 'Growth of the heap over 900 more topics, MiB', value: last.heapMiB - first.heapMiB, goal: { under: 1 } },
    { label: 'Growth with buffers, MiB', value: last.heldMiB - first.heldMiB },
  ]
})
