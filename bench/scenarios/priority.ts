import { setTimeout as sleep } from 'node:timers/promises'
import { Producer } from 'millrace'
import { percentile } from '../statistics.ts'
import { interleave, scenario } from './scenario.ts'

const URGENT_EVERY_MS = 5
const bulk = { topic: 'bulk', value: Buffer.alloc(1024, 'x') }
const urgent = { topic: 'urgent', value: Buffer.alloc(100, 'x') }

await scenario(async ({ scale, withSink }) => {
  let p99sMs: number[] = []
  // An instant broker cannot be saturated: nothing would queue on the connection.
  await withSink({ bytesPerSecond: 50e6 }, async (brokers) => {
    let sent = 0

    async function saturate(producer: Producer, untilMs: number): Promise<void> {
      for (; performance.now() < untilMs; sent++) if (!producer.write(bulk)) await producer.drained(bulk.topic)
    }

    async function timeUrgent(producer: Producer): Promise<number> {
      const startMs = performance.now()
      sent++
      await producer.send(urgent)
      return performance.now() - startMs
    }

    const p99With = (priority: 'normal' | 'high') => async () => {
      const producer = new Producer({ brokers, topics: { urgent: { priority } } })
      await timeUrgent(producer)
      const untilMs = performance.now() + 300 + 2000 * scale
      const saturating = saturate(producer, untilMs)
      await sleep(300)
      const latenciesMs: Promise<number>[] = []
      do {
        latenciesMs.push(timeUrgent(producer))
        await sleep(URGENT_EVERY_MS)
      } while (performance.now() < untilMs)
      await saturating
      await producer.close()
      return percentile(await Promise.all(latenciesMs), 99)
    }
    p99sMs = await interleave(3, [p99With('normal'), p99With('high')])
    return sent
  })
  const [normalMs, highMs] = p99sMs
  return [
    { label: 'p99 ms without priority', value: normalMs },
    { label: 'p99 ms with priority', value: highMs },
    { label: 'Ratio', value: highMs / normalMs, goal: { atMost: 0.2 } },
  ]
})
