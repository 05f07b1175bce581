import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Producer, type ProducerRecord, type Progress } from '../../lib/index.ts'
import { startCluster } from '../../lib/testing/index.ts'
import { doomed, KIB, malformed, numbered, order, setUp, sound, watch } from './support.ts'

/** Records of 1 KiB without end, with a count of those taken and a note of the source's release. */
function endless(make = (index: number) => order(String(index).padEnd(KIB), { context: index })) {
  const source = { pulled: 0, released: false, [Symbol.iterator]: generate }
  function* generate(): Generator<ProducerRecord> {
    try {
      for (;;) yield make(source.pulled++)
    } finally {
      source.released = true
    }
  }
  return source
}

async function* later<Item>(items: Iterable<Item>): AsyncGenerator<Item> {
  yield* items
}

const KINDS = { iterable: (records: Iterable<ProducerRecord>) => records, 'async iterable': later<ProducerRecord> }
for (const [kind, wrap] of Object.entries(KINDS)) {
  test(`sendAll stores an ${kind} in order and gives the count`, async () => {
    const { producer, cluster, runUntil } = setUp({ highWaterMarkBytes: 4 * KIB })
    const result = await runUntil(producer.sendAll(wrap(numbered(5000).map((value) => order(value)))))
    assert.equal(result, { count: 5000 })
    assert.equal(cluster.values('orders'), numbered(5000))
  })

  test(`sendAll pulls an ${kind} no further than the high-water mark, and releases it on abort`, async () => {
    const { producer, cluster, advance, failureOf } = setUp({ highWaterMarkBytes: 64 * KIB })
    cluster.moveLeader('orders', 0, -1)
    const source = endless()
    const aborter = new AbortController()
    const sent = producer.sendAll(wrap(source), { signal: aborter.signal })
    await advance(10_000)
    assert.ok(source.pulled > 60 && source.pulled <= 65, `${source.pulled} pulled`)

    aborter.abort()

    const { code, count } = await failureOf(sent)
    await advance(1)
    assert.equal([code, count, source.released], ['ABORTED', 0, true])
  })

  test(`on a failure sendAll stops pulling an ${kind}, and gives the point to resume from`, async () => {
    const { producer, failureOf, runUntil } = setUp({ highWaterMarkBytes: 4 * KIB })
    const source = endless((index) => (index === 3000 ? doomed() : sound(String(index))))

    const { code, count, context } = await failureOf(producer.sendAll(wrap(source)))

    assert.equal([code, count, context, source.released], ['BROKER_REFUSED', 3000, '2999', true])
    assert.ok(source.pulled < 4000)
    await runUntil(producer.close())
  })
}

test('sendAll of nothing resolves', async () => {
  const { producer, runUntil } = setUp()
  assert.equal(await runUntil(producer.sendAll([])), { count: 0 })
})

test('sendAll refuses what is not an iterable of records', async () => {
  const { producer, failureOf } = setUp()
  for (const records of [order(''), 'text', undefined, ['text'], [null]]) {
    const { code, count } = await failureOf(producer.sendAll(records as never))
    assert.equal([code, count], ['INVALID_RECORD', 0])
  }
})

test('progress never passes a record that a slow partition still holds', async () => {
  const { producer, cluster, advance, runUntil } = setUp()
  const held = cluster.onNext('Produce', 'hold', { broker: 2 })
  const progress: Progress[] = []
  const records = [0, 0, 1, 0, 0].map((partition, row) => ({
    topic: 'split',
    partition,
    value: '',
    context: `r${row}`,
  }))

  const sent = producer.sendAll(records, { onProgress: (each) => progress.push(each) })
  await advance(1000)
  held.release()
  await runUntil(sent)

  assert.equal(progress, [
    { count: 2, context: 'r1' },
    { count: 5, context: 'r4' },
  ])
})

test('the resume point is before the earliest failure, though a later record failed sooner', async () => {
  const { producer, cluster, failureOf } = setUp({ deliveryTimeoutMs: 2000 })
  cluster.moveLeader('audit', 0, -1)

  const error = await failureOf(producer.sendAll([sound('a'), { topic: 'audit', value: '' }, sound('b'), doomed()]))

  assert.equal([error.code, error.count, error.context], ['DELIVERY_TIMEOUT', 1, 'a'])
})

test('a malformed record ends sendAll after those before it are stored', async () => {
  const { producer, cluster, failureOf } = setUp()
  const { code, count } = await failureOf(producer.sendAll([order('a'), order('b'), malformed, order('c')]))
  assert.equal([code, count, cluster.values('orders')], ['INVALID_RECORD', 2, ['a', 'b']])
})

test("the source's own error comes back as itself, with the resume point", async () => {
  const { producer, runUntil } = setUp()
  const fault = new SyntaxError('bad line')
  async function* parse() {
    yield sound('a')
    throw fault
  }

  const error = await runUntil(producer.sendAll(parse()).catch((thrown) => thrown))

  assert.is(error, fault)
  assert.equal([error.count, error.context], [1, 'a'])
})

test('a failure rejects sendAll even while its source has nothing to give', async () => {
  const { producer, failureOf } = setUp()
  async function* tail() {
    yield doomed()
    await new Promise(() => {})
  }
  assert.is((await failureOf(producer.sendAll(tail()))).count, 0)
})

test('a throw from onProgress stops sendAll', async () => {
  const { producer, failureOf } = setUp({ highWaterMarkBytes: 4 * KIB })
  const error = await failureOf(producer.sendAll(endless(), { onProgress: () => assert.unreachable('disk full') }))
  assert.is(error.code, 'HANDLER_FAILED')
})

