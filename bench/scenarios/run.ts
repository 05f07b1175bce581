import { spawnSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { bundle, PROJECT_DIR } from '../bundle.ts'
import { formatTable } from '../format.ts'
import { describeGoal, meets } from '../goal.ts'
import type { NodeBinary } from '../node-binary.ts'
import type { Options } from '../options.ts'
import { SCENARIOS } from './index.ts'
import type { Figure, ScenarioSettings } from './scenario.ts'

const LIMIT_MS = 1_800_000
const QUICK_LIMIT_MS = 300_000
const QUICK_SCALE = 0.05

function verdictOf({ value, goal }: Figure): string {
  if (value === null) return 'not measured'
  if (!goal) return ''
  return meets(value, goal) ? 'met' : 'missed'
}

async function measure(name: string, options: Options, node: NodeBinary): Promise<Figure[]> {
  const settings: ScenarioSettings = {
    scale: options.quick ? QUICK_SCALE : 1,
    inputFile: options.input,
    sinkBundle: await bundle('sink/server.ts'),
  }
  const args = ['--expose-gc', await bundle(`scenarios/${name}.ts`), JSON.stringify(settings)]
  const timeout = options.quick ? QUICK_LIMIT_MS : LIMIT_MS
  const { stdout, status, error } = spawnSync(node.path, args, {
    cwd: PROJECT_DIR,
    stdio: ['ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
    timeout,
    killSignal: 'SIGKILL',
  })
  if (status !== 0) throw new Error(error ? `no result within ${timeout / 1000} s` : 'its error is above')
  return JSON.parse(stdout.slice(stdout.trimEnd().lastIndexOf('\n') + 1))
}

/** Runs each scenario, printing and saving its figures. Gives whether all ran and, if asked, met their targets. */
export async function runScenarios(names: string[], options: Options, node: NodeBinary): Promise<boolean> {
  let isSuccess = true
  console.log(`- Node: ${node.version}${options.quick ? '\n- Shortened: these figures only show that it runs' : ''}`)
  mkdirSync(options.outDir, { recursive: true })
  for (const name of names) {
    console.log(`\n### ${SCENARIOS[name]}\n`)
    try {
      const figures = (await measure(name, options, node)).map((figure) => ({ ...figure, verdict: verdictOf(figure) }))
      const rows = figures.map(({ label, value, goal, verdict }) => [
        label,
        value,
        goal ? describeGoal(goal) : '',
        verdict,
      ])
      console.log(formatTable(['Figure', 'Value', 'Target', 'Verdict'], rows))
      const saved = { node: node.version, quick: options.quick, figures }
      writeFileSync(join(options.outDir, `scenario-${name}.json`), JSON.stringify(saved, null, 2))
      if (options.check && figures.some(({ verdict }) => verdict === 'missed')) isSuccess = false
    } catch (error) {
      console.log(`${name} FAILED: ${(error as Error).message}`)
      isSuccess = false
    }
  }
  return isSuccess
}
