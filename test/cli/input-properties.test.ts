import { isDeepStrictEqual } from 'node:util'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { JsonScanner } from '../../lib/cli/input/json.ts'
import { InputError } from '../../lib/cli/input/reader.ts'
import { Histogram } from '../../lib/histogram.ts'
import { read } from './support.ts'

const RUNS = { seed: 1, numRuns: 300 }
const textOf = (units: string[], minLength = 0) => fc.string({ unit: fc.constantFrom(...units), minLength })
const chunkSizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 })

function cut(bytes: Buffer, sizes: number[]): Buffer[] {
  const chunks: Buffer[] = []
  for (let at = 0; at < bytes.length; at += chunks[chunks.length - 1].length) {
    chunks.push(Buffer.from(bytes.subarray(at, at + sizes[chunks.length % sizes.length])))
  }
  return chunks
}

/** A way to save lines, and the chunks in which the file then arrives. */
const savings = fc
  .record({
    end: fc.constantFrom('\n', '\r\n'),
    endsLast: fc.boolean(),
    encoding: fc.constantFrom('utf8', 'marked', 'utf16'),
    isZipped: fc.boolean(),
    sizes: chunkSizes,
  })
  .map(({ end, endsLast, encoding, isZipped, sizes }) => (lines: string[]) => {
    const text = (encoding === 'utf8' ? '' : '\ufeff') + lines.join(end) + (endsLast ? end : '')
    const bytes = Buffer.from(text, encoding === 'utf16' ? 'utf16le' : 'utf8')
    return cut(isZipped ? gzipSync(bytes) : bytes, sizes)
  })

test('keys and values come out as they went in, however the file is saved and its chunks fall', async () => {
  const record = fc.record({ key: textOf(['k', 'é', ' ']), value: textOf(['v', ':', '😀', '\t', '"']) })
  const property = fc.asyncProperty(fc.array(record), savings, async (records, save) => {
    const input = save(records.map(({ key, value }) => `${key}::${value}`))
    assert.equal((await read(input, '-K', '::')).records, structuredClone(records))
  })
  await fc.assert(property, RUNS)
})

test('cells come out as they went in, whatever divides them and whatever they hold', async () => {
  const cell = textOf(['x', '0', 'é', ' ', ',', ';', '\t', '|', '"', '\n', '\r\n', '\\'])
  const rows = fc.array(fc.tuple(cell, cell), { maxLength: 40, size: 'max' })
  const property = fc.asyncProperty(rows, fc.constantFrom(',', ';', '\t', '|'), savings, async (pairs, by, save) => {
    const quote = (text: string) => (/["\n]/.test(text) || text.includes(by) ? `"${text.replaceAll('"', '""')}"` : text)
    const table = [['id', 'left', 'right'], ...pairs.map((pair, index) => [`r${index}`, ...pair])]
    const { values, stderr } = await read(save(table.map((row) => row.map(quote).join(by))), '--multiline')
    assert.is(stderr, '')
    assert.equal(
      values,
      pairs.map(([left, right], index) => JSON.stringify({ id: `r${index}`, left, right })),
    )
  })
  await fc.assert(property, RUNS)
})

test('any input gives records or a fault with a line, and the same ones in any chunks', async () => {
  const input = textOf(['a', 'b', '1', ',', ';', '"', '\n', '\n', '\r\n', ' ', '{', '}', '[', ']', ':', '#', 'é'])
  const format = fc.constantFrom('lines', 'jsonl', 'csv', 'tsv', 'json', 'records', undefined)
  const onBadLine = fc.constantFrom('stop', 'skip')
  const property = fc.asyncProperty(
    fc.array(input),
    format,
    onBadLine,
    chunkSizes,
    async (parts, name, choice, sizes) => {
      const bytes = Buffer.from(parts.join(''))
      const flags = ['--on-bad-line', choice, ...(name ? ['--format', name] : [])]
      const whole = await read(bytes, ...flags)
      assert.ok(whole.exitCode === 0 || (whole.exitCode === 3 && /(line|record) \d+: /.test(whole.stderr)))
      assert.equal(await read(cut(bytes, sizes), ...flags), whole)
    },
  )
  await fc.assert(property, { ...RUNS, numRuns: 1000 })
})

test("an array's elements and a collection's features come out as written, however they are indented and cut", async () => {
  const escaped = (json: string) =>
    json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
  const values = fc.array(fc.jsonValue({ maxDepth: 2, stringUnit: 'binary' }), { maxLength: 5 })
  const shape = fc.constantFrom('array', 'type first', 'type last')
  const spelling = fc.constantFrom(
    (json: string) => json,
    (json: string) => json.split('\n').map(escaped).join('\n'),
  )
  const property = fc.asyncProperty(values, shape, spelling, savings, async (items, kind, spell, save) => {
    const features = items.map((properties) => ({ properties, type: 'Feature' }))
    const type = 'FeatureCollection'
    const document = { array: items, 'type first': { type, features, bbox: [1] }, 'type last': { features, type } }[
      kind
    ]
    const lines = spell(JSON.stringify(document, null, 1)).split('\n')
    const { values } = await read(save(lines), ...(lines.length === 1 ? ['--format', 'json'] : []))
    assert.equal(
      values,
      (kind === 'array' ? items : features).map((item) => spell(JSON.stringify(item))),
    )
  })
  await fc.assert(property, RUNS)
})

test('skipping bad lines gives the records of the sound ones, and counts the rest', async () => {
  const BAD = { jsonl: ['{oops', '{"other":1}', '"\xff"'], csv: ['1', '1,2,3', '"a"b,2', '\xff,2'] }
  const lines = fc.array(fc.option(fc.nat(), { freq: 2 }), { maxLength: 40, size: 'max' })
  const property = fc.asyncProperty(
    lines,
    fc.constantFrom('jsonl', 'csv'),
    chunkSizes,
    async (faults, format, sizes) => {
      const sound = (id: number) => (format === 'csv' ? `${id},x` : `{"id":${id}}`)
      const text = faults.map((fault, id) => (fault === null ? sound(id) : BAD[format][fault % BAD[format].length]))
      const table = format === 'csv' ? ['--separator', ',', '--columns', 'id,name'] : []
      const input = cut(Buffer.from(`\n${text.join('\n')}`, 'latin1'), sizes)
      const run = await read(input, '--format', format, ...table, '--key-field', 'id', '--on-bad-line', 'skip')
      const ids = faults.flatMap((fault, id) => (fault === null ? [String(id)] : []))
      assert.equal([run.exitCode, run.records.map(({ key }) => key)], [0, ids])
      assert.is(Number(/(\d+) bad lines? skipped/.exec(run.stderr)?.[1] ?? 0), faults.length - ids.length)
    },
  )
  await fc.assert(property, RUNS)
})

test('resuming at any line gives the records that start at it or later', async () => {
  const rows = fc.array(fc.record({ breaks: fc.nat(2), blanksAfter: fc.nat(2) }), { minLength: 1 })
  const property = fc.asyncProperty(rows, fc.integer({ min: 1, max: 30 }), async (shapes, fromLine) => {
    let text = 'line,note\n'
    const starts = shapes.map(({ breaks, blanksAfter }) => {
      const line = text.split('\n').length
      text += `${line},"${'x\r\n'.repeat(breaks)}"\n${'\n'.repeat(blanksAfter)}`
      return line
    })
    const { records } = await read(text, '--format', 'csv', '--key-field', 'line', '--from-line', String(fromLine))
    assert.equal(
      records.map(({ key }) => Number(key)),
      starts.filter((line) => line >= fromLine),
    )
  })
  await fc.assert(property, RUNS)
})

function scanned(text: string, steps: string[]): JsonScanner | null {
  // Between bytes that would complete it, if the scanner looked beyond its bounds.
  const bytes = Buffer.from(`[${text}"]}1`)
  const scanner = new JsonScanner(steps)
  try {
    scanner.scan(bytes, 1, bytes.length - 4)
    return scanner
  } catch (error) {
    if (error instanceof InputError) return null
    throw error
  }
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text)
    return true
  } catch {
    return false
  }
}

