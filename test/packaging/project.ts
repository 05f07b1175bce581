// A user's project, outside the checkout, with Millrace installed in it as a package.
import { execFile } from 'node:child_process'
import { cpSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { scratchFolder, tether } from '../support/kafka/processes.ts'
import { toolchains } from '../toolchains/install.ts'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const PROGRAMS = fileURLToPath(new URL('programs', import.meta.url))
const TIME_LIMIT_MS = 300_000
/** No tool may report home or look for updates. */
const QUIET = {
  BUN_ENABLE_CRASH_REPORTING: '0',
  DENO_NO_UPDATE_CHECK: '1',
  DO_NOT_TRACK: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  NO_COLOR: '1',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
}

export class Project {
  readonly path: string

  /** It starts with the files of `programs/` and nothing installed. */
  constructor(path = scratchFolder().path) {
    this.path = path
    cpSync(PROGRAMS, path, { recursive: true })
    this.write('package.json', '{ "name": "a-user", "private": true }')
  }

  write(file: string, text: string): void {
    writeFileSync(join(this.path, file), text)
  }

  /** How to start a process in this project. */
  processOptions(variables: Record<string, string> = {}) {
    // Those of `npm test` would point an inner npm back at the checkout.
    const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package_)/.test(name))
    const env = { ...Object.fromEntries(inherited), ...QUIET, ...variables }
    return { cwd: this.path, env, timeout: TIME_LIMIT_MS, killSignal: 'SIGKILL' } as const
  }

  /** Gives the standard output of a command that ends by itself, with code 0. It runs beside this process's servers. */
  run([command, ...args]: string[], variables: Record<string, string> = {}): Promise<string> {
    const options = this.processOptions(variables)
    return new Promise((resolve, reject) => {
      const child = execFile(command, args, options, (error, stdout) =>
        error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
      )
      tether(child)
    })
  }

  /** Packs the checkout as it is built, since other tests are reading dist/. Gives the tarball's path. */
  async pack(): Promise<string> {
    await this.run(['npm', 'pack', ROOT, '--ignore-scripts', '--silent'])
    return join(this.path, readdirSync(this.path).find((file) => file.endsWith('.tgz')) as string)
  }

  async installTarball(): Promise<this> {
    await this.run(['npm', 'install', '--ignore-scripts', '--offline', await this.pack()])
    return this
  }
}

/**
 * A project with the tarball installed, which also finds the packages of test/toolchains. It lies below them, because
 * Next.js refuses a link that leads out of the project.
 */
export async function projectWithTools(): Promise<{ project: Project; tool(path: string): string[] }> {
  const tools = await toolchains()
  const path = mkdtempSync(join(tools, 'project-'))
  process.once('exit', () => rmSync(path, { recursive: true, force: true }))
  const project = await new Project(path).installTarball()
  return { project, tool: (script) => [process.execPath, join(tools, 'node_modules', script)] }
}
