// Installs this folder's packages into the cache, where they slow neither a fresh clone nor a walk over test/.
import { copyFileSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { fingerprint, inRoot } from '../../scripts/build/files.mjs'
import { cached } from '../support/kafka/cache.ts'
import { runProgram } from '../support/kafka/processes.ts'

const FILES = ['package.json', 'package-lock.json']

/** The folder whose `node_modules` holds the tools. The first call installs them. */
export function toolchains(): Promise<string> {
  const sources = FILES.map((file) => `test/toolchains/${file}`)
  return cached(`toolchains/${fingerprint(sources)}`, async (folder) => {
    mkdirSync(folder)
    for (const [index, file] of FILES.entries()) copyFileSync(inRoot(sources[index]), join(folder, file))
    await runProgram('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder })
  })
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(`toolchains: ${await toolchains()}`)
