import { spawnSync } from 'node:child_process'
import { rmSync } from 'node:fs'
import { posix } from 'node:path'
import { ENTRIES, FORMATS } from './entries.mjs'
import { inRoot, ROOT, readText } from './files.mjs'

/** A relative specifier in `from '…'`, `import '…'` or `import('…')`. */
const RELATIVE_IMPORT = /((?:from |import[ (])["'])(\.[^"']*)\.ts(["'])/g
/** TypeScript no longer loads Node's types unasked, and the API names Buffer and streams. */
const NODE_TYPES = '/// <reference types="node" />\n'

/**
 * Gives `files`, a map from path to text, and `faults`. The declarations keep the source's layout and doc comments,
 * once for each module format, and hold only what the public entries reach.
 */
export function makeDeclarations() {
  const emitted = `.cache/declarations-${process.pid}`
  try {
    const compilerOutput = emitDeclarations(emitted)
    const files = new Map()
    const faults = []
    const entries = ENTRIES.filter(({ kind }) => kind !== 'executable').map(({ source }) => source.replace(/\.ts$/, ''))
    const reached = new Set(entries)
    for (const module of reached) {
      const text = readText(`${emitted}/${module}.d.ts`)
      if (text === '') {
        faults.push(`tsc gave no declarations for ${module}.ts\n${compilerOutput}`)
        continue
      }
      for (const [, , specifier] of text.matchAll(RELATIVE_IMPORT)) reached.add(posix.join(module, '..', specifier))
      for (const { extension, typesExtension } of FORMATS) {
        const body = text.replace(RELATIVE_IMPORT, `$1$2${extension}$3`)
        files.set(`dist/types/${module}${typesExtension}`, entries.includes(module) ? NODE_TYPES + body : body)
      }
    }
    return { files, faults }
  } finally {
    rmSync(inRoot(emitted), { recursive: true, force: true })
  }
}

/** Checking is left to `npm run typecheck`. */
function emitDeclarations(outDir) {
  const flags = ['--noEmit', 'false', '--noCheck', '--declaration', '--emitDeclarationOnly', '--rootDir', '.']
  const tsc = inRoot('node_modules/typescript/bin/tsc')
  const run = spawnSync(process.execPath, [tsc, ...flags, '--outDir', outDir], { cwd: ROOT, encoding: 'utf8' })
  return run.error?.message ?? run.stdout + run.stderr
}
