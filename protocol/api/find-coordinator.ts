import { ProtocolError, type Reader } from '../reader.ts'
import type { Writer } from '../writer.ts'
import type { Api, Throttled } from './api.ts'

export interface FindCoordinatorRequest {
  /** A group id or a transactional id. */
  key: string
  /** `'transaction'` needs v1. */
  keyType: 'group' | 'transaction'
}

export interface FindCoordinatorResponse extends Throttled {
  errorCode: number
  errorMessage: string | null
  nodeId: number
  host: string
  port: number
}

/** Finds the broker that coordinates one group or transactional id. */
export const FIND_COORDINATOR: Api<FindCoordinatorRequest, FindCoordinatorResponse> = {
  key: 10,
  name: 'FindCoordinator',
  minVersion: 0,
  maxVersion: 6,
  firstFlexibleVersion: 3,
  firstClientThrottleVersion: 2,
  encode,
  decode,
}

function encode(out: Writer, version: number, request: FindCoordinatorRequest): void {
  if (version <= 3) out.string(request.key)
  if (version >= 1) out.int8(request.keyType === 'group' ? 0 : 1)
  else if (request.keyType !== 'group') throw new RangeError('FindCoordinator v0 finds only groups')
  if (version >= 4) {
    out.count(1)
    out.string(request.key)
  }
  out.endStruct()
}

function decode(reader: Reader, version: number): FindCoordinatorResponse {
  const throttleTimeMs = version >= 1 ? reader.int32() : 0
  const coordinator = version >= 4 ? readOnlyCoordinator(reader) : readCoordinator(reader, version)
  reader.endStruct()
  return { throttleTimeMs, ...coordinator }
}

type Coordinator = Omit<FindCoordinatorResponse, 'throttleTimeMs'>

function readCoordinator(reader: Reader, version: number): Coordinator {
  const errorCode = reader.int16()
  const errorMessage = version >= 1 ? reader.nullableString() : null
  return { errorCode, errorMessage, ...readAddress(reader) }
}

function readOnlyCoordinator(reader: Reader): Coordinator {
  const count = reader.count()
  if (count !== 1) throw new ProtocolError(`it has ${count} coordinators for one key`)
  reader.string() // the key
  const coordinator = { ...readAddress(reader), errorCode: reader.int16(), errorMessage: reader.nullableString() }
  reader.endStruct()
  return coordinator
}

function readAddress(reader: Reader): Pick<Coordinator, 'nodeId' | 'host' | 'port'> {
  return { nodeId: reader.int32(), host: reader.nullableString() ?? '', port: reader.int32() }
}
