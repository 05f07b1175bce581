import blockingFs from 'node:fs'
import fs, { type FileHandle } from 'node:fs/promises'
import { dirname } from 'node:path'
import { codeOf } from '../faults.ts'
import { Semaphore } from '../tasks.ts'

export const TEMPORARY_SUFFIX = '.tmp'
const MAX_OPEN_FILES = 64
const MAX_BUSY_FILES = 16

interface OpenFile {
  readonly handle: Promise<FileHandle>
  users: number
}

/** Keeps the most recently used files open, so that any number of topics needs few descriptors. */
export class Files {
  /** The least recently used comes first. */
  readonly #open = new Map<string, OpenFile>()
  readonly #semaphore = new Semaphore(MAX_BUSY_FILES)
  readonly #checkClaim: () => Promise<void>

  /** `checkClaim` rejects if the files may no longer be touched. */
  constructor(checkClaim = async () => {}) {
    this.#checkClaim = checkClaim
  }

  /** `work` must not call `use`, as it could wait for its own turn to end. */
  use<Result>(path: string, work: (file: FileHandle) => Promise<Result>, flags = 'r+'): Promise<Result> {
    return this.#semaphore.run(async () => {
      await this.#checkClaim()
      const file = this.#open.get(path) ?? { handle: fs.open(path, flags), users: 0 }
      this.#open.delete(path)
      this.#open.set(path, file)
      file.users++
      let isSound = false
      try {
        const result = await work(await file.handle)
        isSound = true
        return result
      } finally {
        if (--file.users === 0 && !isSound) await this.close(path)
        if (this.#open.size > MAX_OPEN_FILES) await this.#closeOldest()
      }
    })
  }

  /** What had to be durable has been synced, so a failure to close loses nothing. */
  async close(path: string): Promise<void> {
    const file = this.#open.get(path)
    this.#open.delete(path)
    await file?.handle.then((handle) => handle.close()).catch(() => {})
  }

  async remove(path: string): Promise<void> {
    await this.#checkClaim()
    await this.close(path)
    await fs.rm(path, { force: true })
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#open.keys()].map((path) => this.close(path)))
  }

  /** After a crash the file has all of its old content or all of the new. */
  replace(path: string, content: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<void> {
    return this.#semaphore.run(async () => {
      await this.#checkClaim()
      const temporary = path + TEMPORARY_SUFFIX
      try {
        await withFile(temporary, 'w', async (file) => {
          await fs.writeFile(file, content)
          await file.datasync()
        })
        await this.close(path)
        await fs.rename(temporary, path)
      } catch (error) {
        await fs.rm(temporary, { force: true }).catch(() => {})
        throw error
      }
      await syncFolder(dirname(path))
    })
  }

  /** Makes the names in a folder durable. */
  syncFolder(path: string): Promise<void> {
    return this.#semaphore.run(() => syncFolder(path))
  }

  async #closeOldest(): Promise<void> {
    for (const [path, { users }] of this.#open) if (users === 0) return this.close(path)
  }
}

/** Which file a path leads to just now, or `null` for none. It blocks, as the system has the answer in its cache. */
export function identityOf(path: string): string | null {
  try {
    const { dev, ino } = blockingFs.statSync(path, { bigint: true })
    return `${dev} ${ino}`
  } catch {
    return null
  }
}

export function isInPlace(path: string, identity: string | null): boolean {
  return identity !== null && identityOf(path) === identity
}

export async function withFile<Result>(
  path: string,
  flags: string,
  work: (file: FileHandle) => Promise<Result>,
): Promise<Result> {
  const file = await fs.open(path, flags)
  try {
    return await work(file)
  } finally {
    await file.close()
  }
}

async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder, and some file systems elsewhere say so with these codes.
  if (process.platform === 'win32') return
  await withFile(path, 'r', (folder) => folder.sync()).catch((error) => {
    if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error
  })
}

/** Gives fewer bytes only where the file ends. */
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

/** A disk that is filling up takes part of a write without complaint, and refuses only the rest. */
export async function writeAt(
  file: FileHandle,
  position: number,
  pieces: readonly Buffer[],
  blocks = false,
): Promise<void> {
  let rest = pieces.filter(({ length }) => length > 0)
  for (let at = position; rest.length > 0; ) {
    let bytesWritten = blocks ? blockingFs.writevSync(file.fd, rest, at) : (await file.writev(rest, at)).bytesWritten
    if (bytesWritten === 0) throw new Error('the disk took no bytes')
    at += bytesWritten
    rest = rest.flatMap((piece) => {
      const taken = Math.min(bytesWritten, piece.length)
      bytesWritten -= taken
      return taken === piece.length ? [] : [piece.subarray(taken)]
    })
  }
}
