import { copyFileSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Project, ROOT } from './project.ts'
import { assertProducesToEmbedded } from './workload.ts'

const project = await new Project().installTarball()
const installed = join(project.path, 'node_modules/millrace')
const read = (path: string) => readFileSync(join(installed, path), 'utf8')
const manifest = JSON.parse(read('package.json'))
const evaluate = (code: string) => project.run([process.execPath, '--input-type=module', '--eval', code])

for (const program of ['produce.mjs', 'produce.cjs']) {
  test(`${program} produces with each codec, and compresses on a thread`, async () => {
    assert.ok(await assertProducesToEmbedded(project, [process.execPath, program], { compressionThreads: 1 }))
  })
}

test('it produces where there is no WebAssembly', async () => {
  await assertProducesToEmbedded(project, [process.execPath, '--jitless', 'produce.mjs'])
})

test('installing it brings no other package, and runs no script', () => {
  assert.equal(readdirSync(join(project.path, 'node_modules')).sort(), ['.bin', '.package-lock.json', 'millrace'])
  assert.equal(
    Object.keys(manifest.scripts).filter((name) => name.endsWith('install')),
    [],
  )
})

test('it holds the built files, the manual, the examples and the notices, and no source or test', () => {
  const texts = ['CONTRIBUTING.md', 'LICENSE', 'NOTICE', 'README.md', 'SECURITY.md', 'THIRD-PARTY-NOTICES.md']
  assert.equal(readdirSync(installed).sort(), [...texts, 'dist', 'docs', 'examples', 'package.json'])
})

test('the notices name each bundled package, and no other', () => {
  const maps = readdirSync(join(installed, 'dist'), { recursive: true }).filter((file) => /\.map$/.test(`${file}`))
  const namesIn = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, name]) => name)
  const bundled = maps.flatMap((file) =>
    namesIn(JSON.parse(read(`dist/${file}`)).sources.join('\n'), /^.*node_modules\/((?:@.*?\/)?.*?)\//gm),
  )
  assert.equal(namesIn(read('THIRD-PARTY-NOTICES.md'), /^## (.*)$/gm).sort(), [...new Set(bundled)].sort())
})

test('importing and constructing start no timer, socket, thread or WebAssembly, and touch no global', async () => {
  assert.equal(JSON.parse(await project.run([process.execPath, 'inert.mjs'])), [])
})

test('each entry point has the same exports in ESM and in CommonJS', async () => {
  for (const path of Object.keys(manifest.exports).filter((each) => !/\.json$|register$/.test(each))) {
    const entry = JSON.stringify(path.replace('.', 'millrace'))
    const output = await evaluate(`
      const require = (await import('node:module')).createRequire(process.cwd() + '/')
      console.log(JSON.stringify([await import(${entry}), require(${entry})].map((all) => Object.keys(all).sort())))`)
    const [imported, required] = JSON.parse(output)
    assert.ok(imported.length > 0, `${entry} exports nothing`)
    assert.equal(required, imported)
  }
})

test("another entry point's errors are instances of the main one's ProducerError", async () => {
  const output = await evaluate(`
    import { ProducerError } from 'millrace'
    import { startCluster } from 'millrace/testing'
    await startCluster({ brokers: -1 }).catch((error) => console.log(error instanceof ProducerError))`)
  assert.is(output, 'true\n')
})

test('the command runs', async () => {
  assert.match(await project.run([join(project.path, 'node_modules/.bin/millrace'), '--help']), 'produce')
})

test('a typed program compiles as ESM and as CommonJS, and its mistakes are found', async () => {
  const files = ['typed.mts', 'typed.cts']
  for (const file of files) copyFileSync(join(project.path, 'typed.ts'), join(project.path, file))
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    skipLibCheck: false,
    noEmit: true,
    module: 'node16',
    typeRoots: [join(ROOT, 'node_modules/@types')],
  }
  project.write('tsconfig.json', JSON.stringify({ compilerOptions, files }))
  assert.is(await project.run([process.execPath, join(ROOT, 'node_modules/typescript/bin/tsc')]), '')
})

test.run()
