import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { bundle, PROJECT_DIR } from '../../bench/bundle.ts'
import { run } from '../../bench/install.ts'
import { FrameBuffer } from '../../bench/sink/frame-buffer.ts'
import type { Tally } from '../../bench/sink/responder.ts'
import { type SinkOptions, startSink } from '../../bench/sink/sink.ts'

/** What a sink counts after someone else's client has sent it 1,200 records, one of them larger than any read. */
async function tallyAfterSending(idempotent: boolean, options: SinkOptions = {}): Promise<Tally> {
  const sink = await startSink(process.execPath, await bundle('sink/server.ts'), options)
  // In a process of its own, because kafkajs raises a process warning on Node 24.
  const program = `
    import kafkajs from 'kafkajs'
    const producer = new kafkajs.Kafka({ brokers: ['${sink.address}'] }).producer({ idempotent: ${idempotent} })
    await producer.connect()
    const messages = Array.from({ length: 600 }, (_, index) => ({ value: 'record ' + index }))
    await producer.send({ topic: 'small', messages })
    await producer.send({ topic: 'wide.p100', messages: messages.with(0, { value: 'x'.repeat(900_000) }) })
    await producer.disconnect()`
  try {
    await run([process.execPath, '--input-type=module', '-e', program], { cwd: PROJECT_DIR })
    return await sink.tally()
  } finally {
    await sink.close()
  }
}

test('the sink counts every record of every batch', async () => {
  const { records, weakRecords } = await tallyAfterSending(true)
  assert.equal([records, weakRecords], [1200, 0])
})

test('a slow sink answers and counts all the same', async () => {
  assert.is((await tallyAfterSending(true, { delayMs: 2, bytesPerSecond: 1e8 })).records, 1200)
})

test('the sink notices records sent without idempotence', async () => {
  assert.is((await tallyAfterSending(false)).weakRecords, 1200)
})

test('frames come out whole however the reads cut them', () => {
  const sizes = fc.array(fc.integer({ min: 0, max: 70_000 }), { maxLength: 6 })
  const cuts = fc.array(fc.integer({ min: 1, max: 40_000 }), { minLength: 1 })
  const property = fc.property(sizes, cuts, (frameSizes, readSizes) => {
    const frames = frameSizes.map((size, index) => Buffer.alloc(size, `frame ${index}`))
    const prefix = ({ length }: Buffer) => Buffer.of(0, length >> 16, length >> 8, length)
    const wire = Buffer.concat(frames.flatMap((frame) => [prefix(frame), frame]))
    const buffer = new FrameBuffer()
    const seen: Buffer[] = []
    for (let at = 0, reads = 0; at < wire.length; reads++) {
      const count = wire.copy(buffer.room(), 0, at, at + readSizes[reads % readSizes.length])
      buffer.advance(count, (frame) => seen.push(Buffer.from(frame)))
      at += count
    }
    return seen.length === frames.length && seen.every((frame, index) => frame.equals(frames[index]))
  })
  fc.assert(property, { seed: 1, numRuns: 100 })
})

test.run()
