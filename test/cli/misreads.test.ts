// Files that are easy to misread, and every remedy that a message about input gives.
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { fileWith, millrace } from './support.ts'

type Content = string | Buffer
const latin1 = (text: string) => Buffer.from(text, 'latin1')
const json = (...rows: object[]) => rows.map((row) => JSON.stringify(row))

/** The name `-` pipes it. */
async function read(name: string, content: Content, flags: string[] = []) {
  const file = name === '-' ? name : fileWith(name, content)
  const run = await millrace(['produce', '--dry-run', '--json', ...flags, file], { stdin: content })
  const lines = run.stdout.split('\n').slice(0, -1)
  const complaints = run.stderr.replace(/.*Nothing was sent\.\n$/, '')
  return { exitCode: run.exitCode, values: lines.map((line) => JSON.parse(line).value), complaints }
}

const ARRAY = '[\n  {\n    "id": "a b",\n    "cents": 12345678901234567890\n  },\n  1.50\n]\n'
const ELEMENTS = ['{"id":"a b","cents":12345678901234567890}', '1.50']
const FEATURES = ['{"type":"Feature","id":"a"}', '{"type":"Feature","id":"b"}']
const COLLECTION = `{"type":"FeatureCollection","features":[\n${FEATURES.join(',\n')}\n]}\n`
const PEOPLE = json({ id: 'x1', name: 'Ann' }, { id: 'x2', name: 'Bob' })
const LONG = 'x'.repeat(1 << 20)
const SKIPPED = /This is taken as the header, skipping/

const READ: [what: string, name: string, content: Content, values: string[], warning?: RegExp][] = [
  ['an indented array', 'a.json', ARRAY, ELEMENTS],
  ['an indented array in a pipe', '-', ARRAY, ELEMENTS],
  ['an array on one line', 'a.json', `[${ELEMENTS}]\n\n`, ELEMENTS],
  ['an empty array', 'a.json', '[]', []],
  ['a piped array on one line of over 16 MiB', '-', JSON.stringify(Array(17).fill(LONG)), Array(17).fill(`"${LONG}"`)],
  ['a collection', 'a.geojson', COLLECTION, FEATURES],
  ['a collection in a pipe', '-', COLLECTION, FEATURES],
  ['a collection on one line', 'a.geojson', COLLECTION.replaceAll('\n', ''), FEATURES],
  ['indented objects in a row', '-', '{\n "a": 1\n}\n{\n "a": [2]\n}\n', ['{"a":1}', '{"a":[2]}']],
  ['an object with features of another kind', '-', '{\n"features": [{"a": 1}]\n}', ['{"features":[{"a":1}]}']],
  ['JSON Lines of arrays', 'a.json', '[1, 2]\n[3]\n', ['[1, 2]', '[3]']],
  ['JSON Lines of one array', 'a.jsonl', '[1, 2]\n', ['[1, 2]']],
  ['one object on one line', 'a.json', '{"a": 1}', ['{"a": 1}']],
  ['a log with brackets', '-', '[12] up\n[13] down\n', ['[12] up', '[13] down']],
  ['a log whose first line is JSON cut short', '-', '{"a":1,\n{"a":2}\n', ['{"a":1,', '{"a":2}']],
  ['syslog, and XML on each line', '-', '<34>Oct 11 up\n<a>1</a>\n', ['<34>Oct 11 up', '<a>1</a>']],
  ['an XML element on each line', '-', '<a x="1">1</a>\n<a/>\n', ['<a x="1">1</a>', '<a/>']],
  ['a comment with a comma', 'a.csv', '# by tool, do not edit\nid,name\nx1,Ann\nx2,Bob\n', PEOPLE, SKIPPED],
  ['a comment above words', 'a.csv', '# by tool, now\na,b\nx,y\n', json({ a: 'x', b: 'y' }), SKIPPED],
  ['a header that starts with #', 'a.csv', '#id,name\nx,Ann\n', json({ '#id': 'x', name: 'Ann' })],
  ['a header that is a comment', 'a.csv', '# t,v\n1,2\n', json({ '# t': '1', v: '2' }), /looks like a comment/],
  [
    'a title of two cells',
    'a.csv',
    'Sales,May,\nday,to,sum\n2024-01-01,Bar,3\n',
    json({ day: '2024-01-01', to: 'Bar', sum: '3' }),
    SKIPPED,
  ],
  ['a title with a gap', 'a.csv', 'Sales,,May\nn,to,sum\n1,Bar,3\n', json({ n: '1', to: 'Bar', sum: '3' }), SKIPPED],
  ['a padded title above words', 'a.csv', 'Staff,May,\na,b,c\nx,y,z\n', json({ a: 'x', b: 'y', c: 'z' }), SKIPPED],
  [
    "a bank's preamble",
    'a.csv',
    '"Konto:";"DE00 1";\n"Von:";"01.03.2024";\n\n"Tag";"An";"Betrag";\n"02.03.2024";"Bar";"-3,50";\n',
    json({ Tag: '02.03.2024', An: 'Bar', Betrag: '-3,50' }),
    SKIPPED,
  ],
  ["pandas's unnamed index", 'a.csv', ',a,b\nr,x,y\n', json({ 'column 1': 'r', a: 'x', b: 'y' })],
  ['a column with no name', 'a.csv', 'a,b,\n1,2,x\n', json({ a: '1', b: '2', 'column 3': 'x' }), /no name for cell 3/],
  ['names with digits', 'a.csv', 'q1,2024-01-31\nu-1,7\n', json({ q1: 'u-1', '2024-01-31': '7' })],
  ['names in angle brackets', 'a.csv', '<DATE>,<VOL>\n1,2\n', json({ '<DATE>': '1', '<VOL>': '2' })],
  ['one column with commas', 'a.tsv', 'name\nSmith, J\nDoe, J\n', json({ name: 'Smith, J' }, { name: 'Doe, J' })],
  ['one column with commas in its name too', 'a.tsv', 'last, first\nDoe, J\n', json({ 'last, first': 'Doe, J' })],
  ['an address on two lines', 'a.csv', 'n,at\n1,"2 High St\nYork, UK"\n', json({ n: '1', at: '2 High St\nYork, UK' })],
]

