import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { codeOf, ifMissing, isDiskFull } from '../faults.ts'
import { Semaphore } from '../tasks.ts'
import type { Files } from './files.ts'
import { RESERVE_FILE } from './layout.ts'

const BLOCK_BYTES = 64 * 1024
/** Beside room for the largest record, the reserve grows with the spool, to an eighth of it or this much. */
const MAX_SHARE_BYTES = 4 * 2 ** 20

/**
 * Disk space that is kept from appends, as a file. Delivery is what frees a full disk, and it cannot pass a bad record
 * or a damaged stretch without room for a copy.
 */
export class Reserve {
  readonly #files: Files
  readonly #path: string
  readonly #turns = new Semaphore()
  #bytes = 0
  /** The size to which it must come back once it has been spent. */
  #owedBytes = 0

  constructor(files: Files, dir: string) {
    this.#files = files
    this.#path = join(dir, RESERVE_FILE)
  }

  /** Takes over what an earlier `open` left. */
  async recover(): Promise<void> {
    this.#bytes = (await this.#files.disk.stat(this.#path).catch(ifMissing))?.size ?? 0
  }

  /** Call it before each write of records. It rejects if the disk is too full, and for no other fault. */
  async keep(spoolBytes: number, largestEntryBytes: number): Promise<void> {
    const neededBytes = Math.min(spoolBytes / 8, MAX_SHARE_BYTES) + largestEntryBytes + BLOCK_BYTES / 4
    const wantedBytes = Math.max(this.#owedBytes, Math.ceil(neededBytes / BLOCK_BYTES) * BLOCK_BYTES)
    if (this.#bytes >= wantedBytes) return
    await this.#turns
      .run(() => this.#growTo(wantedBytes))
      .catch((error) => {
        if (isDiskFull(error)) throw error
      })
  }

  /** Runs a task that needs room. If the disk is full, it runs again with the reserve's room, which no append can take. */
  async spendOn<Result>(task: (isTight: boolean) => Promise<Result>): Promise<Result> {
    try {
      return await task(false)
    } catch (error) {
      if (!isDiskFull(error)) throw error
    }
    return this.#turns.run(async () => {
      this.#owedBytes = Math.max(this.#owedBytes, this.#bytes)
      await this.#remove()
      return task(true)
    })
  }

  /** Call it when no record is waiting, and so none needs room. It never rejects. */
  async relax(givesUpFile: boolean): Promise<void> {
    this.#owedBytes = 0
    if (givesUpFile && this.#bytes > 0) await this.#turns.run(() => this.#remove()).catch(() => {})
  }

  async #remove(): Promise<void> {
    this.#bytes = 0
    await this.#files.remove(this.#path)
  }

  async #growTo(bytes: number): Promise<void> {
    const files = this.#files
    const from = this.#bytes
    if (from >= bytes) return
    // Zeros would take no room on a file system that compresses.
    const blocks = Array(Math.ceil((bytes - from) / BLOCK_BYTES)).fill(randomBytes(BLOCK_BYTES))
    await files
      .use(this.#path, from === 0 ? 'w' : 'r+', (file) =>
        files.writeAt(file, from, blocks).catch(async (error) => {
          await file.truncate(from).catch(() => {})
          throw error
        }),
      )
      .catch((error) => {
        if (codeOf(error) === 'ENOENT') this.#bytes = 0
        throw error
      })
    this.#bytes = from + blocks.length * BLOCK_BYTES
  }
}
