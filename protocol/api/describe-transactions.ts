import type { Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import { type Api, readIdentity, type Throttled } from './api.ts'

export interface DescribeTransactionsRequest {
  transactionalIds: readonly string[]
}

export interface DescribeTransactionsResponse extends Throttled {
  /** For each id, Kafka's name for its state, such as `PrepareCommit`. It is empty beside an error. */
  states: string[]
}

/** Asks a coordinator where transactions stand. It changes nothing. */
export const DESCRIBE_TRANSACTIONS: Api<DescribeTransactionsRequest, DescribeTransactionsResponse> = {
  key: 65,
  name: 'DescribeTransactions',
  minVersion: 0,
  maxVersion: 0,
  firstFlexibleVersion: 0,
  firstClientThrottleVersion: 0,
  encode,
  decode,
}

function encode(out: Writer, _version: number, request: DescribeTransactionsRequest): void {
  out.count(request.transactionalIds.length)
  for (const transactionalId of request.transactionalIds) out.string(transactionalId)
  out.endStruct()
}

function decode(reader: Reader, version: number): DescribeTransactionsResponse {
  const throttleTimeMs = reader.int32()
  const states = reader.array(readState, version)
  reader.endStruct()
  return { throttleTimeMs, states }
}

function readState(reader: Reader): string {
  reader.int16() // error code
  reader.string() // transactional id
  const state = reader.string()
  reader.int32() // timeout
  reader.int64() // start time
  readIdentity(reader)
  for (let topicsLeft = reader.count(); topicsLeft > 0; topicsLeft--) {
    reader.string()
    reader.int32Array()
    reader.endStruct()
  }
  reader.endStruct()
  return state
}
