import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import { doomed, order, setUp, setUpWarm, thrownBy, watch } from './support.ts'

test('close refuses new records, delivers the rest without lingering, and frees everything', async () => {
  const { producer, cluster, network, host, advance, failureOf, runUntil } = setUp({ lingerMs: 30_000 })
  const scope = producer.scope()
  producer.write(order('a'))
  scope.write(order('b'))

  const closed = producer.close()

  assert.is(producer.state, 'closed')
  assert.is(thrownBy(() => scope.write(order('late'))).code, 'CLOSED')
  await runUntil(closed, 100)
  for (const call of [
    () => producer.send(order('late')),
    () => producer.sendAll([order('late')]),
    () => producer.ping(),
    () => producer.partitionsFor('orders'),
  ]) {
    assert.is((await failureOf(call())).code, 'CLOSED')
  }
  await runUntil(Promise.all([producer.flush(), producer.drained()]))
  await advance(100)
  assert.equal(cluster.values('orders'), ['a', 'b'])
  assert.equal(
    [network.openLinks.size, host.timersPending, host.isProcessHeld, host.isDisposed, producer.stats().bufferedBytes],
    [0, 0, false, true, 0],
  )
})

test('repeat calls and asyncDispose share one promise', async () => {
  const { producer, network, runUntil } = setUp()
  const closed = producer.close()
  assert.is(producer.close({ timeoutMs: 1 }), closed)
  assert.is(producer[Symbol.asyncDispose](), closed)
  await runUntil(closed)
  assert.is(network.dialCount, 0)
})

test('what misses the time limit fails with CLOSED, and says whether it may be written', async () => {
  const { producer, cluster, clock, runUntil } = setUp({ closeTimeoutMs: 60_000 })
  cluster.onNext('Produce', 'silence')
  cluster.moveLeader('audit', 0, -1)
  const sends = ['orders', 'audit'].map((topic) => watch(producer.send({ topic, value: '' })))

  await runUntil(producer.close({ timeoutMs: 500 }))

  assert.is(Math.round(clock.nowMs()), 500)
  assert.equal(
    sends.map(({ error }) => `${error?.code} ${error?.outcome}`),
    ['CLOSED unknown', 'CLOSED not-written'],
  )
})

test("closeTimeoutMs is close's default limit, and its error names the last fault", async () => {
  const { producer, network, clock, failureOf } = setUp({ closeTimeoutMs: 700 })
  network.refuseDials()
  producer.write(order(''))

  const { code, errors, message } = await failureOf(producer.close())

  assert.equal([code, errors?.[0].code, Math.round(clock.nowMs())], ['FLUSH_FAILED', 'CLOSED', 700])
  assert.match(message, 'ECONNREFUSED')
})

test('with no limit, close gives every record its deadline', async () => {
  const { producer, cluster, network, clock, runUntil } = setUp()
  clock.startTimer(100_000, network.refuseDials())
  producer.write(order('paid'))
  await runUntil(producer.close())
  assert.equal(cluster.values('orders'), ['paid'])
})

test('a flush and a ping that are pending at the time limit reject', async () => {
  const { producer, network, runUntil } = setUp()
  network.blackHole()
  producer.write(order(''))
  const calls = [producer.flush(), producer.ping()].map(watch)

  await runUntil(producer.close({ timeoutMs: 0 }))

  assert.equal(
    calls.map(({ error }) => error?.code),
    ['FLUSH_FAILED', 'CLOSED'],
  )
})

test('close rejects for a failure in a scope that nobody flushed', async () => {
  const { producer, advance, failureOf, runUntil } = setUp()
  const told = watch(producer.send(doomed()))
  producer.scope().write(doomed())
  await advance(1000)
  await runUntil(producer.flush().catch(() => {}))

  const { code, failedCount } = await failureOf(producer.close())

  assert.equal([told.state, code, failedCount], ['rejected', 'FLUSH_FAILED', 1])
})

test("close resolves when each failure was told by a send, a flush, a report or 'drop'", async () => {
  const { producer, failureOf, runUntil } = setUp()
  const flushed = producer.scope()
  flushed.write(doomed())
  producer.scope({ onBatches() {} }).write(doomed())
  producer.scope({ failureMode: 'drop' }).write(doomed())
  await failureOf(producer.send(doomed()))
  await failureOf(flushed.flush())

  await runUntil(producer.close())

  assert.is(producer.stats().records.failed, 4)
})

test('a handler that never returns cannot hold a close that has a limit', async () => {
  const { producer, failureOf } = setUp({ onBatches: () => new Promise(() => {}) })
  producer.write(order(''))
  assert.is((await failureOf(producer.close({ timeoutMs: 1000 }))).code, 'HANDLER_FAILED')
})

test('records that miss the limit still reach the handler before close resolves', async () => {
  const kept: string[] = []
  const { producer, network, runUntil } = setUp({
    onBatches: (reports) => kept.push(...reports.flatMap((report) => report.records()).map(({ value }) => `${value}`)),
  })
  network.refuseDials()
  producer.write(order('keep me'))

  await runUntil(producer.close({ timeoutMs: 100 }))

  assert.equal(kept, ['keep me'])
})

test('close with a bad option rejects and leaves the producer open', async () => {
  const { producer, failureOf, runUntil } = setUp()
  assert.match((await failureOf(producer.close({ timeout: 5 } as never))).message, 'timeoutMs')
  await runUntil(producer.send(order('')))
})

test('a pending record holds the process during backoff, and idle connections do not', async () => {
  const { producer, cluster, host, advance, runUntil } = await setUpWarm()
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { times: 1000 })
  producer.write(order(''))
  await advance(20_000)
  assert.ok(host.isProcessHeld)

  cluster.clearFaults()
  await runUntil(producer.flush())
  await advance(1)

  assert.not(host.isProcessHeld)
})

test('with keepProcessAlive off, records do not hold the process, but a flush does', async () => {
  const { producer, network, host, advance } = setUp({ keepProcessAlive: false })
  network.refuseDials()
  producer.write(order(''))
  await advance(1000)
  assert.not(host.isProcessHeld)

  watch(producer.flush())
  await advance(1)

  assert.ok(host.isProcessHeld)
})

/** Runs a real process that writes one record and never closes its producer. */
async function writeAndLeave(options: object): Promise<void> {
  const program = `
    const { Producer } = await import(${JSON.stringify(new URL('../../lib/index.ts', import.meta.url))})
    new Producer(${JSON.stringify(options)}).write({ topic: 'orders', value: 'paid' })`
  await promisify(execFile)(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', program], {
    timeout: 60_000,
  })
}

test('a real process that never closes stays for its record through retries, and then exits', async () => {
  const cluster = await startCluster({ topics: { orders: 1 } })
  cluster.onNext('Produce', 'disconnect', { times: 2 })
  await writeAndLeave({ brokers: cluster.brokers }).finally(() => cluster.close())
  assert.equal(cluster.values('orders'), ['paid'])
})

test('a real process with keepProcessAlive off exits while its record is pending', async () => {
  const cluster = await startCluster({ topics: { orders: 1 } })
  cluster.moveLeader('orders', 0, -1)
  await writeAndLeave({ brokers: cluster.brokers, keepProcessAlive: false }).finally(() => cluster.close())
  assert.equal(cluster.values('orders'), [])
})

test.run()
