import { copyFileSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { fingerprint, inRoot } from '../../scripts/build/files.mjs'
import { cached } from './kafka/cache.ts'
import { runProgram } from './kafka/processes.ts'

const FILES = ['package.json', 'package-lock.json']

/**
 * Installs the packages of `test/NAME` into the cache, where they slow neither a fresh clone nor a walk over test/. Gives
 * the folder that holds their `node_modules`.
 */
export function cachedPackages(name: string): Promise<string> {
  const sources = FILES.map((file) => `test/${name}/${file}`)
  return cached(`${name}/${fingerprint(sources)}`, async (folder) => {
    mkdirSync(folder)
    for (const [index, file] of FILES.entries()) copyFileSync(inRoot(sources[index]), join(folder, file))
    await runProgram('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder })
  })
}
