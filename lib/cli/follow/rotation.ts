// Finds the files that a followed path has been rotated to.
import { type BigIntStats, closeSync, fstatSync, openSync, readdirSync, statSync } from 'node:fs'
import { basename, dirname, join, parse } from 'node:path'
import { InputError } from '../input/reader.ts'
import { birthOf, holds, type Mark } from './mark.ts'

const COMPRESSED = /\.(gz|bz2|xz|zst|zip|lz4|Z)$/

export interface OpenFile {
  /** When it was opened. */
  readonly path: string
  readonly fd: number
  readonly stats: BigIntStats
}

/** `null` if there is no regular file there. */
export function openFile(path: string): OpenFile | null {
  try {
    // Opening a named pipe would block.
    if (!statSync(path).isFile()) return null
    const fd = openSync(path, 'r')
    return { path, fd, stats: fstatSync(fd, { bigint: true }) }
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return null
    throw new InputError(`${path} cannot be read: ${(error as Error).message}.`)
  }
}

/** Names that differ only in their numbers, such as `app.log.1` and `app.log.12`, have one shape. */
function shapeOf(name: string): string {
  return name.replace(/\d+/g, '0')
}

/** The path of a log, and the files beside it. */
export class Rotation {
  readonly #path: string

  constructor(path: string) {
    this.#path = path
  }

  /** The file that the mark is in: under any name if its inode is the same, or else the log or a copy of it. */
  find(mark: Mark): OpenFile | null {
    const stem = parse(this.#path).name
    const files = this.#list()
    const isSame = ({ stats }: Listed): boolean =>
      stats.ino === mark.inode && (mark.offset > 0 || birthOf(stats) === mark.bornNs)
    const mayBeCopy = ({ path }: Listed): boolean => mark.offset > 0 && basename(path).startsWith(stem)
    const copies = files
      .filter(mayBeCopy)
      .sort((one, other) => Number(other.path === this.#path) - Number(one.path === this.#path))
    for (const { path } of [...files.filter(isSame), ...copies]) {
      const file = openFile(path)
      if (file !== null && holds(file.fd, mark)) return file
      if (file !== null) closeSync(file.fd)
    }
    return null
  }

  /**
   * The file to read after the mark's: the oldest that was rotated later, or else the log itself. `null` while the mark's
   * is still the log, or the log is missing or empty, as its writer may not have left the old file yet.
   */
  next(mark: Mark, isGone: boolean): OpenFile | null {
    const live = statSync(this.#path, { bigint: true, throwIfNoEntry: false })
    if (!isGone && live?.ino === mark.inode) return null
    for (;;) {
      const files = this.#list()
      const next = this.#later(files, mark, isGone)[0] ?? files.find(({ path }) => path === this.#path)
      if (next === undefined || (next.path === this.#path && !isGone && next.stats.size === 0n)) return null
      const file = openFile(next.path)
      // A rotation under way may have hidden a file from the listing, or given its name to another.
      if (file?.stats.ino === next.stats.ino && isSameListing(files, this.#list())) return file
      if (file !== null) closeSync(file.fd)
    }
  }

  #later(files: readonly Listed[], mark: Mark, isGone: boolean): Listed[] {
    const log = basename(this.#path)
    const own = isGone ? undefined : files.find(({ stats }) => stats.ino === mark.inode)
    // Only a name like that of our own rotated file is trusted, as `app-2.log` may be another program's log.
    const isRotated = (name: string): boolean =>
      own === undefined
        ? name.startsWith(log) && /^[._-]\d[\d._-]*$/.test(name.slice(log.length))
        : shapeOf(name) === shapeOf(basename(own.path))
    const bornNs = own === undefined ? mark.bornNs : birthOf(own.stats)
    return files
      .filter(({ path, stats }) => path !== this.#path && stats.size > 0n && isRotated(basename(path)))
      .filter((file) => file !== own && birthOf(file.stats) > bornNs)
      .sort((one, other) => Number(birthOf(one.stats) - birthOf(other.stats)))
  }

  #list(): Listed[] {
    const folder = dirname(this.#path)
    const log = basename(this.#path)
    return readdirSync(folder).flatMap((name) => {
      const path = name === log ? this.#path : join(folder, name)
      const stats = name !== log && COMPRESSED.test(name) ? undefined : statIfAny(path)
      return stats?.isFile() ? { path, stats } : []
    })
  }
}

type Listed = Omit<OpenFile, 'fd'>

function statIfAny(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true })
  } catch {
    return undefined
  }
}

function isSameListing(one: readonly Listed[], other: readonly Listed[]): boolean {
  const inodes = new Map(one.map(({ path, stats }) => [path, stats.ino]))
  return one.length === other.length && other.every(({ path, stats }) => inodes.get(path) === stats.ino)
}
