// What the installed package loads, and when; and what minifying must leave readable.
import { renameSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import { Project } from './project.ts'
import { assertProducesToEmbedded } from './workload.ts'

const MAX_LOADED_BYTES = 200_000
const HEAVY_BUILTINS = ['tls', 'crypto', 'zlib', 'worker_threads', 'http', 'https']

const project = await new Project().installTarball()
const inDist = (file: string) => join(project.path, 'node_modules/millrace/dist', file)
const evaluate = (code: string, ...flags: string[]) =>
  project.run([process.execPath, ...flags, '--input-type=module', '--eval', code])

type Loads = Record<'byImport' | 'byConstructor' | 'bySend' | 'builtins', string[]>

async function loadsOf(format: string, options: object): Promise<Loads> {
  const cluster = await startCluster({ topics: { events: 2 } })
  try {
    const PLAN = JSON.stringify({ format, options: { brokers: cluster.brokers, ...options } })
    const loads = JSON.parse(await project.run([process.execPath, 'loads.cjs'], { PLAN }))
    assert.equal(cluster.values('events'), ['water '.repeat(100)])
    return loads
  } finally {
    await cluster.close()
  }
}

for (const [format, extension] of Object.entries({ ESM: 'js', CommonJS: 'cjs' })) {
  test(`a program in ${format} that only sends loads under 200 kB, and no TLS, crypto, zlib or workers`, async () => {
    const { byImport, byConstructor, bySend, builtins } = await loadsOf(format, {})

    const files = [...byImport, ...byConstructor, ...bySend]
    assert.equal(files, [`core.${extension}`, `index.${extension}`, 'parts/index.cjs'])
    const bytes = files.reduce((sum, file) => sum + statSync(inDist(file)).size, 0)
    assert.ok(bytes < MAX_LOADED_BYTES, `it loads ${bytes} bytes`)
    assert.ok(builtins.includes('net'))
    assert.equal(
      builtins.filter((name) => HEAVY_BUILTINS.includes(name)),
      [],
    )
  })
}

for (const [part, options] of [
  ['zlib', { compression: 'gzip' }],
  ['fallbacks', { compression: 'lz4' }],
  ['fallbacks', { compression: 'snappy' }],
  ['calls transactions', { transactionalId: 'lean' }],
] as const) {
  test(`with ${JSON.stringify(options)} the constructor loads ${part}, and sending loads no more`, async () => {
    const { byConstructor, bySend } = await loadsOf('ESM', options)
    assert.equal([byConstructor, bySend], [part.split(' ').map((name) => `parts/${name}.cjs`), []])
  })
}

test("a part's checks throw at once, and throw the caller's ProducerError after the modules were reset", async () => {
  const output = await evaluate(`
    const require = (await import('node:module')).createRequire(process.cwd() + '/')
    for (const { Producer, ProducerError, optionsFromProperties } of [await import('millrace'), require('millrace')]) {
      for (const file in require.cache) delete require.cache[file]
      for (const mistake of [
        () => new Producer({ brokers: '127.0.0.1:9092', sasl: { mechanism: 'plain' } }),
        () => new Producer({ brokers: '127.0.0.1:9092', tls: { ca: 'ca.pem' } }),
        () => optionsFromProperties('acks=some'),
      ]) {
        try { mistake() } catch (error) { console.log(error instanceof ProducerError && error.code) }
      }
    }`)
  assert.is(output, 'INVALID_CONFIG\n'.repeat(6))
})

test('the parts load on a Node that has no process.getBuiltinModule', async () => {
  project.write('old-node.cjs', 'delete process.getBuiltinModule')
  const command = [process.execPath, '--require', './old-node.cjs', 'produce.mjs']
  assert.ok(await assertProducesToEmbedded(project, command, { compressionThreads: 1 }))
})

test('a part that is missing is named, with the remedy, and is tried again', async () => {
  const [file, aside] = [inDist('parts/properties.cjs'), inDist('aside')]
  renameSync(file, aside)
  const output = await evaluate(`
    import { renameSync } from 'node:fs'
    import { optionsFromProperties } from 'millrace'
    try { optionsFromProperties('') } catch (error) { console.log(error.message) }
    renameSync(${JSON.stringify(aside)}, ${JSON.stringify(file)})
    console.log(optionsFromProperties('acks=1').acks)`)
  assert.match(
    output,
    /^Millrace could not load dist\/parts\/properties\.cjs .* in place while the program runs\.\n1\n$/,
  )
})

test('every exported class and function has the name that it has in the source', async () => {
  const namesIn = (all: object) =>
    Object.entries(all).flatMap(([key, value]) => (typeof value === 'function' ? `${key} ${value.name}` : []))
  for (const entry of ['', '/testing', '/spool', '/kafkajs', '/otel', '/schema-registry', '/prometheus', '/kerberos']) {
    const output = await evaluate(`
      const all = Object.entries(await import('millrace${entry}')).filter(([, value]) => typeof value === 'function')
      console.log(JSON.stringify(all.map(([key, value]) => key + ' ' + value.name)))`)
    assert.equal(JSON.parse(output).sort(), namesIn(await import(`../../lib${entry}/index.ts`)).sort())
  }
})

test('a stack trace names the class and method, and with source maps the source, in the core and in a part', async () => {
  const program = `
    import { Producer } from 'millrace'
    const brokers = '127.0.0.1:9092'
    try { new Producer({ brokers }).write({ topic: 'events', value: 3 }) } catch (error) { console.log(error.stack) }
    try { new Producer({ brokers, tls: { ca: 'ca.pem' } }) } catch (error) { console.log(error.stack) }`

  assert.match(await evaluate(program), /at Producer\.write \(.*core\.js.*at new Dialer .*at new Producer /s)
  const mapped = await evaluate(program, '--enable-source-maps')
  assert.match(mapped, /at Producer\.write \(.*\/producer\.ts:\d+/)
  assert.match(mapped, /at .*lib\/node\/tls-options\.ts:\d+/)
})

test.run()
