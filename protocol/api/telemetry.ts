// The two requests of client telemetry (KIP-714). A broker lists them only if it has a plug-in that receives metrics.
import type { Api, Throttled } from './api.ts'

export interface TelemetrySubscriptionRequest {
  /** `null` until a broker has given one. */
  clientInstanceId: string | null
}

export interface TelemetrySubscription extends Throttled {
  errorCode: number
  clientInstanceId: string | null
  subscriptionId: number
  pushIntervalMs: number
  maxBytes: number
  /** Counters are wanted as the change since the last push. */
  wantsDeltas: boolean
  /** Prefixes of names. `''` and `'*'` stand for all. */
  requestedMetrics: string[]
}

export interface PushTelemetryRequest {
  clientInstanceId: string | null
  subscriptionId: number
  isTerminating: boolean
  /** OpenTelemetry's `MetricsData`, uncompressed. */
  metrics: Uint8Array
}

export interface PushTelemetryResponse extends Throttled {
  errorCode: number
}

const VERSIONS = { minVersion: 0, maxVersion: 0, firstFlexibleVersion: 0, firstClientThrottleVersion: 0 }

/** Asks which metrics the cluster wants of this client, and how often. */
export const GET_TELEMETRY_SUBSCRIPTIONS: Api<TelemetrySubscriptionRequest, TelemetrySubscription> = {
  key: 71,
  name: 'GetTelemetrySubscriptions',
  ...VERSIONS,
  encode(out, _version, request): void {
    out.uuid(request.clientInstanceId)
    out.endStruct()
  },
  decode(reader): TelemetrySubscription {
    const throttleTimeMs = reader.int32()
    const head = { errorCode: reader.int16(), clientInstanceId: reader.uuid(), subscriptionId: reader.int32() }
    reader.skip(reader.count()) // the codecs that it takes
    const terms = { pushIntervalMs: reader.int32(), maxBytes: reader.int32(), wantsDeltas: reader.boolean() }
    const requestedMetrics = Array.from({ length: reader.count() }, () => reader.string())
    reader.endStruct()
    return { throttleTimeMs, ...head, ...terms, requestedMetrics }
  },
}

export const PUSH_TELEMETRY: Api<PushTelemetryRequest, PushTelemetryResponse> = {
  key: 72,
  name: 'PushTelemetry',
  ...VERSIONS,
  encode(out, _version, request): void {
    out.uuid(request.clientInstanceId)
    out.int32(request.subscriptionId)
    out.boolean(request.isTerminating)
    out.int8(0) // no compression
    out.bytes(request.metrics)
    out.endStruct()
  },
  decode(reader): PushTelemetryResponse {
    const response = { throttleTimeMs: reader.int32(), errorCode: reader.int16() }
    reader.endStruct()
    return response
  },
}
