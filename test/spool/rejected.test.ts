import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool, listRejected, type RejectedRecord } from '../../lib/spool/index.ts'
import { withDisk } from './disk.ts'
import { appendAll, collect, memoryLogger, numbers, recordsOf, refusal, until, withRig } from './rig.ts'

const STRICT = { topics: { events: { maxMessageBytes: 1000 }, keyed: { compacted: true } } }
const LARGE = 'x'.repeat(2000)
const valuesOf = (records: RejectedRecord[]) => records.map(({ value }) => String(value))

test('a record that Kafka will never take is set aside with its error, and the rest go on', () =>
  withRig(STRICT, async (rig) => {
    const heard: [RejectedRecord, unknown][] = []
    const spool = await rig.open({ onRejected: (...call) => heard.push(call) })
    const large = { topic: 'events', key: 'k', value: LARGE, headers: { h: 'v' }, timestamp: 7, partition: 0 }
    await appendAll(spool, [{ topic: 'events', value: 'a' }, large, { topic: 'events', value: 'b' }])
    await spool.flush()
    await spool.close()

    assert.equal(rig.cluster.values('events'), ['a', 'b'])
    const [listed, ...others] = await collect(listRejected(rig.dir))
    const { id, error, rejectedAt, ...fields } = listed
    const bytes = { key: Buffer.from('k'), value: Buffer.from(LARGE), headers: [['h', Buffer.from('v')]] }
    assert.equal([fields, others], [{ ...large, ...bytes }, []])
    assert.equal([error.code, error.kafkaCode, error.outcome], ['RECORD_TOO_LARGE', 'MESSAGE_TOO_LARGE', 'not-written'])
    assert.equal(
      heard.map(([record, cause]) => [record.id, record.rejectedAt, (cause as Error).message]),
      [[id, rejectedAt, error.message]],
    )
    const contents = await inspectSpool(rig.dir)
    assert.equal([contents.pending, contents.rejected], [0, 1])
  }))

for (const [what, bad, code] of [
  ['has no key for a compacted topic', { key: null }, 'BROKER_REFUSED'],
  ['is dated too far ahead', { timestamp: 8e15 }, 'BROKER_REFUSED'],
  ['is over maxRecordBytes', { value: LARGE }, 'RECORD_TOO_LARGE'],
  ['names a partition that does not exist', { partition: 99 }, 'UNKNOWN_PARTITION'],
] as const) {
  test(`a record that ${what} is set aside`, () =>
    withRig(STRICT, async (rig) => {
      const spool = await rig.open({}, { maxRecordBytes: 1500 })
      const good = { topic: 'keyed', key: 'k', value: 'good' }
      await appendAll(spool, [good, { ...good, value: 'bad', ...bad }, good])
      await spool.flush({ signal: AbortSignal.timeout(30_000) })

      assert.equal(rig.cluster.values('keyed'), ['good', 'good'])
      assert.equal(
        (await collect(spool.rejected())).map(({ error }) => error.code),
        [code],
      )
    }))
}

test('set-aside records are chosen by topic or id, and sent again or discarded', () =>
  withRig(STRICT, async (rig) => {
    const spool = await rig.open()
    await appendAll(spool, [...recordsOf('keyed', numbers(4)), { topic: 'events', value: LARGE }])
    await spool.flush()
    const ids = (await collect(spool.rejected({ topic: 'keyed' }))).map(({ id }) => id)
    rig.cluster.configureTopic('keyed', { compacted: false })

    assert.equal(await spool.discard({ ids: [ids[1], 'no such id'] }), { count: 1 })
    assert.equal(await spool.discard({ ids: [] }), { count: 0 })
    assert.equal(await spool.resend({ topic: 'keyed' }), { count: 3 })
    await spool.flush()
    assert.equal(rig.cluster.values('keyed'), ['0', '2', '3'])
    assert.equal(valuesOf(await collect(spool.rejected())), [LARGE])
    await refusal(spool.discard({ id: ids[0] } as never), 'INVALID_CONFIG', /Did you mean ids/)
    await refusal(spool.discard({ ids: ids[0] } as never), 'INVALID_CONFIG', /array of strings/)
    assert.is(spool.stats().rejected, 1)
  }))

test('many set-aside records share few files, and resending them in vain keeps each once', () =>
  withRig(STRICT, async (rig) => {
    const spool = await rig.open()
    await appendAll(spool, recordsOf('keyed', numbers(9000)))
    await spool.flush()
    assert.ok(rig.files('keyed', '.rejected').length <= 30)
    assert.equal(await spool.resend(), { count: 9000 })
    await spool.flush()

    assert.equal(valuesOf(await collect(spool.rejected())), numbers(9000))
    assert.is(spool.stats().bytes, (await inspectSpool(rig.dir)).bytes)
  }))

