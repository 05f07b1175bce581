import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'
import { until } from './until.ts'

const FILL_TIMEOUT_MS = 900_000
const COMPLETE = '.complete'

/** Where the entry called `name` lives, whether or not it has been filled. */
export function cachePath(name: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'millrace', name)
}

/** Whether the entry was filled to the end. */
export function isCached(name: string): boolean {
  return existsSync(join(cachePath(name), COMPLETE))
}

/**
 * The entry's folder, created by `fill` unless it is there. One process fills while the others wait. The folder is
 * filled in place, because a conda environment cannot be moved.
 */
export async function cached(name: string, fill: (folder: string) => Promise<void>): Promise<string> {
  const folder = cachePath(name)
  if (isCached(name)) return folder
  const lock = `${folder}.lock`
  mkdirSync(dirname(folder), { recursive: true })
  await until(`the lock ${lock}`, () => tryLock(lock), FILL_TIMEOUT_MS)
  try {
    if (!isCached(name)) {
      rmSync(folder, { recursive: true, force: true })
      await fill(folder)
      writeFileSync(join(folder, COMPLETE), '')
    }
  } finally {
    rmSync(lock, { force: true })
  }
  return folder
}

/** A symbolic link is created together with its content, so a lock always names its owner. */
function tryLock(lock: string): boolean {
  try {
    symlinkSync(String(process.pid), lock)
    return true
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
  }
  try {
    process.kill(Number(readlinkSync(lock)), 0)
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ESRCH') rmSync(lock, { force: true })
  }
  return false
}
