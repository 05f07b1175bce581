import { Producer } from 'millrace'
import { cpuUs, heldMiB, interleave, scenario } from './scenario.ts'

const PARTITIONS = 10_000
const RECORDS_EACH = 10
const wide = `wide.p${PARTITIONS}`
const value = Buffer.alloc(300, 'x')

await scenario(async ({ scale, withSink }) => {
  const sends = Math.ceil(5000 * scale)
  let pendingMiB = 0
  let costsUs: number[] = []
  await withSink({}, async (brokers) => {
    const alone = new Producer({ brokers })
    const crowded = new Producer({ brokers, topics: { [wide]: { lingerMs: 10_000 } } })
    await crowded.send({ topic: 'narrow', value })

    const beforeMiB = heldMiB()
    await crowded.partitionsFor(wide)
    let sent = 1
    for (let lap = 0; lap < RECORDS_EACH; lap++) {
      for (let partition = 0; partition < PARTITIONS; partition++, sent++)
        crowded.write({ topic: wide, partition, value })
    }
    pendingMiB = heldMiB() - beforeMiB
    await crowded.flush()

    const cpuPerSend = (producer: Producer) => async () => {
      const beforeUs = cpuUs()
      for (let i = 0; i < sends; i++, sent++) await producer.send({ topic: 'narrow', value })
      return (cpuUs() - beforeUs) / sends
    }
    costsUs = await interleave(7, [cpuPerSend(alone), cpuPerSend(crowded)])
    await Promise.all([alone.close(), crowded.close()])
    return sent
  })
  const [aloneUs, crowdedUs] = costsUs
  return [
    { label: 'MiB held with 3 KB pending on each of 10,000 partitions', value: pendingMiB, goal: { under: 48 } },
    { label: 'CPU µs for an awaited send', value: aloneUs },
    // The aim is no difference. Two runs of the same work can be a fifth apart.
    { label: 'The same beside 10,000 idle partitions, as a ratio', value: crowdedUs / aloneUs, goal: { atMost: 1.2 } },
  ]
})
