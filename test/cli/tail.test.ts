import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Producer, type ProducerOptions, type ProducerRecord } from '../../lib/index.ts'
import type { Cluster } from '../../lib/testing/index.ts'
import { until } from '../support/kafka/index.ts'
import { closedAddress, millrace, numbered, start, withCluster } from './support.ts'

const BASE_MS = Date.now() - 60_000

async function store(
  cluster: Cluster,
  records: Omit<ProducerRecord, 'topic'>[],
  options: Partial<ProducerOptions> = {},
) {
  const producer = new Producer({ brokers: cluster.brokers, ...options })
  for (const record of records) producer.write({ topic: 't', ...record })
  await producer.close()
}

const linesOf = (text: string) => text.split('\n').slice(0, -1)
const valuesOf = async (b: string[], ...flags: string[]) =>
  linesOf((await millrace(['tail', ...b, '-t', 't', '--values', ...flags])).stdout)

test('the last ten records of the whole topic come in order of time, and the flags choose others', () =>
  withCluster({ brokers: 3, topics: { t: 4 } }, async (cluster, b) => {
    const values = numbered(50)
    await store(
      cluster,
      values.map((value, n) => ({ value, partition: n % 3, timestamp: BASE_MS + n })),
    )

    assert.equal(await valuesOf(b), values.slice(-10))
    assert.equal(await valuesOf(b, '-n', '1'), ['line 50'])
    assert.equal(await valuesOf(b, '-n', '0'), [])
    assert.equal(await valuesOf(b, '-n', '70'), values)
    assert.equal(await valuesOf(b, '--from-beginning'), values)
    assert.equal(await valuesOf(b, '-p', '0', '-n', '2'), ['line 46', 'line 49'])
    assert.equal(await valuesOf(b, '-p', '1', '--offset', '2', '-c', '2'), ['line 8', 'line 11'])
  }))

test('whatever commits and aborts came before, -n gives the last committed records', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(fc.nat(1), fc.constantFrom('send', 'send', 'commit', 'abort')), { maxLength: 30 }),
      fc.integer({ min: 1, max: 12 }),
      (steps, count) =>
        withCluster({ topics: { t: 1 } }, async (cluster, b) => {
          const producers = ['a', 'b'].map((id) => new Producer({ brokers: cluster.brokers, transactionalId: id }))
          const open = []
          for (const [n, [who, step]] of steps.entries()) {
            open[who] ??= await producers[who].beginTransaction()
            await (step === 'send' ? open[who].send({ topic: 't', value: `v${n}` }) : open[who][step]())
            if (step !== 'send') open[who] = undefined
          }
          const expected = (isolation) => cluster.values('t', { isolation }).slice(-count)
          const [committed, all] = [
            await valuesOf(b, '-n', `${count}`),
            await valuesOf(b, '-n', `${count}`, '--uncommitted'),
          ]
          const wanted = [expected('read_committed'), expected('read_uncommitted')]
          await Promise.all(producers.map((producer) => producer.close()))
          assert.equal([committed, all], wanted)
        }),
    ),
    { seed: 19, numRuns: 25 },
  ))

test('an open transaction that hides records is named', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    const producer = new Producer({ brokers: cluster.brokers, transactionalId: 'open' })
    await (await producer.beginTransaction()).send({ topic: 't', value: 'undecided' })
    const { stdout, stderr } = await millrace(['tail', 't', ...b])
    await producer.close()
    assert.is(stdout, '')
    assert.match(stderr, /open transaction holds back the records from offset 0 of partition 0.*--uncommitted/)
  }))

const ODD = [
  {
    key: 'k',
    value: '\x1b]0;title\x07\n\u009b2J\u202e😀',
    headers: [
      ['a\x1b', 'b'],
      ['a\x1b', null],
    ],
    timestamp: BASE_MS,
  },
  { key: Buffer.from([0xff, 0x41]), value: null, headers: [['bin', Buffer.from([0xc3])]], timestamp: BASE_MS + 1 },
  { key: '', value: '\ufeff{"base64":"AA=="}', timestamp: BASE_MS + 2 },
] as Omit<ProducerRecord, 'topic'>[]

test('no control character or stray byte reaches a terminal, in any form of output', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    await store(cluster, ODD)
    const shown = async (...flags: string[]) =>
      (await millrace(['tail', 't', ...b, ...flags], { isTerminal: true })).stdout

    const rows = linesOf(await shown()).map((line) => line.split('\t'))
    const value = '\\u001b]0;title\\u0007\\n\\u009b2J\\u202e😀'
    assert.equal(rows[0], ['0', '0', new Date(BASE_MS).toISOString(), 'k', value, 'a\\u001b=b', 'a\\u001b=NULL'])
    assert.equal(rows[1].slice(3), ['\\xffA', 'NULL', 'bin=\\xc3'])
    for (const flag of ['--json', '--values']) assert.not.match(await shown(flag), /(?!\n)[\p{Cc}\u202e]/u)
  }))

