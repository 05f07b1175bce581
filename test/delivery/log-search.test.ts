import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Batch } from '../../lib/core/accumulator/batch.ts'
import { type Landmark, LogSearch, MAX_SCAN_BYTES } from '../../lib/core/sender/log-search.ts'
import { LATEST } from '../../protocol/api/list-offsets.ts'
import type { StoredHeader } from '../../protocol/record-batch.ts'

const OURS = { id: 7n, epoch: 0 }

function header(baseOffset: bigint, producerId: bigint, sequence: number, count: number): StoredHeader {
  const endOffset = baseOffset + BigInt(count)
  return {
    baseOffset,
    endOffset,
    producerId,
    epoch: 0,
    sequence,
    count,
    baseTimestampMs: 1,
    codecId: 0,
    crc: 0,
    logAppendTimeMs: null,
  }
}

function landmark({ baseOffset, sequence, count }: StoredHeader): Landmark {
  return { identity: OURS, baseOffset, sequence, count, baseTimestampMs: 1 }
}

/** Answers the search from `log` until it ends, and returns the number of reads. */
function serve(search: LogSearch, log: readonly StoredHeader[], perRead: number, bytesPerRead = 100): number {
  const [start, end] = [log[0].baseOffset, (log.at(-1) as StoredHeader).endOffset]
  let reads = 0
  for (; search.notFound === null; reads++) {
    assert.ok(reads < 500, 'the search does not end')
    const read = search.next()
    if ('end' in read) search.takeEnd(read.end === LATEST ? end : start)
    else if (read.offset < start || read.offset > end) search.takeOutOfRange()
    else search.takeHeaders(log.filter(({ endOffset }) => endOffset > read.offset).slice(0, perRead), bytesPerRead, end)
  }
  return reads
}

const STRANGERS = fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 12 })
const SCENE = fc.record({
  before: STRANGERS,
  after: STRANGERS,
  isStored: fc.boolean(),
  hasAnchor: fc.boolean(),
  hasSuccessor: fc.boolean(),
  removed: fc.uniqueArray(fc.nat(26), { maxLength: 3 }),
  perRead: fc.integer({ min: 1, max: 5 }),
})

test('a search finds a batch exactly if the log has it, and never calls one unwritten that was stored', () => {
  const verdicts = new Set<unknown>()
  const property = fc.property(SCENE, ({ before, after, isStored, hasAnchor, hasSuccessor, removed, perRead }) => {
    const written: StoredHeader[] = []
    const append = (id: bigint, sequence: number, count: number) =>
      written[written.push(header(written.at(-1)?.endOffset ?? 0n, id, sequence, count)) - 1]
    const anchor = append(OURS.id, 0, 2)
    for (const count of before) append(8n, 2, count)
    const stored = isStored ? append(OURS.id, 2, 3) : null
    for (const count of after) append(9n, 2, count)
    const last = append(hasSuccessor ? OURS.id : 9n, 5, 1)
    const log = written.filter((each, index) => each === last || !removed.includes(index))
    const wanted = { identity: OURS, sequence: 2, count: 3, baseTimestampMs: 1 } as Batch
    const search = new LogSearch([wanted], hasAnchor ? landmark(anchor) : null, hasSuccessor ? landmark(last) : null)

    serve(search, log, perRead)

    assert.is(
      search.found.get(wanted),
      log.find((each) => each === stored),
    )
    if (search.notFound === 'unwritten') assert.ok(!isStored && hasAnchor && hasSuccessor)
    verdicts.add(search.notFound)
  })
  fc.assert(property, { seed: 1, numRuns: 1000 })
  assert.ok(verdicts.has('unwritten') && verdicts.has('absent'))
})

test('a search stops at its limit of bytes in each direction', () => {
  const log = Array.from({ length: 1000 }, (_, index) => header(BigInt(index), index === 0 ? OURS.id : 8n, 0, 1))
  const wanted = { identity: OURS, sequence: 1, count: 1, baseTimestampMs: 1 } as Batch
  const search = new LogSearch([wanted], landmark(log[0]))

  assert.is(serve(search, log, 1, MAX_SCAN_BYTES / 8), 8 + 1 + 8)
  assert.is(search.notFound, 'unreadable')
})

test("a stranger's batch with our id, sequence and time is told apart by its checksum, unless the broker rewrote it", () => {
  const stored = header(0n, OURS.id, 0, 1)
  const batch = { ...landmark(stored), stamped: true, bytes: Buffer.alloc(61) } as unknown as Batch
  const finds = (changes: Partial<StoredHeader>): boolean => {
    const search = new LogSearch([batch], null)
    serve(search, [{ ...stored, ...changes }], 1)
    assert.is.not(search.notFound, 'unwritten')
    return search.found.has(batch)
  }

  assert.equal([{}, { crc: 9 }, { crc: 9, codecId: 1 }, { crc: 9, logAppendTimeMs: 5 }].map(finds), [
    true,
    false,
    true,
    true,
  ])
})

test.run()
