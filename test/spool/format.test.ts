import { readFileSync, writeFileSync } from 'node:fs'
import type { FileHandle } from 'node:fs/promises'
import { basename, join } from 'node:path'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool } from '../../lib/spool/index.ts'
import { CURSOR_BYTES, Cursor, WINDOW_RECORDS } from '../../lib/spool/storage/cursor.ts'
import { EntryWriter, entryBytes, type Fields, readEntry } from '../../lib/spool/storage/entry.ts'
import { encodeHeader } from '../../lib/spool/storage/header.ts'
import { folderNameOf, newEntryFile } from '../../lib/spool/storage/layout.ts'
import { findRun } from '../../lib/spool/storage/scan.ts'
import { crc32c, parseCursor, parseSegment } from './reference-reader.ts'
import { recordsOf, refusal, withRig } from './rig.ts'

const SEED = { seed: 20_261_225 }
const bytes = fc.oneof(fc.constant(null), fc.string({ unit: 'binary' }), fc.string({ maxLength: 60 }), fc.uint8Array())
const plainFields = fc.record({
  partition: fc.option(fc.nat(), { nil: undefined }),
  key: bytes,
  value: bytes,
  headers: fc.array(fc.tuple(fc.string({ unit: 'binary' }), bytes), { maxLength: 3 }),
  timestamp: fc.integer({ min: 0, max: 8.64e15 }),
})
const origin = fc.record({
  appendedAtMs: fc.integer({ min: 0, max: 8.64e15 }),
  position: fc.option(fc.string({ unit: 'binary' }), { nil: undefined }),
})
const fields: fc.Arbitrary<Fields> = fc
  .tuple(plainFields, fc.option(origin, { freq: 2 }))
  .map(([plain, more]) => ({ ...plain, ...more }))
const topics = fc.stringMatching(/^[\w.-]{1,249}$/, { size: 'max' })

const toBuffer = (field: Fields['key']) => (field === null ? null : Buffer.from(field))

function stored({ partition, key, value, headers, timestamp }: Fields) {
  const pairs = headers.map(([name, each]) => [name, toBuffer(each)])
  const named = partition === undefined ? {} : { partition }
  return { key: toBuffer(key), value: toBuffer(value), headers: pairs, timestamp, ...named }
}

function segmentOf(records: Fields[]) {
  const file = newEntryFile('folder', 'log', 0)
  const header = encodeHeader('events')
  const content = Buffer.alloc(records.reduce((sum, each) => sum + entryBytes(each, true), header.length))
  const writer = new EntryWriter(content, header.copy(content))
  const offsets = [writer.end]
  for (const [index, each] of records.entries()) offsets.push(offsets[index] + writer.write(file.marker, index, each))
  return { file, content, offsets }
}

/** Each sound entry's fields, by index, read in pieces of `wantedBytes`. */
async function readAll({ file }: ReturnType<typeof segmentOf>, content: Buffer, wantedBytes: number) {
  const handle = {
    read: async (into: Buffer, at: number, length: number, from: number) => ({
      bytesRead: content.subarray(from, from + length).copy(into, at),
    }),
  } as unknown as FileHandle
  const found: [number, unknown][] = []
  for (let position = 0, index = 0; ; ) {
    const { run } = await findRun(handle, { ...file, bytes: content.length }, position, index, wantedBytes)
    if (run === null) return found
    for (let each = 0; each < run.endIndex - run.firstIndex; each++)
      found.push([run.firstIndex + each, readEntry(run.bytes, run.offsets[each])])
    position = run.endPosition
    index = run.endIndex
  }
}

test("the reference reader's checksum gives CRC-32C's check value", () => {
  assert.is(crc32c(Buffer.from('123456789')), 0xe3069283)
})

test('a reader written from the manual reads any segment, whose size was foretold exactly', () => {
  fc.assert(
    fc.property(fc.array(fields), (records) => {
      const { file, content, offsets } = segmentOf(records)
      assert.is(offsets.at(-1), content.length)
      assert.ok(records.every((each) => entryBytes(each, false) >= entryBytes(each, true)))
      assert.equal(parseSegment(basename(file.path), content), {
        topic: 'events',
        count: 0,
        records: records.map(({ appendedAtMs, position, ...rest }) =>
          appendedAtMs === undefined ? stored(rest) : { ...stored(rest), appendedAtMs, position },
        ),
      })
    }),
    SEED,
  )
})

test('after any overwrite and any cut, exactly the untouched entries are read', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fields, { minLength: 1 }),
      fc.array(fc.tuple(fc.nat(), fc.uint8Array({ minLength: 1, maxLength: 80 })), { maxLength: 3 }),
      fc.option(fc.nat()),
      fc.integer({ min: 36, max: 600 }),
      async (records, overwrites, cut, wantedBytes) => {
        const segment = segmentOf(records)
        const { content, offsets } = segment
        const damaged = Buffer.from(content).subarray(0, cut === null ? undefined : cut % content.length)
        for (const [at, junk] of overwrites) Buffer.from(junk).copy(damaged, at % content.length)
        const isIntact = (index: number) =>
          content
            .subarray(offsets[index], offsets[index + 1])
            .equals(damaged.subarray(offsets[index], offsets[index + 1]))
        const expected = records.flatMap((each, index) => (isIntact(index) ? [[index, stored(each)]] : []))
        assert.equal(await readAll(segment, damaged, wantedBytes), expected)
      },
    ),
    { ...SEED, numRuns: 500 },
  ))