test('produce takes back what --json prints, with keys, headers, timestamps and partitions', () =>
  withCluster({ topics: { t: 2, copy: 2 } }, async (cluster, b) => {
    await store(
      cluster,
      ODD.map((record, n) => ({ ...record, partition: n % 2 })),
    )
    const { stdout } = await millrace(['tail', 't', ...b, '--from-beginning', '--json'])
    await millrace(['produce', ...b, '-t', 'copy', '--format', 'records', '--keep-partitions'], { stdin: stdout })

    const all = (topic: string) => cluster.records(topic).map((record) => ({ ...record, topic: '' }))
    assert.is(all('t').length, 3)
    assert.equal(all('copy'), all('t'))
  }))

test('a topic of many fetches is read whole and in order, through a move of its leader', () =>
  withCluster({ brokers: 2, topics: { t: 1 } }, async (cluster, b) => {
    const values = numbered(6000, 1000)
    await store(
      cluster,
      values.map((value) => ({ value })),
      { batchBytes: 100_000 },
    )
    cluster.onRequest(({ api }) => {
      if (api === 'Fetch' && cluster.requestCount('Fetch') === 3)
        cluster.moveLeader('t', 0, 3 - cluster.leaderOf('t', 0))
    })
    assert.ok((await valuesOf(b, '--from-beginning')).join() === values.join())
    assert.ok(cluster.requestCount('Fetch') > 5)
  }))

test('-f shows new records, through an outage and past deleted ones, until Ctrl-C', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    await store(cluster, [{ value: 'old' }, { value: 'last' }])
    const run = start(['tail', 't', ...b, '-n', '1', '-f', '--values', '--timeout-ms', '1000'])
    const sees = (text: string) => until(text, async () => (run.stdout + run.stderr).includes(text))
    await sees('last')
    await cluster.stopBroker(1)
    await sees('Still trying')
    const held = cluster.onNext('Fetch', 'hold')
    await cluster.startBroker(1)
    await store(cluster, [{ value: 'gone' }, { value: 'new' }])
    cluster.setStartOffset('t', 0, 3n)
    held.release()
    await sees('new\n')
    run.pressCtrlC()

    assert.equal([(await run.done).exitCode, run.stdout], [130, 'last\nnew\n'])
    assert.match(run.stderr, 'offsets 2 to 2 were deleted')
  }))

test('a damaged batch is named, with a way past it that works', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    for (const value of ['sound', 'marred', 'after']) await store(cluster, [{ value }])
    cluster.onRequest(() => ({
      editBytes: (frame) => Buffer.from(frame.toString('latin1').replace('marred', 'marked'), 'latin1'),
    }))
    const { exitCode, stdout, stderr } = await millrace(['tail', 't', ...b, '--from-beginning', '--values'])

    assert.equal([exitCode, stdout], [3, 'sound\n'])
    assert.match(stderr, 'offset 1 of partition 0 cannot be read: its checksum is wrong')
    assert.equal(await valuesOf(b, ...stderr.trim().split(': ').at(-1).split(' ')), ['after'])
  }))

test('mistakes end at once, name the remedy, and create no topic', () =>
  withCluster({ topics: { t: 2, secret: 1 } }, async (cluster, b) => {
    cluster.deny('topic', 'secret')
    for (const [args, code, message] of [
      [['nope', ...b], 4, /nope does not exist.*millrace topics/],
      [['secret', ...b], 4, /Grant this principal/],
      [['t', '-b', await closedAddress()], 4, /millrace doctor/],
      [['t', ...b, '-p', '2'], 2, /has 2 partitions/],
      [['t', ...b, '--offset', '0'], 2, /-p N/],
      [['t', ...b, '-p', '0', '--offset', '9'], 2, /is empty, and its next offset is 0/],
      [['t', ...b, '-o', 'beginning'], 2, /--from-beginning/],
    ] as const) {
      const { exitCode, stdout, stderr } = await millrace(['tail', ...args, '--json'])
      assert.match(stderr, message)
      assert.equal([exitCode, stdout], [code, ''])
    }
    assert.equal(cluster.topics.toSorted(), ['secret', 't'])
  }))

test.run()
