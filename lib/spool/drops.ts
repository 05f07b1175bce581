import type { Context } from './context.ts'
import { coalesce } from './tasks.ts'
import type { Drop } from './types.ts'

const CAUSES: Record<Drop['reason'], string> = {
  full: 'it is full, and they were its oldest',
  age: 'they had waited longer than maxAgeMs',
  purge: 'they were purged',
}

/** A topic, as far as making room goes. */
export interface Evictable {
  /** When the first record that `evict` would drop was appended, or `null` if it has no segment. */
  readonly evictsFromMs: number | null
  /** Deletes the oldest segment. Says whether it could. It never rejects. */
  evict(): Promise<boolean>
}

/** Counts and reports what a spool drops, and chooses what goes when it is full. */
export class Drops {
  /** Records dropped since `open`. */
  count = 0
  /** The spool's topics. */
  topics: () => Iterable<Evictable> = () => []
  readonly #context: Context

  constructor(context: Context) {
    this.#context = context
  }

  report(drop: Drop): void {
    const context = this.#context
    if (drop.records === 0) return
    this.count += drop.records
    context.log(
      'warn',
      `The spool dropped ${drop.records} records of topic ${drop.topic}: ${CAUSES[drop.reason]}.`,
      drop,
    )
    context.tell('onDropped', () => context.settings.onDropped?.(drop))
  }

  /** Deletes the oldest segments until the writes that are about to begin fit, or no more can go. It never rejects. */
  async makeRoom(): Promise<void> {
    if (this.#context.usage.isOverfull) await this.#evictWhileOverfull()
  }

  readonly #evictWhileOverfull = coalesce(async () => {
    const passedOver = new Set<Evictable>()
    while (this.#context.usage.isOverfull) {
      let oldest: Evictable | null = null
      let oldestMs = Number.POSITIVE_INFINITY
      for (const topic of this.topics()) {
        const atMs = topic.evictsFromMs
        if (atMs !== null && atMs < oldestMs && !passedOver.has(topic)) [oldest, oldestMs] = [topic, atMs]
      }
      if (oldest === null) return
      if (!(await oldest.evict())) passedOver.add(oldest)
    }
  })
}
