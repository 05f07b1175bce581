import { cpSync } from 'node:fs'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Producer } from '../../lib/index.ts'
import { Spool } from '../../lib/spool/index.ts'
import { startCluster } from '../../lib/testing/index.ts'
import { failure } from '../security/support.ts'
import { scratchFolder } from '../support/kafka/index.ts'
import { appendAll, collect, numbers, recordsOf, withRig } from './rig.ts'
import { type SpoolWorld, spoolWorld } from './simulation/world.ts'

const OPTIONS = { transactionalId: 'edge' }
const setUp = (more: Parameters<typeof spoolWorld>[0] = {}) =>
  spoolWorld({
    brokers: 2,
    topics: { events: 1, audit: { leader: 2, replicationFactor: 1 } },
    options: OPTIONS,
    ...more,
  })

const deliver = ({ runUntil }: SpoolWorld, spool: Spool, values: string[], topic = 'events') =>
  runUntil(appendAll(spool, recordsOf(topic, values)).then(() => spool.flush()))

/** Leaves a spool whose process died with the records 3 and 4 at the commit. */
async function dieAtCommit(world: SpoolWorld, fault: 'store-then-silence' | 'silence'): Promise<void> {
  const { spool, kill } = await world.open()
  await deliver(world, spool, numbers(3))
  const { struck } = world.cluster.onNext('EndTxn', fault)
  appendAll(spool, recordsOf('events', ['3', '4']))
  await world.runUntil(struck)
  kill()
  world.disk.cutPower()
}

function expireCheckpoints({ cluster }: SpoolWorld): void {
  cluster.deleteTopic('millrace-checkpoints')
}

for (const fault of ['store-then-silence', 'silence'] as const) {
  test(`after a power cut at a commit that met ${fault}, each record is stored once`, async () => {
    const world = setUp()
    await dieAtCommit(world, fault)
    await deliver(world, (await world.open()).spool, ['5'])
    assert.equal(world.cluster.values('events'), numbers(6))
  })
}

test('with a commit in doubt and the checkpoint expired, the records are reported and sent again', async () => {
  const world = setUp()
  await dieAtCommit(world, 'store-then-silence')
  expireCheckpoints(world)
  const told: unknown[] = []

  const { spool } = await world.open({ onUndecided: (undecided) => told.push(undecided) })
  await world.runUntil(spool.flush())

  assert.equal([told, spool.stats().undecided], [[{ topic: 'events', records: 2 }], 2])
  assert.equal(world.cluster.values('events'), [...numbers(5), '3', '4'])
})

test('with no commit in doubt, an expired checkpoint changes nothing', async () => {
  const world = setUp()
  const first = await world.open()
  await deliver(world, first.spool, numbers(3))
  first.kill()
  world.disk.cutPower()
  expireCheckpoints(world)

  const { spool } = await world.open()
  await deliver(world, spool, ['3'])

  assert.equal([world.cluster.values('events'), spool.stats().undecided], [numbers(4), 0])
})

test('a wiped folder inherits no place', async () => {
  const world = setUp()
  const first = await world.open()
  await deliver(world, first.spool, numbers(3))
  first.kill()
  await deliver(world, (await world.open({ dir: '/new' })).spool, numbers(2, 3))
  assert.equal(world.cluster.values('events'), numbers(5))
})

test('a copied folder skips none of its own records, and takes a checkpoint of its own', () =>
  withRig({ topics: { events: 1 } }, async (rig) => {
    const session = async (dir: string, values: string[]) => {
      const spool = await rig.open({ dir }, OPTIONS)
      await appendAll(spool, recordsOf('events', values))
      await spool.flush()
      await spool.close()
    }
    await session(rig.dir, ['0'])
    cpSync(rig.dir, `${rig.dir}-copy`, { recursive: true })
    await session(rig.dir, ['1', '2'])
    await session(`${rig.dir}-copy`, ['3'])

    assert.equal(rig.cluster.values('events'), numbers(4))
    assert.is(new Set(rig.cluster.requests('TxnOffsetCommit').map(({ body }) => body.groupId)).size, 2)
  }))

