import type { Reader } from '../reader.ts'
import { countSize, INLINE_BATCH_BYTES, stringSize, type Writer } from '../writer.ts'
import { type Api, type BrokerEndpoint, readBrokerEndpoint, type Throttled } from './api.ts'

const FIRST_FLEXIBLE_VERSION = 9

/** From this version topics go by id alone, so use a lower one for a topic whose id is unknown. */
export const FIRST_TOPIC_ID_VERSION = 13

export interface ProducePartition {
  readonly partition: number
  /** Exactly one record batch. */
  /** One batch, whole or in pieces. */
  readonly records: Uint8Array | Uint8Array[]
}

export interface ProduceTopic {
  readonly name: string
  readonly topicId: string | null
  readonly partitions: readonly ProducePartition[]
}

export interface ProduceRequest {
  readonly transactionalId: string | null
  /** -1 for all. With 0 there is no response. */
  readonly acks: number
  readonly timeoutMs: number
  readonly topics: readonly ProduceTopic[]
}

/** A record that made the broker refuse its batch. */
export interface RecordError {
  /** Its position in the batch. */
  index: number
  message: string | null
}

export interface ProducePartitionResponse {
  partition: number
  errorCode: number
  baseOffset: bigint
  /** -1 unless the broker stamped the batch. */
  logAppendTimeMs: number
  /** -1 below v5. */
  logStartOffset: bigint
  /** Empty below v8. */
  recordErrors: readonly RecordError[]
  errorMessage: string | null
  /** Who leads now, if the broker said (KIP-951). */
  currentLeader: { leaderId: number; leaderEpoch: number } | null
}

export interface ProduceTopicResponse {
  /** Null from v13. */
  name: string | null
  /** Null below v13. */
  topicId: string | null
  partitions: ProducePartitionResponse[]
}

export interface ProduceResponse extends Throttled {
  topics: ProduceTopicResponse[]
  /** The addresses of the brokers named by `currentLeader`. */
  nodeEndpoints: readonly BrokerEndpoint[]
}

/** Appends one batch to each of some partitions. v3 is the first version that carries record batches. */
export const PRODUCE: Api<ProduceRequest, ProduceResponse> = {
  key: 0,
  name: 'Produce',
  minVersion: 3,
  maxVersion: 13,
  firstFlexibleVersion: FIRST_FLEXIBLE_VERSION,
  firstClientThrottleVersion: 6,
  encode,
  decode,
  capacityBytes,
}

const NONE: readonly never[] = []

/** The size on the wire of a request with no topics: the frame's length, the header and the body. */
export function produceFixedBytes(version: number, clientId: string | null, transactionalId: string | null): number {
  const flexible = version >= FIRST_FLEXIBLE_VERSION
  const lengthAndHeader = 4 + 8 + stringSize(false, clientId)
  return lengthAndHeader + stringSize(flexible, transactionalId) + 2 + 4 + countSize(flexible, 0) + (flexible ? 2 : 0)
}

/** What a topic with no partitions adds to a request that already has `topicsBefore` topics. */
export function produceTopicBytes(version: number, name: string, topicsBefore: number): number {
  const flexible = version >= FIRST_FLEXIBLE_VERSION
  const nameOrId = version >= FIRST_TOPIC_ID_VERSION ? 16 : stringSize(flexible, name)
  return nameOrId + countSize(flexible, 0) + elementBytes(flexible, topicsBefore)
}

/** What a partition adds, its batch included, to a topic that already has `partitionsBefore` partitions. */
export function producePartitionBytes(version: number, batchBytes: number, partitionsBefore: number): number {
  const flexible = version >= FIRST_FLEXIBLE_VERSION
  return 4 + countSize(flexible, batchBytes) + batchBytes + elementBytes(flexible, partitionsBefore)
}

/** One more struct in an array costs its tag section, and may widen the array's count. */
function elementBytes(flexible: boolean, elementsBefore: number): number {
  return flexible ? 1 + countSize(true, elementsBefore + 1) - countSize(true, elementsBefore) : 0
}

function capacityBytes(request: ProduceRequest): number {
  let bytes = 20 + (request.transactionalId?.length ?? 0)
  for (const topic of request.topics) {
    bytes += 22 + topic.name.length
    for (const { records } of topic.partitions)
      bytes += 10 + (!Array.isArray(records) && records.length < INLINE_BATCH_BYTES ? records.length : 0)
  }
  return bytes
}

function encode(out: Writer, version: number, request: ProduceRequest): void {
  out.nullableString(request.transactionalId)
  out.int16(request.acks)
  out.int32(request.timeoutMs)
  out.count(request.topics.length)
  for (const topic of request.topics) {
    if (version < FIRST_TOPIC_ID_VERSION) out.string(topic.name)
    else if (topic.topicId !== null) out.uuid(topic.topicId)
    else throw new RangeError(`Produce v${version} needs the id of topic ${topic.name}`)
    out.count(topic.partitions.length)
    for (const { partition, records } of topic.partitions) {
      out.int32(partition)
      out.records(records)
      out.endStruct()
    }
    out.endStruct()
  }
  out.endStruct()
}

function decode(reader: Reader, version: number): ProduceResponse {
  const response: ProduceResponse = {
    topics: reader.array(readTopic, version),
    throttleTimeMs: reader.int32(),
    nodeEndpoints: NONE,
  }
  reader.endStruct(version >= 10 ? readNodeEndpoints : undefined, response)
  return response
}

function readTopic(reader: Reader, version: number): ProduceTopicResponse {
  const topic = {
    name: version < FIRST_TOPIC_ID_VERSION ? reader.string() : null,
    topicId: version >= FIRST_TOPIC_ID_VERSION ? reader.uuid() : null,
    partitions: reader.array(readPartition, version),
  }
  reader.endStruct()
  return topic
}

function readPartition(reader: Reader, version: number): ProducePartitionResponse {
  const partition: ProducePartitionResponse = {
    partition: reader.int32(),
    errorCode: reader.int16(),
    baseOffset: reader.int64(),
    logAppendTimeMs: reader.int64AsNumber(),
    logStartOffset: version >= 5 ? reader.int64() : -1n,
    recordErrors: version >= 8 ? reader.array(readRecordError, version) : NONE,
    errorMessage: version >= 8 ? reader.nullableString() : null,
    currentLeader: null,
  }
  reader.endStruct(version >= 10 ? readCurrentLeader : undefined, partition)
  return partition
}

function readRecordError(reader: Reader): RecordError {
  const error = { index: reader.int32(), message: reader.nullableString() }
  reader.endStruct()
  return error
}

function readCurrentLeader(reader: Reader, tag: number, partition: ProducePartitionResponse): void {
  if (tag !== 0) return
  const leader = { leaderId: reader.int32(), leaderEpoch: reader.int32() }
  if (leader.leaderId !== -1 && leader.leaderEpoch !== -1) partition.currentLeader = leader
}

function readNodeEndpoints(reader: Reader, tag: number, response: ProduceResponse): void {
  if (tag === 0) response.nodeEndpoints = reader.array(readBrokerEndpoint, 0)
}