for (const [what, name, content, values, warning = /^$/] of READ) {
  test(`${what} is read as it was meant`, async () => {
    const run = await read(name, content)
    assert.match(run.complaints, warning)
    assert.equal([run.exitCode, run.values], [0, values])
  })
}

const STRAY = 'id\ttext\n1\t"Hello\n2\tbye"\n'
const XML = '<a>\n <b>1</b>\n</a>\n'
const PEM = '-----BEGIN X-----\nAA==\n'
const PAGE = '<!DOCTYPE html>\n<html>\n</html>\n'
const DEEP = '['.repeat(1001) + ']'.repeat(1001)
const TAILED = '{"partition":0,"offset":1,"timestamp":2,"key":null,"value":"v","headers":[]}'

interface Advice {
  input: [name: string, content: Content, ...flags: string[]]
  /** Whether it stops before any record, or warns and goes on. */
  stops: boolean
  /** The flags as the message has them, what a user then types if that differs, and the records that result. */
  remedies: [advised: string, values: string[], typed?: string][]
}

const ADVICE: Record<string, Advice> = {
  'a first row of ids': {
    input: ['a.csv', 'u-1,Ann\nu-2,Bob\n'],
    stops: true,
    remedies: [
      ['--columns a,b', json({ a: 'u-1', b: 'Ann' }, { a: 'u-2', b: 'Bob' })],
      ['--header-line 1', json({ 'u-1': 'u-2', Ann: 'Bob' })],
    ],
  },
  ...Object.fromEntries(
    Object.entries({
      dates: ['2024-03-04', '2024-03-05'],
      addresses: ['ann@example.org', 'bob@example.org'],
      prices: ['$3.50', '$12'],
      UUIDs: ['3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab', 'b1946ac9-2492-4d23-87c6-235b4d261118'],
    }).map(([kind, [one, other]]): [string, Advice] => [
      `a first row of ${kind}`,
      {
        input: ['a.csv', `x,${one}\ny,${other}\n`],
        stops: true,
        remedies: [['--columns a,b', json({ a: 'x', b: one }, { a: 'y', b: other })]],
      },
    ]),
  ),
  'a title above data': {
    input: ['a.csv', 'Sales\n1,2,3\n'],
    stops: true,
    remedies: [['--columns a,b,c --from-line 2', json({ a: '1', b: '2', c: '3' })]],
  },
  'a header that was skipped as a title': {
    input: ['a.csv', 'a,b,\nx,y,z\np,q,r\n'],
    stops: false,
    remedies: [
      [
        '--header-line',
        json({ a: 'x', b: 'y', 'column 3': 'z' }, { a: 'p', b: 'q', 'column 3': 'r' }),
        '--header-line 1',
      ],
    ],
  },
  'a title that was taken as the header': {
    input: ['a.csv', 'Staff,,May\na,b,c\nx,y,z\n'],
    stops: false,
    remedies: [['--header-line', json({ a: 'x', b: 'y', c: 'z' }), '--header-line 2']],
  },
  'a comment above data': {
    input: ['a.csv', '# by tool, now\n1,2\n'],
    stops: false,
    remedies: [['--columns a,b --from-line 2', json({ a: '1', b: '2' })]],
  },
  'a name above values with commas': {
    input: ['a.csv', 'name\nSmith, J\nDoe, K\n'],
    stops: true,
    remedies: [
      ["--separator '\\t'", json({ name: 'Smith, J' }, { name: 'Doe, K' })],
      ['--header-line 2', json({ Smith: 'Doe', J: 'K' })],
    ],
  },
  'a single row': {
    input: ['a.csv', 'x,y\n'],
    stops: false,
    remedies: [['--columns', json({ a: 'x', b: 'y' }), '--columns a,b']],
  },
  'a repeated name': {
    input: ['a.csv', 'id,name,name\n1,a,b\nid,name,name\n'],
    stops: true,
    remedies: [['--skip-header --columns id,name,name_2', json({ id: '1', name: 'a', name_2: 'b' })]],
  },
  'a header under given names': {
    input: ['a.csv', 'id,n\n1,2\n', '--columns', 'a,b'],
    stops: false,
    remedies: [['--skip-header', json({ a: '1', b: '2' })]],
  },
  'CSV under the name of TSV': {
    input: ['a.tsv', 'x,y\n1,2\n'],
    stops: false,
    remedies: [["--separator '\\t'", json({ 'x,y': '1,2' })]],
  },
  'two separators that fit': {
    input: ['a.csv', 'a;b,c\nx;y,z\n'],
    stops: true,
    remedies: [['--separator', json({ a: 'x', 'b,c': 'y,z' }), '--separator ;']],
  },
  'stray quotes that join rows': {
    input: ['a.tsv', STRAY],
    stops: true,
    remedies: [
      ['--no-quotes', json({ id: '1', text: '"Hello' }, { id: '2', text: 'bye"' })],
      ['--multiline', json({ id: '1', text: 'Hello\n2\tbye' })],
    ],
  },
  'a quote left open': {
    input: ['a.tsv', 'a\tb\n"x\ty\n'],
    stops: true,
    remedies: [['--no-quotes', json({ a: '"x', b: 'y' })]],
  },
  'a quote that closes early': {
    input: ['a.tsv', 'a\tb\n"x"z\ty\n'],
    stops: true,
    remedies: [['--no-quotes', json({ a: '"x"z', b: 'y' })]],
  },
  'a short row': {
    input: ['a.csv', 'a,b\nx\n1,2\n3,4\n'],
    stops: true,
    remedies: [['--on-bad-line skip', json({ a: '1', b: '2' }, { a: '3', b: '4' })]],
  },
  'Latin-1 in a table': {
    input: ['a.csv', latin1('a,b\n\x80,é\n')],
    stops: true,
    remedies: [['--encoding windows-1252', json({ a: '€', b: 'é' })]],
  },
  'Latin-1 in an array': {
    input: ['a.json', latin1('[\n"é"]')],
    stops: true,
    remedies: [['--encoding windows-1252', ['"é"']]],
  },
  'Latin-1 in lines': {
    input: ['-', latin1('é\n')],
    stops: false,
    remedies: [['--encoding', ['é'], '--encoding latin1']],
  },
  'an error page': { input: ['a.csv', PAGE], stops: true, remedies: [['--whole', [PAGE]]] },
  'JSON under the name of a table': {
    input: ['a.csv', '[{"a":1}]'],
    stops: true,
    remedies: [['--format json', ['{"a":1}']]],
  },
  'a table under the name of JSON': {
    input: ['a.json', 'a,b\nx,y\n'],
    stops: true,
    remedies: [['--format', json({ a: 'x', b: 'y' }), '--format csv']],
  },
  'indented JSON under the name of JSON Lines': {
    input: ['a.jsonl', ARRAY],
    stops: true,
    remedies: [['--format json', ELEMENTS]],
  },
  'a broken array': {
    input: ['a.json', '[\noops\n]'],
    stops: true,
    remedies: [['--format lines', ['[', 'oops', ']']]],
  },
  'what only starts like JSON': { input: ['-', '{\n a: 1\n}'], stops: false, remedies: [['--whole', ['{\n a: 1\n}']]] },
  'JSON that is too deep': {
    input: ['a.json', DEEP],
    stops: true,
    remedies: [
      ['--format lines', [DEEP]],
      ['--whole', [DEEP]],
    ],
  },
  'an array on one line of a pipe': {
    input: ['-', `[${FEATURES}]\n`],
    stops: false,
    remedies: [['--format json', FEATURES]],
  },
  'a collection on one line of a pipe': {
    input: ['-', COLLECTION.replaceAll('\n', '')],
    stops: false,
    remedies: [['--format json', FEATURES]],
  },
  'the output of tail': { input: ['-', TAILED], stops: false, remedies: [['--format records', ['v']]] },
  XML: { input: ['a.xml', XML], stops: false, remedies: [['--whole', [XML]]] },
  PEM: { input: ['-', PEM], stops: false, remedies: [['--whole', [PEM]]] },
  'binary data': { input: ['a.bin', '\n\x03abc\n \r'], stops: false, remedies: [['--whole', ['\n\x03abc\n \r']]] },
  'a zip archive': { input: ['-', 'PK\x03\x04rest'], stops: true, remedies: [['--whole', ['PK\x03\x04rest']]] },
}

