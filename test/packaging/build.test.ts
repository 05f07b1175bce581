import { spawnSync } from 'node:child_process'
import { appendFileSync, cpSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs'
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

test('a broken entry point fails the build and keeps its last good file, and the others are built', () => {
  const lastGood = read('dist/otel.js')
  appendFileSync(inCopy('lib/otel/index.ts'), "export * from './missing.ts'\n")
  appendFileSync(inCopy('lib/index.ts'), 'export const added = import.meta.url\n')

  const { status, stderr } = build()

  assert.is(status, 1)
  assert.match(stderr, /dist\/otel\.js:.*missing\.ts/s)
  assert.is(read('dist/otel.js'), lastGood)
  assert.match(read('dist/index.js'), 'as added')
})

test('code that bundlers cannot follow fails the build', () => {
  assert.match(build().stderr, /dist\/index\.js matches .*meta.*, which bundlers cannot follow/)
})

test.run()
