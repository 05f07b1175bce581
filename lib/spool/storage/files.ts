import type { FileHandle } from 'node:fs/promises'
import { dirname } from 'node:path'
import { codeOf, ifMissing, isDiskFull } from '../faults.ts'
import type { Disk } from '../host.ts'
import { Semaphore } from '../tasks.ts'

export const TEMPORARY_SUFFIX = '.tmp'
const MAX_OPEN_FILES = 64
const MAX_BUSY_FILES = 16
const REWRITE_BYTES = 2 ** 20

type Work<Result> = (file: FileHandle) => Promise<Result>

/** The spool's operations on a disk. Only the files used last stay open, so many topics need few descriptors. */
export class Files {
  readonly disk: Disk
  /** The least recently used comes first. */
  readonly #open = new Map<string, { readonly handle: Promise<FileHandle>; users: number }>()
  readonly #busy = new Semaphore(MAX_BUSY_FILES)
  readonly #checkClaim: () => Promise<void>

  /** `checkClaim` rejects if the files may no longer be touched. */
  constructor(disk: Disk, checkClaim = async () => {}) {
    this.disk = disk
    this.#checkClaim = checkClaim
  }

  /** Keeps the file open afterwards. `work` must not call `use`, or it could end up waiting for itself. */
  use<Result>(path: string, flags: string, work: Work<Result>): Promise<Result> {
    return this.#busy.run(async () => {
      await this.#checkClaim()
      const file = this.#open.get(path) ?? { handle: this.disk.open(path, flags), users: 0 }
      this.#open.delete(path)
      this.#open.set(path, file)
      file.users++
      let isSound = false
      try {
        const result = await work(await file.handle)
        isSound = true
        return result
      } finally {
        if (--file.users === 0 && !isSound) await this.#close(path)
        if (this.#open.size > MAX_OPEN_FILES) await this.#closeOldest()
      }
    })
  }

  /** Needs no claim, so it also works beside a process that has the spool open. */
  readIfPresent<Result>(path: string, work: Work<Result>): Promise<Result | null> {
    return this.#useOnce(path, 'r', work).catch(ifMissing)
  }

  /** With `null` for a length, it only syncs. */
  cutAndSync(path: string, length: number | null): Promise<void> {
    return this.use(path, 'r+', async (file) => {
      if (length !== null) await file.truncate(length)
      await file.datasync()
    })
  }

  /**
   * Has the next sync write this stretch. After a failed sync Linux still serves the pages from its cache, but no later sync
   * writes them. The process that saw the failure may have died before it could remove them.
   */
  async writeAgain(path: string, start: number, end: number): Promise<void> {
    try {
      for (let at = start; at < end; at += REWRITE_BYTES) {
        const length = Math.min(REWRITE_BYTES, end - at)
        await this.use(path, 'r+', async (file) => this.writeAt(file, at, [await readAt(file, at, length)]))
      }
    } catch (error) {
      // A full copy-on-write disk refuses even this. The spool must still open, as delivery is what frees it.
      if (!isDiskFull(error)) throw error
    }
  }

  async remove(path: string): Promise<void> {
    await this.#checkClaim()
    await this.#close(path)
    await this.disk.rm(path, { force: true })
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#open.keys()].map((path) => this.#close(path)))
  }

  /** After a crash the file has all of its old content or all of the new. */
  replace(path: string, content: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<void> {
    return this.#busy.run(async () => {
      await this.#checkClaim()
      const temporary = path + TEMPORARY_SUFFIX
      try {
        await this.#useOnce(temporary, 'w', (file) => this.disk.writeFile(file, content).then(() => file.datasync()))
        await this.#close(path)
        await this.disk.rename(temporary, path)
      } catch (error) {
        await this.disk.rm(temporary, { force: true }).catch(() => {})
        throw error
      }
      await this.#syncFolder(dirname(path))
    })
  }

  /** Makes the names in a folder durable. */
  syncFolder(path: string): Promise<void> {
    return this.#busy.run(() => this.#syncFolder(path))
  }

  /** Says which file a path leads to just now, or `null` for none. It blocks, as the system has the answer cached. */
  identityOf(path: string): string | null {
    try {
      const { dev, ino } = this.disk.statSync(path, { bigint: true })
      return `${dev} ${ino}`
    } catch {
      return null
    }
  }

  isInPlace(path: string, identity: string | null): boolean {
    return identity !== null && this.identityOf(path) === identity
  }

  /** Loops, because a disk that is filling up takes part of a write without complaint and refuses only the rest. */
  async writeAt(file: FileHandle, position: number, pieces: readonly Buffer[], blocks = false): Promise<void> {
    for (let at = position, rest = pieces; rest.length > 0; ) {
      let bytesWritten = blocks ? this.disk.writevSync(file.fd, rest, at) : (await file.writev(rest, at)).bytesWritten
      if (bytesWritten === 0) throw new Error('the disk took no bytes')
      at += bytesWritten
      rest = rest.flatMap((piece) => {
        const taken = Math.min(bytesWritten, piece.length)
        bytesWritten -= taken
        return taken === piece.length ? [] : [piece.subarray(taken)]
      })
    }
  }

  async #useOnce<Result>(path: string, flags: string, work: Work<Result>): Promise<Result> {
    const file = await this.disk.open(path, flags)
    return work(file).finally(() => file.close())
  }

  async #syncFolder(path: string): Promise<void> {
    // Windows cannot sync a folder. Some file systems elsewhere cannot either, and say so with these codes.
    if (process.platform === 'win32') return
    await this.#useOnce(path, 'r', (folder) => folder.sync()).catch((error) => {
      if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error
    })
  }

  /** Whatever had to be durable has been synced, so a failure to close loses nothing. */
  async #close(path: string): Promise<void> {
    const file = this.#open.get(path)
    this.#open.delete(path)
    await file?.handle.then((handle) => handle.close()).catch(() => {})
  }

  async #closeOldest(): Promise<void> {
    for (const [path, { users }] of this.#open) if (users === 0) return this.#close(path)
  }
}

/** Returns fewer bytes than asked for only where the file ends. */
export async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length)
  let filled = 0
  while (filled < length) {
    const { bytesRead } = await file.read(bytes, filled, length - filled, position + filled)
    if (bytesRead === 0) break
    filled += bytesRead
  }
  return bytes.subarray(0, filled)
}
