import { messageOf } from './borrowed.ts'
import type { Settings } from './options.ts'
import { Claim } from './storage/claim.ts'
import { Files } from './storage/files.ts'
import { Semaphore, Watch } from './tasks.ts'

/** What the topics of one spool share. */
export class Context {
  readonly settings: Settings
  readonly claim: Claim
  readonly files = new Files(() => this.claim.check())
  /** After a crash, one topic at a time replays its suspects, so that a second crash points at one of them. */
  readonly replays = new Semaphore()
  /** Told when room may have come free, on disk or in memory. */
  readonly room = new Watch()
  /** How many topics have records to deliver. */
  draining = 0
  /** The high-priority ones among them, and whether the others should wait for each just now. */
  readonly urgent = new Set<{ readonly goesFirst: boolean }>()
  /** What counts against `maxBytes`, unsynced bytes included. */
  bytes = 0
  unsyncedBytes = 0
  /** The unsynced bytes whose write has not begun. */
  queuedBytes = 0
  /** Records that are synced and not settled. */
  pending = 0
  appended = 0
  delivered = 0
  syncs = 0

  constructor(settings: Settings) {
    this.settings = settings
    this.claim = new Claim(settings.dir)
  }

  /** Whether delivered records should give up their space at once, though their segment is still being written. */
  get isCrowded(): boolean {
    return this.bytes > this.settings.maxBytes / 2
  }

  log(level: 'warn' | 'error', message: string): void {
    try {
      this.settings.logger?.[level](message)
    } catch {
      // There is nowhere left to say it, and delivery must go on.
    }
  }

  /** Calls a user's handler, whose failure must not stop delivery. */
  async tell(handler: string, call: () => unknown): Promise<void> {
    try {
      await call()
    } catch (error) {
      this.log('error', `The spool's ${handler} handler failed: ${messageOf(error)}`)
    }
  }
}
