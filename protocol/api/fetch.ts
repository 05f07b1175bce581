import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

const NOT_A_REPLICA = -1

export interface FetchRequest {
  /** The broker answers once it has `minBytes`, or after this long. */
  maxWaitMs: number
  minBytes: number
  /** Neither this limit nor a partition's holds back the first batch, or a reader could never get past a large one. */
  maxBytes: number
  readCommitted: boolean
  topics: readonly { name: string; partitions: readonly { partition: number; offset: bigint; maxBytes: number }[] }[]
}

export interface FetchedPartition {
  partition: number
  errorCode: number
  highWatermark: bigint
  lastStableOffset: bigint
  /** -1 below v5. */
  logStartOffset: bigint
  /** Only with `readCommitted`. The broker sends their records all the same, and the reader must drop them. */
  abortedTransactions: { producerId: bigint; firstOffset: bigint }[]
  /** Batches as they are stored. The first is the one that holds the offset asked for, and the last may be cut short. */
  records: Buffer
}

export interface FetchResponse extends Throttled {
  /** 0 below v7. */
  errorCode: number
  topics: { name: string; partitions: FetchedPartition[] }[]
}

/** Reads partitions from their leader, by topic name and with no fetch session. v13 and later take only topic ids. */
export const FETCH: Api<FetchRequest, FetchResponse> = {
  key: 1,
  name: 'Fetch',
  minVersion: 4,
  maxVersion: 12,
  firstFlexibleVersion: 12,
  firstClientThrottleVersion: 8,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: FetchRequest): void {
  out.int32(NOT_A_REPLICA)
  out.int32(request.maxWaitMs)
  out.int32(request.minBytes)
  out.int32(request.maxBytes)
  out.boolean(request.readCommitted)
  if (version >= 7) {
    out.int32(0) // session id
    out.int32(-1) // session epoch: open none
  }
  out.count(request.topics.length)
  for (const { name, partitions } of request.topics) {
    out.string(name)
    out.count(partitions.length)
    for (const { partition, offset, maxBytes } of partitions) {
      out.int32(partition)
      if (version >= 9) out.int32(-1) // current leader epoch
      out.int64(offset)
      if (version >= 12) out.int32(-1) // last fetched epoch
      if (version >= 5) out.int64(-1n) // a follower's log start offset
      out.int32(maxBytes)
      out.endStruct()
    }
    out.endStruct()
  }
  if (version >= 7) out.count(0) // topics to drop from a session
  // With no rack, the leader never sends the reader to a follower.
  if (version >= 11) out.string('')
  out.endStruct()
}

function decode(reader: Reader, version: number): FetchResponse {
  const throttleTimeMs = reader.int32()
  const errorCode = version >= 7 ? reader.int16() : 0
  if (version >= 7) reader.skip(4) // session id
  const topics = reader.array(readTopic, version)
  reader.endStruct()
  return { throttleTimeMs, errorCode, topics }
}

function readTopic(reader: Reader, version: number): FetchResponse['topics'][number] {
  const topic = { name: reader.string(), partitions: reader.array(readPartition, version) }
  reader.endStruct()
  return topic
}

function readPartition(reader: Reader, version: number): FetchedPartition {
  const head = {
    partition: reader.int32(),
    errorCode: reader.int16(),
    highWatermark: reader.int64(),
    lastStableOffset: reader.int64(),
    logStartOffset: version >= 5 ? reader.int64() : -1n,
    abortedTransactions: reader.array(readAbortedTransaction, version),
  }
  if (version >= 11) reader.skip(4) // preferred read replica
  const records = reader.bytes()
  reader.endStruct()
  return { ...head, records }
}

function readAbortedTransaction(reader: Reader): FetchedPartition['abortedTransactions'][number] {
  const transaction = { producerId: reader.int64(), firstOffset: reader.int64() }
  reader.endStruct()
  return transaction
}
