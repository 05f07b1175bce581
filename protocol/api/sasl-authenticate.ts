import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

export interface SaslAuthenticateRequest {
  authBytes: Uint8Array
}

export interface SaslAuthenticateResponse extends Throttled {
  errorCode: number
  errorMessage: string | null
  authBytes: Buffer
  /** 0 if the session never ends. It can be far more than a timer holds. */
  sessionLifetimeMs: number
}

/** Carries one message of a SASL exchange, and brings back the reply. */
export const SASL_AUTHENTICATE: Api<SaslAuthenticateRequest, SaslAuthenticateResponse> = {
  key: 36,
  name: 'SaslAuthenticate',
  minVersion: 0,
  maxVersion: 2,
  firstFlexibleVersion: 2,
  firstClientThrottleVersion: Number.POSITIVE_INFINITY,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: SaslAuthenticateRequest): void {
  out.bytes(request.authBytes)
  out.endStruct()
}

function decode(reader: Reader, version: number): SaslAuthenticateResponse {
  const response = {
    throttleTimeMs: 0,
    errorCode: reader.int16(),
    errorMessage: reader.nullableString(),
    authBytes: reader.bytes(),
    sessionLifetimeMs: version >= 1 ? reader.int64AsNumber() : 0,
  }
  reader.endStruct()
  return response
}
