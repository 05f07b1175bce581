// Loads the parts of the built package that a program may never need. Only the code that scripts/build/links.mjs writes
// calls this; from source, every import is an ordinary one. It imports nothing of Millrace's, or esbuild would wrap that
// in lazy initialisers too.
import modules from 'node:module'

type Exports = Record<string, unknown>
/**
 * A part's file is one function, and requires nothing by itself. So the same file serves ESM and CommonJS, survives being
 * bundled as ESM, and cannot bring in a second copy of the core after a test runner has reset its modules.
 */
type Part = (require: (id: string) => unknown, module: { exports: Exports }) => void

const loaded = new Map<string, Exports>()
let readers: Record<string, () => Part>
let core: Exports

/** Says how to read each part's file, and what the core shares with them. */
export function linkParts(partReaders: typeof readers, shared: Exports): void {
  readers = partReaders
  core = shared
}

/** A part's exports. The first call reads and runs its file, synchronously; if that fails, the next call tries again. */
export function loadPart(name: string): Exports {
  let exports = loaded.get(name)
  if (exports === undefined) {
    const module = { exports: {} }
    readPart(name)((id) => (id === 'millrace:core' ? { shared: core } : loadBuiltin(id)), module)
    exports = module.exports
    loaded.set(name, exports)
  }
  return exports
}

function readPart(name: string): Part {
  try {
    return readers[name]()
  } catch (cause) {
    const reason = String((cause as Error).message).split('\n')[0]
    const remedy = "Keep all of the package's dist folder in place while the program runs."
    throw new Error(`Millrace could not load dist/parts/${name}.cjs (${reason}). ${remedy}`, { cause })
  }
}

function loadBuiltin(id: string): unknown {
  if (typeof process.getBuiltinModule === 'function') return process.getBuiltinModule(id)
  // Before Node 20.16. Through `Reflect`, because webpack warns of a `createRequire` whose argument it cannot evaluate.
  return Reflect.get(modules, 'createRequire')(process.execPath)(id)
}
