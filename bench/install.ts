import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { cached } from '../test/support/kafka/cache.ts'

const COMMAND_LIMIT_MS = 30 * 60_000

/** Runs a program to its end and gives its output. A failure names the program and quotes its last lines. */
export function run(command: string[], options: { cwd?: string; env?: NodeJS.ProcessEnv } = {}): Promise<string> {
  const [program, ...args] = command
  const settings = { cwd: options.cwd, env: { ...process.env, ...options.env } }
  return new Promise((resolve, reject) => {
    execFile(program, args, { ...settings, timeout: COMMAND_LIMIT_MS, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
      if (!error) resolve(stdout)
      else if (error.code === 'ENOENT') reject(new Error(`${program} was not found: install it and run again`))
      else reject(new Error(`${program} failed: ${lastLines(stderr || stdout || error.message)}`))
    })
  })
}

/** The end of a program's output, on one line. */
export function lastLines(output: string): string {
  return output.trim().split('\n').slice(-8).join(' | ').slice(-800)
}

/**
 * Gives a folder in the user's cache that `build` has filled, building it on first use. The folder is named after
 * `inputs`, so a changed version or source is built again.
 */
export function installed(name: string, inputs: string[], build: (dir: string) => Promise<unknown>): Promise<string> {
  const digest = createHash('sha256').update(inputs.join('\0')).digest('hex').slice(0, 10)
  return cached(`bench/${name}-${digest}`, async (dir) => {
    console.error(`Installing ${name} in ${dir}`)
    mkdirSync(dir)
    await build(dir)
  })
}

/** Installs npm packages in `dir`. Their install scripts do not run: they would fetch binaries from outside npm. */
export async function npmInstall(dir: string, packages: string[]): Promise<void> {
  writeFileSync(join(dir, 'package.json'), '{"private":true}\n')
  await run(['npm', 'install', '--ignore-scripts', '--no-audit', '--no-fund', '--save-exact', ...packages], {
    cwd: dir,
  })
}
