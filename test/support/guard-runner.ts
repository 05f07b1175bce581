import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { FileReport } from './guard-state.ts'
import { scratchFolder, tether } from './kafka/processes.ts'

const GUARD = fileURLToPath(new URL('guard.ts', import.meta.url))

/** How to run a test file. */
export interface GuardOptions {
  /** The Node binary. */
  node: string
  env: NodeJS.ProcessEnv
  timeLimitMs: number
}

/** Runs a test file under the guard, in a process group of its own that is gone afterwards. */
export async function runGuarded(path: string, options: GuardOptions): Promise<FileReport & { output: string }> {
  const { node, env, timeLimitMs } = options
  const folder = scratchFolder()
  const [outputPath, reportPath] = [join(folder.path, 'output'), join(folder.path, 'report')]
  const output = openSync(outputPath, 'a')
  const args = ['--import', 'tsx', GUARD, path, reportPath]
  const child = tether(spawn(node, args, { env, stdio: ['ignore', output, output], detached: true }), { group: true })
  closeSync(output)

  const timer = setTimeout(() => child.kill('SIGKILL'), timeLimitMs)
  const [code, signal] = await once(child, 'exit')
  clearTimeout(timer)
  killGroup(child.pid as number)

  const report: FileReport = existsSync(reportPath)
    ? JSON.parse(readFileSync(reportPath, 'utf8'))
    : { passed: 0, failed: 0, skips: [], faults: [] }
  // A skip sets the exit code too, and the caller judges skips.
  const explained = report.failed + report.faults.length + report.skips.length > 0
  if (child.killed) report.faults.push(`Time limit: still running after ${timeLimitMs} ms`)
  else if (signal) report.faults.push(`Killed by ${signal}`)
  else if (code !== 0 && !explained) report.faults.push(`Exit code ${code}`)

  const result = { ...report, output: readFileSync(outputPath, 'utf8') }
  folder.remove()
  return result
}

function killGroup(leaderPid: number): void {
  try {
    process.kill(-leaderPid, 'SIGKILL')
  } catch {
    // The group is empty, as it should be.
  }
}
