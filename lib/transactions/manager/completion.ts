import { DESCRIBE_TRANSACTIONS } from '../../../protocol/api/describe-transactions.ts'
import { NONE } from '../../../protocol/error-codes.ts'
import type { Scheduler } from '../../core/scheduler.ts'
import type { Coordinators } from './coordinators.ts'

/** Kafka's default `add.partitions.to.txn.retry.backoff.ms`. */
const BROKER_PAUSE_MS = 20
const MAX_HOLD_MS = 100

/**
 * A transaction completes a few milliseconds after its end is answered. Under protocol v2, a broker that gets the next
 * write before then sleeps on it for 20 ms, so it is quicker to ask the coordinator first. This is only about speed:
 * after any fault, and at the time limit, the write goes anyway.
 */
export class Completion {
  #phase: 'unasked' | 'asking' | 'over' = 'unasked'
  #heldAtMs = 0
  #askAtMs = 0
  readonly #transactionalId: string
  readonly #scheduler: Scheduler
  readonly #endSentAtMs: number

  constructor(transactionalId: string, scheduler: Scheduler, endSentAtMs: number) {
    this.#transactionalId = transactionalId
    this.#scheduler = scheduler
    this.#endSentAtMs = endSentAtMs
  }

  get holdsWrites(): boolean {
    return this.#phase === 'asking'
  }

  /** A write is ready to go. After idleness, or over a long distance, asking would cost more than it saves. */
  noteWrite(): void {
    const { nowMs } = this.#scheduler
    if (this.#phase === 'unasked') {
      this.#phase = nowMs - this.#endSentAtMs < BROKER_PAUSE_MS ? 'asking' : 'over'
      this.#heldAtMs = nowMs
    }
  }

  /** Asks when it is time to. `release` hears when held writes may go, and must see to a pump. */
  pump(coordinators: Coordinators, release: () => void): void {
    if (this.#phase !== 'asking') return
    const scheduler = this.#scheduler
    const finish = (): void => {
      this.#phase = 'over'
      release()
    }
    const limitMs = this.#heldAtMs + MAX_HOLD_MS
    if (scheduler.nowMs >= limitMs) {
      finish()
      return
    }
    const isEarly = scheduler.nowMs < this.#askAtMs
    scheduler.pumpBy(isEarly ? this.#askAtMs : limitMs)
    if (isEarly || coordinators.busy) return
    coordinators.run(
      {
        to: { keyType: 'transaction', key: this.#transactionalId },
        api: DESCRIBE_TRANSACTIONS,
        what: 'to describe the transaction',
        request: { transactionalIds: [this.#transactionalId] },
        errorCodeOf: () => NONE,
        succeeded: ({ states }) => {
          if (!states[0]?.startsWith('Prepare')) finish()
          this.#askAtMs = scheduler.nowMs + Math.max(0.5, (scheduler.nowMs - this.#heldAtMs) / 4)
        },
        refused: finish,
        inDoubt: finish,
      },
      true,
    )
  }
}
