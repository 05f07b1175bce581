import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { doomed, numbered, order, setUp, setUpWarm, sound } from './support.ts'

const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0)

test('a new producer has zeros, and no NaN', () => {
  const { latencyHistogram, ...stats } = setUp().producer.stats()
  assert.is(sum([latencyHistogram.sumMs, ...latencyHistogram.buckets.map(({ count }) => count)]), 0)
  assert.equal(stats, {
    errors: { refused: {}, failed: {}, fromBrokers: {} },
    records: { accepted: 0, delivered: 0, failed: 0, dropped: 0, pending: 0 },
    bufferedBytes: 0,
    retries: 0,
    latencyMs: { p50: 0, p99: 0, max: 0 },
    topics: {},
    brokers: {},
  })
})

test('stats is plain data that later events and calls leave alone', async () => {
  const { producer, network, advance, runUntil } = setUp({ failureMode: 'drop' })
  const heal = network.refuseDials(2)
  for (const record of [sound('a'), doomed(), { topic: 'audit', value: '' }]) producer.write(record)
  await advance(1000)

  const stats = producer.stats()
  const text = JSON.stringify(stats)

  assert.equal(stats.records, { accepted: 3, delivered: 1, failed: 1, dropped: 0, pending: 1 })
  assert.equal(producer.stats(), stats)
  heal()
  await runUntil(producer.close())
  assert.equal(stats, JSON.parse(text))
  assert.equal(producer.stats().records, { accepted: 3, delivered: 2, failed: 1, dropped: 0, pending: 0 })
})

test("a topic's and a partition's counters equal a recount of the log", async () => {
  const { producer, cluster, runUntil } = setUp({ compression: 'gzip', batchBytes: 2000 })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { broker: 2 })

  await runUntil(producer.sendAll(numbered(200).map((key) => ({ topic: 'split', key, value: 'x'.repeat(100) }))))

  const { topics, retries } = producer.stats()
  const { split } = topics
  for (const [partition, figures] of [...Object.entries(split.partitions), [undefined, split] as const]) {
    const batches = cluster.batches('split', partition === undefined ? undefined : Number(partition))
    const count = sum(batches.map((batch) => batch.count))
    const wireBytes = (figures.averageBatchBytes * figures.batches) / figures.compressionRatio
    assert.equal(
      [figures.delivered, figures.batches, figures.averageBatchRecords, Math.round(wireBytes)],
      [count, batches.length, count / batches.length, sum(batches.map(({ bytes }) => bytes.length))],
    )
    assert.ok(figures.compressionRatio > 5)
  }
  assert.equal([retries, split.retries, split.partitions[0].retries, split.partitions[1].leader], [1, 1, 0, 2])
})

test('the gauges show which partition waits, for how long and why, and return to zero', async () => {
  const { producer, cluster, network, advance, runUntil } = setUp({ batchBytes: 500 })
  const heal = network.refuseDials(2)
  for (const partition of [0, 1, 1, 1]) producer.write({ topic: 'split', partition, value: 'x'.repeat(1000) })
  await advance(7000)

  const { topics, brokers, bufferedBytes } = producer.stats()

  const { pending, queueDepth, oldestAgeMs, pendingBytes, fault } = topics.split.partitions[1]
  assert.equal([pending, queueDepth, oldestAgeMs, fault?.code], [3, 3, 7000, 'CONNECTION_FAILED'])
  assert.ok(pendingBytes > 3000 && bufferedBytes > pendingBytes)
  assert.equal([topics.split.pending, topics.split.fault, topics.split.partitions[0].fault], [3, fault, null])
  assert.equal(
    cluster.brokers.map((address) => [brokers[address].state, brokers[address].fault]),
    [
      ['connected', null],
      ['down', fault],
    ],
  )
  heal()
  await runUntil(producer.flush())
  const after = producer.stats().topics.split
  assert.equal(
    [after.pending, after.pendingBytes, after.queueDepth, after.oldestAgeMs, after.fault],
    [0, 0, 0, 0, null],
  )
})

test('a partition with no leader says so', async () => {
  const { producer, cluster, advance } = setUp()
  cluster.moveLeader('audit', 0, -1)
  producer.write({ topic: 'audit', value: '' })
  await advance(1000)
  const { leader, fault } = producer.stats().topics.audit.partitions[0]
  assert.equal([leader, fault?.kafkaCode], [null, 'LEADER_NOT_AVAILABLE'])
})

test("a topic's count of failures keeps those from before it existed", async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()
  await failureOf(producer.send({ topic: 'late', value: '' }))
  cluster.createTopic('late')

  await runUntil(producer.send({ topic: 'late', value: '' }))

  const { failed, delivered } = producer.stats().topics.late
  assert.equal([failed, delivered], [1, 1])
})

test("a broker's counters equal what it saw, those made while it was only a seed included", async () => {
  const { producer, cluster, runUntil } = setUp({ requestTimeoutMs: 1000 }, { brokers: 1, topics: { audit: 1 } })
  cluster.onNext('Produce', 'silence')
  cluster.onNext('Produce', { throttleMs: 250 })
  cluster.setLatency(40)

  await runUntil(producer.send(order('')))

  const { roundTripMs, ...figures } = producer.stats().brokers[cluster.brokers[0]]
  assert.equal(figures, {
    id: 1,
    state: 'connected',
    inFlight: 0,
    requests: cluster.requestCount(),
    sentBytes: sum(cluster.requests().map(({ sizeBytes }) => 4 + sizeBytes)),
    connects: cluster.acceptedCount(),
    timeouts: 1,
    errors: 1,
    throttleTimeMs: 250,
    fault: null,
  })
  assert.is(Math.round(roundTripMs), 42)
})

test('the latency percentiles weigh records, and are within 5%', async () => {
  const { producer, cluster, runUntil } = await setUpWarm({}, { network: { latencyMs: 0, sendDelayMs: 0 } })
  for (const [count, latencyMs] of [
    [900, 20],
    [95, 300],
    [5, 4000],
  ]) {
    cluster.setLatency(latencyMs)
    await runUntil(producer.sendAll(numbered(count).map((value) => order(value))))
  }

  const { p50, p99, max } = producer.stats().latencyMs

  assert.ok(p50 >= 20 && p50 <= 21 && p99 >= 300 && p99 <= 315 && max === 4000, `${[p50, p99, max]}`)
})

test('an idle topic leaves the snapshot, and its records stay in the totals', async () => {
  const { producer, advance, runUntil } = setUp()
  await runUntil(producer.send(order('')))
  await advance(600_000)
  const { topics, records } = producer.stats()
  assert.equal([topics, records.delivered], [{}, 1])
})

test('a topic named __proto__ is a topic like any other', () => {
  const { producer } = setUp()
  producer.write({ topic: '__proto__', value: '' })
  assert.equal(Object.keys(producer.stats().topics), ['__proto__'])
})

test.run()
