import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { projectWithTools } from './project.ts'

const { project, tool } = await projectWithTools()
const JEST_FLAGS = ['--config', '{"testMatch":["**/jest.spec.cjs"]}', '--no-cache', '--no-watchman', '--forceExit']
const RUNNERS = [
  { name: 'Jest', command: [...tool('jest/bin/jest.js'), ...JEST_FLAGS], formats: ['CommonJS'] },
  { name: 'Vitest', command: [...tool('vitest/vitest.mjs'), 'run', 'vitest.spec', '--root', '.', '--no-cache'] },
  { name: 'Sinon', command: [process.execPath, 'fake-timers/sinon.cjs'] },
  // Its fakes leave no way to the real timers, so they must come second.
  { name: 'node:test', command: [process.execPath, 'fake-timers/node.cjs'], moments: ['after'] },
]

for (const { name, command, formats = ['ESM', 'CommonJS'], moments = ['before', 'after'] } of RUNNERS) {
  for (const FORMAT of formats) {
    for (const FAKED of moments) {
      test(`send and close resolve when ${name} fakes the timers ${FAKED} the import of ${FORMAT}`, async () => {
        assert.match(await project.run(command, { FAKED, FORMAT }), 'All stored')
      })
    }
  }
}

test.run()