test("entries inside a damaged record's value are not taken for records", async () => {
  const plain = (value: Fields['value']): Fields => ({ key: null, value, headers: [], timestamp: 0 })
  const foreign = segmentOf(['x', 'y', 'z'].map(plain)).content
  const segment = segmentOf([plain('a'), plain(Buffer.concat([foreign, Buffer.alloc(37)])), plain('c')])
  const { content, offsets, file } = segment
  content.copy(content, offsets[2] - 37, offsets[0], offsets[1])

  assert.is(content.readInt32BE(offsets[2] - 37), file.marker)
  assert.equal(await readAll(segment, content, 1000), [
    [0, stored(plain('a'))],
    [2, stored(plain('c'))],
  ])
})

test('any cursor fits its page, and reads back the same by both readers', () => {
  const place = fc.record(
    {
      sequence: fc.integer({ min: 0, max: 2 ** 52 }),
      segmentId: fc.stringMatching(/^[0-9a-f]{16}$/),
      position: fc.nat(),
    },
    { noNullPrototype: true },
  )
  const ahead = fc.uniqueArray(fc.oneof(fc.nat(WINDOW_RECORDS - 1), fc.constant(WINDOW_RECORDS - 1)))
  fc.assert(
    fc.property(
      topics,
      place,
      place,
      ahead,
      fc.nat(1000),
      fc.boolean(),
      (topic, at, logEnd, settled, crashes, isIsolated) => {
        const cursor = Object.assign(new Cursor(at), {
          crashes,
          deaths: crashes % 3,
          isIsolated,
          sentEnd: at.sequence + crashes * 2,
        })
        for (const offset of settled) cursor.settle(at.sequence + offset)
        const page = cursor.encode(topic, logEnd)
        const read = Cursor.decode(page, 'cursor')

        assert.is(page.length, CURSOR_BYTES)
        settled.sort((one, other) => one - other)
        assert.equal(parseCursor(page), {
          topic,
          place: at,
          logEnd,
          sent: crashes * 2,
          crashes,
          deaths: crashes % 3,
          isIsolated,
          settled,
        })
        assert.ok(read?.cursor.encode(topic, read.logEnd).equals(page))
      },
    ),
    SEED,
  )
})

test("a cursor torn between two saves never pairs one's place with the other's flags", () => {
  const pageAt = (sequence: number) => {
    const cursor = new Cursor({ sequence, segmentId: '0'.repeat(16), position: 0 })
    cursor.settle(sequence + 5)
    return cursor.encode('events', cursor.place)
  }
  for (let tear = 0; tear < 120; tear++) {
    const torn = Buffer.concat([pageAt(100).subarray(0, tear), pageAt(0).subarray(tear)])
    const cursor = Cursor.decode(torn, 'cursor')?.cursor
    if (cursor?.isSettled(cursor.place.sequence + 5)) assert.ok(torn.equals(pageAt(0)) || torn.equals(pageAt(100)))
  }
})

test('every topic has a short folder name of its own that any file system takes', () => {
  fc.assert(
    fc.property(fc.oneof(topics, fc.constantFrom('con', 'NUL.txt', '...', 'a.')), (topic) => {
      assert.match(folderNameOf(topic), /^[a-z0-9_-]{1,32}-[0-9a-f]{24}$/)
      const twins = new Set([topic, topic.toLowerCase(), topic.toUpperCase(), topic.replaceAll('.', '_'), `${topic}x`])
      assert.is(new Set([...twins].map(folderNameOf)).size, twins.size)
    }),
    SEED,
  )
})

test('topics with awkward names are kept apart and found again', () =>
  withRig({}, async (rig) => {
    const names = ['Orders', 'orders', 'con', '...', '__proto__', 'format', 'x'.repeat(249)]
    await rig.fill(names.flatMap((name) => recordsOf(name, [name])))
    assert.equal(Object.keys((await inspectSpool(rig.dir)).topics).sort(), [...names].sort())
    await (await rig.open()).flush()
    for (const name of names) assert.equal(rig.cluster.values(name), [name])
  }))

test('a newer format is refused, in the folder or in one file, and nothing is changed', () =>
  withRig({}, async (rig) => {
    await rig.fill(recordsOf('events', ['a']))
    const [segment] = rig.files('events', '.log')
    const newerSegment = Buffer.concat([readFileSync(segment), Buffer.from('what a later version adds')])
    newerSegment.writeUInt16BE(3, 8)
    newerSegment.writeUInt32BE(crc32c(newerSegment.subarray(0, 22)), 22)
    for (const [path, newer] of [
      [join(rig.dir, 'format'), Buffer.from('millrace-spool 3\n')],
      [segment, newerSegment],
    ] as const) {
      const original = readFileSync(path)
      writeFileSync(path, newer)
      await refusal(rig.open(), 'SPOOL_FAILED', /format 3.*Upgrade Millrace/)
      await refusal(inspectSpool(rig.dir), 'SPOOL_FAILED', /format 3/)
      assert.ok(readFileSync(path).equals(newer))
      writeFileSync(path, original)
    }
    await (await rig.open()).flush()
    assert.equal(rig.cluster.values('events'), ['a'])
  }))

test.run()
