import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'

/** What every response has. */
export interface Throttled {
  /** How long the broker asks to be left alone; 0 where the version has no such field. */
  throttleTimeMs: number
}

/** One Kafka API, from the client's side. */
export interface Api<Request, Response extends Throttled> {
  readonly key: number
  readonly name: string
  readonly minVersion: number
  readonly maxVersion: number
  /** `Infinity` if no version is flexible. */
  readonly firstFlexibleVersion: number
  /** From this version the client waits out `throttleTimeMs`; below it the broker already has (KIP-219). */
  readonly firstClientThrottleVersion: number
  /** Writes the body. */
  encode(out: Writer, version: number, request: Request): void
  /** Reads the body. */
  decode(reader: Reader, version: number): Response
  /** Room enough for the body, less batches sent by reference. It only saves the writer from growing. */
  capacityBytes?(request: Request): number
}

/** What tells one producer's batches from another's. */
export interface ProducerIdentity {
  readonly id: bigint
  readonly epoch: number
}

/** A broker and the address that it advertises. */
export interface BrokerEndpoint {
  nodeId: number
  host: string
  port: number
  rack: string | null
}

/** The outcome for each partition of one topic. */
export interface TopicErrors {
  name: string
  partitions: { partition: number; errorCode: number }[]
}

/** A response that has an outcome for each partition and none of its own. */
export interface PartitionErrorsResponse extends Throttled {
  topics: TopicErrors[]
}

export function writeIdentity(out: Writer, identity: ProducerIdentity): void {
  out.int64(identity.id)
  out.int16(identity.epoch)
}

export function readIdentity(reader: Reader): ProducerIdentity {
  return { id: reader.int64(), epoch: reader.int16() }
}

export function readBrokerEndpoint(reader: Reader): BrokerEndpoint {
  const broker = { nodeId: reader.int32(), host: reader.string(), port: reader.int32(), rack: reader.nullableString() }
  reader.endStruct()
  return broker
}

export function decodePartitionErrors(reader: Reader, version: number): PartitionErrorsResponse {
  const response = { throttleTimeMs: reader.int32(), topics: reader.array(readTopicErrors, version) }
  reader.endStruct()
  return response
}

function readTopicErrors(reader: Reader, version: number): TopicErrors {
  const topic = { name: reader.string(), partitions: reader.array(readPartitionError, version) }
  reader.endStruct()
  return topic
}

function readPartitionError(reader: Reader): TopicErrors['partitions'][number] {
  const partition = { partition: reader.int32(), errorCode: reader.int16() }
  reader.endStruct()
  return partition
}
