import { execFileSync } from 'node:child_process'

/** The milliseconds that `statement` takes in a new Node process, after `preamble` has run. */
export async function timeInFreshProcess(preamble: string, statement: string): Promise<number> {
  const timed = `const startMs = performance.now(); ${statement}; const elapsedMs = performance.now() - startMs`
  const program = `${preamble}; ${timed}; process.stdout.write(String(elapsedMs), () => process.exit())`
  return Number(execFileSync(process.execPath, ['--input-type=module', '-e', program], { timeout: 30_000 }))
}
