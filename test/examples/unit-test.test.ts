import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startExample } from './support.ts'

test('the unit tests on the embedded cluster pass, and their process ends by itself', async () => {
  const { code, stdout } = await startExample('unit-test.mjs').ended

  assert.is(code, 0, stdout)
  assert.match(stdout, / pass 3\n/)
})

test.run()
