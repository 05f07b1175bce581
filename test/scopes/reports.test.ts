import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { BatchReport } from '../../lib/index.ts'
import { doomed, KIB, MIB, numbered, order, setUp, setUpWarm, sound, watch } from './support.ts'

function collector(): { reports: BatchReport[]; onBatches(reports: BatchReport[]): void } {
  const reports: BatchReport[] = []
  return { reports, onBatches: (more) => void reports.push(...more) }
}

test('a report gives the place, size, attempts, latency and contexts of a batch', async () => {
  const { reports, onBatches } = collector()
  const { producer, cluster, clock, runUntil } = setUp({ onBatches })
  cluster.setStartOffset('orders', 0, 40n)
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  const row = { id: 'secret-context' }

  for (const context of [undefined, row, 0, undefined]) producer.write(order('paid', { context }))
  await runUntil(producer.flush())
  const latencyMs = clock.nowMs()
  await runUntil(producer.close())

  const [{ bytes }] = cluster.batches('orders')
  assert.equal(
    reports.map((report) => ({ ...report })),
    [
      {
        topic: 'orders',
        partition: 0,
        count: 4,
        bytes: bytes.length,
        baseOffset: 40n,
        attempts: 2,
        latencyMs,
        error: undefined,
        contexts: [undefined, row, 0, undefined],
      },
    ],
  )
  assert.is(reports[0].contexts[1], row)
  assert.equal(reports[0].records(), [])
  assert.not(Buffer.from(bytes).includes(row.id))
})

test('each scope hears of its own records in a shared batch, at their own offsets', async () => {
  const [root, first, second] = [collector(), collector(), collector()]
  const { producer, cluster, runUntil } = setUp({ onBatches: root.onBatches })
  const scopes = [first, second].map(({ onBatches }) => producer.scope({ onBatches }))

  for (const [index, owner] of [0, 0, 1, 0, 1, 1].entries()) scopes[owner].write(order('', { context: index }))
  producer.scope().write(order('unreported'))
  await runUntil(producer.close())

  const places = ({ reports }: typeof root) => reports.map(({ baseOffset, contexts }) => `${baseOffset}: ${contexts}`)
  assert.is(cluster.batches('orders').length, 1)
  assert.equal([root, first, second].map(places), [[], ['0: 0,1', '3: 3'], ['2: 2', '4: 4,5']])
})

test("sendAll and stream report to their scope's handler, with the user's contexts", async () => {
  const { reports, onBatches } = collector()
  const { producer, runUntil } = setUp({ onBatches })

  producer.stream().end(sound('streamed'))
  await runUntil(producer.sendAll([sound('a'), sound('b')]))
  await runUntil(producer.close())

  assert.equal(
    reports.flatMap(({ contexts }) => contexts),
    ['streamed', 'a', 'b'],
  )
})

test("a partition's reports come in order through retries and failures", async () => {
  const { reports, onBatches } = collector()
  const { producer, cluster, runUntil } = setUp({ onBatches, batchBytes: 150 })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { times: 2 })

  for (const value of numbered(100)) producer.write(value.endsWith('7') ? doomed(value) : sound(value))
  await runUntil(producer.close())

  assert.equal(
    reports.flatMap(({ contexts, error }) => contexts.map((value) => [value, error === undefined])),
    numbered(100).map((value) => [value, !value.endsWith('7')]),
  )
})

for (const compression of ['none', 'gzip', 'lz4'] as const) {
  test(`records() gives back a failed batch with ${compression} compression, later and fit to send again`, async () => {
    const { reports, onBatches } = collector()
    const { producer, cluster, advance, runUntil } = setUp({ onBatches, compression })
    cluster.onNext('Produce', { error: 'POLICY_VIOLATION' })
    const value = 'paid '.repeat(200)
    producer.scope({ failureMode: 'drop' }).write(order('of another scope'))
    producer.write(order(value, { key: 'k', headers: { a: ['1', null] }, timestamp: 1_767_225_000_000, context: 7 }))
    await advance(1000)
    // These take over the failed batch's buffer.
    await runUntil(producer.send({ topic: 'audit', value: 'x'.repeat(1000) }))

    const records = reports[0].records()
    await runUntil(producer.sendAll(records))

    const { offset, ...stored } = cluster.records('orders')[0]
    const headers = [
      ['a', Buffer.from('1')],
      ['a', null],
    ]
    assert.equal(stored, {
      partition: 0,
      key: Buffer.from('k'),
      value: Buffer.from(value),
      headers,
      timestamp: 1_767_225_000_000,
    })
    assert.equal(records, [{ ...stored, topic: 'orders', context: 7 }])
  })
}

