import { FIND_COORDINATOR } from '../../protocol/api/find-coordinator.ts'
import { OFFSET_FETCH, type OffsetFetchRequest } from '../../protocol/api/offset-fetch.ts'
import * as Kafka from '../../protocol/error-codes.ts'
import { brokerError, type OffsetsRequest } from '../core/engine.ts'
import type { AdminSession } from './session.ts'

/** A group's offset in one partition. It can be given to `sendOffsets` as it is. */
export interface CommittedOffset {
  /** The topic's name. */
  topic: string
  /** The partition's number. */
  partition: number
  /** The next offset to read. */
  nextOffset: bigint
  /** -1 if none was committed. */
  leaderEpoch: number
  /** The text that was committed with the offset. */
  metadata: string
}

const REMEDIES: Readonly<Record<number, string>> = {
  [Kafka.GROUP_AUTHORIZATION_FAILED]: 'Grant this principal Read on the group.',
  [Kafka.TOPIC_AUTHORIZATION_FAILED]: 'Grant this principal Read on the topic.',
  [Kafka.UNSTABLE_OFFSET_COMMIT]: 'A transaction that holds offsets of the group is still open. Wait for it to end.',
}

/** Waits until no transaction holds the partitions of this commit. */
export function awaitStable(session: AdminSession, { groupId, topics }: OffsetsRequest): Promise<unknown> {
  const asked = topics.map(({ name, partitions }) => ({ name, partitions: partitions.map((each) => each.partition) }))
  return readOffsets(session, { groupId, topics: asked })
}

/** Waits out any transaction that may yet change the offsets. Partitions that have none are left out. */
export function readOffsets(session: AdminSession, request: OffsetFetchRequest): Promise<CommittedOffset[]> {
  const { groupId } = request
  const check = (broker: string, errorCode: number, topic?: string): void => {
    if (errorCode === Kafka.NONE || errorCode === Kafka.GROUP_ID_NOT_FOUND) return
    const what = `to give the offsets of group ${groupId}${topic === undefined ? '' : ` in topic ${topic}`}`
    throw brokerError(broker, what, errorCode, null, REMEDIES[errorCode], { topic })
  }
  return session.retrying(async () => {
    const found = await session.ask({ api: FIND_COORDINATOR, request: { keyType: 'group', key: groupId } })
    check(found.broker, found.response.errorCode)
    const needs = {
      version: 7,
      remedy: 'Checkpoints and committedOffsets need the stable reads of Kafka 2.5 or later.',
    }
    const { response, broker } = await session.ask({ api: OFFSET_FETCH, request, to: found.response, needs })
    check(broker, response.errorCode)
    const offsets = response.topics.flatMap(({ name: topic, partitions }) =>
      partitions.flatMap(({ partition, offset, leaderEpoch, metadata, errorCode }) => {
        check(broker, errorCode, topic)
        return offset < 0n ? [] : { topic, partition, nextOffset: offset, leaderEpoch, metadata: metadata ?? '' }
      }),
    )
    return offsets.sort((a, b) => (a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1))
  })
}
