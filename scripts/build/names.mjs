// Minifying renames classes, and stack traces and `console.log` show those names. esbuild's `keepNames` would keep them,
// but it also redefines the name of each closure whenever one is made, which the path of a record cannot afford.
import { readFile } from 'node:fs/promises'

const HELPER = 'millrace:keep-names'
const HELPER_SOURCE = `export function keepNames(named) {
  for (const value in named) if (typeof named[value] === 'function') Object.defineProperty(named[value], 'name', { value })
}`
/** As the formatter lays it out. If this ever took the wrong brace for the last, the result would not compile. */
const TOP_LEVEL_CLASS = /^(export )?class (\w+)(.*\{\}$|[\s\S]*?^\}$)/gm

/** The code that gives the functions and classes among these, which must be in scope, their names back. */
export function restoringNames(names) {
  return names.length === 0 ? '' : `\nimport { keepNames } from '${HELPER}'\nkeepNames({ ${names.join(', ')} })\n`
}

/**
 * A stack trace takes a class's name from its definition, and ignores its `name`. No minifier renames a property, so each
 * class is handed to esbuild as the value of one, on the same lines. Its static initialisers must then say `this`, since
 * its name is not bound until they have run.
 */
function asProperty(_declaration, exported = '', name, rest) {
  return `${exported}const { ${name} } = { ${name}: class${rest} };`
}

export const keepClassNames = {
  name: 'keep-class-names',
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^${HELPER}$`) }, () => ({ path: 'keep-names', namespace: 'names' }))
    bundler.onLoad({ filter: /./, namespace: 'names' }, () => ({ contents: HELPER_SOURCE }))
    bundler.onLoad({ filter: /\.ts$/, namespace: 'file' }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8')).replace(TOP_LEVEL_CLASS, asProperty),
      loader: 'ts',
    }))
  },
}
