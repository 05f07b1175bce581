import { spawnSync } from 'node:child_process'
import { appendFileSync, cpSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { scratchFolder } from '../support/kafka/index.ts'
import { ROOT } from './project.ts'

const BUILD_INPUTS = 'lib protocol scripts package.json package-lock.json tsconfig.json THIRD-PARTY-NOTICES.md'

// A copy, since other tests are reading the checkout's dist/. The tests run in order on it.
const { path } = scratchFolder()
const inCopy = (file: string) => join(path, file)
const read = (file: string) => readFileSync(inCopy(file), 'utf8')
const build = () => spawnSync(process.execPath, [inCopy('scripts/setup.mjs')], { encoding: 'utf8' })
for (const name of BUILD_INPUTS.split(' ')) cpSync(join(ROOT, name), inCopy(name), { recursive: true })
symlinkSync(join(ROOT, 'node_modules'), inCopy('node_modules'))

test('a build restores a missing file, and leaves the current ones untouched', () => {
  assert.is(build().status, 0)
  const [{ ino }, text] = [statSync(inCopy('dist/index.js')), read('dist/index.cjs')]
  rmSync(inCopy('dist/index.cjs'))

  assert.is(build().status, 0)

  assert.ok(read('dist/index.cjs') === text)
  assert.is(statSync(inCopy('dist/index.js')).ino, ino)
})

/** Builds with a line added to a source, which must fail and change nothing. Gives what the build said. */
function failToBuild(source: string, line: string): string {
  const [original, lastGood] = [read(source), read('dist/core.js')]
  appendFileSync(inCopy(source), `${line}\n`)
  const { status, stderr } = build()
  writeFileSync(inCopy(source), original)

  assert.is(status, 1)
  assert.ok(read('dist/core.js') === lastGood)
  return stderr
}

test('a broken entry point fails the build, and the last good files stay', () => {
  assert.match(failToBuild('lib/otel/index.ts', "export * from './missing.ts'"), /otel\/index\.ts.*missing\.ts/s)
})

test('code that bundlers cannot follow fails the build', () => {
  const said = failToBuild('lib/index.ts', 'export const added = (name: string) => import(name)')
  assert.match(said, /dist\/core\.js matches .*import.*, which bundlers cannot follow/)
})

test('a module that two parts would each hold fails the build', () => {
  const line = "import { redact } from '../../lib/sasl/redact.ts'\nredact('', [])"
  assert.match(failToBuild('protocol/codecs/zlib.ts', line), 'Two parts hold lib/sasl/redact.ts')
})

test.run()
