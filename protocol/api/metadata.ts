import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import { type Api, type BrokerEndpoint, readBrokerEndpoint, type Throttled } from './api.ts'

export interface MetadataRequest {
  /** Empty for none, null for all. */
  topics: readonly string[] | null
  /** Below v4 this cannot be said, and the broker takes it as true. */
  allowAutoTopicCreation: boolean
  /** Asks what this principal may do with each topic, from v8. */
  includeOperations?: boolean
}

export interface PartitionMetadata {
  errorCode: number
  partition: number
  /** -1 if there is no leader. */
  leaderId: number
  /** -1 below v7. Only to be trusted from v9. */
  leaderEpoch: number
  replicas: number[]
  inSyncReplicas: number[]
  offlineReplicas: number[]
}

export interface TopicMetadata {
  errorCode: number
  /** Empty if the broker gave none, which it does only for a topic asked for by id. */
  name: string
  /** 32 hex digits; null below v10, or if the topic has no id. */
  topicId: string | null
  isInternal: boolean
  /** In no particular order. */
  partitions: PartitionMetadata[]
  /** A bit for each ACL operation that this principal has. Absent unless the broker said. */
  operations?: number
}

export const WRITE_OPERATION = 1 << 4

export interface MetadataResponse extends Throttled {
  brokers: BrokerEndpoint[]
  clusterId: string | null
  controllerId: number
  topics: TopicMetadata[]
  /** 0 below v13. */
  errorCode: number
}

/** Asks for the brokers, and for the partitions and leaders of some topics. */
export const METADATA: Api<MetadataRequest, MetadataResponse> = {
  key: 3,
  name: 'Metadata',
  minVersion: 1,
  maxVersion: 13,
  firstFlexibleVersion: 9,
  firstClientThrottleVersion: 6,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: MetadataRequest): void {
  out.count(request.topics?.length ?? -1)
  for (const name of request.topics ?? []) {
    if (version >= 10) out.uuid(null)
    out.string(name)
    out.endStruct()
  }
  if (version >= 4) out.boolean(request.allowAutoTopicCreation)
  // Authorized operations, for the cluster and for topics: asking costs the broker an access check for each.
  if (version >= 8 && version <= 10) out.boolean(false)
  if (version >= 8) out.boolean(request.includeOperations === true)
  out.endStruct()
}

function decode(reader: Reader, version: number): MetadataResponse {
  const throttleTimeMs = version >= 3 ? reader.int32() : 0
  const brokers = reader.array(readBrokerEndpoint, version)
  const clusterId = version >= 2 ? reader.nullableString() : null
  const controllerId = reader.int32()
  const topics = reader.array(readTopic, version)
  if (version >= 8 && version <= 10) reader.skip(4) // authorized operations
  const errorCode = version >= 13 ? reader.int16() : 0
  reader.endStruct()
  return { throttleTimeMs, brokers, clusterId, controllerId, topics, errorCode }
}

function readTopic(reader: Reader, version: number): TopicMetadata {
  const topic = {
    errorCode: reader.int16(),
    name: reader.nullableString() ?? '',
    topicId: version >= 10 ? reader.uuid() : null,
    isInternal: reader.boolean(),
    partitions: reader.array(readPartition, version),
  }
  const operations = version >= 8 ? reader.int32() : 0
  reader.endStruct()
  return operations > 0 ? { ...topic, operations } : topic
}

function readPartition(reader: Reader, version: number): PartitionMetadata {
  const partition = {
    errorCode: reader.int16(),
    partition: reader.int32(),
    leaderId: reader.int32(),
    leaderEpoch: version >= 7 ? reader.int32() : -1,
    replicas: reader.int32Array(),
    inSyncReplicas: reader.int32Array(),
    offlineReplicas: version >= 5 ? reader.int32Array() : [],
  }
  reader.endStruct()
  return partition
}