test('one resend sends each record once, though the first are refused again before it reaches the last', () =>
  withRig(STRICT, async (rig) => {
    const spool = await rig.open({}, { maxRecordBytes: 1500 })
    for (let count = 0; count < 11; count++) {
      await spool.append({ topic: 'events', value: 'x'.repeat(600_000) })
      await spool.flush()
    }
    assert.equal(await spool.resend(), { count: 11 })
  }))

test('a spool that is full of set-aside records can still resend them', () =>
  withRig(STRICT, async (rig) => {
    const spool = await rig.open({ maxBytes: 5000 })
    await appendAll(spool, recordsOf('events', [LARGE, LARGE]))
    await spool.flush()
    await refusal(spool.append({ topic: 'events', value: LARGE }), 'BUFFER_FULL', /discard/)
    await spool.drained()
    rig.cluster.configureTopic('events', { maxMessageBytes: 10_000 })
    await spool.resend()
    await spool.flush()

    assert.equal(rig.cluster.values('events'), [LARGE, LARGE])
  }))

test('a record that is refused again after its cursor was lost is kept and told of once', () =>
  withRig(STRICT, async (rig) => {
    await rig.fill(recordsOf('keyed', ['a']))
    const [segment] = rig.files('keyed', '.log')
    const content = readFileSync(segment)
    let heard = 0
    for (let round = 0; round < 2; round++) {
      writeFileSync(segment, content)
      rmSync(join(rig.folder('keyed'), 'cursor'))
      const spool = await rig.open({ onRejected: () => heard++ })
      await spool.flush()
      await spool.close()
    }
    assert.equal([heard, valuesOf(await collect(listRejected(rig.dir)))], [1, ['a']])
  }))

test('a handler that fails is logged, and delivery goes on', () =>
  withRig(STRICT, async (rig) => {
    const logger = memoryLogger()
    const spool = await rig.open({ logger, onRejected: () => Promise.reject(new Error('pager is down')) })
    await appendAll(spool, recordsOf('events', [LARGE, 'a']))
    await spool.flush()
    await until('the log line', () => logger.lines.some((line) => /onRejected handler failed: pager/.test(line)))
    assert.equal(rig.cluster.values('events'), ['a'])
  }))

test('damage among set-aside records is told after the others are listed, and is kept when they go', () =>
  withRig(STRICT, async (rig) => {
    const spool = await rig.open()
    await appendAll(spool, recordsOf('keyed', ['first', 'second', 'third']))
    await spool.flush()
    const [path] = rig.files('keyed', '.rejected')
    const content = readFileSync(path)
    content.write('S', content.indexOf('second'))
    writeFileSync(path, content)
    const listed: RejectedRecord[] = []
    const list = async () => {
      for await (const record of spool.rejected()) listed.push(record)
    }

    await refusal(list(), 'SPOOL_FAILED', /is damaged/)
    assert.equal(valuesOf(listed), ['first', 'third'])
    assert.equal(await spool.discard(), { count: 2 })
    assert.ok(readFileSync(rig.files('keyed', '.damaged')[0]).includes('Second'))
    assert.equal([spool.stats().rejected, spool.stats().damaged], [0, 1])
  }))

test('a discard or a listing by id reads one small file, however many records are set aside', () =>
  withDisk(STRICT, async (rig, disk) => {
    const filling = await rig.open({}, { maxRecordBytes: 1500 })
    await appendAll(filling, recordsOf('events', Array(2000).fill(LARGE)))
    await filling.flush()
    await filling.close()
    const spool = await rig.open()
    const ids = (await collect(spool.rejected())).map(({ id }) => id)

    for (const chosen of [[ids[1000]], [ids[0], ids[1999]]]) {
      disk.readBytes = 0
      assert.is((await collect(spool.rejected({ ids: chosen }))).length, chosen.length)
      assert.equal(await spool.discard({ ids: chosen }), { count: chosen.length })
      assert.ok(disk.readBytes < chosen.length * 600_000, `${disk.readBytes} bytes were read`)
    }
    assert.equal(await spool.discard({ ids: ids.filter((_, index) => index % 2 === 1) }), { count: 999 })
    const left = (await collect(listRejected(rig.dir))).map(({ id }) => id)
    assert.equal(
      left,
      ids.filter((_, index) => index % 2 === 0 && index !== 0 && index !== 1000),
    )
  }))

test.run()
