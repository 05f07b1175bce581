// Minifying renames classes, and stack traces and `console.log` show those names. esbuild's `keepNames` would keep them,
// but it also redefines the name of each closure whenever one is made, which the path of a record cannot afford.
import { readFile } from 'node:fs/promises'

const HELPER = 'millrace:keep-names'
const HELPER_SOURCE = `export function keepNames(named) {
  for (const value in named) Object.defineProperty(named[value], 'name', { value })
}`
const TOP_LEVEL_CLASS = /^(?:export )?(?:abstract )?class (\w+)/gm

/** The code that gives these functions or classes, which must be in scope, their names back. */
export function restoringNames(names) {
  return names.length === 0 ? '' : `\nimport { keepNames } from '${HELPER}'\nkeepNames({ ${names.join(', ')} })\n`
}

/** Names each top-level class once, as its module loads. The code goes after the source, so no line moves. */
export const keepClassNames = {
  name: 'keep-class-names',
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^${HELPER}$`) }, () => ({ path: 'keep-names', namespace: 'names' }))
    bundler.onLoad({ filter: /./, namespace: 'names' }, () => ({ contents: HELPER_SOURCE }))
    bundler.onLoad({ filter: /\.ts$/, namespace: 'file' }, async ({ path }) => {
      const source = await readFile(path, 'utf8')
      const names = Array.from(source.matchAll(TOP_LEVEL_CLASS), ([, name]) => name)
      return { contents: source + restoringNames(names), loader: 'ts' }
    })
  },
}
