import { closeSync, fstatSync, readSync } from 'node:fs'
import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises'
import { markedEncoding } from '../../config/byte-order-mark.ts'
import { InputError, MAX_LINE_BYTES } from '../input/reader.ts'
import { CHUNK_BYTES } from '../input/source.ts'
import { holds, type Mark, startOf } from './mark.ts'
import { type OpenFile, openFile, Rotation } from './rotation.ts'
import { Run } from './run.ts'

const POLL_MS = 100
/** A file that has been rotated is left once it has not grown for this long, as a writer may still have it open. */
const LINGER_MS = 500

export interface FollowerListener {
  warn(message: string): void
  /** The first file is about to be read from its start. */
  began(mark: Mark): void
}

/** Reads a growing file's whole lines, and goes on through its rotations and truncations. */
export class Follower {
  readonly #path: string
  readonly #delimiter: Buffer
  readonly #isRaw: boolean
  readonly #listener: FollowerListener
  readonly #rotation: Rotation
  #file: OpenFile | null = null
  #mark: Mark | null
  #buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES)
  /** The size at which nothing more could be read, and since when the file has had it. */
  #rest = { bytes: -1, sinceMs: 0 }
  /** Inside a line that is too long: how far its delimiter has been looked for. */
  #searchedTo: number | null = null

  constructor(path: string, mark: Mark | null, delimiter: Buffer, isRaw: boolean, listener: FollowerListener) {
    this.#path = path
    this.#mark = mark
    this.#delimiter = delimiter
    this.#isRaw = isRaw
    this.#listener = listener
    this.#rotation = new Rotation(path)
  }

  /** Yields runs of lines until `stop` aborts, and `null` whenever it has found none. */
  async *follow(stop: AbortSignal): AsyncGenerator<Run | null> {
    try {
      while (!stop.aborted) {
        const found = this.#poll()
        yield found instanceof Run ? found : null
        if (found instanceof Run) this.#mark = found.markAfter()
        await (found === 'wait' ? delay(POLL_MS, undefined, { signal: stop }).catch(() => {}) : nextTurn())
      }
    } finally {
      this.#leave()
    }
  }