for (const [what, { input, stops, remedies }] of Object.entries(ADVICE)) {
  test(`${what} ${stops ? 'stops' : 'gets a warning'}, and the flags that the message names work`, async () => {
    const [name, content, ...flags] = input
    const { exitCode, values, complaints } = await read(name, content, flags)
    if (stops) assert.equal([exitCode, values], [3, []])
    else assert.is(exitCode, 0)
    for (const [advised, expected, typed = advised] of remedies) {
      assert.match(complaints, advised)
      const again = await read(name, content, [...flags, ...typed.replaceAll("'", '').split(' ')])
      assert.equal([again.exitCode, again.values], [0, expected])
    }
  })
}

test('-l and --format lines take indented JSON and XML line by line, with no warning', async () => {
  for (const flags of [['-l'], ['--format', 'lines']]) {
    for (const text of [ARRAY, XML]) {
      assert.equal(await read('-', text, flags), { exitCode: 0, values: text.trimEnd().split('\n'), complaints: '' })
    }
  }
})

test('an array that is cut short or broken gives the elements before the fault, and names its place', async () => {
  const cut = await read('-', '[\n{"a":1},\n{"a":')
  assert.match(cut.complaints, /record 2: .*ends in the middle/)
  const broken = await read('a.json', '[\n{"a":1},\n\n{"a" 2}]', ['--on-bad-line', 'skip'])
  assert.match(broken.complaints, /record 2: .*line 4 has 2 out of place/)
  for (const { exitCode, values } of [cut, broken]) assert.equal([exitCode, values], [3, ['{"a":1}']])
})

test('a line of over 16 MiB can be skipped, and a value or a whole file of that size is refused', async () => {
  const huge = LONG.repeat(17)
  const skipped = await read('a.txt', `a\n${huge}\nb\n`, ['--on-bad-line', 'skip'])
  assert.match(skipped.complaints, /line 2: Skipped. It does not end within 16 MiB/)
  assert.equal(skipped.values, ['a', 'b'])
  assert.match((await read('a.txt', huge, ['--whole'])).complaints, /16 MiB.*--whole/)
  assert.match((await read('a.txt', `{\n"data":["${huge}"]}`)).complaints, /16 MiB.*jq/)
})

test('the first 100 bad lines are named, and all are counted', async () => {
  const { complaints } = await read('a.jsonl', 'x\n'.repeat(150), ['--on-bad-line', 'skip'])
  assert.is(complaints.match(/Skipped/g)?.length, 100)
  assert.match(complaints, '150 bad lines skipped')
})

test.run()
