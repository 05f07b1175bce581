import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { ENTRY_POINTS } from '../../scripts/api/declarations.ts'
import { findUndocumented } from '../../scripts/api/doc-comments.ts'
import { reportOn, reportPathOf } from '../../scripts/api/report.ts'
import { listFiles, readText } from '../../scripts/build/files.mjs'

for (const entryPoint of ENTRY_POINTS) {
  test(`the API of ${entryPoint} is that of its committed report`, () => {
    const advice = 'If the change is meant, and breaks no program, run `npm run api-report` and commit api/.'
    assert.fixture(reportOn(entryPoint), readText(reportPathOf(entryPoint)), advice)
  })

  test(`every public name of ${entryPoint} has a doc comment in the declarations`, () => {
    assert.equal(findUndocumented(entryPoint), [])
  })
}

test('every entry point that has a report is still there', () => {
  assert.equal(ENTRY_POINTS.map(reportPathOf).sort(), listFiles('api'))
})

test.run()
