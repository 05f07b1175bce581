import { resolve } from 'node:path'
import { build } from 'esbuild'
import { ENTRIES, FORMATS } from './entries.mjs'
import { inRoot, ROOT, readText } from './files.mjs'
import { keepClassNames } from './names.mjs'

const NOTICES = 'THIRD-PARTY-NOTICES.md'
/** Each of these breaks when a user's bundler takes the file in. */
const BUNDLER_HAZARDS = [/\bcreateRequire\b/, /\bimport\.meta\b/, /(?<![.\w])import\((?!\\?["'])/, /Dynamic require of/]

/** Gives `files`, a map from path to text, and `faults`. An entry that fails does not hold the others back. */
export async function makeBundles() {
  const files = new Map()
  const faults = []
  const jobs = ENTRIES.flatMap((entry) =>
    FORMATS.filter(({ format }) => entry.kind !== 'executable' || format === 'esm').map(async (format) => {
      const path = `dist/${entry.name}${format.extension}`
      try {
        const { outputFiles, metafile } = await bundle(entry, format, path)
        const [map, { text }] = outputFiles
        files.set(path, text).set(`${path}.map`, map.text)
        for (const fault of findFaults(entry, text, Object.keys(metafile.outputs[path].inputs))) {
          faults.push(`${path} ${fault}`)
        }
      } catch (error) {
        faults.push(`${path}: ${error.message}`)
      }
    }),
  )
  await Promise.all(jobs)
  return { files, faults }
}

function bundle(entry, { format, extension }, outfile) {
  const needsShebang = entry.kind === 'executable' && !readText(entry.source).startsWith('#!')
  return build({
    absWorkingDir: ROOT,
    entryPoints: [entry.source],
    outfile,
    format,
    bundle: true,
    platform: 'node',
    // Node 20 runs private fields as they are. An older target, or keepNames, would put helpers on the hot path.
    target: 'node20',
    minify: true,
    // Node prints the line of an uncaught error.
    lineLimit: 120,
    sourcemap: true,
    banner: needsShebang ? { js: '#!/usr/bin/env node' } : {},
    plugins: [importOtherEntries(entry, extension), keepClassNames],
    // For CommonJS, esbuild would otherwise replace `import.meta` with an empty object and only warn.
    logOverride: { 'empty-import-meta': 'error' },
    logLevel: 'silent',
    metafile: true,
    write: false,
  })
}

function importOtherEntries(entry, extension) {
  return {
    name: 'import-other-entries',
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir, namespace }) => {
        if (namespace === 'shared') return { path, external: true }
        const other = ENTRIES.find(({ source }) => inRoot(source) === resolve(resolveDir, path))
        if (!other || other === entry) return undefined
        const built = `./${other.name}${extension}`
        return other.kind === 'shared'
          ? { path: built, namespace: 'shared', pluginData: other }
          : { path: built, external: true }
      })
      // Through one module, or each importer would get an import of its own and a name like ProducerError37.
      bundler.onLoad({ filter: /./, namespace: 'shared' }, async ({ path, pluginData }) => {
        const { metafile } = await bundle(pluginData, FORMATS[0], 'exports')
        return { contents: `export { ${metafile.outputs.exports.exports} } from '${path}'` }
      })
    },
  }
}

function* findFaults(entry, text, inputs) {
  for (const hazard of BUNDLER_HAZARDS) {
    if (hazard.test(text)) yield `matches ${hazard}, which bundlers cannot follow`
  }
  if (entry.name !== 'index' && inputs.includes('lib/producer/producer.ts')) {
    yield 'holds a second Producer class: import it from lib/index.ts'
  }
  const packages = new Set(inputs.flatMap((path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []))
  for (const name of packages) {
    if (!readText(NOTICES).includes(`\n## ${name}\n`)) yield `bundles ${name}, which has no section in ${NOTICES}`
  }
}
