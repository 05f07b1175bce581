import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

const NOT_A_REPLICA = -1

/** In place of a timestamp: the high watermark, or with `readCommitted` the last stable offset. */
export const LATEST = -1n
/** In place of a timestamp: the log start offset. */
export const EARLIEST = -2n

export interface ListOffsetsRequest {
  readCommitted: boolean
  topics: readonly { name: string; partitions: readonly { partition: number; timestamp: bigint }[] }[]
}

export interface ListedOffset {
  partition: number
  errorCode: number
  /** -1 if no record has that timestamp or a later one. */
  offset: bigint
}

export interface ListOffsetsResponse extends Throttled {
  topics: { name: string; partitions: ListedOffset[] }[]
}

/** Asks leaders where their logs start or end, or for the first offset at a timestamp. */
export const LIST_OFFSETS: Api<ListOffsetsRequest, ListOffsetsResponse> = {
  key: 2,
  name: 'ListOffsets',
  minVersion: 2,
  maxVersion: 6,
  firstFlexibleVersion: 6,
  firstClientThrottleVersion: 3,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: ListOffsetsRequest): void {
  out.int32(NOT_A_REPLICA)
  out.boolean(request.readCommitted)
  out.count(request.topics.length)
  for (const { name, partitions } of request.topics) {
    out.string(name)
    out.count(partitions.length)
    for (const { partition, timestamp } of partitions) {
      out.int32(partition)
      if (version >= 4) out.int32(-1) // current leader epoch
      out.int64(timestamp)
      out.endStruct()
    }
    out.endStruct()
  }
  out.endStruct()
}

function decode(reader: Reader, version: number): ListOffsetsResponse {
  const response = { throttleTimeMs: reader.int32(), topics: reader.array(readTopic, version) }
  reader.endStruct()
  return response
}

function readTopic(reader: Reader, version: number): ListOffsetsResponse['topics'][number] {
  const topic = { name: reader.string(), partitions: reader.array(readPartition, version) }
  reader.endStruct()
  return topic
}

function readPartition(reader: Reader, version: number): ListedOffset {
  const [partition, errorCode] = [reader.int32(), reader.int16()]
  reader.skip(8) // timestamp
  const offset = reader.int64()
  if (version >= 4) reader.skip(4) // leader epoch
  reader.endStruct()
  return { partition, errorCode, offset }
}
