import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import { type Api, type ProducerIdentity, readIdentity, type Throttled, writeIdentity } from './api.ts'

export interface EndTxnRequest {
  transactionalId: string
  identity: ProducerIdentity
  /** False aborts. */
  commit: boolean
}

export interface EndTxnResponse extends Throttled {
  errorCode: number
  /** The identity for the next transaction; null below v5, or if the broker gave none. */
  identity: ProducerIdentity | null
}

/** Commits or aborts the open transaction. v5 means transactions v2 (KIP-890). */
export const END_TXN: Api<EndTxnRequest, EndTxnResponse> = {
  key: 26,
  name: 'EndTxn',
  minVersion: 0,
  maxVersion: 5,
  firstFlexibleVersion: 3,
  firstClientThrottleVersion: 1,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: EndTxnRequest): void {
  out.string(request.transactionalId)
  writeIdentity(out, request.identity)
  out.boolean(request.commit)
  out.endStruct()
}

function decode(reader: Reader, version: number): EndTxnResponse {
  const throttleTimeMs = reader.int32()
  const errorCode = reader.int16()
  const identity = version >= 5 ? readIdentity(reader) : null
  reader.endStruct()
  return { throttleTimeMs, errorCode, identity: identity?.id === -1n ? null : identity }
}
