// A pino transport, which pino runs on a thread of its own. It takes `topic`, and the producer's options as `kafka`.
import { writeSync } from 'node:fs'
import { Producer } from 'millrace'
import build from 'pino-abstract-transport'

export default function createTransport({ topic, kafka }) {
  // Logging must neither break nor block the application: past these limits, lines are dropped and counted.
  const producer = new Producer({
    failureMode: 'drop',
    maxBufferBytes: 32 * 1024 * 1024,
    // pino gives a transport ten seconds to end.
    closeTimeoutMs: 8000,
    compression: 'lz4',
    ...kafka,
  })

  return build((lines) => lines.on('data', (line) => producer.write({ topic, value: line })), {
    parse: 'lines',
    async close() {
      await producer.close()
      const { failed, dropped } = producer.stats().records
      // Straight to the descriptor, since a thread's console goes through a main thread that is exiting.
      if (failed + dropped > 0) writeSync(2, `${failed + dropped} log lines did not reach Kafka\n`)
    },
  })
}
