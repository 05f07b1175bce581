import { execFileSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { buildSync } from 'esbuild'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { crc32c } from '../../protocol/kernels/index.ts'
import { STRICT_READERS } from './strict-readers.ts'

const PHRASE = 'millrace'
const SAMPLE = Buffer.from(PHRASE.repeat(20_000))
let directory: string

/** Runs a minified bundle of the probe, checks its results, and tells which paths it took. */
function probe(format: 'esm' | 'cjs', [command, ...flags]: string[]): Record<string, boolean> {
  const outfile = join(directory, format === 'esm' ? 'probe.mjs' : 'probe.cjs')
  const entry = fileURLToPath(new URL('probe.ts', import.meta.url))
  buildSync({ entryPoints: [entry], outfile, format, bundle: true, minify: true, platform: 'node' })
  const facts = JSON.parse(
    execFileSync(command, [...flags, outfile, PHRASE], { encoding: 'utf8', stdio: 'pipe', timeout: 50_000 }),
  )
  assert.is(facts.crc, crc32c(SAMPLE, 0, SAMPLE.length))
  assert.ok(SAMPLE.equals(STRICT_READERS.lz4(Buffer.from(facts.lz4, 'base64'))))
  assert.ok(SAMPLE.equals(STRICT_READERS.snappy(Buffer.from(facts.snappy, 'base64'))))
  return { kernels: facts.kernels, arena: facts.arena, worker: facts.fromWorker === facts.lz4 }
}

test.before(() => {
  directory = mkdtempSync(join(tmpdir(), 'millrace-codecs-'))
})

test.after(() => rmSync(directory, { recursive: true }))

for (const format of ['esm', 'cjs'] as const) {
  test(`a minified ${format} bundle uses the kernels and a worker, which does not hold the process open`, () => {
    assert.equal(probe(format, [process.execPath]), { kernels: true, arena: true, worker: true })
  })

  test(`under --jitless a minified ${format} bundle uses the JavaScript packages`, () => {
    assert.equal(probe(format, [process.execPath, '--jitless']), { kernels: false, arena: false, worker: false })
  })
}

// Whether WebAssembly's memory can be had under the limit depends on the version of Node. The results must not.
if (process.platform === 'linux') {
  test('under a tight limit on address space the results are still right', () => {
    probe('esm', ['sh', '-c', 'ulimit -v 4000000 && exec "$@"', 'sh', process.execPath])
  })
}

test.run()
