// Finds the files that a followed path has been rotated to.
import { type BigIntStats, closeSync, fstatSync, openSync, readdirSync, realpathSync, statSync } from 'node:fs'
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

/** The path of a log, and the files beside it. If it is a link, those beside its target count too. */
export class Rotation {
  readonly #path: string

  constructor(path: string) {
    this.#path = path
  }

  /** The file that the mark is in: under any name if its inode is the same, or else the log or a copy of it. */
  find(mark: Mark): OpenFile | null {
    const stems = this.#stems()
    const files = this.#list()
    const isSame = ({ stats }: Listed): boolean =>
      stats.ino === mark.inode && (mark.offset > 0 || birthOf(stats) <= mark.bornNs)
    const mayBeCopy = ({ path }: Listed): boolean =>
      mark.offset > 0 && stems.some((stem) => basename(path).startsWith(stem))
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

  /** Whether the file cannot be a rotation of the log, by its name. Behind a link, any name may be one. */
  isUnrelated(path: string): boolean {
    const [stem, ...ofTarget] = this.#stems()
    return ofTarget.length === 0 && !basename(path).startsWith(stem)
  }

  /** How many compressed rotations were written to no earlier than this. A compressor may keep only whole seconds. */
  compressedSince(mtimeNs: bigint): number {
    const stems = this.#stems()
    const isSince = ({ path, stats }: Listed): boolean =>
      stems.some((stem) => basename(path).startsWith(stem)) && stats.mtimeNs >= mtimeNs - (mtimeNs % 1_000_000_000n)
    return this.#list(true).filter(isSince).length
  }

  #later(files: readonly Listed[], mark: Mark, isGone: boolean): Listed[] {
    const own = isGone ? undefined : files.find(({ stats }) => stats.ino === mark.inode)
    const isRotated = own === undefined ? this.#isNumbered() : this.#isNamedLike(basename(own.path))
    const rotated = inOrderOfWriting(
      files.filter(
        (file) => file === own || (file.path !== this.#path && file.stats.size > 0n && isRotated(basename(file.path))),
      ),
    )
    // The mark's time is later than its file's if copies were made of that file, and those have been read.
    const fromNs = own === undefined || birthOf(own.stats) < mark.bornNs ? mark.bornNs : 0n
    return rotated.slice(own ? rotated.indexOf(own) + 1 : 0).filter(({ stats }) => birthOf(stats) >= fromNs)
  }

  #isNumbered(): (name: string) => boolean {
    const logs = this.#paths().map((path) => basename(path))
    return (name) => logs.some((log) => name.startsWith(log) && /^[._-]\d[\d._-]*$/.test(name.slice(log.length)))
  }

  /** Digits in the log's own name must match, as `w2.log.1` is another program's and not a rotation of `w1.log`. */
  #isNamedLike(own: string): (name: string) => boolean {
    const stem = this.#stems().find((each) => own.startsWith(each)) ?? ''
    return (name) => name.startsWith(stem) && shapeOf(name.slice(stem.length)) === shapeOf(own.slice(stem.length))
  }

  #stems(): string[] {
    return this.#paths().map((path) => parse(path).name)
  }

  /** The log's path and, if that is a link, its target's. */
  #paths(): string[] {
    try {
      const [folder, target] = [realpathSync(dirname(this.#path)), realpathSync(this.#path)]
      const beside = dirname(target) === folder ? join(dirname(this.#path), basename(target)) : target
      return target === join(folder, basename(this.#path)) ? [this.#path] : [this.#path, beside]
    } catch {
      return [this.#path]
    }
  }

  #list(compressed = false): Listed[] {
    const log = join(this.#path)
    const folders = new Set(this.#paths().map((path) => dirname(join(path))))
    const paths = [...folders].flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)))
    return paths.flatMap((path) => {
      const stats = (path !== log && COMPRESSED.test(path)) === compressed ? statIfAny(path) : undefined
      return stats?.isFile() ? { path: path === log ? this.#path : path, stats } : []
    })
  }
}

/**
 * A file's times move in ticks of some milliseconds, so names decide between files of one tick. Their numbers rise or
 * fall with age, and the oldest and the newest file show which. If they cannot, it is as logrotate has it.
 */
function inOrderOfWriting(files: readonly Listed[]): Listed[] {
  const byTime = ({ stats: one }: Listed, { stats: other }: Listed): number =>
    Number(birthOf(one) - birthOf(other) || one.mtimeNs - other.mtimeNs)
  const byName = (one: Listed, other: Listed): number => one.path.localeCompare(other.path, 'en', { numeric: true })
  const sorted = files.toSorted(byTime)
  const [oldest, newest] = [sorted[0], sorted[sorted.length - 1]]
  if (sorted.length < 2) return sorted
  const rises = byTime(oldest, newest) === 0 ? /\d{6}/.test(basename(newest.path)) : byName(oldest, newest) < 0
  return sorted.sort((one, other) => byTime(one, other) || (rises ? byName(one, other) : byName(other, one)))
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
