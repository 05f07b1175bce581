import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

export interface SaslHandshakeRequest {
  mechanism: string
}

export interface SaslHandshakeResponse extends Throttled {
  errorCode: number
  /** Those that the listener offers. */
  mechanisms: string[]
}

/** Chooses a SASL mechanism. After v0 the exchange would be in bare frames, which no broker from 1.0 needs. */
export const SASL_HANDSHAKE: Api<SaslHandshakeRequest, SaslHandshakeResponse> = {
  key: 17,
  name: 'SaslHandshake',
  minVersion: 1,
  maxVersion: 1,
  firstFlexibleVersion: Number.POSITIVE_INFINITY,
  firstClientThrottleVersion: Number.POSITIVE_INFINITY,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: SaslHandshakeRequest): void {
  out.string(request.mechanism)
}

function decode(reader: Reader, version: number): SaslHandshakeResponse {
  return { throttleTimeMs: 0, errorCode: reader.int16(), mechanisms: reader.array(() => reader.string(), version) }
}
