import { Producer } from 'millrace'
import { median } from '../statistics.ts'
import { heldMiB, interleave, scenario } from './scenario.ts'

/** Each step leaves its topics behind. In all they far outnumber those a producer remembers, so a leak would show. */
const TOPICS_PER_STEP = 10
const STEPS = 1000
const STEPS_PER_WEIGHING = 20
const value = Buffer.alloc(100, 'x')

await scenario(async ({ scale, withSink }) => {
  const recordsPerStep = Math.ceil(100_000 * scale)
  const rates: number[] = []
  const weightsMiB: number[] = []
  let againstNew = 0
  await withSink({}, async (brokers) => {
    const [soaked, unused] = [new Producer({ brokers }), new Producer({ brokers })]
    let steps = 0

    /** Writes to new topics, and gives the rate. */
    async function step(producer: Producer): Promise<number> {
      const topics = Array.from({ length: TOPICS_PER_STEP }, (_, index) => `soak-${steps}-${index}`)
      steps++
      const startMs = performance.now()
      for (let i = 0; i < recordsPerStep; i++) {
        const topic = topics[i % TOPICS_PER_STEP]
        if (!producer.write({ topic, value })) await producer.drained(topic)
      }
      await producer.flush()
      return (1000 * recordsPerStep) / (performance.now() - startMs)
    }

    // A cold first tenth would make any last one look fast.
    while (steps < STEPS / 20) await step(soaked)
    while (rates.length < STEPS) {
      rates.push(await step(soaked))
      if (rates.length % STEPS_PER_WEIGHING === 0) weightsMiB.push(heldMiB())
    }
    // A shared machine's speed drifts by more than the margin, so the verdict comes from turns with a new producer.
    const [oldRate, newRate] = await interleave(STEPS / 10, [() => step(soaked), () => step(unused)])
    againstNew = oldRate / newRate
    await Promise.all([soaked.close(), unused.close()])
    return steps * recordsPerStep
  })
  const [firstRate, lastRate] = [rates.slice(0, STEPS / 10), rates.slice(-STEPS / 10)].map(median)
  // Idle topics are forgotten in sweeps, so memory rises and falls, and only its peaks can be compared.
  const half = weightsMiB.length / 2
  const [earlyMiB, lateMiB] = [weightsMiB.slice(0, half), weightsMiB.slice(half)].map((it) => Math.max(...it))
  return [
    { label: 'Records', value: STEPS * recordsPerStep },
    { label: 'records/s in the first tenth', value: firstRate },
    { label: 'The last tenth, as a ratio', value: lastRate / firstRate },
    { label: "A further tenth, in turns with a new producer's first", value: againstNew, goal: { atLeast: 0.9 } },
    { label: 'Most MiB of heap and buffers in the first half', value: earlyMiB },
    { label: 'The second half, as a ratio', value: lateMiB / earlyMiB, goal: { atMost: 1.1 } },
  ]
})
