// Builds the kerberos package from source in the cache, against the system's Kerberos and this Node's own headers.
import { copyFileSync, mkdirSync, realpathSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { fingerprint, inRoot } from '../../../scripts/build/files.mjs'
import { cached } from '../kafka/cache.ts'
import { runProgram } from '../kafka/processes.ts'

const FILES = ['package.json', 'package-lock.json']

/** A `node_modules` folder with the built package, for `NODE_PATH`. The first call builds it. */
export async function kerberosModules(): Promise<string> {
  const sources = FILES.map((file) => `test/support/kerberos/${file}`)
  const installed = await cached(`kerberos/${fingerprint(sources)}`, async (folder) => {
    mkdirSync(folder)
    for (const [index, file] of FILES.entries()) copyFileSync(inRoot(sources[index]), join(folder, file))
    await runProgram('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder })
    // npm's own node-gyp, and not the package's install script, which would first try to download a binary.
    const nodeDir = join(realpathSync(process.execPath), '../..')
    await runProgram('npm', ['explore', 'kerberos', '--', `node-gyp rebuild --nodedir="${nodeDir}"`], { cwd: folder })
  })
  return join(installed, 'node_modules')
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(`kerberos: ${await kerberosModules()}`)
