// Rewrites the reports in api/, and lists the public names that lack a doc comment.
import { replaceFile } from '../build/files.mjs'
import { ENTRY_POINTS } from './declarations.ts'
import { findUndocumented } from './doc-comments.ts'
import { reportOn, reportPathOf } from './report.ts'

for (const entryPoint of ENTRY_POINTS) {
  replaceFile(reportPathOf(entryPoint), reportOn(entryPoint))
  for (const name of findUndocumented(entryPoint)) console.log(`No doc comment in ${name}`)
}
