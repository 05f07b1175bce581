import { existsSync, readdirSync } from 'node:fs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type BatchReport, json, ProducerError, type ProducerRecord } from '../../lib/index.ts'
import { inspectSpool, Spool } from '../../lib/spool/index.ts'
import { appendAll, collect, memoryLogger, numbers, recordsOf, refusal, until, withRig } from './rig.ts'

const ONE_TOPIC = { topics: { events: 1 } }

test('every field of a record reaches Kafka as a direct send would put it there', () =>
  withRig({ topics: { spooled: 4, direct: 4 } }, async (rig) => {
    const samples: Omit<ProducerRecord, 'topic'>[] = [
      { key: 'clé 🔑', value: 'é'.repeat(9000), timestamp: new Date(1_700_000_000_123) },
      { key: '', value: '', timestamp: 0 },
      { key: new Uint8Array([0, 255]), value: null, headers: { a: ['1', null, ''], b: undefined }, timestamp: 5 },
      { value: 'lone \ud800', partition: 3, headers: new Map([['ü', Buffer.from([1])]]), timestamp: 6 },
    ]
    await rig.fill(samples.map((sample) => ({ ...sample, topic: 'spooled' })))
    await (await rig.open()).flush()
    await rig.producer().sendAll(samples.map((sample) => ({ ...sample, topic: 'direct' })))

    assert.is(rig.cluster.records('direct').length, 4)
    assert.equal(rig.cluster.records('spooled'), rig.cluster.records('direct'))
  }))

test('serializers run once, at the append, and the timestamp is that of the append', () =>
  withRig(ONE_TOPIC, async (rig) => {
    await rig.cluster.stopBroker(1)
    const spool = await rig.open({}, { serializers: { value: json } })
    const value = { total: 1 }
    const beforeMs = Date.now()
    const appended = spool.append({ topic: 'events', value: value as never })
    const afterMs = Date.now()
    value.total = 2
    await appended
    await rig.cluster.startBroker(1)
    await spool.flush()

    assert.equal(rig.cluster.values('events'), ['{"total":1}'])
    const [{ timestamp }] = rig.cluster.records('events')
    assert.ok(timestamp >= beforeMs && timestamp <= afterMs)
  }))

test('a later append has a later timestamp', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const spool = await rig.open()
    await spool.append({ topic: 'events', value: 'a' })
    const betweenMs = Date.now()
    await until('the clock to move', () => Date.now() > betweenMs)
    await spool.append({ topic: 'events', value: 'b' })
    await spool.flush()
    assert.ok(rig.cluster.records('events')[1].timestamp > betweenMs)
  }))

test('concurrent appends share one sync', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const spool = await rig.openOffline()
    await appendAll(spool, recordsOf('events', numbers(1000)))
    const { appended, syncs, pending, unsyncedBytes } = spool.stats()
    assert.equal([appended, syncs, pending, unsyncedBytes], [1000, 1, 1000, 0])
  }))

test('a bulk writer that obeys passes many times maxBytes through, in order', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const spool = await rig.open({ maxBytes: 200_000 })
    const values = numbers(40_000)
    let pauses = 0
    for (const value of values) {
      if (spool.write({ topic: 'events', value })) continue
      pauses++
      await spool.drained()
    }
    await spool.flush()

    assert.ok(pauses > 5)
    assert.equal(rig.cluster.values('events'), values)
  }))

test('an outage longer than deliveryTimeoutMs loses nothing and reorders nothing', () =>
  withRig({ topics: { events: 3 } }, async (rig) => {
    const producer = rig.producer({ deliveryTimeoutMs: 50 })
    const spool = await rig.open({ producer })
    const records = numbers(600).map((value, index) => ({ topic: 'events', key: `k${index % 7}`, value }))
    await appendAll(spool, records.slice(0, 200))
    await rig.cluster.stopBroker(1)
    await appendAll(spool, records.slice(200, 400))
    await refusal(producer.send({ topic: 'events', value: 'direct' }), 'DELIVERY_TIMEOUT')
    await until('the fault to show', () => spool.stats().topics.events.fault?.code === 'CONNECTION_FAILED')
    await appendAll(spool, records.slice(400))
    await rig.cluster.startBroker(1)
    await spool.flush()

    const stored = rig.cluster.records('events').filter(({ key }) => key !== null)
    for (let key = 0; key < 7; key++) {
      assert.equal(
        stored.filter((record) => String(record.key) === `k${key}`).map(({ value }) => String(value)),
        records.filter((record) => record.key === `k${key}`).map(({ value }) => value),
      )
    }
    assert.is(spool.stats().topics.events.fault, null)
    assert.is(producer.stats().records.failed, 1, 'only the direct send ran out of time')
  }))

