import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import { type Api, type ProducerIdentity, type Throttled, writeIdentity } from './api.ts'

export interface AddOffsetsToTxnRequest {
  transactionalId: string
  identity: ProducerIdentity
  groupId: string
}

export interface AddOffsetsToTxnResponse extends Throttled {
  errorCode: number
}

/** Adds a consumer group's offsets to the open transaction. */
export const ADD_OFFSETS_TO_TXN: Api<AddOffsetsToTxnRequest, AddOffsetsToTxnResponse> = {
  key: 25,
  name: 'AddOffsetsToTxn',
  minVersion: 0,
  maxVersion: 4,
  firstFlexibleVersion: 3,
  firstClientThrottleVersion: 1,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: AddOffsetsToTxnRequest): void {
  out.string(request.transactionalId)
  writeIdentity(out, request.identity)
  out.string(request.groupId)
  out.endStruct()
}

function decode(reader: Reader): AddOffsetsToTxnResponse {
  const response = { throttleTimeMs: reader.int32(), errorCode: reader.int16() }
  reader.endStruct()
  return response
}
