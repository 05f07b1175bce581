import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

export const TOPIC_RESOURCE = 2
/** Its name is the node id, and only that broker answers for it. */
export const BROKER_RESOURCE = 4

/** The source of a setting that was made on the topic itself. Any other is inherited from the brokers. */
export const TOPIC_CONFIG_SOURCE = 1

export interface DescribeConfigsRequest {
  /** `configNames` is null for every setting. A name that the broker does not know is left out of the answer. */
  resources: readonly { type: number; name: string; configNames: readonly string[] | null }[]
}

export interface DescribedConfig {
  name: string
  /** Null if it is not set, or is a secret. */
  value: string | null
  source: number
}

export interface DescribedResource {
  errorCode: number
  errorMessage: string | null
  type: number
  name: string
  configs: DescribedConfig[]
}

export interface DescribeConfigsResponse extends Throttled {
  resources: DescribedResource[]
}

/** Asks for the settings in force. Any broker answers for a topic. v1 came with Kafka 1.1. */
export const DESCRIBE_CONFIGS: Api<DescribeConfigsRequest, DescribeConfigsResponse> = {
  key: 32,
  name: 'DescribeConfigs',
  minVersion: 1,
  maxVersion: 4,
  firstFlexibleVersion: 4,
  firstClientThrottleVersion: 2,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: DescribeConfigsRequest): void {
  out.count(request.resources.length)
  for (const { type, name, configNames } of request.resources) {
    out.int8(type)
    out.string(name)
    out.count(configNames?.length ?? -1)
    for (const configName of configNames ?? []) out.string(configName)
    out.endStruct()
  }
  out.boolean(false) // synonyms
  if (version >= 3) out.boolean(false) // documentation
  out.endStruct()
}

function decode(reader: Reader, version: number): DescribeConfigsResponse {
  const response = { throttleTimeMs: reader.int32(), resources: reader.array(readResource, version) }
  reader.endStruct()
  return response
}

function readResource(reader: Reader, version: number): DescribedResource {
  const resource = {
    errorCode: reader.int16(),
    errorMessage: reader.nullableString(),
    type: reader.int8(),
    name: reader.string(),
    configs: reader.array(readConfig, version),
  }
  reader.endStruct()
  return resource
}

function readConfig(reader: Reader, version: number): DescribedConfig {
  const [name, value] = [reader.string(), reader.nullableString()]
  reader.skip(1) // read only
  const source = reader.int8()
  reader.skip(1) // sensitive
  reader.array(skipSynonym, version)
  if (version >= 3) {
    reader.skip(1) // type
    reader.nullableString() // documentation
  }
  reader.endStruct()
  return { name, value, source }
}

function skipSynonym(reader: Reader): void {
  reader.string() // name
  reader.nullableString() // value
  reader.skip(1) // source
  reader.endStruct()
}
