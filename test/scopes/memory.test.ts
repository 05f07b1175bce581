import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { HostedProducer } from '../../lib/producer/producer.ts'
import { KIB, MIB, order, setUpWarm, watch } from './support.ts'

const signal = (): AbortSignal => new AbortController().signal
const record = order('')

/** What one task does, and the least that it is known to keep alive beside its record. */
const TASKS: Record<string, [leastBytes: number, run: (producer: HostedProducer) => unknown]> = {
  'a scope': [500, (producer) => producer.scope().write(record)],
  'a scope with a handler': [900, (producer) => producer.scope({ onBatches() {} }).write(record)],
  'a scope with a signal': [2000, (producer) => producer.scope({ signal: signal() }).write(record)],
  'a flush': [500, (producer) => [producer.write(record), producer.flush()]],
  'a flush with a signal': [1500, (producer) => [producer.write(record), producer.flush({ signal: signal() })]],
  'a send with a signal': [1300, (producer) => producer.send(record, { signal: signal() })],
  'a sendAll': [2500, (producer) => producer.sendAll([record])],
  'a stream': [1700, (producer) => producer.stream().end(record)],
  'a hook': [
    500,
    (producer) => {
      const remove = producer.intercept(() => ({ onSettled() {} }))
      producer.write(record)
      remove()
    },
  ],
  "a scope's wait for room": [
    1500,
    (producer) => {
      const scope = producer.scope()
      scope.write(record)
      scope.drained()
    },
  ],
}

for (const [name, [leastBytes, run]] of Object.entries(TASKS)) {
  test(`${name} counts against the buffer until its record is stored`, async () => {
    const { producer, cluster, network, advance } = await setUpWarm()
    const heal = network.blackHole(1)

    for (let count = 0; count < 100; count++) run(producer)
    await advance(10)

    const { bufferedBytes } = producer.stats()
    assert.ok(bufferedBytes >= 100 * leastBytes, `100 are charged ${bufferedBytes} bytes`)
    heal()
    await advance(60_000)
    assert.is(cluster.records('orders').length, 100)
    assert.is(producer.stats().bufferedBytes, 0)
  })
}

test('each of many topics counts against the buffer while it has records pending', async () => {
  const { producer, advance } = await setUpWarm({ maxBufferBytes: MIB, failureMode: 'drop', deliveryTimeoutMs: 1000 })

  for (let count = 0; count < 1000; count++) producer.write({ topic: `missing-${count}`, value: '' })

  const { records, bufferedBytes } = producer.stats()
  assert.ok(records.pending < MIB / 2500 && bufferedBytes <= MIB, `${records.pending} take ${bufferedBytes} bytes`)
  await advance(2000)
  assert.is(producer.stats().bufferedBytes, 0)
})

test('flushes with no record between them cost nothing, nor do those that were aborted', async () => {
  const { producer, network, advance } = await setUpWarm({ deliveryTimeoutMs: 1000 })
  network.blackHole(1)
  producer.write(record)
  const flushes = [watch(producer.flush())]
  const { bufferedBytes } = producer.stats()

  for (let count = 0; count < 100; count++) {
    const controller = new AbortController()
    watch(producer.flush({ signal: controller.signal }))
    controller.abort()
    flushes.push(watch(producer.flush()))
  }

  assert.is(producer.stats().bufferedBytes, bufferedBytes)
  await advance(2000)
  assert.ok(flushes.every(({ error }) => error?.failedCount === 1))
})

test('tasks that each have a scope and obey backpressure never see BUFFER_FULL', async () => {
  const { producer, cluster, runUntil } = await setUpWarm({ maxBufferBytes: 256 * KIB })
  const startAll = async (): Promise<void> => {
    for (let count = 0; count < 3000; count++) {
      const scope = producer.scope()
      const hasRoom = scope.write(record)
      scope.flush()
      if (!hasRoom) await scope.drained('orders')
    }
    await producer.flush()
  }

  await runUntil(startAll())

  assert.is(cluster.records('orders').length, 3000)
})

test('sendAll runs only so far past a stuck record as a small buffer can keep track of', async () => {
  const { producer, network, advance, runUntil } = await setUpWarm({ maxBufferBytes: MIB })
  const heal = network.blackHole(1)
  let pulled = 0
  function* source() {
    while (pulled < 20_000) yield { topic: pulled++ === 0 ? 'orders' : 'audit', value: '', context: pulled }
  }

  const sent = producer.sendAll(source())
  await advance(1000)

  assert.is(pulled, 8192)
  assert.ok(producer.stats().bufferedBytes > 8192 * 9)
  heal()
  assert.equal(await runUntil(sent), { count: 20_000 })
  assert.is(producer.stats().bufferedBytes, 0)
})

test.run()
