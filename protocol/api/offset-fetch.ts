import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

export interface OffsetFetchRequest {
  groupId: string
  /** Null for all that have a committed offset, and that this principal may describe. */
  topics: readonly { name: string; partitions: readonly number[] }[] | null
}

export interface FetchedOffset {
  partition: number
  /** -1 if none is committed. */
  offset: bigint
  leaderEpoch: number
  metadata: string | null
  errorCode: number
}

export interface OffsetFetchResponse extends Throttled {
  topics: { name: string; partitions: FetchedOffset[] }[]
  errorCode: number
}

/**
 * Reads a group's offsets, at its coordinator. Only v7 is spoken: it came with Kafka 2.5, and is the first that answers
 * `UNSTABLE_OFFSET_COMMIT` while a transaction may yet change them (KIP-447).
 */
export const OFFSET_FETCH: Api<OffsetFetchRequest, OffsetFetchResponse> = {
  key: 9,
  name: 'OffsetFetch',
  minVersion: 7,
  maxVersion: 7,
  firstFlexibleVersion: 6,
  firstClientThrottleVersion: 4,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: OffsetFetchRequest): void {
  out.string(request.groupId)
  out.count(request.topics?.length ?? -1)
  for (const { name, partitions } of request.topics ?? []) {
    out.string(name)
    out.count(partitions.length)
    for (const partition of partitions) out.int32(partition)
    out.endStruct()
  }
  out.boolean(true) // require stable
  out.endStruct()
}

function decode(reader: Reader, version: number): OffsetFetchResponse {
  const response = {
    throttleTimeMs: reader.int32(),
    topics: reader.array(readTopic, version),
    errorCode: reader.int16(),
  }
  reader.endStruct()
  return response
}

function readTopic(reader: Reader, version: number): OffsetFetchResponse['topics'][number] {
  const topic = { name: reader.string(), partitions: reader.array(readOffset, version) }
  reader.endStruct()
  return topic
}

function readOffset(reader: Reader): FetchedOffset {
  const offset = {
    partition: reader.int32(),
    offset: reader.int64(),
    leaderEpoch: reader.int32(),
    metadata: reader.nullableString(),
    errorCode: reader.int16(),
  }
  reader.endStruct()
  return offset
}
