import { basename, extname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'

export const BENCH_DIR = fileURLToPath(new URL('.', import.meta.url))
export const PROJECT_DIR = join(BENCH_DIR, '..')
/** Inside the project, so that Node resolves `millrace` to the build through the package's own exports. */
export const WORK_DIR = join(PROJECT_DIR, '.cache', 'bench')

/**
 * Turns a program under bench/ into one file of plain JavaScript, so that no loader is measured with it. Packages stay
 * outside the bundle, and are found from `dir`.
 */
export async function bundle(entry: string, dir: string = WORK_DIR): Promise<string> {
  const outfile = join(dir, `${basename(entry, extname(entry))}.mjs`)
  await build({
    entryPoints: [join(BENCH_DIR, entry)],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    packages: 'external',
    tsconfigRaw: {},
    logLevel: 'silent',
  })
  return outfile
}