test('a throw from the last onProgress rejects sendAll too', async () => {
  const { producer, failureOf } = setUp()
  const error = await failureOf(producer.sendAll([order('')], { onProgress: () => assert.unreachable('disk full') }))
  assert.equal([error.code, error.count], ['HANDLER_FAILED', 1])
})

test('a rejection from an async onProgress stops sendAll', async () => {
  const { producer, failureOf } = setUp({ highWaterMarkBytes: 4 * KIB })
  const records = numbered(100).map((value) => order(value.padEnd(KIB)))
  const saved = Promise.reject(new Error('disk full'))
  saved.catch(() => {})

  assert.is((await failureOf(producer.sendAll(records, { onProgress: () => saved }))).code, 'HANDLER_FAILED')
})

test('an async onProgress has one call at a time, and sendAll waits for the last', async () => {
  const { producer, sleep, runUntil } = setUp({ highWaterMarkBytes: 4 * KIB })
  const steps: string[] = []
  const onProgress = async ({ count }: Progress) => {
    steps.push(`saving ${count}`)
    await sleep(1000)
    steps.push(`saved ${count}`)
  }

  const records = numbered(100).map((value) => order(value.padEnd(KIB)))
  await runUntil(producer.sendAll(records, { onProgress }))

  assert.equal(steps, ['saving 4', 'saved 4', 'saving 100', 'saved 100'])
})

test("sendAll rejects under 'drop' too, and its failure is its own", async () => {
  const { producer, failureOf, runUntil } = setUp()
  await failureOf(producer.scope({ failureMode: 'drop' }).sendAll([doomed()]))
  await failureOf(producer.sendAll([doomed()]))
  await runUntil(producer.flush())
  await runUntil(producer.close())
})

test('close ends a sendAll that waits for room, with all that it took counted', async () => {
  const { producer, cluster, advance, failureOf, runUntil } = setUp({ highWaterMarkBytes: 8 * KIB })
  const sent = producer.sendAll(endless())
  await advance(50)

  const closed = producer.close()

  const { code, count } = await failureOf(sent)
  await runUntil(closed)
  assert.equal([code, count], ['CLOSED', cluster.values('orders').length])
})

test('the event loop turns while sendAll pulls a source that never waits or fills the buffer', async () => {
  const cluster = await startCluster()
  const producer = new Producer({ brokers: cluster.brokers, highWaterMarkBytes: 128 * KIB * KIB })
  let turned = false
  setImmediate(() => {
    turned = true
  })
  function* untilTurned() {
    for (let count = 0; !turned && count < 1_000_000; count++) yield order('')
  }

  const { count } = await producer.sendAll(untilTurned()).finally(() => producer.close().finally(() => cluster.close()))

  assert.ok(count < 1_000_000)
})

test('a stream finishes only when its records are stored', async () => {
  const { producer, cluster, advance, runUntil } = setUp()
  const held = cluster.onNext('Produce', 'hold')
  const piped = watch(pipeline(Readable.from(numbered(5000).map((value) => order(value))), producer.stream()))
  await advance(5000)
  assert.is(piped.state, 'pending')

  held.release()

  await runUntil(() => piped.state === 'resolved')
  assert.equal(cluster.values('orders'), numbered(5000))
})

test('a stream holds back its source, and passes a timeout on to the pipeline', async () => {
  const { producer, cluster, failureOf } = setUp({ highWaterMarkBytes: 64 * KIB, deliveryTimeoutMs: 5000 })
  cluster.moveLeader('orders', 0, -1)
  const source = endless()

  const error = await failureOf(pipeline(Readable.from(source), producer.stream()))

  assert.is(error.code, 'DELIVERY_TIMEOUT')
  assert.ok(source.pulled < 120, `${source.pulled} pulled`)
})

test('a malformed record destroys a stream with its own error', async () => {
  const { producer, failureOf } = setUp()
  assert.is((await failureOf(pipeline(Readable.from([malformed]), producer.stream()))).code, 'INVALID_RECORD')
})

test('a record that fails after its stream was destroyed is told by close', async () => {
  const { producer, failureOf } = setUp()
  const stream = producer.stream()
  stream.write(doomed())
  stream.destroy()
  assert.is((await failureOf(producer.close())).failedCount, 1)
})

test('a record that fails after a malformed one destroyed its stream is told by close', async () => {
  const { producer, failureOf } = setUp()
  const { code } = await failureOf(pipeline(Readable.from([doomed(), malformed]), producer.stream()))
  assert.is(code, 'INVALID_RECORD')
  assert.is((await failureOf(producer.close())).failedCount, 1)
})

test('close ends a sendAll whose source is silent, and gives the point to resume from', async () => {
  const { producer, runUntil, advance } = setUp()
  async function* quietQueue(): AsyncGenerator<ProducerRecord> {
    yield order('only', { context: 7 })
    await new Promise(() => {})
  }
  const sent = watch(producer.sendAll(quietQueue()))
  await advance(1000)

  await runUntil(producer.close())
  await advance(0)

  assert.equal([sent.state, sent.error?.code, sent.error?.count, sent.error?.context], ['rejected', 'CLOSED', 1, 7])
})

test('close does not fail a sendAll that waits only for its onProgress', async () => {
  const { producer, runUntil, advance } = setUp()
  let finishSaving = (): void => {}
  const saving = new Promise<void>((resolve) => {
    finishSaving = resolve
  })
  const sent = producer.sendAll([order('only')], { onProgress: () => saving })
  await advance(1000)

  await runUntil(producer.close())
  finishSaving()

  assert.equal(await runUntil(sent), { count: 1 })
})

test.run()
