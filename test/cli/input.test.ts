import { gzipSync } from 'node:zlib'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { asText, fileWith, millrace, numbered, read } from './support.ts'

const CSV = 'id,name,price\n007,"Zoë, Inc.",1.50\n12345678901234567890,"a ""b""",=1+1\n'
const ROWS = [
  { key: '007', value: '{"id":"007","name":"Zoë, Inc.","price":"1.50"}' },
  { key: '12345678901234567890', value: '{"id":"12345678901234567890","name":"a \\"b\\"","price":"=1+1"}' },
]
const JSONL = '{"id":12345678901234567890, "n":1.0}\n{"id":"é\\u0041","n":1e400}\n'
const OBJECTS = [
  { key: '12345678901234567890', value: '{"id":12345678901234567890, "n":1.0}' },
  { key: 'éA', value: '{"id":"é\\u0041","n":1e400}' },
]
const utf16 = (text: string) => Buffer.from(text, 'utf16le')

const SAVINGS: Record<string, (text: string) => string | Buffer> = {
  'as it is': (text) => text,
  'with a byte order mark': (text) => `\ufeff${text}`,
  'with CRLF': (text) => text.replaceAll('\n', '\r\n'),
  'with carriage returns alone': (text) => text.replaceAll('\n', '\r'),
  'with blank lines': (text) => `\n${text.replaceAll('\n', '\n \n')}`,
  'with no final newline': (text) => text.slice(0, -1),
  'as UTF-16': (text) => utf16(`\ufeff${text}`),
  'as big-endian UTF-16 with no mark': (text) => utf16(text).swap16(),
  'with gzip': (text) => gzipSync(text),
  'as UTF-16 with CRLF and gzip': (text) => gzipSync(utf16(`\ufeff${text.replaceAll('\n', '\r\n')}`)),
}

for (const [how, save] of Object.entries(SAVINGS)) {
  test(`every format saved ${how} gives the same records`, async () => {
    assert.equal((await read(save(CSV), '--format', 'csv', '--key-field', 'id')).records, ROWS)
    assert.equal((await read(save(JSONL), '--key-field', 'id')).records, OBJECTS)
    assert.equal((await read(save('Zoë\n two \n'))).values, ['Zoë', ' two '])
  })
}

const TABLES: Record<string, string> = {
  semicolons: 'id;name;price\n007;Zoë, Inc.;1.50\n12345678901234567890;"a ""b""";=1+1\n',
  tabs: 'id\tname\tprice\n007\tZoë, Inc.\t1.50\n12345678901234567890\t"a ""b"""\t=1+1\n',
  "Excel's sep= line": `sep=,\n${CSV}`,
  'a title above the header': `Price list\n\n${CSV}`,
  'a title padded with separators': `Price list,,\n,,\n${CSV}`,
  'a separator at the end of each line': CSV.replaceAll('\n', ',\n'),
  'its header repeated': CSV.replace('1.50\n', '1.50\nid,name,price\n'),
}

for (const [what, text] of Object.entries(TABLES)) {
  test(`a table with ${what} gives the same records`, async () => {
    assert.equal((await read(text, '--format', 'csv', '--key-field', 'id')).records, ROWS)
  })
}

const CSV_FLAGS = ['--format', 'csv']
const FAULTS: [what: string, input: string | Buffer, flags: string[], message: RegExp, readCount: number][] = [
  ['a short row', 'a,b\n1,2\n3\n4,5\n', CSV_FLAGS, /line 3: It has 1 cell, and the header has 2/, 1],
  ['a long row after one of two lines', 'a,b\n"x\r\ny",2\n3,4\n5,6,7\n', CSV_FLAGS, /line 5: It has 3 cells/, 2],
  ['an open quote', 'a,b\n1,2\n3,"4\n5,6\n', CSV_FLAGS, /line 3: A double quote is never closed/, 1],
  ['two columns of one name', 'a,a\n1,2\n', CSV_FLAGS, /line 1: Two columns are named "a"/, 0],
  ['a table with no header', '1,2\n3,4\n', CSV_FLAGS, /line 1: It looks like data.*--columns/, 0],
  ['a misspelt key column', 'name,b\nx,y\n', [...CSV_FLAGS, '--key-field', 'nmae'], /Did you mean "name"/, 0],
  ['Latin-1 in a table', Buffer.from('a,b\nx,y\né,z\n', 'latin1'), CSV_FLAGS, /line 3: It is not UTF-8.*--encoding/, 1],
  ['a table whose format is not named', 'id,name\n1,a\n', ['--key-field', 'id'], /line 1: .*--format: .*csv/, 0],
  ['NaN', '{"a":1}\n\n{"a":NaN}\n', ['--format', 'jsonl'], /line 3: It is not JSON: column 6 has N/, 1],
  ['indented JSON', '{\n "a": 1\n}\n', ['--format', 'jsonl'], /line 1: .*--format json\./, 0],
  ['a missing key field', '{"a":1}\n{"b":1}\n', ['--key-field', 'a'], /line 2: It has no field "a"/, 1],
  ['JSON nested without end', '['.repeat(5000), ['--format', 'jsonl'], /line 1: .*over 1000 levels/, 0],
  ['a workbook', 'PK\x03\x04rest', [], /line 1: It is a zip archive or an Excel workbook/, 0],
  ['gzip that is cut short', gzipSync('a\nb\n').subarray(0, 12), [], /gzip data is cut short/, 0],
  ['a line without end', `a\n${'x'.repeat(17 << 20)}`, [], /line 2: It does not end within 16 MiB/, 1],
]