test('a backlog of several windows and opens is delivered once, in order', () =>
  withRig(ONE_TOPIC, async (rig) => {
    await rig.fill(recordsOf('events', numbers(40_000)), { segmentBytes: 300_000 })
    await rig.fill(recordsOf('events', numbers(30_000, 40_000)))
    assert.is((await inspectSpool(rig.dir)).pending, 70_000)
    const spool = await rig.open()
    await spool.append({ topic: 'events', value: '70000' })
    await spool.flush()

    assert.equal(rig.cluster.values('events'), numbers(70_001))
    assert.equal([spool.stats().pending, spool.stats().delivered], [0, 70_001])
  }))

test('the producer is given only a window of a backlog that it cannot deliver', () =>
  withRig(ONE_TOPIC, async (rig) => {
    await rig.fill(recordsOf('events', Array(300).fill('x'.repeat(100_000))))
    const producer = rig.producer({ highWaterMarkBytes: 100e6 })
    const held = rig.cluster.onNext('Produce', 'hold')
    const spool = await rig.open({ producer })
    await held.struck
    await until('the window to fill', () => producer.stats().records.pending >= 30)
    await spool.append({ topic: 'other', value: 'meanwhile' })

    assert.ok(producer.stats().records.pending <= 60)
  }))

test('closing in the middle of a backlog repeats nothing', () =>
  withRig({ topics: { events: 4 } }, async (rig) => {
    await rig.fill(recordsOf('events', numbers(60_000)))
    const held = rig.cluster.onNext('Produce', 'store-then-hold')
    const first = await rig.open()
    await held.struck
    const closed = first.close({ timeoutMs: 60_000 })
    held.release()
    await closed
    const early = rig.cluster.values('events').length
    await (await rig.open()).flush()

    assert.ok(early > 0 && early < 60_000)
    assert.equal(rig.cluster.values('events').sort(), numbers(60_000).sort())
  }))

test('what was stored beside a leaderless partition does not repeat after a restart', () =>
  withRig({ topics: { events: 2 } }, async (rig) => {
    rig.cluster.moveLeader('events', 0, -1)
    const first = await rig.open()
    await appendAll(
      first,
      numbers(100).map((value, index) => ({ topic: 'events', partition: index % 2, value })),
    )
    await until('the healthy partition', () => first.stats().pending === 50)
    await first.close({ timeoutMs: 0 })
    assert.is((await inspectSpool(rig.dir)).pending, 50)
    rig.cluster.moveLeader('events', 0, 1)
    await (await rig.open()).flush()

    assert.equal(rig.cluster.values('events').sort(), numbers(100).sort())
  }))

test('a repeat carries the same id, and no other record ever does', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const held = rig.cluster.onNext('Produce', 'store-then-silence')
    const first = await rig.open({ idHeader: 'id' })
    await first.append({ topic: 'events', value: 'a' })
    await held.struck
    await first.close({ timeoutMs: 0 })
    for (const value of ['b', 'c']) {
      const spool = await rig.open({ idHeader: 'id' })
      await spool.append({ topic: 'events', value })
      await spool.flush()
      await spool.close()
    }

    const ids = rig.cluster.records('events').map(({ headers }) => String(new Map(headers).get('id')))
    assert.equal(rig.cluster.values('events'), ['a', 'a', 'b', 'c'])
    assert.is(ids[0], ids[1])
    assert.is(new Set(ids).size, 3)
  }))

test('a batch whose fate the producer cannot learn is sent again', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const logger = memoryLogger()
    const spool = await rig.open({ logger })
    rig.cluster.onNext('Produce', 'disconnect')
    rig.cluster.onNext('Produce', { error: 'MESSAGE_TOO_LARGE' })
    await appendAll(spool, recordsOf('events', numbers(5)))
    await spool.flush()

    assert.equal(rig.cluster.values('events'), numbers(5))
    assert.is(spool.stats().rejected, 0)
    assert.match(logger.lines.join(), /keeps the records of topic events on disk/)
  }))

