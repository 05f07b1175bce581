import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { ROOT } from '../../scripts/build/files.mjs'
import { cachedPackages } from '../support/packages.ts'

const FLAGS = '--strict --noEmit --skipLibCheck --module nodenext --target es2022 --types node'.split(' ')

for (const [name, folder, flags] of [
  ["the project's TypeScript", ROOT, ['--ignoreConfig']],
  ['TypeScript 5', await cachedPackages('toolchains'), []],
] as const) {
  test(`under ${name} a record must fit its topic's definition on every route`, async () => {
    const args = [join(folder, 'node_modules/typescript/bin/tsc'), ...FLAGS, ...flags, 'test/topics/typed-program.ts']
    const { stdout, code } = await promisify(execFile)(process.execPath, args, { cwd: ROOT }).catch((error) => error)
    assert.equal([stdout, code], ['', undefined])
  })
}

test.run()