test('records that fail before the topic is known come back with the partition they asked for, or none', async () => {
  const { reports, onBatches } = collector()
  const { producer, runUntil } = setUp({ onBatches })

  producer.write({ topic: 'missing', value: 'anywhere' })
  producer.write({ topic: 'missing', value: 'pinned', partition: 3 })
  await runUntil(producer.close())

  assert.equal([reports[0].partition, reports[0].error?.code], [-1, 'UNKNOWN_TOPIC'])
  assert.equal(
    reports.flatMap((report) => report.records()).map(({ value, partition }) => [`${value}`, partition]),
    [
      ['anywhere', undefined],
      ['pinned', 3],
    ],
  )
})

test('one call runs at a time, and the reports that gather meanwhile come in the next', async () => {
  const calls: number[] = []
  const { producer, sleep, runUntil } = setUp({
    onBatches: (reports) => {
      calls.push(reports.length)
      return sleep(1000)
    },
  })

  for (const value of numbered(5)) await runUntil(producer.send(order(value)))
  assert.equal(calls, [1])
  await runUntil(producer.close())

  assert.equal(calls, [1, 4])
})

test('sends and flushes settle before the handler runs, and only close waits for it', async () => {
  const steps: string[] = []
  const { producer, sleep, runUntil } = setUp({
    onBatches: async () => {
      steps.push('handler')
      await sleep(1000)
      steps.push('handled')
    },
  })

  producer.send(order('')).then(() => steps.push('send'))
  producer.flush().then(() => steps.push('flush'))
  await runUntil(producer.close().then(() => steps.push('close')))

  assert.equal(steps, ['send', 'flush', 'handler', 'handled', 'close'])
})

test('a slow database gets few large updates and slows the relay, whose memory stays bounded', async () => {
  const marked: unknown[] = []
  let updates = 0
  const { producer, sleep, runUntil } = setUp({
    highWaterMarkBytes: 256 * KIB,
    batchBytes: 16 * KIB,
    onBatches: async (reports) => {
      await sleep(500)
      updates++
      marked.push(...reports.flatMap(({ contexts }) => contexts))
    },
  })
  const value = 'x'.repeat(2 * KIB)
  let [mostAhead, mostBytes] = [0, 0]

  const relay = async () => {
    for (const [index, context] of numbered(3000).entries()) {
      if (!producer.write(order(value, { context }))) await producer.drained('orders')
      mostAhead = Math.max(mostAhead, index - marked.length)
      mostBytes = Math.max(mostBytes, producer.stats().bufferedBytes)
    }
    await producer.close()
  }
  await runUntil(relay())

  assert.equal(marked, numbered(3000))
  assert.ok(updates < 60, `${updates} updates`)
  // One high-water mark of rows is with the handler, and one waits for it.
  assert.ok(mostAhead <= 260, `${mostAhead} rows ahead`)
  assert.ok(mostBytes < MIB, `${mostBytes} bytes`)
})

test('failed records count against the buffer until their handler is done', async () => {
  const { producer, sleep, advance } = setUp({ onBatches: () => sleep(5000) })
  producer.write(doomed('x'.repeat(100 * KIB)))

  await advance(1000)
  assert.ok(producer.stats().bufferedBytes > 100 * KIB)
  await advance(5000)

  assert.is(producer.stats().bufferedBytes, 0)
})

test('during close a handler may write, send and flush, though nobody else may', async () => {
  const { producer, cluster, sleep, failureOf, runUntil } = setUp()
  const deadLetters = producer.scope()
  const scope = producer.scope({
    onBatches: async ([report]) => {
      await sleep(100)
      deadLetters.write({ topic: 'audit', value: report.records()[0].value })
      await deadLetters.flush()
      await producer.send({ topic: 'audit', value: 'noted' })
    },
  })
  scope.write(doomed('lost'))

  const closed = producer.close()
  await runUntil(sleep(50))
  assert.is((await failureOf(producer.send(order('outsider')))).code, 'CLOSED')
  await runUntil(closed)

  assert.equal(cluster.values('audit'), ['lost', 'noted'])
})

