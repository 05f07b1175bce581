// The requests that the suite needs and a producer does not. Only classic versions: every broker from 1.0 has one.
import type { Api, Throttled } from '../../protocol/api/api.ts'
import type { Reader } from '../../protocol/reader.ts'

const CLASSIC = { firstFlexibleVersion: Number.POSITIVE_INFINITY, firstClientThrottleVersion: Number.POSITIVE_INFINITY }
const FETCH_BYTES = 4 * 1024 * 1024
export const ADMIN_TIMEOUT_MS = 15_000

/** The answer for the one topic or partition that was asked about. */
export interface Answer extends Throttled {
  errorCode: number
}

interface TopicPartition {
  topic: string
  partition: number
}

/** One partition's part of a Fetch response. */
export interface Fetched extends Answer {
  highWatermark: number
  lastStableOffset: number
  aborted: { producerId: bigint; firstOffset: number }[]
  batches: Buffer
}

/** Reads one partition, without waiting for more. */
export const FETCH: Api<TopicPartition & { offset: number; committedOnly: boolean }, Fetched> = {
  ...CLASSIC,
  key: 1,
  name: 'Fetch',
  minVersion: 4,
  maxVersion: 10,
  encode(out, version, { topic, partition, offset, committedOnly }) {
    out.int32(-1) // replica id
    out.int32(0) // longest wait
    out.int32(0) // fewest bytes
    out.int32(FETCH_BYTES)
    out.int8(committedOnly ? 1 : 0)
    if (version >= 7) {
      out.int32(0) // no session,
      out.int32(-1) // and none wanted
    }
    out.count(1)
    out.string(topic)
    out.count(1)
    out.int32(partition)
    if (version >= 9) out.int32(-1) // leader epoch
    out.int64(BigInt(offset))
    if (version >= 5) out.int64(-1n) // log start offset
    out.int32(FETCH_BYTES)
    if (version >= 7) out.count(0) // forgotten topics
  },
  decode(reader, version) {
    const throttleTimeMs = reader.int32()
    if (version >= 7) reader.skip(6) // error and id of the session
    enterOnlyPartition(reader)
    const errorCode = reader.int16()
    const highWatermark = reader.int64AsNumber()
    const lastStableOffset = reader.int64AsNumber()
    if (version >= 5) reader.skip(8) // log start offset
    const aborted = reader.array(() => ({ producerId: reader.int64(), firstOffset: reader.int64AsNumber() }), version)
    return { throttleTimeMs, errorCode, highWatermark, lastStableOffset, aborted, batches: reader.bytes() }
  },
}

/** Deletes one topic. */
export const DELETE_TOPICS: Api<string, Answer> = {
  ...CLASSIC,
  key: 20,
  name: 'DeleteTopics',
  minVersion: 1,
  maxVersion: 3,
  encode(out, _version, name) {
    out.count(1)
    out.string(name)
    out.int32(ADMIN_TIMEOUT_MS)
  },
  decode: readTopicAnswer,
}

/** Reads a group's committed offset for one partition: -1 if it has none. */
export const OFFSET_FETCH: Api<TopicPartition & { groupId: string }, Answer & { offset: number }> = {
  ...CLASSIC,
  key: 9,
  name: 'OffsetFetch',
  minVersion: 1,
  maxVersion: 1,
  encode(out, _version, { groupId, topic, partition }) {
    out.string(groupId)
    out.count(1)
    out.string(topic)
    out.count(1)
    out.int32(partition)
  },
  decode(reader) {
    enterOnlyPartition(reader)
    const offset = reader.int64AsNumber()
    reader.nullableString() // metadata
    return { throttleTimeMs: 0, offset, errorCode: reader.int16() }
  },
}

function enterOnlyTopic(reader: Reader): void {
  reader.count()
  reader.string()
}

function enterOnlyPartition(reader: Reader): void {
  enterOnlyTopic(reader)
  reader.count()
  reader.int32()
}

function readTopicAnswer(reader: Reader): Answer {
  const throttleTimeMs = reader.int32()
  enterOnlyTopic(reader)
  return { throttleTimeMs, errorCode: reader.int16() }
}
