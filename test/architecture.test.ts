import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { transformSync } from 'esbuild'
import { test } from 'uvu'
import * as assert from 'uvu/assert'

const ROOT = new URL('..', import.meta.url)

/** From the bottom up. A part may import from earlier layers, and not from the others in its own. */
const LAYERS: readonly (readonly string[])[] = [
  ['protocol'],
  ['base'],
  ['batching', 'cluster', 'node'],
  ['delivery'],
  ['engine', 'serializers'],
  ['scopes', 'stats', 'announcer'],
  ['transaction'],
  ['producer'],
  ['index'],
  ['spool', 'kafkajs', 'otel', 'testing'],
  ['cli'],
]

/** The types, checks and small tools that every layer above the protocol may use. */
const BASE = [
  ...['errors', 'events', 'heap', 'host', 'nearest-name', 'options', 'records', 'runtime', 'scheduler'],
  ...['config', 'properties', 'sasl'],
]

/** Files of stateless helpers, which a layer above the public API may take through its one `borrowed.ts`. */
const LENDERS =
  /^(protocol\/|lib\/(config\/|(errors|nearest-name|serializers|batching\/record-stager|scopes\/signals)\.ts$))/

interface Source {
  readonly path: string
  /** `protocol`, or the file or folder in `lib`. */
  readonly part: string
  readonly text: string
  /** Paths from the root, or the names of packages and built-in modules. Imports of types count. */
  readonly imports: readonly string[]
}

function partOf(path: string): string {
  const [top, name] = path.split('/')
  return top === 'lib' ? name.replace(/\..*/, '') : top
}

function layerOf(part: string): number {
  return LAYERS.findIndex((parts) => parts.includes(BASE.includes(part) ? 'base' : part))
}

function read(path: string): Source {
  const text = readFileSync(new URL(path, ROOT), 'utf8')
  const code = text.replace(/^\s*(\/\/|\/?\*).*/gm, '')
  const names = Array.from(
    code.matchAll(/(?:^(?:import|export|\})[^'\n]*\bfrom |^import |\b(?:import|require)\()'([^']+)'/gm),
    ([, name]) => name,
  )
  const imports = names.map((name) => (name.startsWith('.') ? posix.join(posix.dirname(path), name) : name))
  return { path, part: partOf(path), text, imports }
}

const sources = ['lib', 'protocol']
  .flatMap((top) =>
    readdirSync(new URL(top, ROOT), { recursive: true, encoding: 'utf8' }).map(
      (name) => `${top}/${name.replaceAll('\\', '/')}`,
    ),
  )
  .filter((path) => /\.(ts|cjs)$/.test(path) && !path.includes('/assembly/'))
  .map(read)

const isOurs = (name: string) => /^(lib|protocol)\//.test(name)

/** Each import of these sources that `isAllowed` refuses. */
function strayImports(among: readonly Source[], isAllowed: (name: string, source: Source) => boolean): string[] {
  assert.ok(among.some(({ imports }) => imports.length > 0))
  return among.flatMap((source) =>
    source.imports.filter((name) => !isAllowed(name, source)).map((name) => `${source.path} → ${name}`),
  )
}

const core = sources.filter(({ part }) =>
  ['protocol', 'batching', 'cluster', 'delivery', 'engine', 'scheduler'].includes(part),
)

test('every part of the source has its layer', () => {
  assert.equal(
    sources.filter(({ part }) => layerOf(part) === -1).map(({ path }) => path),
    [],
  )
})

test('imports point one way, and parts of one layer do not know each other', () => {
  const pointsDown = (name: string, { part }: Source) =>
    !isOurs(name) ||
    partOf(name) === part ||
    layerOf(partOf(name)) < layerOf(part) ||
    [part, partOf(name)].every((each) => BASE.includes(each))

  assert.equal(strayImports(sources, pointsDown), [])
})

test('the source imports nothing from tests, benchmarks or scripts', () => {
  assert.equal(
    strayImports(sources, (name) => isOurs(name) || !existsSync(new URL(name.split('/')[0], ROOT))),
    [],
  )
})

test('the engine and all below it import no socket, file, timer or thread', () => {
  const outside = ['node:util', 'node:zlib', 'crc-32', 'lz4js', 'snappyjs']
  const isAllowed = (name: string) => (isOurs(name) ? partOf(name) !== 'node' : outside.includes(name.split('/')[0]))

  assert.equal(strayImports(core, isAllowed), [])
})

test('the engine and all below it have no timer, promise, clock or randomness of their own', () => {
  const banned =
    /\b(set(Timeout|Interval|Immediate)|queueMicrotask|Promise|async|await|Date|performance|process|Math\.random)\b|\.then\(/g
  const texts = /"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`/g

  const uses = core.flatMap(({ path, text }) => {
    const { code } = transformSync(text, { loader: 'ts', minifyWhitespace: true })
    return Array.from(code.replace(texts, '""').matchAll(banned), ([word]) => `${path}: ${word}`)
  })

  assert.equal(uses, [])
})

test('the spool, the kafkajs layer and the OpenTelemetry layer drive the producer through the public API alone', () => {
  const layers = sources.filter(({ part }) => ['spool', 'kafkajs', 'otel'].includes(part))
  const isAllowed = (name: string, { part, path, text }: Source) => {
    if (!isOurs(name) || partOf(name) === part || name === 'lib/index.ts') return true
    // Timers that work under a user's fake ones.
    if (name === 'lib/node/timers.ts') return true
    if (path.endsWith('/borrowed.ts')) return LENDERS.test(name)
    // Taken from its own file, the public error class comes without the rest of the producer.
    return name === 'lib/api/errors.ts' && text.includes("import { ProducerError } from '../errors.ts'")
  }

  assert.equal(strayImports(layers, isAllowed), [])
})

test("the spool's storage does not know its forwarding, and both reach the disk and the clock through the host", () => {
  const inner = sources.filter(({ path }) => /^lib\/spool\/(storage|forward)\//.test(path))
  const isAllowed = (name: string, { path }: Source) =>
    !(path.includes('/storage/') && name.includes('/forward/')) && !name.includes('timers')
  const ambient = /\bDate\.|(?<!\.)\b(set(Timeout|Interval)|monotonicMs|nextTurn|sleep)\(|import (?!type).*'node:fs/

  assert.equal(strayImports(inner, isAllowed), [])
  assert.equal(
    inner.filter(({ text }) => ambient.test(text)).map(({ path }) => path),
    [],
  )
})

test('the embedded cluster shares no encoder or decoder with the producer that it judges', () => {
  const cluster = sources.filter(({ path }) => path.startsWith('lib/testing/') && !path.includes('/conformance/'))

  assert.equal(
    strayImports(cluster, (name) => !['protocol', 'batching', 'cluster', 'delivery'].includes(partOf(name))),
    [],
  )
})

test.run()
