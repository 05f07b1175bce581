import { monitorEventLoopDelay } from 'node:perf_hooks'
import zlib from 'node:zlib'
import { Producer } from 'millrace'
import { type Figure, scenario } from './scenario.ts'

const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const

await scenario(async ({ scale, input, withSink }) => {
  /** A source that never waits, so that only `sendAll` can let the event loop turn. */
  function* recordsFor(durationMs: number) {
    for (const untilMs = performance.now() + durationMs; performance.now() < untilMs; ) {
      for (const { key, value } of input) yield { topic: 'events', key, value }
    }
  }

  const figures: Figure[] = []
  await withSink({}, async (brokers) => {
    let sent = 0
    for (const compression of CODECS) {
      const figure: Figure = { label: `p99 delay in ms, ${compression}`, value: null, goal: { under: 10 } }
      figures.push(figure)
      if (compression === 'zstd' && !('zstdCompress' in zlib)) continue
      const producer = new Producer({ brokers, compression })
      sent += (await producer.sendAll(recordsFor(300 * scale))).count
      const delay = monitorEventLoopDelay({ resolution: 1 })
      delay.enable()
      sent += (await producer.sendAll(recordsFor(2000 * scale))).count
      delay.disable()
      // A loop that never turned leaves no samples, and an empty histogram reads as no delay.
      if (delay.count === 0) throw new Error(`The event loop did not turn during sendAll with ${compression}`)
      figure.value = delay.percentile(99) / 1e6
      await producer.close()
    }
    return sent
  })
  return figures
})
