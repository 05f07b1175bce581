/** What all topics together may have read and not yet delivered. */
const MAX_HELD_BYTES = 32 * 2 ** 20
/** The topics' windows are cut from this much of it. The rest is for topics that come later, and none of it for stuck ones. */
const SHARED_WINDOW_BYTES = 16 * 2 ** 20
const MAX_WINDOW_BYTES = 4 * 2 ** 20
const MIN_WINDOW_BYTES = 32 * 1024
/** A read is counted once its size is known, so this many can pass the limit. */
const MAX_READS = 8

/** Beside its records, a topic that is being delivered costs about this much, here and in the producer. */
export const TOPIC_BYTES = 16 * 1024

export function windowBytesAmong(topics: number): number {
  return Math.max(MIN_WINDOW_BYTES, Math.min(SHARED_WINDOW_BYTES / topics, MAX_WINDOW_BYTES))
}

/** Counts the memory that holds records for delivery, and makes reads wait for it in the order of their asking. */
export class ReadMemory {
  #heldBytes = 0
  #reads = 0
  readonly #waiting = { fresh: new Set<() => void>(), stuck: new Set<() => void>() }

  /** Who waits because the memory is taken, if anyone. */
  get wantedBy(): 'fresh' | 'stuck' | null {
    if (this.#waiting.fresh.size > 0 && this.#heldBytes >= MAX_HELD_BYTES) return 'fresh'
    return this.#waiting.stuck.size > 0 && this.#heldBytes >= SHARED_WINDOW_BYTES ? 'stuck' : null
  }

  /** Calls `granted` when a read may begin. Call the result once the read is counted, or to stop waiting. */
  ask(isStuck: boolean, granted: () => void): () => void {
    const queue = isStuck ? this.#waiting.stuck : this.#waiting.fresh
    queue.add(granted)
    this.#grant()
    return () => {
      if (!queue.delete(granted)) this.#reads--
      this.#grant()
    }
  }

  hold(addedBytes: number): void {
    this.#heldBytes += addedBytes
    if (addedBytes < 0) this.#grant()
  }

  #grant(): void {
    this.#grantTo(this.#waiting.fresh, MAX_HELD_BYTES)
    this.#grantTo(this.#waiting.stuck, SHARED_WINDOW_BYTES)
  }

  #grantTo(queue: Set<() => void>, limitBytes: number): void {
    for (const granted of queue) {
      if (this.#reads >= MAX_READS || this.#heldBytes >= limitBytes) return
      queue.delete(granted)
      this.#reads++
      granted()
    }
  }
}
