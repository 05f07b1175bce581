import type { ConnectionOptions } from 'node:tls'
import { messageOf } from '../../api/errors.ts'
import { openKeyPair } from '../tls-support.ts'

/** Reads a file by its property. */
export type Read<Source> = (source: Source) => Buffer

/**
 * The options that `derive` makes of some files, kept current. Each of `names` becomes an accessor that looks at the files
 * again, so the result is still a plain object of TLS options, and a spread of it is a snapshot. The first reading
 * throws. After it, the last good files stand in for any that are missing or unusable, as they are halfway through a
 * rotation.
 */
export function followFiles<Source>(
  target: ConnectionOptions,
  names: readonly ('ca' | 'crl' | 'cert' | 'key')[],
  readFile: Read<Source>,
  derive: (read: Read<Source>) => ConnectionOptions,
): void {
  let seen = new Map<Source, Buffer>()
  let options = derive((source) => {
    const bytes = seen.get(source) ?? readFile(source)
    seen.set(source, bytes)
    return bytes
  })
  Object.assign(target, options)
  if (seen.size === 0) return

  function refresh(): void {
    let now: Map<Source, Buffer>
    try {
      now = new Map(Array.from(seen.keys(), (source) => [source, readFile(source)]))
    } catch {
      // Some programs delete a key's file once it has been read.
      return
    }
    if ([...now].every(([source, bytes]) => seen.get(source)?.equals(bytes))) return
    seen = now
    try {
      const next = derive((source) => now.get(source) as Buffer)
      openKeyPair(next)
      options = next
    } catch (error) {
      const message = `A TLS file has changed and cannot be used, so its last good contents stay: ${messageOf(error)}`
      process.emitWarning(message, { code: 'MILLRACE_TLS_FILE' })
    }
  }

  for (const name of names.filter((each) => each in options)) {
    const shape = { enumerable: true, configurable: true }
    Object.defineProperty(target, name, {
      ...shape,
      get() {
        refresh()
        return options[name]
      },
      set: (value) => void Object.defineProperty(target, name, { ...shape, value, writable: true }),
    })
  }
}