test('what was stored behind a batch of unknown fate is sent again behind it, so that the order ends right', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const producer = rig.producer({ batchBytes: 1000 })
    const scope = producer.scope.bind(producer)
    // The first scope hears of both batches at once, and of the first as failed.
    producer.scope = (options) => {
      producer.scope = scope
      const heard: BatchReport[] = []
      const error = new ProducerError('BROKER_REFUSED', 'The broker lost track.', { outcome: 'unknown' })
      const onBatches = (reports: BatchReport[]) =>
        heard.push(...reports) === 2 && options?.onBatches?.([{ ...heard[0], error }, heard[1]])
      return scope({ ...options, onBatches })
    }
    const spool = await rig.open({ producer })
    const values = ['a', 'b'].map((letter) => letter.repeat(800))
    await appendAll(spool, recordsOf('events', values))
    await spool.flush()

    assert.equal(rig.cluster.values('events'), [...values, ...values])
  }))

for (const [what, code, values, rejected] of [
  ['a lone record in doubt that is too large is set aside', 'RECORD_TOO_LARGE', ['a'], 1],
  ['a batch in doubt that is too large is sent again, as it may hold good records', 'RECORD_TOO_LARGE', ['a', 'b'], 0],
  ['a lone record in doubt for any other reason is sent again', 'BROKER_REFUSED', ['a'], 0],
] as const) {
  test(`${what}, and the topic goes on`, () =>
    withRig(ONE_TOPIC, async (rig) => {
      const producer = rig.producer()
      const scope = producer.scope.bind(producer)
      let error: ProducerError | undefined = new ProducerError(code, 'No answer came.', { outcome: 'unknown' })
      // The first batch is stored, and reported as in doubt.
      producer.scope = (options) =>
        scope({
          ...options,
          onBatches(reports) {
            options?.onBatches?.(reports.map((report) => ({ ...report, error })))
            error = undefined
          },
        })
      const spool = await rig.open({ producer })
      await appendAll(spool, recordsOf('events', values))
      await spool.flush()
      await spool.append({ topic: 'events', value: 'next' })
      await spool.flush()

      assert.equal(rig.cluster.values('events'), [...values, ...(rejected ? [] : values), 'next'])
      assert.is(spool.stats().rejected, rejected)
    }))
}

test('a record that makes the broker hang up is set aside, and its neighbours are delivered in order', () =>
  withRig({ ...ONE_TOPIC, profile: 'event-hubs' }, async (rig) => {
    const spool = await rig.open()
    await appendAll(spool, recordsOf('events', ['before', 'x'.repeat(2e6), 'after']))
    await spool.flush()

    const rejected = (await collect(spool.rejected())).map(({ value, error }) => [
      value?.length,
      error.code,
      error.outcome,
    ])
    assert.equal(rejected, [[2e6, 'RECORD_TOO_LARGE', 'unknown']])
    assert.equal([...new Set(rig.cluster.values('events'))], ['before', 'after'])
  }))

test('records that make the broker hang up only when they are batched together are delivered, not set aside', () =>
  withRig({ ...ONE_TOPIC, maxRequestBytes: 20_000 }, async (rig) => {
    const spool = await rig.open({}, { idempotent: false })
    const values = numbers(3).map((digit) => digit.repeat(10_000))
    await appendAll(spool, recordsOf('events', values))
    await spool.flush()

    assert.equal([spool.stats().rejected, [...new Set(rig.cluster.values('events'))]], [0, values])
  }))

test('aborted flushes in an outage leave nothing waiting in the producer', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const producer = rig.producer({ connect: () => Promise.reject(new Error('no network')) })
    const makeScope = producer.scope.bind(producer)
    let flushes = 0
    producer.scope = ((options: never) => {
      const scope = makeScope(options)
      const flush = scope.flush.bind(scope)
      const counted = () => {
        flushes++
        return flush()
      }
      return Object.assign(scope, { flush: counted })
    }) as typeof makeScope
    const spool = await rig.open({ producer })
    await spool.append({ topic: 'events', value: 'a' })
    await until('the record to be handed over', () => producer.stats().records.pending === 1)
    for (let count = 0; count < 20; count++) await refusal(spool.flush({ signal: AbortSignal.abort() }), 'ABORTED')
    assert.is(flushes, 1)
  }))

