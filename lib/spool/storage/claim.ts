import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import { ifMissing } from '../faults.ts'
import type { Lock } from '../lock.ts'
import type { Files } from './files.ts'
import { FORMAT_FILE, FORMAT_TEXT } from './layout.ts'

/**
 * A spool's hold on its folder. A lock's file can be deleted and a folder moved, while open files go on taking writes
 * and syncs. So the claim is checked before each use of a file, and again before an append is called synced.
 */
export class Claim {
  /** Why this spool may never touch the folder again. */
  lost: ProducerError | null = null
  onLost: (error: ProducerError) => void = () => {}
  readonly #dir: string
  readonly #formatPath: string
  readonly #files: Files
  #lock: Lock | null = null
  #lockIdentity: string | null = null
  #dirIdentity: string | null = null
  #signature: string | null = null
  #renewal: Promise<void> | null = null

  /** `files` must not check this claim. */
  constructor(dir: string, files: Files) {
    this.#files = files
    this.#dir = dir
    this.#formatPath = join(dir, FORMAT_FILE)
  }

  async take(): Promise<void> {
    this.#dirIdentity = this.#files.identityOf(this.#dir)
    await this.#hold(await this.#files.disk.lock(this.#dir))
  }

  /**
   * Each `open` rewrites the format file. If our lock is deleted, that file's time shows whether a rival has come.
   * This is also the whole migration: a format only adds to the one before, so one byte changes and no file is converted.
   */
  async sign(isSpool: boolean): Promise<void> {
    // A disk that takes no writes must still be opened, as delivery is what frees it.
    if (isSpool) await this.#files.disk.writeFile(this.#formatPath, FORMAT_TEXT, { flag: 'r+' }).catch(() => {})
    else await this.#files.replace(this.#formatPath, [Buffer.from(FORMAT_TEXT)])
    this.#signature = await this.#readSignature()
  }

  /** Rejects unless the folder is still this spool's alone. A deleted lock is made again. */
  async check(): Promise<void> {
    if (this.lost !== null) throw this.lost
    if (this.#renewal === null && (this.#lock === null || this.#files.isInPlace(this.#lock.path, this.#lockIdentity)))
      return
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = null
    })
    await this.#renewal
  }

  async release(): Promise<void> {
    while (this.#renewal !== null) await this.#renewal.catch(() => {})
    await this.#hold(null)
  }

  async #hold(lock: Lock | null): Promise<void> {
    const old = this.#lock
    this.#lock = lock
    this.#lockIdentity = lock && this.#files.identityOf(lock.path)
    await old?.unlock()
  }

  /** Takes a new lock. A passing failure, such as a lack of descriptors, is tried again at the next check. */
  async #renew(): Promise<void> {
    // A folder that cannot be looked at just now is not known to be gone.
    await this.#files.disk.stat(this.#dir).catch(ifMissing)
    if (this.#files.identityOf(this.#dir) !== this.#dirIdentity) throw this.#lose('was deleted, moved or replaced')
    const taken = 'lost its lock file, and another process opened it'
    const renewed = await this.#files.disk.lock(this.#dir).catch((error) => {
      // Of the lock's own errors, only "already open" is retriable.
      throw error instanceof ProducerError && error.retriable ? this.#lose(taken) : error
    })
    try {
      const signature = await this.#readSignature()
      if (signature === null) await this.sign(false)
      else if (signature !== this.#signature) throw this.#lose(taken)
    } catch (error) {
      await renewed.unlock()
      throw error
    }
    await this.#hold(renewed)
  }

  async #readSignature(): Promise<string | null> {
    const stats = await this.#files.disk.stat(this.#formatPath, { bigint: true }).catch(ifMissing)
    return stats && `${stats.ino} ${stats.mtimeNs}`
  }

  #lose(what: string): ProducerError {
    const message =
      `The spool's folder ${this.#dir} ${what} while the spool was open. This spool takes and sends no more records, ` +
      'and those that were waiting are only where its files now are. Close it, see that nothing else deletes or moves files there, and open it again.'
    this.lost = new ProducerError('SPOOL_FAILED', message)
    this.onLost(this.lost)
    return this.lost
  }
}
