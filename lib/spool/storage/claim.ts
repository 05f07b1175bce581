import fs from 'node:fs/promises'
import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import { ifMissing } from '../faults.ts'
import { Files, identityOf } from './files.ts'
import { FORMAT_FILE, FORMAT_TEXT } from './layout.ts'
import { type Lock, lock } from './lock.ts'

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
  #lock: Lock | null = null
  #dirIdentity: string | null = null
  #signature: string | null = null
  #renewal: Promise<void> | null = null

  constructor(dir: string) {
    this.#dir = dir
    this.#formatPath = join(dir, FORMAT_FILE)
  }

  async take(): Promise<void> {
    this.#dirIdentity = identityOf(this.#dir)
    this.#lock = await lock(this.#dir)
  }

  /** Each `open` writes the format file, so its time tells a holder whose lock was deleted if another has been here. */
  async sign(isSpool: boolean): Promise<void> {
    // A disk that takes no writes must still be opened, as delivery is what frees it.
    if (isSpool) await fs.writeFile(this.#formatPath, FORMAT_TEXT, { flag: 'r+' }).catch(() => {})
    else await new Files().replace(this.#formatPath, [Buffer.from(FORMAT_TEXT)])
    this.#signature = await this.#readSignature()
  }

  /** Rejects unless the folder is still this spool's alone. A deleted lock is made again. */
  async check(): Promise<void> {
    if (this.lost !== null) throw this.lost
    if (this.#renewal === null && (this.#lock === null || this.#lock.isInPlace())) return
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = null
    })
    await this.#renewal
  }

  async release(): Promise<void> {
    while (this.#renewal !== null) await this.#renewal.catch(() => {})
    const held = this.#lock
    this.#lock = null
    await held?.unlock()
  }

  /** Any other failure, such as a lack of descriptors, leaves the old lock, so that the next check tries again. */
  async #renew(): Promise<void> {
    // A folder that cannot be looked at just now is not known to be gone.
    await fs.stat(this.#dir).catch(ifMissing)
    if (identityOf(this.#dir) !== this.#dirIdentity) throw this.#lose('was deleted, moved or replaced')
    const taken = 'lost its lock file, and another process opened it'
    const renewed = await lock(this.#dir).catch((error) => {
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
    const old = this.#lock
    this.#lock = renewed
    await old?.unlock()
  }

  async #readSignature(): Promise<string | null> {
    const stats = await fs.stat(this.#formatPath, { bigint: true }).catch(ifMissing)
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
