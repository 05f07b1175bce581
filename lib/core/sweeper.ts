import type { Accumulator } from './accumulator/accumulator.ts'
import type { MetadataCache } from './cluster/metadata-cache.ts'
import { Alarm, NEVER, type Scheduler } from './scheduler.ts'
import type { Sequencers } from './sender/sequencers.ts'

/** A topic that has had no records for this long is forgotten; sooner when there are many. */
const TOPIC_IDLE_MS = 5 * 60_000
const SWEEP_INTERVAL_MS = 60_000
const MANY_TOPICS = 1000
const CROWDED_TOPIC_IDLE_MS = 2000

/** Nothing grows with uptime: idle topics, learned size limits and spare buffers go here. */
export class Sweeper {
  readonly #scheduler: Scheduler
  readonly #accumulator: Accumulator
  readonly #metadata: MetadataCache
  readonly #sequencers: Sequencers
  readonly #alarm = new Alarm(() => this.#sweep())
  #serialAtLastSweep = 0

  constructor(scheduler: Scheduler, accumulator: Accumulator, metadata: MetadataCache, sequencers: Sequencers) {
    this.#scheduler = scheduler
    this.#accumulator = accumulator
    this.#metadata = metadata
    this.#sequencers = sequencers
  }

  get #topicCount(): number {
    return Math.max(this.#accumulator.topics.size, this.#metadata.topics.size)
  }

  /** Sees to it that a sweep is due, if there is anything to sweep. */
  plan(): void {
    const count = this.#topicCount
    const atMs =
      count === 0 ? NEVER : this.#scheduler.nowMs + (count > MANY_TOPICS ? CROWDED_TOPIC_IDLE_MS : SWEEP_INTERVAL_MS)
    if (atMs < this.#alarm.atMs) this.#scheduler.set(this.#alarm, atMs)
  }

  #sweep(): void {
    const accumulator = this.#accumulator
    const isCrowded = this.#topicCount > MANY_TOPICS
    const idleSinceMs = this.#scheduler.nowMs - (isCrowded ? CROWDED_TOPIC_IDLE_MS : TOPIC_IDLE_MS)
    for (const topic of accumulator.topics.values()) {
      if (topic.lastUsedAtMs >= idleSinceMs) {
        if (!isCrowded) topic.sizer.relax()
      } else if (this.#sequencers.release(topic)) accumulator.forget(topic)
    }
    for (const topic of this.#metadata.topics.values()) {
      if (topic.awaitedAtMs < idleSinceMs && !accumulator.topics.has(topic.name)) this.#metadata.forget(topic)
    }
    if (accumulator.lastSerial === this.#serialAtLastSweep) accumulator.store.pool.trim()
    this.#serialAtLastSweep = accumulator.lastSerial
  }
}
