import { readFileSync } from 'node:fs'
import { Producer } from 'millrace'
import { corpusOf } from '../corpus.ts'
import { interleave, scenario } from './scenario.ts'

const VALUE_BYTES = 1024
const topic = 'threads'

function mainThreadCpuMs(): number {
  const usage = process.threadCpuUsage?.()
  if (usage) return (usage.user + usage.system) / 1000
  // Before Node 22.19, only Linux tells.
  return Number.parseInt(readFileSync('/proc/thread-self/schedstat', 'utf8'), 10) / 1e6
}

await scenario(async ({ scale, input, withSink }) => {
  const corpus = corpusOf(input, VALUE_BYTES)
  const records = Math.ceil(300_000 * scale)
  let costs: number[] = []
  await withSink({}, async (brokers) => {
    const producers = [0, 1].map(
      (compressionThreads) => new Producer({ brokers, compression: 'lz4', compressionThreads }),
    )
    let sent = 0
    const cpuMsPerMb = (producer: Producer) => async () => {
      const beforeMs = mainThreadCpuMs()
      for (let i = 0; i < records; i++, sent++) {
        if (!producer.write({ topic, value: corpus[i % corpus.length].value })) await producer.drained(topic)
      }
      await producer.flush()
      return (mainThreadCpuMs() - beforeMs) / ((records * VALUE_BYTES) / 1e6)
    }
    costs = await interleave(5, producers.map(cpuMsPerMb))
    await Promise.all(producers.map((producer) => producer.close()))
    return sent
  })
  const [inline, threaded] = costs
  return [
    { label: 'Main-thread CPU ms/MB of 1 KiB values with lz4', value: inline },
    { label: 'The same with one compression thread', value: threaded },
    { label: 'Times less', value: inline / threaded, goal: { atLeast: 3 } },
  ]
})