  #poll(): Run | 'again' | 'wait' {
    const file = this.#file ?? this.#open()
    if (file === null) return 'wait'
    const mark = this.#mark as Mark
    const { size } = fstatSync(file.fd)
    const from = this.#searchedTo ?? mark.offset
    const bytes = size === this.#rest.bytes ? null : this.#read(file, from)
    // This comes after the read, or bytes of new content could be taken for more of the old.
    if (!holds(file.fd, mark) || size < from) {
      this.#listener.warn(
        `${file.path} was truncated or overwritten. Lines written just before that may have gone unread.`,
      )
      this.#leave()
      this.#open(true)
      return 'again'
    }
    const at = (from > mark.offset ? bytes?.indexOf(this.#delimiter) : bytes?.lastIndexOf(this.#delimiter)) ?? -1
    if (bytes !== null && at !== -1) return this.#runOf(file, bytes.subarray(0, at + this.#delimiter.length), from)
    if (bytes?.length === this.#buffer.length) return this.#makeRoom(from + bytes.length)
    if (bytes !== null) this.#rest = { bytes: from + bytes.length, sinceMs: performance.now() }
    if (performance.now() - this.#rest.sinceMs < LINGER_MS && fstatSync(file.fd).mtimeMs > Date.now() - LINGER_MS)
      return 'wait'
    return this.#moveOn(file, mark, from)
  }

  #read({ fd }: OpenFile, from: number): Buffer {
    return this.#buffer.subarray(0, readSync(fd, this.#buffer, 0, this.#buffer.length, from))
  }

  #makeRoom(readTo: number): 'again' {
    if (this.#buffer.length > MAX_LINE_BYTES) this.#searchedTo = readTo - this.#delimiter.length + 1
    else this.#buffer = Buffer.allocUnsafeSlow(Math.min(this.#buffer.length * 4, MAX_LINE_BYTES + CHUNK_BYTES))
    return 'again'
  }

  #moveOn(file: OpenFile, mark: Mark, from: number): Run | 'again' | 'wait' {
    const next = this.#rotation.next(mark, false)
    if (next === null) return 'wait'
    const last = this.#read(file, from)
    if (last.length === 0) {
      const { nlink, mtimeNs } = fstatSync(file.fd, { bigint: true })
      // One of the compressed files is this one.
      if (nlink === 0n && this.#rotation.compressedSince(mtimeNs) > 1) {
        this.#listener.warn(`A file that was rotated before ${next.path} may have been compressed, and gone unread.`)
      }
      const isReplacement = nlink === 0n && next.path === this.#path && mark.offset > 0 && holds(next.fd, mark)
      this.#enter(next, isReplacement ? resumedAt(next, mark) : startAfter(next, mark))
      return 'again'
    }
    closeSync(next.fd)
    // Nothing will end its last line now.
    return from + last.length === this.#rest.bytes ? this.#runOf(file, last, from) : 'again'
  }

  #runOf(file: OpenFile, bytes: Buffer, from: number): Run {
    if (from === 0 && !this.#isRaw) refuseUnlessPlain(file, bytes)
    this.#rest = { bytes: -1, sinceMs: 0 }
    this.#searchedTo = null
    return new Run(file, this.#mark as Mark, from, bytes, this.#delimiter)
  }

  #open(hasWarned = false): OpenFile | null {
    const mark = this.#mark
    const found = mark && this.#rotation.find(mark)
    if (mark !== null && found !== null) {
      if (this.#rotation.isUnrelated(found.path)) {
        this.#listener.warn(
          `This topic last followed ${found.path}. Its rest is read, and then ${this.#path} from the start. ` +
            'A spool keeps one place for a topic, so give each file a spool of its own.',
        )
      }
      return this.#enter(found, resumedAt(found, mark))
    }
    const file = mark === null ? openFile(this.#path) : this.#rotation.next(mark, true)
    if (file === null) return null
    if (mark === null) this.#listener.began(startOf(file.stats))
    else if (!hasWarned) {
      this.#listener.warn(
        `The file that was read up to line ${mark.line - 1} has been truncated, deleted, compressed or moved away. ` +
          `Any later lines of it have gone unread. Reading goes on with ${file.path}.`,
      )
    }
    return this.#enter(file, startOf(file.stats))
  }

  #enter(file: OpenFile, mark: Mark): OpenFile {
    this.#leave()
    this.#file = file
    this.#mark = mark
    return file
  }

  #leave(): void {
    if (this.#file !== null) closeSync(this.#file.fd)
    this.#file = null
    this.#rest = { bytes: -1, sinceMs: 0 }
    this.#searchedTo = null
  }
}

/** The mark's place in a file that holds it, which may be a copy. */
function resumedAt({ stats }: OpenFile, mark: Mark): Mark {
  const { inode, bornNs } = startOf(stats)
  return { ...mark, inode, bornNs: inode === mark.inode && mark.bornNs > bornNs ? mark.bornNs : bornNs }
}

/** A log that is rotated by copying is older than its copies, and yet comes after them. */
function startAfter({ stats }: OpenFile, previous: Mark): Mark {
  const mark = startOf(stats)
  return mark.bornNs < previous.bornNs ? { ...mark, bornNs: previous.bornNs + 1n } : mark
}

/** A place is an offset in the file as it is, so nothing can be decoded on the way. */
function refuseUnlessPlain({ path }: OpenFile, start: Buffer): void {
  const isUtf16 =
    markedEncoding(start) !== undefined || /^([^\0]\0){2}|^(\0[^\0]){2}/.test(start.toString('latin1', 0, 4))
  if (!isUtf16 && start.toString('hex', 0, 2) !== '1f8b') return
  throw new InputError(
    `${path} is ${isUtf16 ? 'UTF-16' : 'compressed'}, and --follow reads only plain UTF-8. Send it without --follow.`,
  )
}
