import { Semaphore } from '../tasks.ts'

/** The topics that have records to deliver share this much memory for them, within the limits for one topic. */
const SHARED_WINDOW_BYTES = 32 * 2 ** 20
const MAX_WINDOW_BYTES = 4 * 2 ** 20
const MIN_WINDOW_BYTES = 32 * 1024

interface Sender {
  readonly isHighPriority: boolean
  /** Whether it has a backlog to read, and Kafka has been taking its records. */
  readonly isCatchingUp: boolean
}

/** Shares memory and precedence among the topics of one spool, and counts what they deliver. */
export class ForwardScheduler {
  /** After a crash, one topic at a time replays its suspects, so that a second crash points at one of them. */
  readonly replays = new Semaphore()
  readonly #highPriority = new Set<Sender>()
  readonly #counts = { active: 0, delivered: 0 }

  /** `active` is the number of topics that have records to deliver. */
  get counts(): Readonly<Record<'active' | 'delivered', number>> {
    return this.#counts
  }

  get windowBytes(): number {
    return Math.max(MIN_WINDOW_BYTES, Math.min(SHARED_WINDOW_BYTES / this.#counts.active, MAX_WINDOW_BYTES))
  }

  mustYield(sender: Sender): boolean {
    return !sender.isHighPriority && [...this.#highPriority].some(({ isCatchingUp }) => isCatchingUp)
  }

  started(sender: Sender): void {
    this.#counts.active++
    if (sender.isHighPriority) this.#highPriority.add(sender)
  }

  ended(sender: Sender): void {
    this.#counts.active--
    this.#highPriority.delete(sender)
  }

  delivered(records: number): void {
    this.#counts.delivered += records
  }
}