for (const profile of ['4.3', '3.9'] as const) {
  for (const [trouble, cause] of Object.entries({
    'is deleted': ({ cluster }: SpoolWorld) => {
      cluster.deleteTopic('audit')
      return () => cluster.createTopic('audit')
    },
    'is denied': ({ cluster }: SpoolWorld) => cluster.deny('topic', 'audit'),
    'has no leader': ({ cluster }: SpoolWorld) => {
      cluster.moveLeader('audit', 0, -1)
      return () => cluster.moveLeader('audit', 0, 2)
    },
    'lacks replicas': ({ cluster }: SpoolWorld) =>
      cluster.onRequest(({ api }) =>
        api === 'Produce' ? { error: 'NOT_ENOUGH_REPLICAS', topic: 'audit' } : undefined,
      ),
  })) {
    test(`${profile}: a topic that ${trouble} holds up no other, and catches up afterwards`, async () => {
      const world = setUp({ profile })
      const { cluster, runUntil, advance } = world
      const { spool } = await world.open()
      await deliver(world, spool, ['first'], 'audit')
      const heal = cause(world)
      spool.write({ topic: 'audit', value: 'second' })

      // The abort of the first round may have to wait out a batch in doubt.
      for (const value of numbers(20)) {
        spool.write({ topic: 'events', value })
        await runUntil(() => cluster.values('events').includes(value), value === '0' ? 12_000 : 5000)
        await advance(3000)
      }

      assert.ok(spool.stats().topics.audit.fault)
      heal()
      await runUntil(spool.flush(), 45_000)
      assert.equal([cluster.values('audit').at(-1), cluster.values('events')], ['second', numbers(20)])
    })
  }
}

test('a record that an interceptor refuses is set aside alone, and the rest arrive once and in order', async () => {
  const world = setUp()
  const { spool, producer } = await world.open()
  producer.intercept(({ value }) => void assert.not.match(String(value), /7$/))

  await deliver(world, spool, numbers(100))

  assert.equal(
    world.cluster.values('events'),
    numbers(100).filter((value) => !value.endsWith('7')),
  )
  assert.is((await world.runUntil(collect(spool.rejected()))).length, 10)
})

test('a record that kills the process is set aside, and no other', async () => {
  const world = setUp()
  let isDone = false
  for (let life = 0; life < 12 && !isDone; life++) {
    const { spool, producer, kill, isAlive } = await world.open()
    producer.intercept(({ value }) => void (String(value) === '70' && kill()))
    if (life === 0) appendAll(spool, recordsOf('events', numbers(200)))
    spool.flush().then(() => (isDone = true))
    await world.runUntil(() => isDone || !isAlive())
  }
  assert.equal(world.cluster.values('events'), numbers(200).toSpliced(70, 1))
})

test('it delivers through a long outage, and drops the oldest records meanwhile if it must', async () => {
  const world = setUp()
  const { cluster, runUntil, advance } = world
  const { spool } = await world.open({ maxBytes: 16_384, whenFull: 'drop-oldest' })
  await deliver(world, spool, ['0'])
  cluster.onNext('Produce', 'store-then-silence')
  await runUntil(spool.append({ topic: 'events', value: '1' }))
  await advance(100)
  for (const id of [1, 2]) cluster.stopBroker(id)
  for (const value of numbers(1000, 2)) await runUntil(spool.append({ topic: 'events', value }), 3000)
  await advance(3_600_000)
  for (const id of [1, 2]) cluster.startBroker(id)

  await runUntil(spool.flush(), 60_000)

  const { dropped } = spool.stats()
  assert.ok(dropped > 500)
  assert.equal(cluster.values('events'), ['0', ...numbers(1001 - dropped, 1 + dropped)])
})

test('once it is fenced, flush rejects and the records stay', async () => {
  const world = setUp()
  const { spool } = await world.open()
  await deliver(world, spool, ['0'])
  await world.runUntil(world.newProducer().initTransactions())

  const error = await deliver(world, spool, ['1']).catch((thrown) => thrown)

  assert.equal([error.code, spool.stats().pending, spool.stats().topics.events.fault?.code], ['FENCED', 1, 'FENCED'])
})

test('a thousand topics share one checkpoint, and a kill among them repeats nothing', async () => {
  const topics = Object.fromEntries(numbers(1000).map((number) => [`topic-${number}`, 1]))
  const world = setUp({ topics })
  const first = await world.open()
  await world.runUntil(
    appendAll(
      first.spool,
      Object.keys(topics).map((topic) => ({ topic, value: 'one' })),
    ),
  )
  await world.runUntil(world.cluster.onNext('EndTxn', 'store-then-silence').struck)
  first.kill()

  await world.runUntil((await world.open()).spool.flush())

  assert.equal(new Set(Object.keys(topics).map((topic) => String(world.cluster.values(topic)))), new Set(['one']))
  assert.is(new Set(world.cluster.requests('TxnOffsetCommit').map(({ body }) => body.groupId)).size, 1)
})

test('a second spool on one transactional producer is refused, until the first has closed', async () => {
  const cluster = await startCluster()
  const producer = new Producer({ brokers: cluster.brokers, ...OPTIONS })
  const folder = scratchFolder()
  const open = (name: string) => Spool.open({ dir: `${folder.path}/${name}`, producer })
  try {
    const first = await open('one')
    await failure(open('two'), 'INVALID_CONFIG', /Another spool/)
    await first.close()
    await (await open('two')).close()
  } finally {
    await producer.close()
    await cluster.close()
    folder.remove()
  }
})

test.run()
