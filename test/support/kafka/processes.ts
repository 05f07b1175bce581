import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import type { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Runs a program to its end and gives its standard output. A failure carries what it printed. */
export function runProgram(
  program: string,
  args: string[],
  { cwd, timeoutMs = 600_000 }: { cwd?: string; timeoutMs?: number } = {},
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const options = { cwd, timeout: timeoutMs, killSignal: 'SIGKILL', maxBuffer: 2 ** 30, encoding: 'buffer' } as const
    execFile(program, args, options, (error, stdout) => {
      if (error) reject(new Error(`${error.message}\n${stdout.subarray(-2000)}`))
      else resolve(stdout)
    })
  })
}

/**
 * Has a shell run `command` on `argument` when this process is gone, unless the returned function is called first.
 * The shell waits on a pipe, so it also acts after `kill -9`, when no exit handler would.
 */
function afterThisProcess(command: string, argument: string): () => void {
  const watcher = spawn('sh', ['-c', `read dismissed || { ${command} "$1"; }`, 'sh', argument], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  })
  watcher.unref()
  ;(watcher.stdin as Socket).unref()
  watcher.stdin.on('error', () => {})
  return () => void watcher.stdin.end('\n')
}

/** Makes sure that `child`, or the `group` that it leads, ends with this process, even if it is paused then. */
export function tether<Child extends ChildProcess>(child: Child, { group = false } = {}): Child {
  if (child.pid !== undefined) child.once('exit', afterThisProcess('kill -9', String(group ? -child.pid : child.pid)))
  return child
}

/** A temporary folder that goes with `remove()`, or else with this process. */
export function scratchFolder(): { path: string; remove(): void } {
  const path = mkdtempSync(join(tmpdir(), 'millrace-kafka-'))
  // The pause lets tethered processes die first, so that they write nothing more.
  const dismiss = afterThisProcess('sleep 1; rm -rf', path)
  let removed = false
  return {
    path,
    remove() {
      if (removed) return
      removed = true
      rmSync(path, { recursive: true, force: true })
      dismiss()
    },
  }
}
