import { execFile } from 'node:child_process'
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { scratchFolder } from '../support/kafka/index.ts'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))

test('a program typed against kafkajs compiles with only its import changed, and a wrong one still does not', async () => {
  const original = readFileSync(join(ROOT, 'test/kafkajs/typed-program.ts'), 'utf8')
  const moved = original.replace("from 'kafkajs'", `from ${JSON.stringify(join(ROOT, 'lib/kafkajs/index.ts'))}`)
  const { compilerOptions } = JSON.parse(readFileSync(join(ROOT, 'tsconfig.json'), 'utf8'))
  const { path, remove } = scratchFolder()
  try {
    symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'), 'junction')
    writeFileSync(join(path, 'tsconfig.json'), JSON.stringify({ compilerOptions, include: ['*.mts'] }))
    writeFileSync(join(path, 'original.mts'), original)
    writeFileSync(join(path, 'moved.mts'), moved)
    writeFileSync(join(path, 'wrong.mts'), moved.replace("timestamp: '1'", 'timestamp: true'))
    const tsc = join(ROOT, 'node_modules/typescript/bin/tsc')
    const { stdout } = await promisify(execFile)(process.execPath, [tsc], { cwd: path }).catch((error) => error)
    assert.equal(stdout.match(/^\w+\.mts/gm), ['wrong.mts'], stdout)
  } finally {
    remove()
  }
})

test.run()
