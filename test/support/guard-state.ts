import type { Callback, Test } from 'uvu'

/** What one test file came to. */
export interface FileReport {
  passed: number
  failed: number
  /** The reason for each skipped test. */
  skips: string[]
  /** Faults of the file as a whole. Each counts as one failure. */
  faults: string[]
}

/** This process's report, which the guard hands to the runner. */
export const report: FileReport = { passed: 0, failed: 0, skips: [], faults: [] }

/** Records that a test did not run because something is missing. With `CI=true` that fails the run. */
export function skip(name: string, reason: string): void {
  report.skips.push(reason)
  console.log(`Skipped "${name}": ${reason}`)
  if (process.env.CI === 'true') failOnExit()
}

/** uvu swallows an error from a `before` hook and exits with 0. This prints the error and fails the process. */
export function reportHookErrors(test: Test): Test {
  const { before } = test
  const reporting = (hook: Callback) =>
    before(async (context) => {
      try {
        await hook(context)
      } catch (error) {
        console.error('A before hook failed:', error)
        failOnExit()
        throw error
      }
    })
  test.before = Object.assign(reporting, { each: before.each })
  return test
}

function setFailingCode(): void {
  process.exitCode = 1
}

/** uvu overwrites the exit code when it finishes, so the code is set later still. */
function failOnExit(): void {
  process.off('exit', setFailingCode).on('exit', setFailingCode)
}
