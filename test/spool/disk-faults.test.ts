import { writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerError } from '../../lib/index.ts'
import { inspectSpool, listRejected } from '../../lib/spool/index.ts'
import { type Call, type Disk, withDisk } from './disk.ts'
import { appendAll, collect, memoryLogger, numbers, type Rig, recordsOf, refusal, until } from './rig.ts'

const CLUSTER = { topics: { events: { maxMessageBytes: 1000 } } }
const LARGE = 'x'.repeat(2000)

function withFaults(body: (rig: Rig, disk: Disk) => Promise<void>): Promise<void> {
  return withDisk(CLUSTER, body)
}

for (const [what, call, code, remedy] of [
  ['a full disk', 'writev', 'ENOSPC', /ENOSPC.*disk is full/],
  ['a failed sync', 'datasync', 'EIO', /EIO.*Check the disk/],
] as const) {
  test(`${what} fails its appends clearly and for good, and loses nothing before or after`, () =>
    withFaults(async (rig, disk) => {
      const spool = await rig.openOffline()
      await spool.append({ topic: 'events', value: 'before' })
      let hasCut = false
      disk.fault = (each, path) => {
        hasCut ||= each === 'truncate'
        return each === call && path.endsWith('.log') && !hasCut ? code : undefined
      }
      const error = await refusal(appendAll(spool, recordsOf('events', numbers(9))), 'SPOOL_FAILED', remedy)
      assert.equal([error.outcome, error.topic], ['not-written', 'events'])
      assert.is(spool.stats().bytes, (await inspectSpool(rig.dir)).bytes)
      assert.is((await inspectSpool(rig.dir)).pending, 1)
      await spool.append({ topic: 'events', value: 'after' })
      await spool.close()
      await (await rig.open()).flush()

      assert.equal(rig.cluster.values('events'), ['before', 'after'])
    }))
}

test('a failed write that cannot be taken back is of unknown outcome, and blocks appends until it can', () =>
  withFaults(async (rig, disk) => {
    const spool = await rig.open()
    await spool.append({ topic: 'events', value: 'before' })
    await spool.flush()
    disk.fail(['datasync', 'truncate'], /\.log$/, 'EIO')
    assert.is((await refusal(spool.append({ topic: 'events', value: 'a' }), 'SPOOL_FAILED')).outcome, 'unknown')
    disk.fail(['truncate'], /\.log$/, 'EIO')
    assert.is((await refusal(spool.append({ topic: 'events', value: 'b' }), 'SPOOL_FAILED')).outcome, 'not-written')
    assert.is(spool.stats().topics.events.fault?.code, 'SPOOL_FAILED')
    disk.heal()
    await spool.append({ topic: 'events', value: 'after' })
    await spool.flush()

    assert.equal(rig.cluster.values('events'), ['before', 'after'])
  }))

test('after a disk fault the bulk route takes nothing until sync has told of it, or else close tells', () =>
  withFaults(async (rig, disk) => {
    const spool = await rig.open()
    const loseWrites = async () => {
      disk.fail(['writev'], /\.log$/, 'ENOSPC')
      for (const value of numbers(3)) spool.write({ topic: 'events', value })
      await until('the write to fail', () => spool.stats().unsyncedBytes === 0)
      disk.heal()
    }
    await loseWrites()
    assert.throws(() => spool.write({ topic: 'events', value: 'would follow a gap' }), /disk is full/)
    assert.is((await refusal(spool.sync(), 'SPOOL_FAILED')).failedCount, 3)
    spool.write({ topic: 'events', value: 'after' })
    await spool.flush()
    await loseWrites()
    await refusal(spool.close(), 'SPOOL_FAILED', /disk is full/)

    assert.equal(rig.cluster.values('events'), ['after'])
  }))

test('a disk that takes no writes at all is still opened, delivered and emptied', () =>
  withFaults(async (rig, disk) => {
    await rig.fill(recordsOf('events', numbers(20)), { segmentBytes: 200 })
    disk.fail(['writev'], /./, 'ENOSPC')
    const logger = memoryLogger()
    await (await rig.open({ logger })).flush()

    assert.equal([rig.cluster.values('events'), rig.files('events', '.log')], [numbers(20), []])
    assert.is(logger.lines.filter((line) => /may repeat/.test(line)).length, 1)
  }))

test('a segment that cannot be read holds its topic and says so, until it can', () =>
  withFaults(async (rig, disk) => {
    const spool = await rig.open()
    disk.fail(['read'], /\.log$/, 'EIO')
    await appendAll(spool, recordsOf('events', numbers(3)))
    await until('the fault to show', () => spool.stats().topics.events.fault?.message.includes('EIO'))
    disk.heal()
    await spool.flush()

    assert.equal([rig.cluster.values('events'), spool.stats().damaged], [numbers(3), 0])
  }))