test('a missing topic holds its records and says so, and holds up no other topic', () =>
  withRig({ ...ONE_TOPIC, autoCreateTopics: false }, async (rig) => {
    const spool = await rig.open({}, { unknownTopicTimeoutMs: 1 })
    await appendAll(spool, [...recordsOf('later', numbers(40_000)), ...recordsOf('events', ['a'])])
    await until('the fault to show', () => spool.stats().topics.later.fault?.code === 'UNKNOWN_TOPIC')
    await until('the other topic', () => spool.stats().topics.events.pending === 0)
    assert.equal(rig.cluster.values('events'), ['a'])
    rig.cluster.createTopic('later')
    await spool.flush()

    assert.equal(rig.cluster.values('later'), numbers(40_000))
    assert.is(spool.stats().rejected, 0)
  }))

test('a missing permission holds the records until it is granted', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const grant = rig.cluster.deny('topic', 'events')
    const producer = rig.producer()
    const spool = await rig.open({ producer })
    await appendAll(spool, recordsOf('events', numbers(3)))
    await until('the fault to show', () => spool.stats().topics.events.fault?.code === 'AUTHORIZATION_FAILED')
    grant()
    await spool.flush()

    assert.is(producer.stats().records.failed, 0)
    assert.equal(rig.cluster.values('events'), numbers(3))
  }))

test('a high-priority backlog is handed over before a normal one', () =>
  withRig({ topics: { bulk: 1, urgent: 1 } }, async (rig) => {
    await rig.fill([...recordsOf('bulk', numbers(15_000)), ...recordsOf('urgent', numbers(15_000))])
    const producer = rig.producer({ topics: { urgent: { priority: 'high' } } })
    const order: string[] = []
    producer.intercept(({ topic }) => void order.push(topic))
    await (await rig.open({ producer })).flush()

    assert.is(order.length, 30_000)
    assert.ok(order.indexOf('bulk') > 7000)
  }))

test('a stuck high-priority topic does not starve the others', () =>
  withRig({ ...ONE_TOPIC, autoCreateTopics: false }, async (rig) => {
    await rig.fill([...recordsOf('urgent', numbers(40_000)), ...recordsOf('events', numbers(3))])
    const spool = await rig.open({}, { topics: { urgent: { priority: 'high' } } })
    await until('the normal topic', () => spool.stats().topics.events.pending === 0)
    assert.equal(rig.cluster.values('events'), numbers(3))
  }))

for (const [what, options] of Object.entries({
  'a small buffer': { maxBufferBytes: 2 ** 20 },
  'a long linger': { lingerMs: 3_600_000, deliveryTimeoutMs: 7_200_000 },
  "failureMode 'drop' and whenOffline 'fail'": { failureMode: 'drop', whenOffline: 'fail' },
} as const)) {
  test(`a producer with ${what} delivers a backlog whole after an outage`, () =>
    withRig(ONE_TOPIC, async (rig) => {
      const values = numbers(3000).map((value) => value.padEnd(2000))
      await rig.cluster.stopBroker(1)
      const producer = rig.producer(options)
      await refusal(producer.ping(), 'CONNECTION_FAILED')
      const spool = await rig.open({ producer })
      await appendAll(spool, recordsOf('events', values))
      await until('the fault to show', () => spool.stats().topics.events.fault !== null)
      await rig.cluster.startBroker(1)
      await spool.flush()

      assert.ok(rig.cluster.values('events').join() === values.join())
    }))
}

test('delivered segments are deleted in every topic, and a closed empty spool keeps only its format', () =>
  withRig({}, async (rig) => {
    const topics = numbers(100).map((number) => `topic-${number}`)
    const spool = await rig.open({ segmentBytes: 200 })
    await appendAll(
      spool,
      topics.flatMap((topic) => recordsOf(topic, numbers(12))),
    )
    await spool.flush()
    for (const topic of topics) assert.is(rig.files(topic, '.log').length, 1)
    await spool.close()

    for (const topic of topics) assert.equal(rig.cluster.values(topic), numbers(12))
    assert.equal(readdirSync(rig.dir), ['format'])
  }))

test('at maxBytes an append is refused, and is taken again once Kafka has caught up', () =>
  withRig(ONE_TOPIC, async (rig) => {
    await rig.cluster.stopBroker(1)
    const spool = await rig.open({ maxBytes: 10_000, segmentBytes: 10_000 })
    const record = { topic: 'events', value: 'x'.repeat(3000) }
    await appendAll(spool, [record, record, record])
    const error = await refusal(spool.append(record), 'BUFFER_FULL', /maxBytes is 10000/)
    assert.equal([error.outcome, error.retriable, error.topic], ['not-written', true, 'events'])
    await refusal(spool.append({ topic: 'events', value: 'x'.repeat(10_000) }), 'RECORD_TOO_LARGE', /never fit/)
    await rig.cluster.startBroker(1)
    await spool.flush()
    await spool.append(record)
    await spool.flush()

    assert.is(rig.cluster.values('events').length, 4)
  }))

