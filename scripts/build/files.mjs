import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join, relative, sep } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** The absolute form of a path given from the repository's root. */
export const inRoot = (path) => join(ROOT, path)

export const toPosix = (path) => path.split(sep).join('/')

/** Every file under a directory, from the repository's root, with forward slashes, sorted. */
export function listFiles(directory) {
  if (!existsSync(inRoot(directory))) return []
  return readdirSync(inRoot(directory), { withFileTypes: true })
    .flatMap((entry) => {
      const path = toPosix(relative(ROOT, inRoot(join(directory, entry.name))))
      return entry.isDirectory() ? listFiles(path) : [path]
    })
    .sort()
}

/** The empty string if there is no such file. */
export function readText(path) {
  return existsSync(inRoot(path)) ? readFileSync(inRoot(path), 'utf8') : ''
}

/** Changes when any of the files does. Times are not used: a checkout or a copy changes them. */
export function fingerprint(paths, read = readText) {
  const hash = createHash('sha256')
  for (const path of paths) hash.update(`${path}\0${read(path)}\0`)
  return hash.digest('hex').slice(0, 32)
}

/** Writes and then renames, so that a reader sees the old file or the new one, even while two builds run. */
export function replaceFile(path, text, mode = 0o644) {
  if (existsSync(inRoot(path)) && readText(path) === text) return
  const draft = inRoot(`.cache/draft-${process.pid}`)
  for (const file of [draft, inRoot(path)]) mkdirSync(dirname(file), { recursive: true })
  writeFileSync(draft, text, { mode })
  renameSync(draft, inRoot(path))
}
