import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { BatchReport, ProducerOptions } from '../../lib/index.ts'
import { fateOf, numbered } from '../delivery/helpers.ts'
import { billing, DEADLINE_MS, order, summary } from './support.ts'

function reporting(options: Partial<ProducerOptions> = {}) {
  const reports: BatchReport[] = []
  const world = billing({ options: { ...options, onBatches: (more) => void reports.push(...more) } })
  const told = (): string[] => reports.map(({ error, baseOffset }) => (error ? summary(error) : `at ${baseOffset}`))
  return { ...world, reports, told }
}

test("a transaction's reports wait for its commit", async () => {
  const { open, advance, runUntil, told } = reporting()
  const tx = await open('a')
  await runUntil(tx.sendAll([order('b')]))
  await advance(100)
  assert.equal(told(), [])

  await runUntil(tx.commit())
  await advance(1)

  assert.equal(told(), ['at 0', 'at 1'])
})

test('an abort gives acknowledged records an error, and keeps their contexts', async () => {
  const { open, advance, runUntil, reports, told } = reporting()
  const tx = await open()
  await runUntil(tx.sendAll([{ ...order('a'), context: 'row 1' }]))

  await runUntil(tx.abort())
  await advance(1)

  assert.equal(told(), ['TRANSACTION_ABORTED aborted'])
  assert.equal([reports[0].baseOffset, reports[0].contexts, reports[0].records()], [null, ['row 1'], []])
})

test('a commit that fails reports the record at fault with its own error, and the others as aborted', async () => {
  const { cluster, open, advance, failure, reports, told } = reporting()
  const tx = await open('sound')
  cluster.onNext('Produce', { error: 'INVALID_RECORD' })
  tx.write(order('bad'))

  await failure(tx.commit())
  await advance(1)

  assert.equal(told(), ['TRANSACTION_ABORTED aborted', 'BROKER_REFUSED not-written'])
  assert.is(String(reports[1].records()[0].value), 'bad')
})

test('after a commit of unknown outcome, the reports wait for the true one', async () => {
  const { network, open, advance, failure, told } = reporting()
  const tx = await open('a')
  const heal = network.blackHole(1)
  assert.is((await failure(tx.commit())).outcome, 'unknown')
  await advance(100)
  assert.equal(told(), [])

  heal()
  await advance(DEADLINE_MS * 2)

  assert.equal(told(), ['at 0'])
})

test('close reports an undecided transaction as unknown', async () => {
  const { producer, network, open, runUntil, failure, told } = reporting()
  const tx = await open('a')
  network.blackHole(1)
  await failure(tx.commit())

  await runUntil(producer.close())

  assert.equal(told(), ['CLOSED unknown'])
})

test('close waits for the reports of the transaction that it aborts', async () => {
  const { producer, open, runUntil, told } = reporting()
  await open('a')

  await runUntil(producer.close())

  assert.equal(told(), ['TRANSACTION_ABORTED aborted'])
})

test("a fenced transaction's records are reported as aborted", async () => {
  const { newProducer, open, advance, runUntil, told } = reporting()
  const tx = await open('a')
  await runUntil(newProducer().initTransactions())

  await runUntil(fateOf(tx.commit()))
  await advance(1)

  assert.equal(told(), ['FENCED aborted'])
})

test('waiting reports hold back neither a transaction larger than the buffer nor the next', async () => {
  const { producer, commit, advance, runUntil, reports } = reporting({ maxBufferBytes: 2 ** 17 })
  const records = numbered(20_000).map((value) => ({ ...order(value), context: value }))

  await runUntil(
    producer.transaction((tx) => tx.sendAll(records)).then(() => producer.transaction((tx) => tx.write(order('next')))),
  )
  await commit('last')
  await advance(1)

  assert.equal(
    reports.flatMap(({ contexts }) => contexts),
    numbered(20_000),
  )
  assert.is(producer.stats().bufferedBytes, 0)
})

test.run()
