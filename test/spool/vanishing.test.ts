import { cpSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs'
import fs from 'node:fs/promises'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool } from '../../lib/spool/index.ts'
import { withDisk } from './disk.ts'
import { appendAll, memoryLogger, numbers, type Rig, recordsOf, refusal, until, withRig } from './rig.ts'

const CLUSTER = { topics: { events: { maxMessageBytes: 1000 } } }
const event = (value: string) => ({ topic: 'events', value })
const remove = (path: string) => rmSync(path, { recursive: true })
const locksOf = ({ dir }: Rig) => readdirSync(dir).filter((name) => name.startsWith('lock-'))
const removeLock = (rig: Rig) => remove(join(rig.dir, locksOf(rig)[0]))

function replaceByCopy(path: string): void {
  renameSync(path, `${path}.old`)
  cpSync(`${path}.old`, path, { recursive: true, filter: (each) => !each.includes('/lock-') })
}

const MENDABLE: Record<string, (rig: Rig) => void> = {
  'a segment is deleted': (rig) => remove(rig.files('events', '.log')[0]),
  'a segment is replaced by a copy': (rig) => replaceByCopy(rig.files('events', '.log')[0]),
  "a topic's folder is deleted": (rig) => remove(rig.folder('events')),
  "a topic's folder is replaced by a copy": (rig) => replaceByCopy(rig.folder('events')),
  'all in the folder is deleted': ({ dir }) => readdirSync(dir).map((name) => remove(join(dir, name))),
}

for (const [what, harm] of Object.entries(MENDABLE)) {
  test(`after ${what}, that is logged, and later appends outlive a restart`, () =>
    withRig(CLUSTER, async (rig) => {
      const logger = memoryLogger()
      const spool = await rig.openOffline({ logger })
      await spool.append(event('before'))
      harm(rig)
      await spool.append(event('after'))
      await spool.close({ timeoutMs: 0 })
      assert.is((await inspectSpool(rig.dir)).format, 2)
      await (await rig.open()).flush()

      assert.is(rig.cluster.values('events').at(-1), 'after')
      assert.match(logger.lines.join(), /deleted, moved or replaced/)
    }))

  test(`if ${what} during a sync, that append rejects, and the next one is kept`, () =>
    withDisk(CLUSTER, async (rig, disk) => {
      const spool = await rig.openOffline()
      await spool.append(event('before'))
      disk.fault = (call, path) => {
        if (call !== 'datasync' || !path.endsWith('.log')) return undefined
        disk.heal()
        harm(rig)
      }
      const error = await refusal(spool.append(event('during')), 'SPOOL_FAILED', /deleted, moved or replaced/)
      assert.is(error.outcome, 'unknown')
      await spool.append(event('after'))
      await spool.close({ timeoutMs: 0 })
      await (await rig.open()).flush()

      assert.is(rig.cluster.values('events').at(-1), 'after')
    }))
}

const FINAL: Record<string, (dir: string) => void> = {
  deleted: remove,
  renamed: (dir) => renameSync(dir, `${dir}.old`),
  'replaced by a copy': replaceByCopy,
  'replaced by an empty one': (dir) => {
    renameSync(dir, `${dir}.old`)
    mkdirSync(dir)
  },
}

for (const [what, harm] of Object.entries(FINAL)) {
  test(`once the spool's folder is ${what}, no call claims that a record is kept`, () =>
    withRig(CLUSTER, async (rig) => {
      const spool = await rig.openOffline()
      await spool.append(event('before'))
      const gone = (call: Promise<unknown>) => refusal(call, 'SPOOL_FAILED', /was deleted, moved or replaced/)
      const waiting = gone(spool.flush())
      harm(rig.dir)

      assert.is((await gone(spool.append(event('after')))).outcome, 'not-written')
      await gone(spool.append({ topic: 'other', value: 'after' }))
      await gone(spool.sync())
      await waiting
      assert.throws(() => spool.write(event('after')), /was deleted/)
      assert.is(spool.stats().topics.events.fault?.code, 'SPOOL_FAILED')
      await spool.close({ timeoutMs: 0 })
      await (await rig.open()).append(event('reopened'))
    }))
}

test('an idle spool puts back its deleted lock, and so keeps a second one out', () =>
  withRig(CLUSTER, async (rig) => {
    const spool = await rig.open()
    removeLock(rig)
    await until('the lock to be back', () => locksOf(rig).length > 0)
    await refusal(rig.open(), 'SPOOL_FAILED', /already open/)
    await spool.append(event('kept'))
    await spool.close()
    assert.equal(locksOf(rig), [])
  }))

for (const hasLeft of [false, true]) {
  test(`a spool whose lock was deleted gives way to another that ${hasLeft ? 'came and went' : 'got in'}`, () =>
    withRig(CLUSTER, async (rig) => {
      await rig.fill([event('first')])
      const first = await rig.openOffline()
      // Hidden until the rival is in, as if the first process stood still meanwhile.
      const [name] = locksOf(rig)
      const { readdir } = fs
      Object.assign(fs, { readdir: async (path: string) => (await readdir(path)).filter((each) => each !== name) })
      const second = await rig.openOffline().finally(() => Object.assign(fs, { readdir }))
      await second.append(event('second'))
      if (hasLeft) await second.close({ timeoutMs: 0 })
      remove(join(rig.dir, name))

      await refusal(first.append(event('late')), 'SPOOL_FAILED', /another process opened it/)
      await first.close({ timeoutMs: 0 })
      await second.close({ timeoutMs: 0 })
      await (await rig.open()).flush()
      assert.equal(rig.cluster.values('events'), ['first', 'second'])
    }))
}

test("another spool's topic folder that is moved in takes no appends, and is delivered whole after a restart", () =>
  withRig(CLUSTER, async (rig) => {
    await rig.fill(recordsOf('events', numbers(5)))
    renameSync(rig.folder('events'), `${rig.dir}.kept`)
    const spool = await rig.openOffline()
    renameSync(`${rig.dir}.kept`, rig.folder('events'))
    await refusal(spool.append(event('new')), 'SPOOL_FAILED', /put there while the spool was open/)
    await spool.close({ timeoutMs: 0 })
    await (await rig.open()).flush()
    assert.equal(rig.cluster.values('events'), numbers(5))
  }))

test("a record is still set aside after its topic's folder was deleted", () =>
  withRig(CLUSTER, async (rig) => {
    const grant = rig.cluster.deny('topic', 'events')
    const spool = await rig.open()
    await appendAll(spool, recordsOf('events', ['x'.repeat(2000), 'a']))
    await until('the fault to show', () => spool.stats().topics.events.fault !== null)
    remove(rig.folder('events'))
    grant()
    await spool.flush({ signal: AbortSignal.timeout(20_000) })
    assert.equal([rig.cluster.values('events'), (await inspectSpool(rig.dir)).rejected], [['a'], 1])
  }))

test.run()
