import { execFile } from 'node:child_process'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { readProducerOptions } from '../../lib/config/settings.ts'
import { startCluster } from '../../lib/testing/index.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8')
const docs = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'))
const pages = ['README.md', 'CONTRIBUTING.md', ...docs.map((name) => `docs/${name}`)]
/** Their examples need TLS or SASL, so the security tests run them. */
const RUN_ELSEWHERE = ['docs/security.md', 'docs/services.md']

const withoutCode = (text: string) => text.replace(/^```[\s\S]*?^```/gm, '')

function anchorsOf(page: string): string[] {
  const headings = [...withoutCode(read(page)).matchAll(/^#+ (.*)$/gm)]
  return headings.map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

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
  for (const page of pages) {
    for (const [, path, anchor] of withoutCode(read(page)).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
      const target = path === '' ? page : join(dirname(page), path)
      assert.ok(existsSync(join(ROOT, target)), `${page} links to ${target}`)
      if (anchor) assert.ok(anchorsOf(target).includes(anchor), `${page} links to ${target}#${anchor}`)
    }
  }
})

test('the README lists every page of the manual', () => {
  assert.equal(
    docs.filter((name) => !read('README.md').includes(`(docs/${name})`)),
    [],
  )
})

test('the page on errors has a heading for each code, and for no other', () => {
  const union = /export type ErrorCode =([^/]*)/.exec(read('lib/errors.ts'))?.[1] ?? ''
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
