import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool, type Spool } from '../../lib/spool/index.ts'
import { withDisk } from './disk.ts'
import { numbers, type Rig, refusal, withRig } from './rig.ts'

const topic = 'app.events'
const CLUSTER = { topics: { [topic]: 1 } }

const appendFrom = (spool: Spool, values: string[]) =>
  Promise.all(values.map((value) => spool.append({ topic, value }, { position: `after ${value}` })))

/** Points the rig at what a kill would leave of the open spool. */
function takeCopy(rig: Rig): void {
  cpSync(rig.dir, `${rig.dir}-copy`, { recursive: true, filter: (path) => !path.includes('lock-') })
  rig.dir = `${rig.dir}-copy`
}

test('a position counts once its record is synced, and is not sent to Kafka', () =>
  withRig(CLUSTER, async (rig) => {
    const spool = await rig.open()
    spool.write({ topic, key: 'k', value: 'a', timestamp: 5 }, { position: 'né 🔑' })
    spool.write({ topic, value: 'no position' })
    assert.is(spool.lastPosition(topic), null)
    await spool.flush()

    assert.equal([spool.lastPosition(topic), spool.lastPosition('other')], ['né 🔑', null])
    const [{ key, value, headers, timestamp }] = rig.cluster.records(topic)
    assert.equal([String(key), String(value), headers, timestamp], ['k', 'a', [], 5])
  }))

test('the last position outlives its record, the cursor and either half of its file', () =>
  withRig(CLUSTER, async (rig) => {
    const spool = await rig.open({ segmentBytes: 100 })
    await appendFrom(spool, numbers(10))
    await spool.flush()
    await spool.close()
    assert.equal(rig.files(topic, '.log'), [])
    rmSync(join(rig.folder(topic), 'cursor'))
    const path = join(rig.folder(topic), 'position')
    const sound = readFileSync(path)
    for (const at of [0, 4096]) {
      writeFileSync(path, Buffer.from(sound).fill(0, at, at + 4096))
      assert.is((await inspectSpool(rig.dir)).topics[topic].position, 'after 9')
    }
    const again = await rig.open()
    await appendFrom(again, ['10'])
    takeCopy(rig)
    assert.is((await rig.openOffline()).lastPosition(topic), 'after 10')
  }))

test('after a kill, the position is found in the log, behind segments of records that have none', () =>
  withRig(CLUSTER, async (rig) => {
    const spool = await rig.openOffline({ segmentBytes: 100 })
    await appendFrom(spool, numbers(5))
    await Promise.all(numbers(6).map((value) => spool.append({ topic, value })))
    takeCopy(rig)
    assert.is((await rig.openOffline()).lastPosition(topic), 'after 4')
  }))

test('a hole in an unfinished write ends the log, so the source skips nothing', () =>
  withDisk(CLUSTER, async (rig, disk) => {
    const spool = await rig.openOffline()
    await appendFrom(spool, ['0'])
    // Nothing but the segment learns of the next write.
    disk.fail(['writev'], /(cursor|position)$/, 'EIO')
    await appendFrom(spool, numbers(4, 1))
    takeCopy(rig)
    const [path] = rig.files(topic, '.log')
    const content = readFileSync(path)
    writeFileSync(path, content.fill(0, content.indexOf('after 2'), content.indexOf('after 2') + 7))
    const again = await rig.open()
    await again.flush()

    assert.equal(
      [again.lastPosition(topic), rig.cluster.values(topic), again.stats().damaged],
      ['after 1', ['0', '1'], 0],
    )
  }))

test('a record that the disk refuses does not move the position', () =>
  withDisk(CLUSTER, async (rig, disk) => {
    const spool = await rig.openOffline()
    await appendFrom(spool, ['0'])
    disk.fail(['writev'], /\.log$/, 'ENOSPC')
    await refusal(appendFrom(spool, ['1']), 'SPOOL_FAILED')
    assert.is(spool.lastPosition(topic), 'after 0')
  }))

test('a position that would not come back as it was given is refused with its record', () =>
  withRig(CLUSTER, async (rig) => {
    const spool = await rig.open()
    for (const options of [
      { position: 17 },
      { position: 'é'.repeat(1025) },
      { position: '\ud800' },
      { postion: 'a' },
      'a',
    ]) {
      await refusal(
        spool.append({ topic, value: 'a' }, options as never),
        'INVALID_CONFIG',
        /position|must be an object/,
      )
    }
    await spool.append({ topic, value: 'a' }, { position: 'é'.repeat(1024) })
    await spool.close()
    assert.is((await rig.open()).lastPosition(topic), 'é'.repeat(1024))
  }))

test.run()
