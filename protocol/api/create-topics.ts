import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

/** In place of a count of partitions or replicas: the broker's own default. Below v4 a broker refuses it (KIP-464). */
export const BROKER_DEFAULT = -1

export interface NewTopic {
  name: string
  partitions: number
  replicationFactor: number
  configs: readonly { name: string; value: string | null }[]
}

export interface CreateTopicsRequest {
  topics: readonly NewTopic[]
  /** How long the controller may take. A topic that it answers `REQUEST_TIMED_OUT` for may still be created. */
  timeoutMs: number
  /** Checks the request, and creates nothing. */
  validateOnly: boolean
}

export interface CreatedTopic {
  name: string
  errorCode: number
  errorMessage: string | null
  /** -1 below v5, after an error, or without the right to describe the topic's settings. */
  partitions: number
  /** -1 whenever `partitions` is. */
  replicationFactor: number
}

export interface CreateTopicsResponse extends Throttled {
  topics: CreatedTopic[]
}

/** Creates topics, with replicas placed by the cluster. It goes to the controller that Metadata names. */
export const CREATE_TOPICS: Api<CreateTopicsRequest, CreateTopicsResponse> = {
  key: 19,
  name: 'CreateTopics',
  minVersion: 2,
  maxVersion: 7,
  firstFlexibleVersion: 5,
  firstClientThrottleVersion: 3,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: CreateTopicsRequest): void {
  out.count(request.topics.length)
  for (const topic of request.topics) {
    out.string(topic.name)
    out.int32(topic.partitions)
    out.int16(topic.replicationFactor)
    out.count(0) // assignments of replicas
    out.count(topic.configs.length)
    for (const { name, value } of topic.configs) {
      out.string(name)
      out.nullableString(value)
      out.endStruct()
    }
    out.endStruct()
  }
  out.int32(request.timeoutMs)
  out.boolean(request.validateOnly)
  out.endStruct()
}

function decode(reader: Reader, version: number): CreateTopicsResponse {
  const response = { throttleTimeMs: reader.int32(), topics: reader.array(readTopic, version) }
  reader.endStruct()
  return response
}

function readTopic(reader: Reader, version: number): CreatedTopic {
  const name = reader.string()
  if (version >= 7) reader.skip(16) // topic id
  const topic = {
    name,
    errorCode: reader.int16(),
    errorMessage: reader.nullableString(),
    partitions: version >= 5 ? reader.int32() : -1,
    replicationFactor: version >= 5 ? reader.int16() : -1,
  }
  if (version >= 5) reader.array(skipConfig, version)
  reader.endStruct()
  return topic
}

function skipConfig(reader: Reader): void {
  reader.string() // name
  reader.nullableString() // value
  reader.skip(3) // read only, source, sensitive
  reader.endStruct()
}
