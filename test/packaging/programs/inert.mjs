// Imports every entry point in both formats and constructs a producer, then prints what that set in motion.
import { createHook } from 'node:async_hooks'
import { createRequire } from 'node:module'

const require = createRequire(import.meta.url)
const ENTRIES = Object.keys(require('millrace/package.json').exports)
  .filter((path) => !/\.json$|register$/.test(path))
  .map((path) => path.replace('.', 'millrace'))
/** What loading any module makes. */
const OF_THE_LOADER = /^(PROMISE|FSREQPROMISE|FILEHANDLE|FILEHANDLECLOSEREQ)$/

// Node compiles its own scanner of CommonJS exports to WebAssembly, so only Millrace's calls count.
const deeds = []
for (const name of ['Module', 'Instance', 'Memory', 'compile', 'instantiate']) {
  const noting =
    (act) =>
    (...call) => {
      if (new Error().stack.includes('node_modules/millrace/')) deeds.push(`WebAssembly.${name}`)
      return act(...call)
    }
  WebAssembly[name] = new Proxy(WebAssembly[name], {
    construct: noting(Reflect.construct),
    apply: noting(Reflect.apply),
  })
}
const footprint = () => [...Reflect.ownKeys(globalThis), ...process.eventNames()].map(String)
const before = footprint()
const hook = createHook({ init: (_id, type) => OF_THE_LOADER.test(type) || deeds.push(type) }).enable()

for (const entry of ENTRIES) {
  for (const { Producer } of [await import(entry), require(entry)]) {
    if (entry === 'millrace') new Producer({ brokers: '127.0.0.1:9092', compression: 'lz4', compressionThreads: 1 })
  }
}

hook.disable()
console.log(JSON.stringify([...deeds, ...footprint().filter((name) => !before.includes(name))]))
