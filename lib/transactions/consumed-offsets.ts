import type { CommittedOffset } from '../../protocol/api/txn-offset-commit.ts'
import { invalidConfig } from '../api/errors.ts'
import { OptionReader } from '../config/option-reader.ts'
import { faultInTopicName } from '../config/settings.ts'
import type { OffsetsRequest } from '../core/engine.ts'

const MAX_INT32 = 2 ** 31 - 1

/** How far one partition has been consumed. */
export interface ConsumedOffset {
  /** The topic that was consumed. */
  topic: string
  /** The partition that was consumed. */
  partition: number
  /** The next offset to read, which is the last one processed plus one. A bigint or a decimal string. */
  nextOffset: bigint | string
  /** The leader epoch of the last record processed, if the consumer gives it. */
  leaderEpoch?: number | undefined
  /** Text to store with the offset. */
  metadata?: string | undefined
}

/** Consumer offsets that commit or abort with a transaction. */
export interface TransactionOffsets {
  /** The consumer group. */
  groupId: string
  /** One for each partition. */
  offsets: readonly ConsumedOffset[]
  /** With `memberId`, has the broker refuse the offsets of a consumer that has lost its partitions (KIP-447). */
  generationId?: number | undefined
  /** The consumer's member id. */
  memberId?: string | undefined
  /** The consumer's static id, if it has one. */
  groupInstanceId?: string | null | undefined
}

/** Checks the argument of `sendOffsets`, and groups it by topic. */
export function toOffsetsRequest(offsets: unknown): OffsetsRequest {
  const read = new OptionReader(offsets, '', ['groupId', 'offsets', 'generationId', 'memberId', 'groupInstanceId'])
  const groupId = read.string('groupId', null, 1) ?? read.refuse('groupId', 'a string')
  const generationId = read.integer('generationId', undefined, -1, MAX_INT32)
  const memberId = read.string('memberId', undefined, 0)
  const groupInstanceId =
    read.raw('groupInstanceId') === null ? undefined : read.string('groupInstanceId', undefined, 1)
  if ((generationId ?? -1) > 0 && !memberId)
    throw invalidConfig("generationId needs the consumer's memberId beside it.")
  const list = read.raw('offsets')
  if (!Array.isArray(list)) return read.refuse('offsets', 'an array of { topic, partition, nextOffset }')
  const byTopic = new Map<string, CommittedOffset[]>()
  for (const [index, entry] of list.entries()) {
    const advice = { offset: 'Did you mean nextOffset, the last offset processed plus one?' }
    const each = new OptionReader(
      entry,
      `offsets[${index}]`,
      ['topic', 'partition', 'nextOffset', 'leaderEpoch', 'metadata'],
      advice,
    )
    const topic = each.string('topic', '', 1)
    if (faultInTopicName(topic) !== null) each.refuse('topic', "a topic's name")
    const next = each.raw('nextOffset')
    const offset =
      (typeof next === 'string' && /^\d{1,19}$/.test(next)) || Number.isSafeInteger(next)
        ? BigInt(next as string)
        : next
    if (typeof offset !== 'bigint' || offset < 0n || offset >= 2n ** 63n)
      each.refuse('nextOffset', 'a bigint or a decimal string, from 0')
    const partitions = byTopic.get(topic) ?? []
    byTopic.set(topic, partitions)
    partitions.push({
      partition: each.integer('partition', null, 0, MAX_INT32) ?? each.refuse('partition', 'a whole number'),
      offset: offset as bigint,
      leaderEpoch: each.integer('leaderEpoch', undefined, -1, MAX_INT32),
      metadata: each.string('metadata', undefined, 0),
    })
  }
  const topics = Array.from(byTopic, ([name, partitions]) => ({ name, partitions }))
  return { groupId, generationId, memberId, groupInstanceId, topics }
}
