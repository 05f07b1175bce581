import { spawnSync } from 'node:child_process'
import { writeSync } from 'node:fs'
import { type Figure, type ScenarioSettings, scenario } from './scenario.ts'

const CASE_LIMIT_MS = 90_000

/**
 * A scenario whose cases each run in a new process, so that none inherits another's heap and a frozen one can be ended.
 * `BENCH_CASES` is a regular expression that chooses among their names.
 */
export async function scenarioOfCases<Case>(
  cases: Record<string, Case>,
  measure: (each: Case, scale: number) => AsyncIterable<Figure>,
): Promise<void> {
  const [, program, settings, ownName] = process.argv
  if (ownName !== undefined) {
    const { scale }: ScenarioSettings = JSON.parse(settings)
    for await (const figure of measure(cases[ownName], scale)) writeSync(1, `${JSON.stringify(figure)}\n`)
    process.exit()
  }
  const names = Object.keys(cases).filter((name) => new RegExp(process.env.BENCH_CASES ?? '').test(name))
  if (names.length === 0) throw new Error(`BENCH_CASES matches none of: ${Object.keys(cases).join('; ')}`)
  await scenario(async () =>
    names.flatMap((name) => {
      const { stdout, status, error } = spawnSync(process.execPath, ['--expose-gc', program, settings, name], {
        stdio: ['ignore', 'pipe', 'inherit'],
        encoding: 'utf8',
        timeout: CASE_LIMIT_MS,
        killSignal: 'SIGKILL',
      })
      const figures = (stdout.match(/.+/g) ?? []).map((line): Figure => JSON.parse(line))
      const label = error ? `runs ended after ${CASE_LIMIT_MS / 1000} s` : 'runs that failed, with the error above'
      if (status !== 0) figures.push({ label, value: 1, goal: { atMost: 0 } })
      return figures.map((figure) => ({ ...figure, label: `${name}: ${figure.label}` }))
    }),
  )
}
