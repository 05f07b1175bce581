import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { transformSync } from 'esbuild'
import { test } from 'uvu'
import * as assert from 'uvu/assert'

const ROOT = new URL('..', import.meta.url)

/** From the bottom up. A part may import from earlier layers, and not from the others in its own. */
const LAYERS: readonly (readonly string[])[] = [
  ['protocol/'],
  ['lib/api/', 'lib/config/', 'lib/histogram.ts', 'lib/host.ts', 'lib/kerberos/', 'lib/sasl/'],
  ['lib/core/', 'lib/node/'],
  ['lib/core/accumulator/', 'lib/core/cluster/'],
  ['lib/core/sender/'],
  [
    'lib/core/completion.ts',
    'lib/core/stats/',
    'lib/core/sweeper.ts',
    'lib/core/telemetry/',
    'lib/transactions/manager/',
  ],
  ['lib/core/engine.ts'],
  ['lib/producer/'],
  ['lib/admin/'],
  ['lib/transactions/'],
  ['lib/producer/producer.ts'],
  ['lib/index.ts'],
  ['lib/spool/', 'lib/kafkajs/', 'lib/otel/', 'lib/schema-registry/', 'lib/testing/'],
  ['lib/conformance/', 'lib/prometheus/'],
  ['lib/testing/index.ts'],
  ['lib/cli/'],
]

/** The types, checks and small tools that every layer above the protocol may use. They may use each other. */
const BASE = LAYERS[1]

interface Source {
  readonly path: string
  /** Its entry in `LAYERS`. */
  readonly part: string
  readonly text: string
  /** Paths from the root, or the names of packages and built-in modules. Imports of types count. */
  readonly imports: readonly string[]
}

/** The longest entry of `LAYERS` that the path begins with. */
function partOf(path: string): string {
  const parts = LAYERS.flat().filter((part) => path.startsWith(part))
  return parts.sort((one, other) => other.length - one.length)[0] ?? path
}

function layerOf(part: string): number {
  return LAYERS.findIndex((parts) => parts.includes(part))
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

const isCore = (path: string) => /^lib\/(core|transactions\/manager)\//.test(path)
const core = sources.filter(({ path, part }) => isCore(path) || part === 'protocol/')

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
  const isAllowed = (name: string) =>
    isOurs(name) ? partOf(name) !== 'lib/node/' : outside.includes(name.split('/')[0])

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

test('nothing above the core reaches past the engine', () => {
  const above = sources.filter(({ path }) => !isCore(path))

  assert.equal(
    strayImports(above, (name) => !isCore(name) || name === 'lib/core/engine.ts'),
    [],
  )
})

test('the engine hands out none of its parts but the transaction manager', () => {
  const { text } = sources.find(({ path }) => path === 'lib/core/engine.ts') as Source

  const fields = Array.from(text.matchAll(/^ {2}(?:readonly )?(\w+)(?::| =)/gm), ([, name]) => name)

  assert.equal(fields, ['settings', 'host', 'events', 'transactions'])
})

test('the spool, the kafkajs layer and the OpenTelemetry layer drive the producer through the public API alone', () => {
  const layers = sources.filter(({ path }) => /^lib\/(spool|kafkajs|otel)\//.test(path))
  // The timers are those that work under a user's fake ones.
  const allowed = [...BASE, 'protocol/', 'lib/index.ts', 'lib/node/timers.ts']
  const isAllowed = (name: string, { part }: Source) =>
    !isOurs(name) || [part, ...allowed].some((each) => name.startsWith(each))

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
  const cluster = sources.filter(({ path }) => path.startsWith('lib/testing/'))

  assert.equal(
    strayImports(cluster, (name) => !isCore(name) && partOf(name) !== 'protocol/'),
    [],
  )
})

test.run()
