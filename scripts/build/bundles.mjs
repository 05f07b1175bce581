import { resolve } from 'node:path'
import { build } from 'esbuild'
import { ENTRIES, FORMATS } from './entries.mjs'
import { inRoot, ROOT, readText } from './files.mjs'

/** The target is 250 kB, and it is missed. This ceiling only keeps the entry from growing unnoticed. */
const MAX_MAIN_BYTES = 430_000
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
        files.set(path, outputFiles[0].text)
        for (const fault of findFaults(entry, outputFiles[0], Object.keys(metafile.outputs[path].inputs))) {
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
    banner: needsShebang ? { js: '#!/usr/bin/env node' } : {},
    plugins: [importOtherEntries(entry, extension)],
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
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
        const other = ENTRIES.find(({ source }) => inRoot(source) === resolve(resolveDir, path))
        return other && other !== entry ? { path: `./${other.name}${extension}`, external: true } : undefined
      })
    },
  }
}

function* findFaults(entry, { text, contents }, inputs) {
  for (const hazard of BUNDLER_HAZARDS) {
    if (hazard.test(text)) yield `matches ${hazard}, which bundlers cannot follow`
  }
  if (entry.name === 'index' && contents.length >= MAX_MAIN_BYTES) {
    yield `has ${contents.length} bytes, and the limit is ${MAX_MAIN_BYTES}`
  }
  if (entry.name !== 'index' && inputs.includes('lib/producer.ts')) {
    yield 'holds a second Producer class: import it from lib/index.ts'
  }
  const packages = new Set(inputs.flatMap((path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []))
  for (const name of packages) {
    if (!readText(NOTICES).includes(`\n## ${name}\n`)) yield `bundles ${name}, which has no section in ${NOTICES}`
  }
}
