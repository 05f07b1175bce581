import { appendFileSync, cpSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type Damage, inspectSpool } from '../../lib/spool/index.ts'
import { withDisk } from './disk.ts'
import { memoryLogger, numbers, type Rig, recordsOf, refusal } from './rig.ts'

/** A dot, so that the folder's name does not give the topic's. */
const TOPIC = 'app.events'
const HEADER_BYTES = 20 + TOPIC.length
const ENTRY_BYTES = 37
const THREE_ENTRIES = { segmentBytes: HEADER_BYTES + 3 * ENTRY_BYTES }

/** Runs `body` with `count` records waiting, three to a segment. Syncs are skipped, as there are many trials. */
function withBacklog(count: number, body: (rig: Rig, trial: (harm: () => void) => Promise<Outcome>) => Promise<void>) {
  return withDisk({ topics: { [TOPIC]: 1 } }, async (rig, disk) => {
    disk.skipsSyncs = true
    await rig.fill(recordsOf(TOPIC, numbers(count)), THREE_ENTRIES)
    const pristine = `${rig.dir}-pristine`
    cpSync(rig.dir, pristine, { recursive: true })
    const producer = rig.producer()
    await body(rig, async (harm) => {
      rmSync(rig.dir, { recursive: true })
      cpSync(pristine, rig.dir, { recursive: true })
      harm()
      const before = rig.cluster.values(TOPIC).length
      const damage: Damage[] = []
      const logger = memoryLogger()
      const spool = await rig.open({ producer, logger, onDamage: (each) => damage.push(each) })
      await spool.append({ topic: TOPIC, value: 'new' })
      await spool.flush()
      const { pending, damaged, tornBytes } = spool.stats()
      await spool.close()
      const values = rig.cluster.values(TOPIC).slice(before)
      assert.equal([values.pop(), pending, damaged], ['new', 0, damage.length])
      const lost = damage.reduce((sum, { records }) => sum + records, 0)
      return { values, damage, lost, tornBytes, log: logger.lines.join('\n') }
    })
  })
}

interface Outcome {
  values: (string | null)[]
  damage: Damage[]
  lost: number
  tornBytes: number
  log: string
}

function flip(path: string, at: number): void {
  const content = readFileSync(path)
  content[at % content.length] ^= 0x41
  writeFileSync(path, content)
}

const cursorOf = (rig: Rig) => join(rig.folder(TOPIC), 'cursor')
const wholeEntriesIn = (bytes: number) => Math.max(0, Math.floor((bytes - HEADER_BYTES) / ENTRY_BYTES))

test('a write that was torn at any byte is cut off, and all before it are delivered', () =>
  withBacklog(5, async (rig, trial) => {
    const last = rig.files(TOPIC, '.log')[1]
    for (let bytes = 0; bytes <= HEADER_BYTES + 2 * ENTRY_BYTES; bytes++) {
      const { values, damage, tornBytes } = await trial(() => {
        // No cursor vouches for what was being written.
        rmSync(cursorOf(rig))
        truncateSync(last, bytes)
      })
      const whole = wholeEntriesIn(bytes)
      const keptBytes = whole === 0 ? 0 : HEADER_BYTES + whole * ENTRY_BYTES
      assert.equal([values, damage, tornBytes], [numbers(3 + whole), [], bytes - keptBytes], `at ${bytes}`)
    }
  }))

test('zeros or junk after the last synced record are cut off, and that is logged', () =>
  withBacklog(5, async (rig, trial) => {
    for (const tail of [Buffer.alloc(5000), Buffer.from('junk')]) {
      const { values, damage, tornBytes, log } = await trial(() => appendFileSync(rig.files(TOPIC, '.log')[1], tail))
      assert.equal([values, damage, tornBytes], [numbers(5), [], tail.length])
      assert.match(log, /unfinished write/)
    }
  }))

