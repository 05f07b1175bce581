import { rmSync } from 'node:fs'
import { fingerprint, inRoot, listFiles, readText, replaceFile } from './files.mjs'

const STAMP = '.cache/dist-stamp'
const INPUT_DIRECTORIES = ['lib', 'protocol', 'scripts/build']
const INPUT_FILES = ['package.json', 'package-lock.json', 'tsconfig.json', 'THIRD-PARTY-NOTICES.md']

/** Brings dist/ up to date, and returns what went wrong. Its files depend on each other, so a fault changes none. */
export async function buildDist() {
  const inputs = fingerprint([...INPUT_DIRECTORIES.flatMap(listFiles), ...INPUT_FILES])
  if (readText(STAMP) === `${inputs} ${fingerprint(listFiles('dist'))}`) return []

  // Loaded late, so that a build with nothing to do does not pay for esbuild.
  const { makeBundles } = await import('./bundles.mjs')
  const { makeDeclarations } = await import('./declarations.mjs')
  const results = [await makeBundles(), makeDeclarations()]
  const files = new Map(results.flatMap((result) => [...result.files]))
  const faults = results.flatMap((result) => result.faults)
  if (faults.length > 0) return faults

  for (const [path, text] of files) replaceFile(path, text, text.startsWith('#!') ? 0o755 : 0o644)
  for (const path of listFiles('dist')) if (!files.has(path)) rmSync(inRoot(path), { force: true })
  // Of what this build made, not of the disk, where a slower build of older sources may have written since.
  replaceFile(STAMP, `${inputs} ${fingerprint([...files.keys()].sort(), (path) => files.get(path))}`)
  return []
}
