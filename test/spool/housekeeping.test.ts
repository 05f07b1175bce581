import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type Clock, NODE_HOST } from '../../lib/spool/host.ts'
import { parseCursor } from './reference-reader.ts'
import { appendAll, memoryLogger, numbers, recordsOf, until, withRig } from './rig.ts'

/** Each second of housekeeping lasts a millisecond. */
const setInterval = ((task: () => void, ms: number) =>
  NODE_HOST.clock.setInterval(task, ms / 1000)) as Clock['setInterval']
const withQuickTicks: typeof withRig = (options, body) =>
  withRig(options, body, { ...NODE_HOST, clock: { ...NODE_HOST.clock, setInterval } })

test('an idle topic gives up its folder and is forgotten, and can come back', () =>
  withQuickTicks({ topics: { events: 1 } }, async (rig) => {
    const spool = await rig.open()
    for (const value of ['a', 'b']) {
      await spool.append({ topic: 'events', value })
      await until('the topic to be forgotten', () => spool.stats().topics.events === undefined)
      assert.equal([existsSync(rig.folder('events')), spool.stats().bytes], [false, 0])
    }
    assert.equal(rig.cluster.values('events'), ['a', 'b'])
  }))

test('appends that meet their folder being cleared away are all delivered, once', () =>
  withQuickTicks({ topics: { a: 1, b: 1, c: 1 } }, async (rig) => {
    const logger = memoryLogger()
    const spool = await rig.open({ logger, maxBytes: 4096 })
    async function appendSlowly(topic: string): Promise<void> {
      for (const value of numbers(60)) {
        await spool.append({ topic, value })
        await spool.flush()
        // Sweeps across the moment at which the topic counts as idle.
        await delay(Number(value) % 20)
      }
    }
    await Promise.all(['a', 'b', 'c'].map(appendSlowly))

    for (const topic of ['a', 'b', 'c']) assert.equal(rig.cluster.values(topic), numbers(60))
    assert.equal(logger.lines, [])
  }))

test("during an outage the log's end is noted, so that an open after a crash need not read up to it", () =>
  withQuickTicks({}, async (rig) => {
    const spool = await rig.openOffline()
    await appendAll(spool, recordsOf('events', numbers(40_000)))
    await spool.append({ topic: 'events', value: 'beyond the window' })
    const noted = () => parseCursor(readFileSync(join(rig.folder('events'), 'cursor'))).logEnd.sequence
    await until('the end to be noted', () => noted() === 40_001, 30_000)
    assert.is(spool.stats().pending, 40_001)
  }))

test.run()