test('damage at any byte of a segment costs only its record, and is reported and kept', () =>
  withBacklog(5, async (rig, trial) => {
    for (const [index, path] of rig.files(TOPIC, '.log').entries()) {
      const length = HEADER_BYTES + (3 - index) * ENTRY_BYTES
      // The first segment's header may already lie behind the cursor.
      for (let at = index === 0 ? HEADER_BYTES : 0; at < length; at++) {
        let harmed = Buffer.alloc(0)
        const { values, damage, lost } = await trial(() => {
          flip(path, at)
          harmed = readFileSync(path)
        })
        const entry = wholeEntriesIn(at)
        const hit = at < HEADER_BYTES ? [] : [String(3 * index + entry)]
        const from = at < HEADER_BYTES ? 0 : HEADER_BYTES + entry * ENTRY_BYTES
        const stretch = harmed.subarray(from, from + (at < HEADER_BYTES ? HEADER_BYTES : ENTRY_BYTES))
        assert.equal([values, lost], [numbers(5).filter((value) => !hit.includes(value)), hit.length], `at ${at}`)
        assert.equal(
          damage.map((each) => [each.topic, each.bytes, readFileSync(each.path)]),
          [[TOPIC, stretch.length, stretch]],
        )
      }
    }
  }))

test('whatever befalls the segments, each record is delivered in order or counted as lost', () =>
  withBacklog(10, async (rig, trial) => {
    const segments = rig.files(TOPIC, '.log')
    const harm = fc.tuple(fc.constantFrom('none', 'flip', 'cut', 'delete'), fc.nat(HEADER_BYTES + 3 * ENTRY_BYTES - 1))
    const property = fc.asyncProperty(fc.array(harm, { minLength: 4, maxLength: 4 }), async (harms) => {
      const expected = new Set(numbers(10))
      const { values, lost } = await trial(() => {
        for (const [index, [kind, anywhere]] of harms.entries()) {
          const at = anywhere % readFileSync(segments[index]).length
          if (kind === 'flip') flip(segments[index], at)
          if (kind === 'cut') truncateSync(segments[index], at)
          if (kind === 'delete') rmSync(segments[index])
          const entry = wholeEntriesIn(at)
          const hit = {
            none: [],
            flip: at < HEADER_BYTES ? [] : [entry],
            cut: [0, 1, 2].slice(entry),
            delete: [0, 1, 2],
          }
          for (const each of hit[kind]) expected.delete(String(3 * index + each))
        }
      })
      assert.equal([values, lost], [[...expected], 10 - expected.size])
    })
    await fc.assert(property, { seed: 20_261_225, numRuns: 120 })
  }))

test('damage at any byte of the cursor loses nothing', () =>
  withBacklog(5, async (rig, trial) => {
    for (let at = 0; at < HEADER_BYTES + 70; at++) {
      const { values, damage } = await trial(() => flip(cursorOf(rig), at))
      assert.equal([values, damage], [numbers(5), []], `at ${at}`)
    }
  }))

test('kept damage is counted after a restart, until its file is deleted', () =>
  withBacklog(3, async (rig, trial) => {
    const { damage } = await trial(() => flip(rig.files(TOPIC, '.log')[0], 80))
    assert.is((await inspectSpool(rig.dir)).damaged, 1)
    rmSync(damage[0].path)
    assert.is((await rig.open()).stats().damaged, 0)
  }))

test("a missing format file is written again, a garbled one is explained, and others' files are left alone", () =>
  withBacklog(3, async (rig, trial) => {
    const [format, notes] = [join(rig.dir, 'format'), join(rig.folder(TOPIC), 'notes.txt')]
    flip(format, 0)
    await refusal(rig.open(), 'SPOOL_FAILED', /does not name a spool format.*delete that file/)
    const { values } = await trial(() => {
      rmSync(format)
      writeFileSync(notes, 'mine')
    })
    assert.equal(
      [values, String(readFileSync(format)), String(readFileSync(notes))],
      [numbers(3), 'millrace-spool 2\n', 'mine'],
    )
  }))

test('open reads a little of a backlog, however large, and an append reads none of it', () =>
  withDisk({}, async (rig, disk) => {
    await rig.fill(recordsOf(TOPIC, Array(200).fill('x'.repeat(100_000))), { segmentBytes: 8e6 })
    const producer = rig.producer()
    await producer.close()
    disk.readBytes = 0
    const spool = await rig.open({ producer })
    assert.ok(disk.readBytes < 10_000)
    await refusal(spool.flush(), 'CLOSED')
    disk.readBytes = 0
    await spool.append({ topic: TOPIC, value: 'a' })
    assert.equal([disk.readBytes, spool.stats().pending], [0, 201])
  }))

test.run()
