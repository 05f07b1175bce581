import { build } from 'esbuild'
import { ENTRIES, FORMATS, PARTS } from './entries.mjs'
import { ROOT, readText } from './files.mjs'
import { Links } from './links.mjs'
import { keepClassNames } from './names.mjs'
import { BUILD_OPTIONS, survey } from './survey.mjs'

const NOTICES = 'THIRD-PARTY-NOTICES.md'
/** Each of these breaks when a user's bundler takes the file in. */
const BUNDLER_HAZARDS = [
  /\bcreateRequire\(/,
  /\bimport\.meta\b/,
  /(?<![.\w])import\((?!\\?\s*["'])/,
  /Dynamic require of/,
]
/** The source is ESM, and so strict. esbuild says so in CommonJS only if the entry is a file. */
const STRICT = { banner: { js: '"use strict";' } }
/** Jest runs CommonJS where `import()` throws, so that becomes a `require`. */
const NO_IMPORT = { supported: { 'dynamic-import': false } }
/** lib/node/parts.ts calls this function. The parentheses have V8 compile it at once, and not parse it twice. */
const AS_PART = { banner: { js: 'module.exports = (function (require, module) {"use strict";' }, footer: { js: '})' } }

/** Gives `files`, a map from path to text, and `faults`. */
export async function makeBundles() {
  const files = new Map()
  const faults = []
  try {
    const links = new Links(await survey())
    files.set('dist/parts/index.cjs', links.readers())
    for (const { outputFiles, metafile, path } of await Promise.all(listBundles(links).map(bundle))) {
      const [map, { text }] = outputFiles
      files.set(path, text).set(`${path}.map`, map.text)
      for (const fault of findFaults(text, Object.keys(metafile.outputs[path].inputs))) faults.push(`${path} ${fault}`)
    }
  } catch (error) {
    faults.push(error.message)
  }
  return { files, faults }
}

/** What differs between the files of dist/, as esbuild's options. */
function listBundles(links) {
  const from = (contents) => ({ stdin: { contents, resolveDir: ROOT, sourcefile: 'entry' } })
  const bundles = PARTS.map((part) => ({
    ...from(links.partEntry(part)),
    ...AS_PART,
    format: 'cjs',
    outfile: `dist/parts/${part.name}.cjs`,
    plugins: [links.plugin(part.sources, 'millrace:core')],
  }))
  for (const { format, extension } of FORMATS) {
    const add = (name, input, plugin) =>
      bundles.push({
        ...(format === 'cjs' && { ...STRICT, ...NO_IMPORT }),
        ...input,
        format,
        outfile: `dist/${name}${extension}`,
        plugins: [plugin],
      })
    add('core', from(links.coreEntry()), links.plugin([], null, extension))
    for (const entry of ENTRIES) {
      const plugin = links.plugin(entry.name === 'index' ? [] : [entry.source], `./core${extension}`, extension)
      if (entry.kind === 'public') add(entry.name, from(links.publicEntry(entry)), plugin)
      else if (entry.kind === 'hook' && format === 'cjs') add(entry.name, { entryPoints: [entry.source] }, plugin)
      else if (entry.kind === 'executable' && format === 'esm')
        add(entry.name, { entryPoints: [entry.source], ...shebangFor(entry) }, plugin)
    }
  }
  return bundles
}

function shebangFor({ source }) {
  return readText(source).startsWith('#!') ? {} : { banner: { js: '#!/usr/bin/env node' } }
}

async function bundle(options) {
  const result = await build({
    ...BUILD_OPTIONS,
    ...options,
    plugins: [...options.plugins, keepClassNames],
    minify: true,
    // Node prints the whole line of an uncaught error.
    lineLimit: 200,
    sourcemap: true,
    // For CommonJS, esbuild would otherwise replace `import.meta` with an empty object and only warn.
    logOverride: { 'empty-import-meta': 'error' },
  })
  return { ...result, path: options.outfile }
}

function* findFaults(text, inputs) {
  for (const hazard of BUNDLER_HAZARDS) {
    if (hazard.test(text)) yield `matches ${hazard}, which bundlers cannot follow`
  }
  const packages = new Set(inputs.flatMap((path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []))
  for (const name of packages) {
    if (!readText(NOTICES).includes(`\n## ${name}\n`)) yield `bundles ${name}, which has no section in ${NOTICES}`
  }
}