test('a handler may flush its own scope', async () => {
  const { producer, cluster, runUntil } = setUp({
    onBatches: async ([{ topic }]) => {
      if (topic !== 'orders') return
      producer.write({ topic: 'audit', value: 'noted' })
      await producer.flush()
    },
  })
  producer.write(order('paid'))
  await runUntil(producer.close())
  assert.equal(cluster.values('audit'), ['noted'])
})

for (const [limit, bytes] of [['highWaterMarkBytes', 16 * KIB] as const, ['maxBufferBytes', MIB] as const]) {
  test(`a handler that sends failed records again with sendAll does not wait on its own reports for ${limit}`, async () => {
    const { producer, cluster, sleep, runUntil } = await setUpWarm({
      [limit]: bytes,
      onBatches: async (reports) => {
        await sleep(100)
        await producer.sendAll(reports.flatMap((report) => report.records()))
      },
    })
    const grant = cluster.deny('topic', 'orders')
    for (const value of numbered(600)) producer.write(order(value.padEnd(KIB)))
    await runUntil(producer.flush().catch(grant))

    await runUntil(() => cluster.values('orders').length === 600, 60_000)

    await runUntil(producer.close())
    assert.is(producer.stats().bufferedBytes, 0)
  })
}

test('a handler that heard of a failure before close may write during it, though nobody else may', async () => {
  const { producer, cluster, sleep, advance, failureOf, runUntil } = setUp()
  const onBatches = () => sleep(1000).then(() => producer.send({ topic: 'audit', value: 'noted' }))
  producer.scope({ onBatches }).write(doomed())
  await advance(500)

  const closed = producer.close()

  assert.is((await failureOf(producer.send(order('outsider')))).code, 'CLOSED')
  await runUntil(closed)
  assert.equal(cluster.values('audit'), ['noted'])
})

test('close ends a sendAll at once, though a slow handler is running', async () => {
  const { producer, sleep, advance, failureOf, runUntil } = setUp({
    highWaterMarkBytes: 8 * KIB,
    onBatches: () => sleep(5000),
  })
  const sent = producer.sendAll(numbered(1000).map((value) => order(value.padEnd(KIB))))
  await advance(1000)
  const { accepted } = producer.stats().records

  const closed = producer.close()

  const { code, count } = await failureOf(sent)
  assert.equal([code, count], ['CLOSED', accepted])
  await runUntil(closed)
})

test("a handler's throw rejects the scope's next flush, once, and later reports still come", async () => {
  const cause = new Error('database down')
  let calls = 0
  const { producer, advance, failureOf, runUntil } = setUp()
  const scope = producer.scope({ onBatches: () => (++calls === 1 ? Promise.reject(cause) : undefined) })
  scope.write(order('a'))
  await advance(100)

  await runUntil(producer.flush())
  const error = await failureOf(scope.flush())

  assert.equal([error.code, error.cause], ['HANDLER_FAILED', cause])
  scope.write(order('b'))
  await runUntil(scope.flush())
  await runUntil(producer.close())
  assert.is(calls, 2)
})

test("a handler's throw that no flush has told rejects close", async () => {
  const { producer, failureOf } = setUp({ onBatches: () => assert.unreachable('database down') })
  producer.write(order('a'))
  assert.is((await failureOf(producer.close())).code, 'HANDLER_FAILED')
})

test('close rejects if the only handler to be told of a failed record threw', async () => {
  const { producer, advance } = setUp({ onBatches: () => assert.unreachable('database down') })
  producer.write(doomed())
  const closed = watch(producer.close())
  await advance(1000)
  assert.is(closed.state, 'rejected')
})

test('a report survives JSON.stringify, with its offset as a decimal string', async () => {
  const lines: string[] = []
  const { producer, cluster, runUntil } = setUp({ onBatches: ([report]) => void lines.push(JSON.stringify(report)) })
  cluster.setStartOffset('orders', 0, 2n ** 60n)

  producer.write(order('paid', { context: 'row 1' }))
  await runUntil(producer.close())

  const { topic, count, baseOffset, contexts } = JSON.parse(lines[0])
  assert.equal([topic, count, baseOffset, contexts], ['orders', 1, '1152921504606846976', ['row 1']])
})

test.run()