test('a record that cannot be set aside for want of space stays in the log, and its neighbours do not repeat', () =>
  withFaults(async (rig, disk) => {
    const spool = await rig.open()
    disk.fail(['open'], /\.rejected/, 'ENOSPC')
    await appendAll(spool, recordsOf('events', ['a', LARGE, 'b']))
    await until('the neighbours', () => spool.stats().delivered === 2)
    await until('the fault to show', () => spool.stats().topics.events.fault?.message.includes('set records aside'))
    disk.heal()
    await spool.flush()

    assert.equal([rig.cluster.values('events'), spool.stats().rejected], [['a', 'b'], 1])
  }))

test('a resend that the disk refuses leaves the records set aside', () =>
  withFaults(async (rig, disk) => {
    const spool = await rig.open()
    await spool.append({ topic: 'events', value: LARGE })
    await spool.flush()
    disk.fail(['writev'], /\.log$/, 'ENOSPC')
    await refusal(spool.resend(), 'SPOOL_FAILED', /disk is full/)
    assert.is((await collect(spool.rejected())).length, 1)
  }))

test('a dir that is a file is refused with the reason', () =>
  withFaults(async (rig) => {
    writeFileSync(rig.dir, '')
    await refusal(rig.open(), 'SPOOL_FAILED', /must name a folder/)
  }))

test('hundreds of topics need few descriptors, and close frees them all', () =>
  withFaults(async (rig, disk) => {
    disk.skipsSyncs = true
    await rig.fill(numbers(300).map((topic) => ({ topic, value: 'a' })))
    const spool = await rig.open()
    await spool.flush()
    await spool.close()
    assert.ok(disk.mostOpenFiles <= 100, `${disk.mostOpenFiles} were open`)
    assert.equal([disk.openFiles, spool.stats().delivered], [0, 300])
  }))

test('a power cut at any call loses no record whose append had resolved, and looks like no damage', () =>
  withFaults(async (rig, disk) => {
    Object.assign(disk, { skipsSyncs: true, tracksSyncs: true })
    const root = dirname(rig.dir)
    const resolved: string[] = []
    const cuts: { dir: string; missing: string[] }[] = []
    const spool = await rig.open({ segmentBytes: 100 })
    disk.fault = (call) => {
      if (call === 'read' || call === 'open') return undefined
      const dir = `${root}/cut-${cuts.length}`
      disk.copyAfterPowerCut(root, dir)
      const inKafka = rig.cluster.values('events')
      cuts.push({ dir: join(dir, 'outbox'), missing: resolved.filter((value) => !inKafka.includes(value)) })
      return undefined
    }
    for (const value of [...numbers(4), LARGE, ...numbers(3, 4)]) {
      await spool.append({ topic: 'events', value })
      resolved.push(value)
      if (value === '2' || value === '5') await spool.flush()
    }
    await spool.flush()
    await spool.close()
    disk.heal()
    disk.tracksSyncs = false

    const producer = rig.producer()
    assert.ok(cuts.filter(({ missing }) => missing.length > 0).length > 20)
    for (const { dir, missing } of cuts) {
      const before = rig.cluster.values('events').length
      const restarted = await rig.open({ dir, producer })
      await restarted.flush()
      await restarted.close()
      const setAside = (await collect(listRejected(dir))).map(({ value }) => String(value))
      const found = [...rig.cluster.values('events').slice(before), ...setAside]
      assert.equal([missing.filter((value) => !found.includes(value)), restarted.stats().damaged], [[], 0], dir)
    }
  }))

test('under any run of disk faults, Kafka gets in order what was acknowledged and nothing that was refused', () =>
  withFaults(async (rig, disk) => {
    disk.skipsSyncs = true
    const producer = rig.producer()
    const calls = fc.subarray<Call>(['open', 'read', 'writev', 'datasync', 'sync', 'truncate', 'rm', 'rename'])
    let run = 0
    const property = fc.asyncProperty(calls, fc.uniqueArray(fc.nat(40), { minLength: 3 }), async (failing, turns) => {
      const topic = `run-${run++}`
      rig.cluster.createTopic(topic)
      const spool = await rig.open({ producer, segmentBytes: 150 })
      let turn = 0
      disk.fault = (call) => (failing.includes(call) && turns.includes(turn++) ? 'EIO' : undefined)
      const outcomes = new Map<string, string | undefined>()
      for (let wave = 0; wave < 6; wave++) {
        const append = (value: string) =>
          spool.append({ topic, value }).then(
            () => outcomes.set(value, 'acknowledged'),
            (error: ProducerError) => outcomes.set(value, error.outcome),
          )
        await Promise.all(numbers(wave + 1, 10 * wave).map(append))
      }
      await spool.close({ timeoutMs: 60_000 })
      disk.heal()
      const reopened = await rig.open({ producer })
      await reopened.flush()
      await reopened.close()

      const stored = [...new Set(rig.cluster.values(topic))].filter((value) => outcomes.get(`${value}`) !== 'unknown')
      const acknowledged = [...outcomes].filter(([, outcome]) => outcome === 'acknowledged').map(([value]) => value)
      assert.equal([stored, reopened.stats().damaged], [acknowledged, 0])
    })
    await fc.assert(property, { seed: 20_261_225, numRuns: 100 })
  }))

test.run()
