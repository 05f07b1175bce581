// Minified bundles of programs/produce.mjs, made as a user would make them.
import { join } from 'node:path'
import { build } from 'esbuild'
import * as assert from 'uvu/assert'
import type { Project } from './project.ts'

/** Each writes its bundle into `target`, a project with nothing installed, and gives the file's name. */
export const BUNDLERS: Record<string, (source: Project, target: Project) => Promise<string>> = {
  'an esbuild ESM': (source, target) => withEsbuild(source, target, 'esm', 'esbuild.mjs'),
  'an esbuild CommonJS': (source, target) => withEsbuild(source, target, 'cjs', 'esbuild.cjs'),
  async 'a webpack'(source, target) {
    await source.run([process.execPath, 'webpack.cjs', target.path])
    return 'webpack-bundle.cjs'
  },
}

async function withEsbuild(source: Project, target: Project, format: 'esm' | 'cjs', file: string): Promise<string> {
  const { warnings } = await build({
    entryPoints: [join(source.path, 'produce.mjs')],
    outfile: join(target.path, file),
    format,
    bundle: true,
    minify: true,
    platform: 'node',
  })
  assert.equal(warnings, [])
  return file
}
