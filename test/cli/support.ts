import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { fileURLToPath } from 'node:url'
import type { Output } from '../../lib/cli/io.ts'
import { runCli } from '../../lib/cli/run.ts'
import { type Cluster, type ClusterOptions, startCluster } from '../../lib/testing/index.ts'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const EXECUTABLE = join(ROOT, 'dist', 'cli.js')

export interface Setting {
  /** An array gives the chunks as they arrive. */
  stdin?: string | Buffer | Buffer[] | Readable
  env?: Record<string, string>
  isTerminal?: boolean
}

/** Starts a command line in this process. Its output can be read while it runs. */
export function start(args: string[], { stdin = [], env = {}, isTerminal = false }: Setting = {}) {
  const stages = [new AbortController(), new AbortController()]
  const [interrupted, abandoned] = stages.map(({ signal }) => signal)
  const run = { stdout: '', stderr: '', exitCode: -1 }
  const outputTo = (name: 'stdout' | 'stderr'): Output => ({
    isTTY: isTerminal,
    columns: isTerminal ? 80 : undefined,
    write(text, done) {
      run[name] += String(text)
      done?.()
    },
  })
  const open = () =>
    stdin instanceof Readable ? stdin : Readable.from(Array.isArray(stdin) ? stdin : [Buffer.from(stdin)])
  const io = { stdin: { open }, stdout: outputTo('stdout'), stderr: outputTo('stderr'), env, interrupted, abandoned }
  const done = runCli(args, io).then((exitCode) => Object.assign(run, { exitCode }))
  return Object.assign(run, { done, pressCtrlC: () => stages.shift()?.abort() })
}

export const millrace = (args: string[], setting?: Setting) => start(args, setting).done

/** What `produce` makes of an input, with no cluster. */
export async function read(stdin: Setting['stdin'], ...flags: string[]) {
  const { stdout, stderr, exitCode } = await millrace(['produce', '--dry-run', '--json', '-q', ...flags], { stdin })
  const lines = stdout.split('\n').slice(0, -1)
  const records = lines.map((line) => JSON.parse(line) as { key: string | null; value: string | null })
  return { records, values: records.map(({ value }) => value), stderr, exitCode }
}

/** `b` is the flag that names the cluster. */
export async function withCluster(options: ClusterOptions, work: (cluster: Cluster, b: string[]) => Promise<void>) {
  const cluster = await startCluster(options)
  try {
    await work(cluster, ['-b', cluster.brokers.join()])
  } finally {
    await cluster.close()
  }
}

/** The address of a broker that has stopped. */
export async function closedAddress(): Promise<string> {
  const cluster = await startCluster()
  await cluster.close()
  return cluster.brokers[0]
}

const folder = mkdtempSync(join(tmpdir(), 'millrace-cli-'))
process.once('exit', () => rmSync(folder, { recursive: true, force: true }))

export const newFolder = () => mkdtempSync(join(folder, 'case-'))

export function fileWith(name: string, content: string | Buffer): string {
  const path = join(newFolder(), name)
  writeFileSync(path, content)
  return path
}

/** `line 1\nline 2\n…` */
export const numbered = (count: number, width = 0) =>
  Array.from({ length: count }, (_, index) => `line ${index + 1}`.padEnd(width, '.'))

export const asText = (lines: readonly string[]) => lines.map((line) => `${line}\n`).join('')
