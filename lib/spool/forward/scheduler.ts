import { Semaphore } from '../tasks.ts'
import { ReadMemory, windowBytesAmong } from './memory.ts'

interface Sender {
  readonly isHighPriority: boolean
  /** Whether it has a backlog to read, and Kafka has been taking its records. */
  readonly isCatchingUp: boolean
}

/** Shares memory and precedence among the topics of one spool, and counts what they deliver. */
export class ForwardScheduler {
  /** After a crash, one topic at a time replays its suspects, so that a second crash points at one of them. */
  readonly replays = new Semaphore()
  readonly memory = new ReadMemory()
  readonly #highPriority = new Set<Sender>()
  readonly #counts = { active: 0, delivered: 0 }

  /** `active` is the number of topics that have records to deliver. */
  get counts(): Readonly<Record<'active' | 'delivered', number>> {
    return this.#counts
  }

  get windowBytes(): number {
    return windowBytesAmong(this.#counts.active)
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
