// Finds out which file of dist/ each source goes into, and which names cross from one file to another.
import { relative, resolve } from 'node:path'
import { build } from 'esbuild'
import { COPIED, ENTRIES, PARTS } from './entries.mjs'
import { ROOT, toPosix } from './files.mjs'

/** As esbuild prints an import of a module that `leaveOut` has marked. */
const MARKED_IMPORT = /^(?:import|export) ([^;"]*) from "source:(.*)";$/gm

export const BUILD_OPTIONS = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  // Node 20 runs private fields as they are. An older target would put helpers on the hot path.
  target: 'node20',
  // Optional peers: the user's own copy is the one that made their schemas, or their clients.
  external: ['@bufbuild/protobuf', 'kafkajs'],
  logLevel: 'silent',
  metafile: true,
  write: false,
}

/** The source, from the repository's root, that a relative import names. */
export const sourceOf = ({ resolveDir, path }) => toPosix(relative(ROOT, resolve(resolveDir, path)))

/**
 * Gives `coreSources`, the set of sources in the core; `crossing`, a map from a source to the names that other files
 * import from it; and `exportsOf`, a map from an entry's name to its exports.
 */
export async function survey() {
  const crossing = new Map()
  const partSources = PARTS.flatMap(({ sources }) => sources)
  const [main, ...others] = ENTRIES
  const core = await look([main.source], partSources, crossing)
  const coreSources = new Set([main.source, ...core.sources])
  const elsewhere = [...coreSources, ...partSources, ...others.map(({ source }) => source)]
  const [parts, entries] = await Promise.all([
    Promise.all(PARTS.map(({ sources }) => look(sources, elsewhere, crossing))),
    Promise.all(others.map(({ source }) => look([source], elsewhere, crossing))),
  ])
  const inParts = parts.flatMap(({ sources }) => [...new Set(sources)])
  const doubled = inParts.find((source, index) => inParts.indexOf(source) !== index)
  if (doubled) throw new Error(`Two parts hold ${doubled}. List it as a source of one, in scripts/build/entries.mjs.`)
  const exportsOf = new Map([core, ...entries].map(({ exports }, index) => [ENTRIES[index].name, exports]))
  return { coreSources, crossing, exportsOf }
}

/** Bundles `roots` without what lies `elsewhere`, and adds what they import from there to `crossing`. */
async function look(roots, elsewhere, crossing) {
  const { outputFiles, metafile } = await build({
    ...BUILD_OPTIONS,
    entryPoints: roots,
    outdir: 'survey',
    format: 'esm',
    // Drops the imports that only dropped code uses.
    minifySyntax: true,
    plugins: [leaveOut(elsewhere.filter((source) => !roots.includes(source)))],
  })
  for (const [statement, clause, source] of outputFiles.flatMap(({ text }) => [...text.matchAll(MARKED_IMPORT)])) {
    if (!clause.startsWith('{')) throw new Error(`${roots} must import from ${source} by name: ${statement}`)
    const names = Array.from(clause.matchAll(/[{,]\s*([\w$]+)/g), ([, name]) => name)
    crossing.set(source, new Set([...(crossing.get(source) ?? []), ...names]))
  }
  const outputs = Object.values(metafile.outputs)
  const inputs = outputs.flatMap((output) => Object.entries(output.inputs))
  const sources = inputs.filter(([, { bytesInOutput }]) => bytesInOutput > 0).map(([source]) => source)
  return { sources: sources.filter((source) => !COPIED.includes(source)), exports: outputs[0].exports }
}

function leaveOut(sources) {
  return {
    name: 'leave-out',
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, (request) =>
        sources.includes(sourceOf(request)) ? { path: `source:${sourceOf(request)}`, external: true } : undefined,
      )
    },
  }
}
