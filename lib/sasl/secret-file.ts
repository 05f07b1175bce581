import { readFileSync, statSync } from 'node:fs'
import { messageOf } from '../api/errors.ts'
import { looksLikeContents } from '../config/pem.ts'
import { unavailable } from './mechanism.ts'

const MAX_FILE_BYTES = 256 * 1024

/** The trimmed text of a file that another program may replace. It may be missing just now, so a fault is retriable. */
export function readSecretFile(what: string, path: string): string {
  try {
    if (looksLikeContents(path)) throw new Error('its contents were given in place of its path')
    const stats = statSync(path)
    if (!stats.isFile() || stats.size > MAX_FILE_BYTES) throw new Error('it is not an ordinary file of at most 256 KiB')
    const text = readFileSync(path, 'utf8').trim()
    if (text === '') throw new Error('it is empty')
    return text
  } catch (error) {
    throw unavailable(`The ${what} cannot be read: ${messageOf(error)}.`)
  }
}
