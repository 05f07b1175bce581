import type { Environment } from '../environment.ts'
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

function keyOf(topic: string, partition: number): string {
  return `${topic}/${partition}`
}

/** A consumer group: its members and its offsets. */
export class Group {
  readonly membership: Membership
  readonly #committed = new Map<string, GroupOffset>()
  /** By producer id: offsets whose transaction has not ended. */
  readonly #pending = new Map<bigint, Map<string, GroupOffset>>()

  constructor(environment: Environment) {
    this.membership = new Membership(environment)
  }

  offsets(): GroupOffset[] {
    return [...this.#committed.values()]
  }

  offsetOf(topic: string, partition: number): GroupOffset | undefined {
    return this.#committed.get(keyOf(topic, partition))
  }

  isPending(topic: string, partition: number): boolean {
    return [...this.#pending.values()].some((offsets) => offsets.has(keyOf(topic, partition)))
  }

  commit(offset: GroupOffset): void {
    this.#committed.set(keyOf(offset.topic, offset.partition), offset)
  }

  commitInTransaction(producerId: bigint, offset: GroupOffset): void {
    const offsets = this.#pending.get(producerId) ?? new Map<string, GroupOffset>()
    this.#pending.set(producerId, offsets.set(keyOf(offset.topic, offset.partition), offset))
  }

  endTransaction(producerId: bigint, commit: boolean): void {
    if (commit) for (const offset of this.#pending.get(producerId)?.values() ?? []) this.commit(offset)
    this.#pending.delete(producerId)
  }

  forgetTopic(topic: string): void {
    for (const [key, offset] of this.#committed) if (offset.topic === topic) this.#committed.delete(key)
  }
}
