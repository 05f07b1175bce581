import type { Environment } from '../environment.ts'
import { CODE } from '../wire/error-codes.ts'
import { Membership } from './membership.ts'

/** A consumer group's position in one partition. */
export interface GroupOffset {
  /** The topic's name. */
  readonly topic: string
  /** The partition's number. */
  readonly partition: number
  /** The next offset to read. */
  readonly offset: bigint
  /** The text that was committed with the offset. */
  readonly metadata: string | null
}

interface Commit extends GroupOffset {
  readonly leaderEpoch: number
}

/** `order` stands for its place in the offsets topic. */
type Logged = Commit & { readonly order: number }

/** `offset.metadata.max.bytes`, which Kafka compares with the count of characters. */
export const MAX_METADATA_LENGTH = 4096

export function judgeMetadata(metadata: string | null): number {
  return metadata !== null && metadata.length > MAX_METADATA_LENGTH ? CODE.OFFSET_METADATA_TOO_LARGE : CODE.NONE
}

function keyOf(topic: string, partition: number): string {
  return `${topic}/${partition}`
}

/** A consumer group: its members and its offsets. */
export class Group {
  membership: Membership
  readonly #environment: Environment
  readonly #committed = new Map<string, Logged>()
  /** By producer id: offsets whose transaction has not ended. */
  readonly #pending = new Map<bigint, Map<string, Logged>>()
  #commitCount = 0

  constructor(environment: Environment) {
    this.#environment = environment
    this.membership = new Membership(environment)
  }

  /** Asking about a group does not make it exist. A member or a commit does. */
  get exists(): boolean {
    return this.#commitCount > 0 || this.membership.wasJoined
  }

  /** Empties it in place, because an open transaction may still hold it. */
  delete(): void {
    this.membership = new Membership(this.#environment)
    this.#committed.clear()
    this.#pending.clear()
    this.#commitCount = 0
  }

  forgetOffset(topic: string, partition: number): void {
    for (const offsets of [this.#committed, ...this.#pending.values()]) offsets.delete(keyOf(topic, partition))
  }

  offsets(): GroupOffset[] {
    return Array.from(this.#committed.values(), ({ topic, partition, offset, metadata }) => ({
      topic,
      partition,
      offset,
      metadata,
    }))
  }

  offsetOf(topic: string, partition: number): Commit | undefined {
    return this.#committed.get(keyOf(topic, partition))
  }

  isPending(topic: string, partition: number): boolean {
    return [...this.#pending.values()].some((offsets) => offsets.has(keyOf(topic, partition)))
  }

  commit(offset: Commit): void {
    this.#committed.set(keyOf(offset.topic, offset.partition), { ...offset, order: this.#commitCount++ })
  }

  commitInTransaction(producerId: bigint, offset: Commit): void {
    const offsets = this.#pending.get(producerId) ?? new Map<string, Logged>()
    this.#pending.set(
      producerId,
      offsets.set(keyOf(offset.topic, offset.partition), { ...offset, order: this.#commitCount++ }),
    )
  }

  endTransaction(producerId: bigint, commit: boolean): void {
    for (const [key, offset] of (commit && this.#pending.get(producerId)) || []) {
      // The commit that was written last wins, though its transaction may not be the last to end.
      if (offset.order > (this.#committed.get(key)?.order ?? -1)) this.#committed.set(key, offset)
    }
    this.#pending.delete(producerId)
  }

  forgetTopic(topic: string): void {
    for (const offsets of [this.#committed, ...this.#pending.values()]) {
      for (const [key, offset] of offsets) if (offset.topic === topic) offsets.delete(key)
    }
  }
}
