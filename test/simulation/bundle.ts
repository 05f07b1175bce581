import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { compileFunction } from 'node:vm'
import { build, type Plugin } from 'esbuild'

const ROOT = fileURLToPath(new URL('../../', import.meta.url))

export type Simulator = typeof import('./campaign.ts')

/** One change to the source, made only in a bundle. */
export interface Patch {
  /** From the project's root. */
  readonly file: string
  /** Must occur exactly once. */
  readonly find: string
  readonly replace: string
  /** A second change, in another file, without which some other guard would hide the first. */
  readonly also?: Patch
}

/** The patched text of the file. Throws if the patch no longer applies. */
export function applyPatch({ file, find, replace }: Patch): string {
  const parts = readFileSync(join(ROOT, file), 'utf8').split(find)
  if (parts.length === 2) return parts.join(replace)
  throw new Error(
    `A planted bug no longer applies: ${file} has ${parts.length - 1} of ${JSON.stringify(find)}. Update test/simulation/planted-bugs.ts.`,
  )
}

/** The simulator and the engine as one script, in memory. It runs much faster than the same modules under tsx. */
export async function loadSimulator(patch?: Patch): Promise<Simulator> {
  const patches = [patch, patch?.also].filter((each) => each !== undefined)
  const patched = new Map(patches.map((each) => [join(ROOT, each.file), applyPatch(each)]))
  const planter: Plugin = {
    name: 'planter',
    setup: ({ onLoad }) =>
      onLoad({ filter: /\.ts$/ }, ({ path }) =>
        patched.has(path) ? { contents: patched.get(path), loader: 'ts' } : undefined,
      ),
  }
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, 'test/simulation/campaign.ts')],
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    target: 'node20',
    logLevel: 'error',
    plugins: patch ? [planter] : [],
  })
  const module = { exports: {} }
  compileFunction(outputFiles[0].text, ['module', 'require'], { filename: 'simulator.cjs' })(
    module,
    createRequire(import.meta.url),
  )
  return module.exports as Simulator
}
