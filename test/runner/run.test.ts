import { spawnSync } from 'node:child_process'
import { symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { scratchFolder } from '../support/kafka/index.ts'

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url))
const PLAIN = "import { test } from 'uvu'"
const NEEDS_JAVA = `import { needs } from ${JSON.stringify(here('../support/kafka/index.ts'))}; const test = needs('java')`

/** Runs a test file made of `lines` on a machine that has none of the optional programs. */
function run(lines: string[], { CI = '', flags = [] as string[] } = {}) {
  const folder = scratchFolder()
  const file = join(folder.path, 'case.mjs')
  writeFileSync(file, lines.join('\n'))
  symlinkSync(here('../../node_modules'), join(folder.path, 'node_modules'))
  for (const name of ['sh', 'rm', 'sleep']) symlinkSync(`/bin/${name}`, join(folder.path, name))
  const env = { PATH: folder.path, XDG_CACHE_HOME: folder.path, CI }
  // The runner puts Node's own folder on the PATH, and Java may live there too.
  const node = join(folder.path, 'node')
  symlinkSync(process.execPath, node)
  const args = ['--import', 'tsx', here('../run.ts'), '--node', node, ...flags, file]
  const { stdout, status } = spawnSync(process.execPath, args, { env, encoding: 'utf8', timeout: 120_000 })
  folder.remove()
  return { stdout, status, lastLine: stdout.trimEnd().split('\n').at(-1) }
}

test('a clean file passes', () => {
  const { status, lastLine } = run([PLAIN, "test('a', () => {})", "test('b', async () => {})", 'test.run()'])
  assert.equal([status, lastLine], [0, '2 passed, 0 failed'])
})

const FAULTS: [fault: string, source: string, explanation: string, passed: number][] = [
  ['a failed assertion', "test('a', () => { throw new Error('boom') })", 'boom', 0],
  ['a process warning', "test('a', () => process.emitWarning('careful'))", 'Process warning: Warning: careful', 1],
  [
    'an unhandled rejection',
    "test('a', () => void Promise.reject(new Error('lost')))",
    'Unhandled rejection: Error: lost',
    1,
  ],
  ['a handle left open', "test('a', () => void setInterval(() => {}, 1000))", 'Handle left open: Timeout', 1],
  ['process.exit(0) in a test', "test('a', () => process.exit(0))", 'Early exit', 0],
  ['a promise that never settles', "test('a', () => new Promise(() => {}))", 'Early exit', 0],
  ['an error at import', "throw new Error('broken')", 'Uncaught exception: Error: broken', 0],
  [
    'an error in a before hook',
    "test.before(() => { throw new Error('no set-up') }); test('a', () => {})",
    'no set-up',
    0,
  ],
]

for (const [fault, source, explanation, passed] of FAULTS) {
  test(`${fault} fails the run`, () => {
    const { stdout, status, lastLine } = run([PLAIN, source, 'test.run()'])
    assert.equal([status, lastLine], [1, `${passed} passed, 1 failed`])
    assert.match(stdout, explanation)
  })
}

test('a file that forgets test.run() fails', () => {
  const { stdout, status } = run([PLAIN, "test('a', () => {})"])
  assert.is(status, 1)
  assert.match(stdout, 'No test ran')
})

test('a file that spins past its time limit fails', () => {
  const { stdout, status } = run([PLAIN, "test('a', () => { for (;;); })", 'test.run()'], {
    flags: ['--time-limit-ms', '1000'],
  })
  assert.is(status, 1)
  assert.match(stdout, 'Time limit')
})

test('a pattern that matches no file fails the run, though another matches', () => {
  const { stdout, status } = run([PLAIN, "test('a', () => {})", 'test.run()'], { flags: ['no-such-test'] })
  assert.is(status, 1)
  assert.match(stdout, 'No test file matches "no-such-test"')
})

test('--except leaves files out', () => {
  const flags = ['varint.test', '--except', 'varint.test']
  assert.is(run([PLAIN, "test('a', () => {})", 'test.run()'], { flags }).lastLine, '1 passed, 0 failed')
})

test('without Java the run says what it skipped, and passes', () => {
  const { stdout, status, lastLine } = run([NEEDS_JAVA, "test('a', () => {})", 'test.run()'])
  assert.equal([status, lastLine], [0, '0 passed, 0 failed, 1 skipped'])
  assert.match(stdout, '1 skipped: Java (a JDK, 17 or later) is not installed')
})

test('with CI=true a skip fails', () => {
  const { status, lastLine } = run([NEEDS_JAVA, "test('a', () => {})", 'test.run()'], { CI: 'true' })
  assert.equal([status, lastLine], [1, '0 passed, 1 failed'])
})

test.run()
