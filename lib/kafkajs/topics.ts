import type { Producer as MillraceProducer, PartitionInfo } from '../index.ts'
import { monotonicMs } from '../node/timers.ts'
import type { PartitionMetadata } from './types.ts'

/** A list this old is used once more, and read again from the producer's own cache meanwhile. */
const REREAD_MS = 1000
const LEADER_NOT_AVAILABLE = 5

interface Entry {
  partitions: PartitionMetadata[]
  readAtMs: number
  reading: Promise<void> | null
  /** Resolves when the last call that waits for this topic has had its turn. */
  lastTurn: Promise<unknown> | null
}

type Ask = (question: () => Promise<readonly PartitionInfo[]>) => Promise<readonly PartitionInfo[]>

/** Each topic's partitions, at hand for kafkajs's synchronous partitioners. Calls that must wait for them keep their order. */
export class Topics {
  readonly #entries = new Map<string, Entry>()
  readonly #maxAgeMs: number
  readonly #withRetries: Ask
  #sweptAtMs = monotonicMs()

  constructor(maxAgeMs: number, withRetries: Ask) {
    this.#maxAgeMs = Math.max(maxAgeMs, 2 * REREAD_MS)
    this.#withRetries = withRetries
  }

  /** The topic's partitions, or `null` if a call has to go through `inTurn`. */
  known(producer: MillraceProducer, topic: string): PartitionMetadata[] | null {
    const entry = this.#entries.get(topic)
    if (entry === undefined || entry.lastTurn !== null) return null
    const ageMs = monotonicMs() - entry.readAtMs
    if (ageMs > this.#maxAgeMs) return null
    // A fault that matters will fail the messages themselves.
    if (ageMs > REREAD_MS && entry.reading === null) this.#read(entry, producer.partitionsFor(topic)).catch(() => {})
    return entry.partitions
  }

  /** Calls `task` with each topic's partitions, or else `fail`, after every earlier call for any of these topics. */
  inTurn<Result>(
    producer: MillraceProducer,
    topics: readonly string[],
    task: (partitions: PartitionMetadata[][]) => Promise<Result>,
    fail: (thrown: unknown) => Promise<never>,
  ): Promise<Result> {
    this.#sweep()
    const entries = topics.map((topic) => this.#entryFor(topic))
    const readings = entries.map((entry, index) => {
      if (monotonicMs() - entry.readAtMs <= this.#maxAgeMs) return null
      return (
        entry.reading ??
        this.#read(
          entry,
          this.#withRetries(() => producer.partitionsFor(topics[index])),
        )
      )
    })
    return new Promise((resolve) => {
      // A call that fails still waits its turn, or the one behind it would overtake those in front.
      const turn = Promise.allSettled([...readings, ...entries.map(({ lastTurn }) => lastTurn)])
        .then((outcomes) => {
          for (const entry of entries) if (entry.lastTurn === turn) entry.lastTurn = null
          for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
          resolve(task(entries.map(({ partitions }) => partitions)))
        })
        .catch((thrown) => resolve(fail(thrown)))
      for (const entry of entries) entry.lastTurn = turn
    })
  }

  /** Resolves when every call made so far has had its turn. */
  async turnsTaken(): Promise<void> {
    await Promise.all(Array.from(this.#entries.values(), ({ lastTurn }) => lastTurn))
  }

  #entryFor(topic: string): Entry {
    const never = Number.NEGATIVE_INFINITY
    const entry = this.#entries.get(topic) ?? { partitions: [], readAtMs: never, reading: null, lastTurn: null }
    this.#entries.set(topic, entry)
    return entry
  }

  #read(entry: Entry, answer: Promise<readonly PartitionInfo[]>): Promise<void> {
    entry.reading = answer
      .then((partitions) => {
        entry.partitions = partitions.map(toPartitionMetadata)
        entry.readAtMs = monotonicMs()
      })
      .finally(() => {
        entry.reading = null
      })
    return entry.reading
  }

  #sweep(): void {
    const nowMs = monotonicMs()
    if (nowMs - this.#sweptAtMs < this.#maxAgeMs) return
    this.#sweptAtMs = nowMs
    for (const [topic, { readAtMs, lastTurn }] of this.#entries) {
      if (lastTurn === null && nowMs - readAtMs > this.#maxAgeMs) this.#entries.delete(topic)
    }
  }
}

function toPartitionMetadata(info: PartitionInfo): PartitionMetadata {
  return {
    partitionErrorCode: info.leader === null ? LEADER_NOT_AVAILABLE : 0,
    partitionId: info.partition,
    leader: info.leader ?? -1,
    replicas: [...info.replicas],
    isr: [...info.inSyncReplicas],
    offlineReplicas: [...info.offlineReplicas],
  }
}
