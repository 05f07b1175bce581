import { messageOf } from '../api/errors.ts'
import { writeLog } from '../api/logging.ts'
import type { LogFields } from '../api/options.ts'
import { Drops } from './drops.ts'
import type { Clock, Host } from './host.ts'
import type { Settings } from './options.ts'
import { Claim } from './storage/claim.ts'
import { Files } from './storage/files.ts'
import { Reserve } from './storage/reserve.ts'
import { Usage } from './storage/usage.ts'

/** What the topics of one spool share. It holds no state of its own. */
export class Context {
  readonly settings: Settings
  readonly clock: Clock
  readonly claim: Claim
  readonly files: Files
  readonly usage: Usage
  readonly reserve: Reserve
  readonly drops: Drops = new Drops(this)

  constructor(settings: Settings, { disk, clock }: Host) {
    this.settings = settings
    this.clock = clock
    this.claim = new Claim(settings.dir, new Files(disk))
    this.files = new Files(disk, () => this.claim.check())
    this.usage = new Usage(settings.maxBytes, settings.whenFull === 'drop-oldest', clock)
    this.reserve = new Reserve(this.files, settings.dir)
  }

  log(level: 'warn' | 'error', message: string, about?: LogFields): void {
    try {
      if (this.settings.logger) writeLog(this.settings.logger, level, message, about)
    } catch {
      // A logger's own failure cannot be logged, and must not stop delivery.
    }
  }

  warnOfMistake(message: string): void {
    if (this.settings.logger) this.log('warn', message)
    else process.emitWarning(message, 'MillraceWarning')
  }

  /** Calls a user's handler. If it fails, that is logged and delivery goes on. */
  async tell(handler: string, call: () => unknown): Promise<void> {
    try {
      await call()
    } catch (error) {
      this.log('error', `The spool's ${handler} handler failed: ${messageOf(error)}`)
    }
  }
}