test('the scanner accepts exactly what JSON.parse does', () => {
  const edit = fc.tuple(
    fc.nat(),
    fc.nat(2),
    textOf([...'{}[]",:\\u0-+.eE1 \t\x01tn/é']).map((text) => text.slice(0, 2)),
  )
  const property = fc.property(fc.json({ maxDepth: 3 }), edit, (json, [where, removed, added]) => {
    const at = where % (json.length + 1)
    const text = json.slice(0, at) + added + json.slice(at + removed)
    assert.is(scanned(text, []) !== null, isJson(text))
  })
  fc.assert(property, { ...RUNS, numRuns: 20_000 })
})

test('the scanner finds the field that JSON.parse does, among repeated and escaped names', () => {
  const { value: documents } = fc.letrec<{ value: string }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom('1', '"x"', '"\\n"', 'null', '[2,3]'),
      fc
        .array(fc.tuple(fc.constantFrom('"a"', '"b"', '"\\u0061"', '"ab"'), tie('value')), { maxLength: 4 })
        .map((members) => `{${members.map((member) => member.join(' : ')).join()}}`),
    ),
  }))
  const paths = fc.array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 2 })
  const property = fc.property(documents, paths, (text, steps) => {
    const expected = steps.reduce((value, step) => value?.[step], JSON.parse(text))
    const scanner = scanned(text, steps) as JsonScanner
    if (expected === undefined) return assert.throws(() => scanner.field(), /has no field/)
    const found = scanner.field()?.toString() ?? 'null'
    assert.ok(isDeepStrictEqual(typeof expected === 'string' ? found : JSON.parse(found), expected))
  })
  fc.assert(property, { ...RUNS, numRuns: 5000 })
})

test("a histogram's percentiles are within 1% above the true ones, and its bands hold each time once", () => {
  const times = fc.array(fc.integer({ min: 200, max: 100_000_000 }), { minLength: 1 })
  const property = fc.property(times, fc.constantFrom(0.5, 0.99, 1), (timesUs, share) => {
    const histogram = new Histogram()
    const timesMs = timesUs.map((us) => (us + 0.5) / 1000).sort((a, b) => a - b)
    for (const ms of timesMs) histogram.add(ms, 1)
    const ratio = histogram.percentileMs(share) / timesMs[Math.ceil(share * timesMs.length) - 1]
    assert.ok(ratio >= 1 && ratio <= 1.01)
    let counted = 0
    for (const { upToMs, count } of histogram.bands()) {
      counted += count
      assert.is(counted, timesMs.filter((ms) => ms <= upToMs).length)
    }
    assert.is(counted, timesMs.length)
  })
  fc.assert(property, RUNS)
})

test.run()
