// Writes the code that joins the files of dist/. esbuild can split only ESM, which cannot be loaded synchronously, and it
// would cut the core into a file for each set of entries that share some of it.
import { ENTRIES, PARTS } from './entries.mjs'
import { ROOT } from './files.mjs'
import { restoringNames } from './names.mjs'
import { sourceOf } from './survey.mjs'

const LOADER = 'lib/node/parts.ts'
const [MAIN] = ENTRIES

export class Links {
  #coreSources
  #exportsOf
  /** From a source to pairs of an export's name and its key, which no other export of any source has. */
  #crossing = new Map()

  constructor({ coreSources, crossing, exportsOf }) {
    this.#coreSources = new Set([...coreSources, LOADER])
    this.#exportsOf = exportsOf
    const all = new Map([...crossing, [MAIN.source, exportsOf.get(MAIN.name)], [LOADER, ['loadPart']]])
    const keys = new Set()
    const claim = (key) => (keys.has(key) ? claim(`${key}$`) : keys.add(key) && key)
    // The public names go first, so that they are their own keys. The rest are sorted, so that builds are the same.
    for (const source of new Set([MAIN.source, ...[...all.keys()].sort()])) {
      const pairs = [...all.get(source)].sort().map((name) => [name, claim(name)])
      this.#crossing.set(source, pairs)
    }
  }

  /** The core exports one object, `shared`, with the public names and all that other files import from it. */
  coreEntry() {
    const publicNames = this.#exportsOf.get(MAIN.name)
    const inParts = PARTS.flatMap(({ sources }) => sources.flatMap((source) => this.#pairsOf(source)))
    // Putting such a function itself in `shared` would load its part.
    const deferred = publicNames.filter((name) => inParts.some(([inPart]) => inPart === name))
    const sources = [...this.#crossing.keys()].filter((source) => this.#coreSources.has(source))
    const members = sources
      .flatMap((source) => this.#pairsOf(source))
      .map(([, key]) => (deferred.includes(key) ? `${key}: (...args) => ${key}(...args)` : key))
    return [
      ...sources.map((source) => this.#statement('import', source)),
      `import { linkParts } from './${LOADER}'`,
      "import readers from 'millrace:readers'",
      `export const shared = { ${members} }`,
      'linkParts(readers, shared)',
      restoringNames(publicNames.filter((name) => !deferred.includes(name))),
    ].join('\n')
  }

  /** A `require` inside a function is the one form of import that is lazy, synchronous and followed by bundlers. */
  readers() {
    return PARTS.map(({ name }) => `exports.${name} = () => require('./${name}.cjs')\n`).join('')
  }

  partEntry({ sources }) {
    return sources.map((source) => this.#statement('export', source)).join('\n')
  }

  publicEntry({ name, source }) {
    const names = this.#exportsOf.get(name)
    const exported = `export { ${names} } from './${source}'`
    if (source === MAIN.source) return exported
    const named = names.filter((each) => each !== 'default')
    return `${exported}\nimport { ${named} } from './${source}'${restoringNames(named)}`
  }

  /**
   * Stands in for the sources that other files hold.
   * @param own The sources of the part or entry that is being built.
   * @param core What it imports the core by, or `null` if it is the core.
   */
  plugin(own, core, extension) {
    const resolve = (request) => {
      const source = sourceOf(request)
      if (own.includes(source)) return undefined
      if (this.#coreSources.has(source)) return core === null ? undefined : { path: source, namespace: 'from-core' }
      const part = PARTS.find(({ sources }) => sources.includes(source))
      if (part) return { path: source, namespace: 'from-part', pluginData: part.name }
      const entry = ENTRIES.find((each) => each.source === source)
      return entry && { path: `./${entry.name}${extension}`, external: true }
    }
    return {
      name: 'links',
      setup: (bundler) => {
        bundler.onResolve({ filter: /^millrace:readers$/ }, () => ({ path: './parts/index.cjs', external: true }))
        bundler.onResolve({ filter: /^millrace:core$/ }, () => ({ path: core, external: true }))
        bundler.onResolve({ filter: /^\./ }, resolve)
        bundler.onLoad({ filter: /./, namespace: 'from-core' }, ({ path }) => ({ contents: this.#fromCore(path) }))
        bundler.onLoad({ filter: /./, namespace: 'from-part' }, ({ path, pluginData }) => ({
          contents: this.#fromPart(path, pluginData, core === './core.cjs'),
          resolveDir: ROOT,
        }))
      },
    }
  }

  #fromCore(source) {
    const bindings = this.#pairsOf(source).map(([name, key]) => `${key}: ${name}`)
    return `import { shared } from 'millrace:core'\nexport const { ${bindings} } = shared`
  }

  /** CommonJS, because esbuild then reads the export at each use and not at the import. */
  #fromPart(source, part, canRequireCore) {
    const getters = this.#pairsOf(source).map(([name, key]) => `get ${name}() { return loadPart('${part}').${key} }`)
    // Requiring an ES module adds a second table of exports, which checkers of types take for the entry's own.
    const loader = canRequireCore ? "require('millrace:core').shared" : `require('./${LOADER}')`
    return `const { loadPart } = ${loader}\nmodule.exports = { ${getters} }`
  }

  #statement(verb, source) {
    return `${verb} { ${this.#pairsOf(source).map(([name, key]) => `${name} as ${key}`)} } from './${source}'`
  }

  #pairsOf(source) {
    return this.#crossing.get(source) ?? []
  }
}
