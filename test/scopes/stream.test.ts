import { once } from 'node:events'
import { finished } from 'node:stream/promises'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { KIB, MIB, numbered, order, setUp, setUpWarm } from './support.ts'

for (const obeys of [true, false]) {
  test(`a stream's record can be reused at once by a writer that ${obeys ? 'obeys' : 'ignores'} backpressure`, async () => {
    const { producer, cluster, runUntil } = setUp({ highWaterMarkBytes: 30 * KIB })
    const stream = producer.stream()
    const values = numbered(5000, 1000)
    const record = { topic: 'orders', value: Buffer.alloc(4) }
    const writeAll = async (): Promise<void> => {
      for (const value of values) {
        record.value.write(value)
        if (!stream.write(record) && obeys) await once(stream, 'drain')
      }
      assert.ok(stream.writableLength <= stream.writableHighWaterMark, 'the queue does not grow')
      await finished(stream.end())
    }

    await runUntil(writeAll())

    assert.equal(cluster.values('orders'), values)
  })
}

test('a corked stream keeps call order with other routes, and calls each callback', async () => {
  const { producer, cluster, runUntil } = setUp()
  const stream = producer.stream()
  const called: string[] = []

  stream.cork()
  stream.write(order('0'), () => called.push('write'))
  producer.write(order('1'))
  stream.write(order('2'), 'utf8', () => called.push('write with encoding'))
  stream.end(order('3'), () => called.push('end'))
  producer.write(order('4'))
  await runUntil(finished(stream))

  assert.equal(cluster.values('orders'), numbered(5))
  assert.equal(called, ['write', 'write with encoding', 'end'])
})

test('a stream asks its writer to wait at once, so large records never overrun the buffer', async () => {
  const { producer, cluster, runUntil } = await setUpWarm({ maxBufferBytes: MIB })
  const stream = producer.stream()
  const writeAll = async (): Promise<void> => {
    for (let count = 0; count < 40; count++)
      if (!stream.write(order('x'.repeat(100 * KIB)))) await once(stream, 'drain')
    await finished(stream.end())
  }

  await runUntil(writeAll())

  assert.is(cluster.records('orders').length, 40)
})

test('a stream whose writer ignores backpressure fails at maxBufferBytes', async () => {
  const { producer, failureOf } = await setUpWarm({ maxBufferBytes: MIB })
  const stream = producer.stream()

  for (let count = 0; count < 40; count++) stream.write(order('x'.repeat(100 * KIB)))

  assert.is((await failureOf(finished(stream.end()))).code, 'BUFFER_FULL')
})

test.run()
