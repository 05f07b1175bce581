// Runs one test file under uvu and writes its FileReport as JSON:  guard.ts TEST_FILE REPORT_FILE
import { writeFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { inspect } from 'node:util'
import { report, reportHookErrors } from './guard-state.ts'

/** How long sockets and child processes that are already closing get to finish. */
const CLOSING_GRACE_MS = 3000

type RunSuite = () => Promise<[errors: string | true, passed: number, skipped: number, total: number]>

const [testPath, reportPath] = process.argv.splice(2)
process.argv[1] = testPath
let finished = false

process.on('warning', (warning) => report.faults.push(`Process warning: ${warning.stack}`))
process.on('unhandledRejection', (reason) => report.faults.push(`Unhandled rejection: ${inspect(reason)}`))
process.on('uncaughtExceptionMonitor', (error) => report.faults.push(`Uncaught exception: ${inspect(error)}`))
process.on('exit', () => {
  if (!finished && report.faults.length === 0) {
    report.faults.push('Early exit: process.exit was called, or a test awaited something that can never happen')
  }
  writeFileSync(reportPath, JSON.stringify(report))
})

// With UVU_DEFER set, as under uvu's own command, `test.run()` only queues its suite.
const suites: RunSuite[] = []
Object.assign(globalThis, { UVU_DEFER: 1, UVU_INDEX: 0, UVU_QUEUE: [suites] })
reportHookErrors((await import('uvu')).test)
await import(pathToFileURL(testPath).href)

for (const runSuite of suites) {
  const [errors, passed, skipped, total] = await runSuite()
  if (errors !== true) console.log(`\n${errors}`)
  else if (passed < total) console.log('A hook failed, so some tests did not run.')
  report.passed += passed
  report.failed += total - passed
  report.skips.push(...Array(skipped).fill('test.skip or test.only'))
}
if (report.skips.length === 0 && suites.length === 0) {
  report.faults.push('No test ran: is test.run() missing?')
}
finished = true

// An unreferenced timer fires only if something else keeps the process alive.
setTimeout(() => {
  // The second look comes after a turn of the event loop, in case a stall made the timer fire before pending closes.
  setTimeout(() => {
    report.faults.push(`Handle left open: ${process.getActiveResourcesInfo().join(', ')}`)
    process.exit(1)
  }, 250).unref()
}, CLOSING_GRACE_MS).unref()
