// Other people's clients and frameworks, which run on Node 24: `npx tsx test/ecosystem/install.ts`.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { cached } from '../support/kafka/cache.ts'
import { runProgram } from '../support/kafka/processes.ts'
import { installFromConda, program } from '../support/kafka/programs.ts'
import { cachedPackages } from '../support/packages.ts'

/** The release that this folder's version of Confluent's client was written for. */
const LIBRDKAFKA = '2.14'

/** The folder whose `node_modules` holds the packages. The first call installs them. */
export function ecosystem(): Promise<string> {
  return cachedPackages('ecosystem')
}

/**
 * Compiles the addon of Confluent's client. Its own build makes librdkafka too, which takes minutes. This one links to
 * conda-forge's, and compiles the sources as one unoptimised file.
 */
export async function buildConfluent(): Promise<void> {
  const folder = await ecosystem()
  const modules = join(folder, 'node_modules')
  const client = join(modules, '@confluentinc/kafka-javascript')
  const librdkafka = await installFromConda(`librdkafka-${LIBRDKAFKA}`, [`librdkafka=${LIBRDKAFKA}`])
  const headers = join(dirname(dirname(program('node24'))), 'include')
  await cached(`ecosystem/${basename(folder)}/confluent-addon`, async (scratch) => {
    mkdirSync(scratch)
    mkdirSync(join(client, 'build'), { recursive: true })
    // common.cc specialises templates, which must come before their first use.
    const sources = [
      ...new Set(['common.cc', ...readdirSync(join(client, 'src')).filter((file) => file.endsWith('.cc'))]),
    ]
    const all = join(scratch, 'all.cc')
    writeFileSync(all, sources.map((file) => `#include "src/${file}"\n`).join(''))
    const includes = [
      client,
      join(modules, 'nan'),
      join(headers, 'node'),
      headers,
      join(librdkafka, 'include/librdkafka'),
    ]
    const lib = join(librdkafka, 'lib')
    await runProgram('g++', [
      ...['-std=c++20', '-O0', '-w', '-shared', '-fPIC', '-DBUILDING_NODE_EXTENSION'],
      ...includes.map((path) => `-I${path}`),
      ...[all, '-o', join(client, 'build/confluent-kafka-javascript.node')],
      ...[`-L${lib}`, `-Wl,-rpath,${lib}`, '-lrdkafka', '-lrdkafka++'],
    ])
  })
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await buildConfluent()
  console.log(`ecosystem: ${await ecosystem()}`)
}
