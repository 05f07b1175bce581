import { execFileSync, spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { median } from '../statistics.ts'
import { type Figure, scenario } from './scenario.ts'

const FIRST_RELEASE = 'dcffee5'
const WORK_DIR = resolve('.cache/bench/start-up')
const LIMITS = { timeout: 120_000, maxBuffer: 256 * 1024 * 1024 }

const SEND = `const producer = new Producer({ brokers: process.argv[2] })
producer.send({ topic: 'events', value: 'one' }).then(() => producer.close())`
/** Straight to the descriptor, since making `process.stdout` would load modules that Millrace then finds loaded. */
const REPORT_CPU = `process.on('exit', () => {
  const { user, system } = process.cpuUsage()
  process._rawDebug((user + system) / 1000)
})`
const LIST_SCRIPTS = `process.on('exit', () => {
  const session = new (require('node:inspector').Session)()
  session.connect()
  session.on('Debugger.scriptParsed', ({ params }) => process._rawDebug(params.url))
  session.post('Debugger.enable')
})`
const FORMATS = [
  { name: 'ESM', file: 'main.mjs', load: "import { Producer } from 'millrace'" },
  { name: 'CommonJS', file: 'main.cjs', load: "const { Producer } = require('millrace')" },
]

/** Builds the release from the repository's history, once. `null` in a copy that lacks that history. */
function buildRelease(): string | null {
  const dir = join(WORK_DIR, FIRST_RELEASE)
  if (existsSync(join(dir, '.cache/dist-stamp'))) return dir
  const archive = spawnSync('git', ['archive', FIRST_RELEASE], LIMITS)
  if (archive.status !== 0) return null
  rmSync(dir, { recursive: true, force: true })
  mkdirSync(dir, { recursive: true })
  execFileSync('tar', ['-x', '-C', dir], { input: archive.stdout })
  symlinkSync(resolve('node_modules'), join(dir, 'node_modules'))
  execFileSync(process.execPath, [join(dir, 'scripts/setup.mjs')], LIMITS)
  return dir
}

/** Writes a program into a project of its own, in which `millrace` is the package in `packageDir`. */
function writeProgram(name: string, packageDir: string, file: string, text: string): string {
  const dir = join(WORK_DIR, 'projects', name)
  rmSync(dir, { recursive: true, force: true })
  mkdirSync(join(dir, 'node_modules'), { recursive: true })
  symlinkSync(packageDir, join(dir, 'node_modules/millrace'))
  writeFileSync(join(dir, 'package.json'), '{}')
  writeFileSync(join(dir, file), text)
  return join(dir, file)
}

/** Gives what Node wrote to its standard error. */
function runNode(args: string[]): string {
  const { status, stderr } = spawnSync(process.execPath, args, { ...LIMITS, encoding: 'utf8' })
  if (status !== 0) throw new Error(`node ${args.join(' ')} failed: ${stderr}`)
  return stderr
}

/** From the start of the process to its end. The CPU time is that of all its threads. */
function time(program: string, brokers: string): { wall: number; CPU: number } {
  const startMs = performance.now()
  const cpuMs = Number(runNode([program, brokers]))
  return { wall: performance.now() - startMs, CPU: cpuMs }
}

/** The size of the package's files that V8 has compiled by the end of the program. */
function loadedKb(program: string, brokers: string): number {
  const preload = join(WORK_DIR, 'list-scripts.cjs')
  writeFileSync(preload, LIST_SCRIPTS)
  const urls = new Set(runNode(['--require', preload, program, brokers]).match(/^file:.*\/dist\/.*$/gm))
  if (urls.size === 0) throw new Error(`V8 named no file of the package for ${program}`)
  return [...urls].reduce((sum, url) => sum + statSync(fileURLToPath(url)).size, 0) / 1000
}

await scenario(async ({ scale, withSink }) => {
  const rounds = Math.ceil(60 * scale)
  const release = buildRelease()
  const figures: Figure[] = []
  await withSink({}, async (brokers) => {
    for (const { name, file, load } of FORMATS) {
      const sending = `${load}\n${REPORT_CPU}\n${SEND}`
      const programs = [
        writeProgram('empty', resolve(), file, REPORT_CPU),
        writeProgram('now', resolve(), file, sending),
      ]
      if (release !== null) programs.push(writeProgram('release', release, file, sending))
      // This also warms the disk's cache.
      const [nowKb, releaseKb = null] = programs.slice(1).map((program) => loadedKb(program, brokers))
      figures.push(
        { label: `${name}: kB loaded`, value: nowKb, goal: { under: 200 } },
        { label: `${name}: kB loaded by the release`, value: releaseKb },
      )
      // A round runs the programs back to back, so a change in the machine's load falls on all of them.
      const times = Array.from({ length: rounds }, () => programs.map((program) => time(program, brokers)))
      for (const clock of ['wall', 'CPU'] as const) {
        const addedMs = (index: number): number => median(times.map((round) => round[index][clock] - round[0][clock]))
        const releaseMs = release === null ? null : addedMs(2)
        figures.push(
          { label: `${name}: ${clock} ms of an empty program`, value: median(times.map(([empty]) => empty[clock])) },
          { label: `${name}: ${clock} ms added`, value: addedMs(1) },
          { label: `${name}: ${clock} ms added by the release`, value: releaseMs },
          { label: `${name}: ${clock} ratio`, value: releaseMs && addedMs(1) / releaseMs, goal: { atMost: 2 / 3 } },
        )
      }
    }
    return FORMATS.length * (rounds + 1) * (release === null ? 1 : 2)
  })
  return figures
})
