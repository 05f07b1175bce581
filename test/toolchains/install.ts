import { fileURLToPath } from 'node:url'
import { cachedPackages } from '../support/packages.ts'

/** The folder whose `node_modules` holds the tools. The first call installs them. */
export function toolchains(): Promise<string> {
  return cachedPackages('toolchains')
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(`toolchains: ${await toolchains()}`)
