import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import { type Api, type ProducerIdentity, readIdentity, type Throttled, writeIdentity } from './api.ts'

/** From this version of InitProducerId, an epoch can be raised without fencing anyone (KIP-360). */
export const FIRST_RENEWING_VERSION = 3

export interface InitProducerIdRequest {
  transactionalId: string | null
  transactionTimeoutMs: number
  /** The identity whose epoch is to be bumped (KIP-360), or null to start afresh. Needs v3. */
  current: ProducerIdentity | null
}

export interface InitProducerIdResponse extends Throttled {
  errorCode: number
  identity: ProducerIdentity
}

/** Gets a producer id and epoch. With a transactional id, it fences earlier holders of that id. */
export const INIT_PRODUCER_ID: Api<InitProducerIdRequest, InitProducerIdResponse> = {
  key: 22,
  name: 'InitProducerId',
  minVersion: 0,
  maxVersion: 5,
  firstFlexibleVersion: 2,
  firstClientThrottleVersion: 1,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: InitProducerIdRequest): void {
  out.nullableString(request.transactionalId)
  out.int32(request.transactionTimeoutMs)
  if (version >= 3) writeIdentity(out, request.current ?? { id: -1n, epoch: -1 })
  // Without the identity the request starts afresh, which would fence a rightful successor.
  else if (request.current) throw new RangeError(`InitProducerId v${version} cannot bump an epoch`)
  out.endStruct()
}

function decode(reader: Reader): InitProducerIdResponse {
  const response = { throttleTimeMs: reader.int32(), errorCode: reader.int16(), identity: readIdentity(reader) }
  reader.endStruct()
  return response
}