test('a flush ends with its signal or with the spool, and the records stay', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const spool = await rig.openOffline()
    await spool.append({ topic: 'events', value: 'a' })
    await refusal(spool.flush({ signal: AbortSignal.timeout(1) }), 'ABORTED')
    const flushed = refusal(spool.flush(), 'CLOSED', /after the next open/)
    spool.write({ topic: 'events', value: 'b' })
    await spool.close({ timeoutMs: Number.POSITIVE_INFINITY })
    await flushed
    await refusal(spool.append({ topic: 'events', value: 'c' }), 'CLOSED')
    await (await rig.open()).flush()

    assert.equal(rig.cluster.values('events'), ['a', 'b'])
  }))

for (const [what, code] of [
  ['closed', 'CLOSED'],
  ['stopped', 'STOPPED'],
]) {
  test(`a ${what} producer fails the flush, and the records wait for the next open`, () =>
    withRig(ONE_TOPIC, async (rig) => {
      const producer = rig.producer(what === 'closed' ? {} : { failureMode: 'stop' })
      const spool = await rig.open({ producer })
      if (what === 'closed') await producer.close()
      else await producer.send({ topic: 'events' } as never).catch(() => {})
      await spool.append({ topic: 'events', value: 'a' })
      await refusal(spool.flush(), code)
      assert.is(spool.stats().topics.events.fault?.code, code)
      await spool.close()
      await (await rig.open()).flush()

      assert.equal(rig.cluster.values('events'), ['a'])
    }))
}

test('a bad record is refused as the producer refuses it, and leaves no trace', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const producer = rig.producer()
    const spool = await rig.open({ producer })
    const topic = 'events'
    for (const record of [
      null,
      { value: 'a' },
      { topic: '../escape', value: 'a' },
      { topic },
      { topic, value: 1 },
      { topic, value: 'a', key: {} },
      { topic, value: 'a', partition: -1 },
      { topic, value: 'a', timestamp: 1.5 },
      { topic, value: 'a', headers: 'x' },
      { topic, value: 'a', headers: { n: 1 } },
    ] as never[]) {
      const { message } = await refusal(spool.append(record), 'INVALID_RECORD')
      assert.match((await refusal(producer.send(record), 'INVALID_RECORD')).message, message)
      assert.throws(() => spool.write(record), message)
    }
    assert.equal([spool.stats().bytes, spool.stats().topics], [0, {}])
  }))

test('bytes that were transferred away are refused, and bytes that misstate their length are stored whole', () =>
  withRig(ONE_TOPIC, async (rig) => {
    const spool = await rig.open()
    const gone = new Uint8Array(4)
    structuredClone(gone, { transfer: [gone.buffer] })
    const odd = new (class extends Uint8Array {
      override get length(): number {
        return 1
      }
    })(Buffer.from('whole'))
    for (const fields of [{ value: gone }, { key: gone, value: 'v' }, { value: 'v', headers: { name: gone } }]) {
      await refusal(spool.append({ topic: 'events', ...fields }), 'INVALID_RECORD', /transferred/)
    }
    assert.is(spool.stats().bytes, 0)
    await appendAll(spool, [
      { topic: 'events', value: odd },
      { topic: 'events', value: 'next' },
    ])
    await spool.flush()

    assert.equal(rig.cluster.values('events'), ['whole', 'next'])
  }))

test('a bad option is refused by name before anything is made', () =>
  withRig({}, async (rig) => {
    await refusal(rig.open({ maxByte: 1 } as never), 'INVALID_CONFIG', /Did you mean maxBytes/)
    await refusal(rig.open({ maxBytes: '1GB' } as never), 'INVALID_CONFIG', /maxBytes must be/)
    await refusal(rig.open({ dir: undefined }), 'INVALID_CONFIG', /dir must be/)
    await refusal(rig.open({ producer: {} as never }), 'INVALID_CONFIG', /producer must be a Producer/)
    await refusal(rig.open({ logger: {} as never }), 'INVALID_CONFIG', /logger must be/)
    await refusal(inspectSpool(rig.dir), 'SPOOL_FAILED', /no spool in/)
    assert.throws(() => Reflect.construct(Spool, [{ dir: rig.dir }]), /Use await Spool.open/)
    assert.not.ok(existsSync(rig.dir))
  }))

test.run()