for (const [what, input, flags, message, readCount] of FAULTS) {
  test(`${what} ends the input with its line and cause`, async () => {
    const { records, stderr, exitCode } = await read(input, ...flags)
    assert.match(stderr, message)
    assert.equal([exitCode, records.length], [3, readCount])
  })
}

const DOUBTS: [what: string, input: string | Buffer, flags: string[], message: RegExp][] = [
  ['a title', 'Prices\na,b,c\nx,y,z\n', CSV_FLAGS, /line 2: This is taken as the header, skipping 1 line/],
  ['a row of totals', 'a,b\nx,1\nTotal,1\n', CSV_FLAGS, /line 3: It looks like a row of totals/],
  ['a row of units', 'a,b\n,(kg)\nx,1\n', CSV_FLAGS, /line 2: It looks like a row of units/],
  ['an empty key', 'a,b\nx,1\n,2\n', [...CSV_FLAGS, '--key-field', 'a'], /line 3: Its key is empty/],
  ['an array on one line', '[{"a":1},{"a":2}]', ['--format', 'jsonl'], /line 1: It is a JSON array/],
  ['a line with no key delimiter', 'a:1\nb\n', ['-K', ':'], /line 2: It has no key delimiter/],
  ['a line that is not UTF-8', Buffer.from('é\n', 'latin1'), [], /line 1: It is not UTF-8/],
  ['a start beyond the end', 'a\nb\n', ['--from-line', '9'], /line 9: The input ends before it, after line 2/],
]

for (const [what, stdin, flags, message] of DOUBTS) {
  test(`${what} gets a warning that names its line`, async () => {
    const { stderr, exitCode } = await millrace(['produce', '--dry-run', ...flags], { stdin })
    assert.match(stderr, message)
    assert.is(exitCode, 0)
  })
}

test('a key column is found in any letter case, unless case tells two apart', async () => {
  assert.is((await read('ID,b\nx,y\n', ...CSV_FLAGS, '--key-field', 'id')).records[0].key, 'x')
  assert.is((await read('ID,id\nx,y\n', ...CSV_FLAGS, '--key-field', 'id')).records[0].key, 'y')
})

test('a key field may be nested, in an array, null, or have a dot in its name', async () => {
  const keyOf = async (path: string) =>
    (await read('{"u":{"e":["x","y"]},"a.b":true,"n":null}', '--key-field', path)).records[0].key
  assert.equal(await Promise.all(['u.e.1', 'a\\.b', 'n', 'u'].map(keyOf)), ['y', 'true', null, '{"e":["x","y"]}'])
})

test('a named encoding is converted, and given columns stand in for a header', async () => {
  const { values } = await read(Buffer.from('é;2\n', 'latin1'), '--columns', 'a,b', '--encoding', 'windows-1252')
  assert.equal(values, ['{"a":"é","b":"2"}'])
})

test('with a delimiter of its own, a record may hold line ends', async () => {
  assert.equal((await read('a\r\nb\0c\n\0', '-D', '\\0')).values, ['a\r\nb', 'c\n'])
})

test('raw input keeps its carriage returns, marks and spaces', async () => {
  assert.equal((await read('\ufeffa\r\n \n', '--raw')).values, ['\ufeffa\r', ' '])
})

test("each file's format comes from its name, and --from-line applies to the first", async () => {
  const files = [fileWith('a.txt', asText(numbered(3))), fileWith('b.CSV.gz', gzipSync('a,b\nx,y\n'))]
  assert.equal((await read([], '--from-line', '3', ...files)).values, ['line 3', '{"a":"x","b":"y"}'])
})

test('a table that is resumed still takes its header from the top', async () => {
  assert.equal((await read(CSV, ...CSV_FLAGS, '--key-field', 'id', '--from-line', '3')).records, [ROWS[1]])
})

test('a dry run on a terminal shows control characters harmlessly', async () => {
  const { stdout } = await millrace(['produce', '--dry-run', '-K', ':'], { stdin: 'k:\x1b[2J\n', isTerminal: true })
  assert.is(stdout, 'k\t\ufffd[2J\n')
})

test.run()
