import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { BatchReport } from '../../lib/api/records.ts'
import { sizeAlone } from '../../lib/core/accumulator/batch.ts'
import { RecordStager } from '../../lib/core/accumulator/record-stager.ts'
import { BorrowedValue } from '../../protocol/borrowed-value.ts'
import { writeRecord } from '../../protocol/record.ts'
import { BATCH_HEADER_BYTES, stampBatch } from '../../protocol/record-batch.ts'
import { noise } from '../codecs/samples.ts'
import { assertFields, fateOf, warmOrders } from '../delivery/helpers.ts'

const LARGE_BYTES = 200_000
const NO_COPY = { options: { copyValues: false } }
const large = (letter: string): Buffer => Buffer.alloc(LARGE_BYTES, letter)

test('the pieces of a batch with a borrowed value are the bytes of one with a copy, checksum and all', () => {
  const stager = new RecordStager(Infinity)
  const headers = fc.array(fc.tuple(fc.string(), fc.option(fc.string({ maxLength: 90 }))), { maxLength: 3 })
  const lengths = fc.integer({ min: 1, max: 300_000 })
  fc.assert(
    fc.property(fc.option(fc.string({ maxLength: 90 })), lengths, headers, (key, length, pairs) => {
      stager.stage(key, noise(length), pairs)
      const wireBytes = sizeAlone(stager.fields)
      const shape = { wireBytes, count: 1, codec: 'none', baseTimestampMs: 5, maxTimestampMs: 5 } as const
      const [copied, own] = [Buffer.alloc(wireBytes), Buffer.alloc(wireBytes - length)]
      writeRecord(copied, BATCH_HEADER_BYTES, wireBytes, stager.fields, 0, 0)
      stampBatch(copied, shape, { id: 7n, epoch: 1 }, 3, false)

      const borrowed = new BorrowedValue(own, stager.fields)
      stampBatch(own, { ...shape, borrowed }, { id: 7n, epoch: 1 }, 3, false)

      assert.ok(Buffer.concat(borrowed.pieces(own)).equals(copied))
    }),
    { seed: 1, numRuns: 100 },
  )
})

test('a large value is read from its own buffer, in order among small ones, and counts against the budget', async () => {
  const { send, runUntil, cluster, producer } = await warmOrders(NO_COPY)
  const [small, value] = [Buffer.from('a'), large('b')]

  const sent = Promise.all([send(small), send(value, { key: 'k', headers: { h: 'v' } }), send('c')])
  assert.ok(producer.stats().bufferedBytes > LARGE_BYTES)
  small.fill('X')
  value.fill('X')
  await runUntil(sent)

  assert.equal(cluster.values('orders'), ['first', 'a', 'X'.repeat(LARGE_BYTES), 'c'])
  assert.is(producer.stats().bufferedBytes, 0)
})

for (const [what, options] of Object.entries({
  'by default': {},
  'for a topic that says so': { copyValues: false, topics: { orders: { copyValues: true } } },
  'when it is compressed': { copyValues: false, compression: 'lz4' },
} as const)) {
  test(`a large value is copied ${what}`, async () => {
    const { send, runUntil, cluster } = await warmOrders({ options })
    const value = large('b')

    const sent = send(value)
    value.fill('X')
    await runUntil(sent)

    assert.is(cluster.values('orders')[1], 'b'.repeat(LARGE_BYTES))
  })
}

test('a value that is transferred before it is sent fails alone, and says why', async () => {
  const { send, runUntil, failure, cluster } = await warmOrders(NO_COPY)
  const value = large('b')

  const [lost, next] = [send(value), send('next')]
  structuredClone(value.buffer, { transfer: [value.buffer as ArrayBuffer] })

  const error = await failure(lost)
  assertFields(error, { code: 'INVALID_RECORD', outcome: 'not-written' })
  assert.match(error.message, 'copyValues')
  await runUntil(next)
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

for (const how of ['changed', 'transferred']) {
  test(`a value that is ${how} between two attempts is not stored, and holds nothing up`, async () => {
    const { send, runUntil, cluster } = await warmOrders(NO_COPY)
    const value = large('b')
    const refusal = cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
    const first = fateOf(send(value))
    await runUntil(refusal.struck)
    const fates = Promise.all([first, fateOf(send('next'))])

    if (how === 'changed') value.fill('X')
    else structuredClone(value.buffer, { transfer: [value.buffer as ArrayBuffer] })

    assert.equal(await runUntil(fates), ['INVALID_RECORD not-written', 'stored'])
    assert.equal(cluster.values('orders'), ['first', 'next'])
  })
}

test('a report gives a failed record back whole, though its buffer has been reused since', async () => {
  const reports: BatchReport[] = []
  const options = { copyValues: false, onBatches: (some: readonly BatchReport[]) => void reports.push(...some) }
  const { send, failure, advance } = await warmOrders({ options, topicDefaults: { maxMessageBytes: 1000 } })
  const value = large('b')

  await failure(send(value))
  value.fill('X')
  await advance(1)

  assert.is(String(reports.at(-1)?.records()[0].value), 'b'.repeat(LARGE_BYTES))
})

test('a value that timed out, and that later batches depend on, is sent on from a copy', async () => {
  const { producer, send, runUntil, failure, cluster } = await warmOrders({
    options: { copyValues: false, requestTimeoutMs: 500 },
  })
  const value = large('b')
  cluster.onNext('Produce', { drop: 'silence' })

  const hasty = producer.scope({ deliveryTimeoutMs: 100 }).send({ topic: 'orders', value })
  const patient = send('next')
  assert.is((await failure(hasty)).outcome, 'unknown')
  value.fill('X')
  await runUntil(patient)

  assert.equal(cluster.values('orders'), ['first', 'b'.repeat(LARGE_BYTES), 'next'])
})

test('a socket that still reads a value is closed when its record fails, so that later records get through', async () => {
  const { producer, deliver, failure, network, cluster } = await warmOrders({
    ...NO_COPY,
    network: { windowBytes: 1000 },
  })
  const value = large('b')
  const [link] = network.openLinks
  const heal = network.blackHole()

  await failure(producer.scope({ deliveryTimeoutMs: 100 }).send({ topic: 'orders', value }))
  structuredClone(value.buffer, { transfer: [value.buffer as ArrayBuffer] })
  assert.not.ok(network.openLinks.has(link))
  heal()

  await deliver(['next'])
  assert.equal(cluster.values('orders'), ['first', 'next'])
})

test('the buffer of an aborted send may be reused, though the record goes on', async () => {
  const { producer, runUntil, failure, cluster } = await warmOrders(NO_COPY)
  const [value, controller] = [large('b'), new AbortController()]
  const refusal = cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  const sent = producer.send({ topic: 'orders', value }, { signal: controller.signal })
  await runUntil(refusal.struck)

  controller.abort()
  await failure(sent)
  value.fill('X')
  await runUntil(producer.flush())

  assert.is(cluster.values('orders')[1], 'b'.repeat(LARGE_BYTES))
})

test.run()
