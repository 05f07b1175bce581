import { UNSUPPORTED_VERSION } from '../error-codes.ts'
import type { Reader } from '../reader.ts'
import type { VersionRange } from '../versions.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

/** From this version a request can say which broker it is meant for (KIP-1242). */
export const FIRST_ADDRESSED_VERSION = 5

export interface ApiVersionsRequest {
  /** Each is ASCII letters, digits, `.` and `-`, with a letter or digit at both ends, or the broker refuses. */
  softwareName: string
  softwareVersion: string
  /** Any other broker answers `REBOOTSTRAP_REQUIRED`. */
  expected?: { clusterId: string; nodeId: number } | undefined
}

export interface ApiVersionsResponse extends Throttled {
  errorCode: number
  /** By API key. With `UNSUPPORTED_VERSION` it has the broker's range for ApiVersions, or nothing before Kafka 2.4. */
  versions: Map<number, VersionRange>
  /** The level in force for each cluster feature, such as `transaction.version`. */
  finalizedFeatures: Map<string, number>
  /** Of two replies, the one with the higher epoch has the newer features. -1 if unknown. */
  finalizedFeaturesEpoch: bigint
}

/** Asks which versions of each API the broker speaks. The first request on every connection. */
export const API_VERSIONS: Api<ApiVersionsRequest, ApiVersionsResponse> = {
  key: 18,
  name: 'ApiVersions',
  minVersion: 0,
  maxVersion: 5,
  firstFlexibleVersion: 3,
  firstClientThrottleVersion: 2,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: ApiVersionsRequest): void {
  if (version >= 3) {
    out.string(request.softwareName)
    out.string(request.softwareVersion)
  }
  if (version >= FIRST_ADDRESSED_VERSION) {
    out.nullableString(request.expected?.clusterId ?? null)
    out.int32(request.expected?.nodeId ?? -1)
  }
  out.endStruct()
}

function decode(reader: Reader, version: number): ApiVersionsResponse {
  const response: ApiVersionsResponse = {
    errorCode: reader.int16(),
    versions: new Map(),
    throttleTimeMs: 0,
    finalizedFeatures: new Map(),
    finalizedFeaturesEpoch: -1n,
  }
  // A broker that does not know the version asked for answers in the layout of v0.
  const refused = response.errorCode === UNSUPPORTED_VERSION
  if (refused) reader.flexible = false
  // Some services refuse in another layout. The code alone is enough to ask again with v0.
  if (refused && reader.remainingBytes % 6 !== 4) return response
  for (let left = reader.count(); left > 0; left--) {
    response.versions.set(reader.int16(), { minVersion: reader.int16(), maxVersion: reader.int16() })
    reader.endStruct()
  }
  if (version >= 1 && !refused) response.throttleTimeMs = reader.int32()
  reader.endStruct(readFeatures, response)
  return response
}

function readFeatures(reader: Reader, tag: number, response: ApiVersionsResponse): void {
  if (tag === 1) response.finalizedFeaturesEpoch = reader.int64()
  if (tag !== 2) return
  for (let left = reader.count(); left > 0; left--) {
    response.finalizedFeatures.set(reader.string(), reader.int16())
    reader.skip(2) // minimum level
    reader.endStruct()
  }
}
