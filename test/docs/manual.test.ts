import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { readProducerOptions } from '../../lib/config/settings.ts'
import { startCluster } from '../../lib/testing/index.ts'
import { deadLinksIn, pagesIn, sentenceCount, tableCellsOf } from './markdown.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8')
const pages = pagesIn(ROOT)
/** Their examples need TLS or SASL, so the security tests run them. */
const RUN_ELSEWHERE = ['docs/security.md', 'docs/services.md', 'docs/properties.md']

for (const page of pages.filter((each) => !RUN_ELSEWHERE.includes(each))) {
  for (const [index, [, code]] of [...read(page).matchAll(/^```(?:js|ts)\n([\s\S]*?)^```/gm)].entries()) {
    test(`example ${index + 1} of ${page} runs to its end without a warning`, async () => {
      const cluster = await startCluster()
      try {
        const program = code.replaceAll('localhost:9092', [cluster.brokers].flat().join())
        const options = { cwd: ROOT, timeout: 60_000 }
        const { stderr } = await promisify(execFile)(
          process.execPath,
          ['--input-type=module', '--eval', program],
          options,
        )
        assert.not.match(stderr, /Warning/)
        assert.equal(cluster.protocolErrors, [])
      } finally {
        await cluster.close()
      }
    })
  }
}

test('every link between pages leads to a file and a heading that exist', () => {
  assert.equal(deadLinksIn(ROOT), [])
})

test('the README lists every page of the manual', () => {
  assert.equal(
    pages.filter((page) => page.startsWith('docs/') && !read('README.md').includes(`(${page})`)),
    [],
  )
})

test('sentences are counted by their stops, but not those in code, numbers or initials', () => {
  const texts = ['One', 'Node 22.15 takes `a. b. c` in the U.S. today.', 'One. `two`', 'One (two.) zstd? 4 more.']
  assert.equal(texts.map(sentenceCount), [1, 1, 2, 3])
})

test('no table cell holds more than two sentences', () => {
  const tooLong = pages.flatMap((page) =>
    tableCellsOf(ROOT, page)
      .filter((cell) => sentenceCount(cell) > 2)
      .map((cell) => `${page}: ${cell}`),
  )
  assert.equal(tooLong, [])
})

test("each of the README's rates is the one on the page of figures", () => {
  const rowsOf = (page: string): string[][] =>
    (read(page).match(/^\|.*/gm) ?? []).map((row) => row.split('|').map((cell) => cell.trim()))
  const [clients, , ...headlines] = rowsOf('README.md').filter((row) => row.length > 4)
  const figures = rowsOf('docs/performance.md')
  assert.ok(headlines.length > 0)
  for (const [, work, ...rates] of headlines) {
    const at = figures.findIndex((row) => row[1] === work)
    const columns = figures.findLast((row, index) => index < at && row.includes('Millrace')) ?? []
    assert.equal(
      rates,
      clients.slice(2).map((client) => figures[at]?.[columns.indexOf(client)] ?? ''),
      work,
    )
  }
})

test('the page on errors has a heading for each code, and for no other', () => {
  const union = /export type ErrorCode =([^/]*)/.exec(read('lib/api/errors.ts'))?.[1] ?? ''
  const codes = [...union.matchAll(/'(\w+)'/g)].map(([, code]) => code)
  const headings = [...read('docs/errors.md').matchAll(/^## (\w+)$/gm)].map(([, heading]) => heading)
  assert.ok(codes.length > 20)
  assert.equal(headings, codes)
})

test('the page on options names every option that the constructor takes', () => {
  let listed = ''
  try {
    readProducerOptions({ zzzzzzzz: 1 })
  } catch (error) {
    listed = /The options are (.*)\.$/.exec((error as Error).message)?.[1] ?? ''
  }
  const names = listed.split(', ')
  assert.ok(names.length > 30)
  assert.equal(
    names.filter((name) => !read('docs/options.md').includes(`\`${name}\``)),
    [],
  )
})

test.run()
