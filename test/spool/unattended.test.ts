import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Drop } from '../../lib/spool/index.ts'
import { appendAll, collect, numbers, recordsOf } from './rig.ts'
import { spoolWorld } from './simulation/world.ts'

const padded = (values: string[]) => values.map((value) => value.padEnd(200))

for (const [kind, options] of Object.entries({ plain: {}, 'exactly-once': { transactionalId: 'edge' } })) {
  const setUp = (topics = { events: 1 }) => {
    const world = spoolWorld({ topics, options })
    const drops: Drop[] = []
    const stored = (topic = 'events') => world.cluster.values(topic).map((value) => value?.trim())
    return { ...world, drops, stored, onDropped: (drop: Drop) => drops.push(drop) }
  }

  test(`${kind}: drop-oldest keeps the newest records within maxBytes, and reports each drop`, async () => {
    const { open, cluster, runUntil, drops, onDropped, stored } = setUp()
    cluster.stopBroker(1)
    const { spool } = await open({ maxBytes: 32_768, whenFull: 'drop-oldest', onDropped })
    for (const value of padded(numbers(500))) {
      await runUntil(spool.append({ topic: 'events', value }, { position: value.trim() }))
      assert.ok(spool.stats().bytes <= 32_768)
    }
    cluster.startBroker(1)
    await runUntil(spool.flush())

    const { dropped } = spool.stats()
    assert.ok(dropped > 350 && dropped < 400)
    assert.equal(stored(), numbers(500 - dropped, dropped))
    assert.equal([drops.reduce((sum, { records }) => sum + records, 0), drops[0].reason], [dropped, 'full'])
  })

  test(`${kind}: maxAgeMs goes by the time of the append, and stats give the oldest record's age`, async () => {
    const { open, cluster, runUntil, advance, drops, onDropped, stored } = setUp()
    cluster.stopBroker(1)
    const { spool } = await open({ maxAgeMs: 60_000, onDropped })
    await runUntil(spool.append({ topic: 'events', value: 'old' }))
    await advance(40_000)
    await runUntil(spool.append({ topic: 'events', value: 'new', timestamp: 1 }))
    assert.is(Math.round(spool.stats().oldestAgeMs / 1000), 40)

    await advance(25_000)

    assert.equal(
      [drops, Math.round(spool.stats().oldestAgeMs / 1000)],
      [[{ topic: 'events', records: 1, reason: 'age' }], 25],
    )
    cluster.startBroker(1)
    await runUntil(spool.flush())
    assert.equal([stored(), spool.stats().oldestAgeMs], [['new'], 0])
  })

  test(`${kind}: purge deletes what waiting lists, through a power cut, and the last position stays`, async () => {
    const { open, cluster, runUntil, disk, stored } = setUp()
    cluster.stopBroker(1)
    const first = await open()
    await runUntil(
      Promise.all(numbers(3).map((value) => first.spool.append({ topic: 'events', value }, { position: value }))),
    )
    assert.equal(
      (await runUntil(collect(first.spool.waiting()))).map(({ value }) => String(value)),
      numbers(3),
    )

    assert.equal(await runUntil(first.spool.purge({ topic: 'events' })), { count: 3 })

    first.kill()
    disk.cutPower()
    cluster.startBroker(1)
    const { spool } = await open()
    await runUntil(spool.append({ topic: 'events', value: 'later' }).then(() => spool.flush()))
    assert.equal([stored(), spool.lastPosition('events')], [['later'], '2'])
  })

  test(`${kind}: a missing topic cannot fill the spool against a healthy one`, async () => {
    const { open, runUntil, stored } = setUp()
    const { spool } = await open({ maxBytes: 2 ** 20 })
    for (const value of numbers(1500).map((number) => number.padEnd(1000))) {
      await runUntil(spool.append({ topic: 'mistyped', value }).catch(() => {}))
      await runUntil(spool.append({ topic: 'events', value }))
    }
    await runUntil(() => stored().length === 1500, 10_000)
    assert.ok(spool.stats().topics.mistyped.pending < 1000)
  })

  test(`${kind}: a full disk and a bad record do not wedge it`, async () => {
    const { open, cluster, runUntil, disk, stored } = setUp()
    cluster.stopBroker(1)
    disk.capacityBytes = 400_000
    const { spool } = await open({ segmentBytes: 32_768 })
    await runUntil(spool.append({ topic: 'events', partition: 99, value: 'no such partition' }))
    let count = 0
    while (
      await runUntil(
        spool.append({ topic: 'events', value: `${count}`.padEnd(900) }).then(
          () => true,
          () => false,
        ),
      )
    )
      count++
    disk.capacityBytes = disk.usedBytes
    cluster.startBroker(1)

    await runUntil(spool.flush(), 60_000)

    assert.equal([stored(), spool.stats().rejected], [numbers(count), 1])
  })

  test(`${kind}: no record is set aside when its topic comes back with fewer partitions, twice`, async () => {
    const { open, cluster, runUntil, stored } = setUp({ events: 8 })
    const { spool } = await open()
    for (const partitions of [8, 4, 2]) {
      cluster.deleteTopic('events')
      cluster.createTopic('events', partitions)
      await runUntil(
        appendAll(
          spool,
          numbers(50).map((key) => ({ topic: 'events', key, value: key })),
        ).then(() => spool.flush()),
      )
      assert.equal([new Set(stored()).size, spool.stats().rejected], [50, 0])
    }
  })

  test(`${kind}: after one kill the records that were in flight go out together`, async () => {
    const { open, cluster, runUntil, stored } = setUp()
    const first = await open()
    const { struck } = cluster.onNext('Produce', 'silence')
    appendAll(first.spool, recordsOf('events', numbers(64)))
    await runUntil(struck)
    first.kill()

    await runUntil((await open()).spool.flush())

    assert.equal([stored(), cluster.requestCount('Produce')], [numbers(64), 2])
  })
}

test.run()
