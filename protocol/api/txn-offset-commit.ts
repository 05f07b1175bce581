import type { Writer } from '../writer.ts'
import {
  type Api,
  decodePartitionErrors,
  type PartitionErrorsResponse,
  type ProducerIdentity,
  writeIdentity,
} from './api.ts'

export interface CommittedOffset {
  partition: number
  /** The next offset to read. */
  offset: bigint
  /** Left out below v2. */
  leaderEpoch?: number
  metadata?: string | null
}

export interface TxnOffsetCommitRequest {
  transactionalId: string
  groupId: string
  identity: ProducerIdentity
  /** This and the next two let the broker refuse a stale consumer (KIP-447). They need v3. */
  generationId?: number
  memberId?: string
  groupInstanceId?: string | null
  topics: readonly { name: string; partitions: readonly CommittedOffset[] }[]
}

/** Commits offsets as part of a transaction, at the group's coordinator. v5 means transactions v2 (KIP-890). */
export const TXN_OFFSET_COMMIT: Api<TxnOffsetCommitRequest, PartitionErrorsResponse> = {
  key: 28,
  name: 'TxnOffsetCommit',
  minVersion: 0,
  maxVersion: 5,
  firstFlexibleVersion: 3,
  firstClientThrottleVersion: 1,
  encode,
  decode: decodePartitionErrors,
}

function encode(out: Writer, version: number, request: TxnOffsetCommitRequest): void {
  const { generationId = -1, memberId = '', groupInstanceId = null } = request
  out.string(request.transactionalId)
  out.string(request.groupId)
  writeIdentity(out, request.identity)
  if (version >= 3) {
    out.int32(generationId)
    out.string(memberId)
    out.nullableString(groupInstanceId)
  } else if (generationId !== -1 || memberId !== '' || groupInstanceId !== null) {
    throw new RangeError(`TxnOffsetCommit v${version} cannot carry a group's generation or member`)
  }
  out.count(request.topics.length)
  for (const topic of request.topics) {
    out.string(topic.name)
    out.count(topic.partitions.length)
    for (const committed of topic.partitions) {
      out.int32(committed.partition)
      out.int64(committed.offset)
      if (version >= 2) out.int32(committed.leaderEpoch ?? -1)
      out.nullableString(committed.metadata ?? null)
      out.endStruct()
    }
    out.endStruct()
  }
  out.endStruct()
}
