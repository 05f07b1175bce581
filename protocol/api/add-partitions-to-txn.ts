import type { Writer } from '../writer.ts'
import {
  type Api,
  decodePartitionErrors,
  type PartitionErrorsResponse,
  type ProducerIdentity,
  writeIdentity,
} from './api.ts'

export interface AddPartitionsToTxnRequest {
  transactionalId: string
  identity: ProducerIdentity
  topics: readonly { name: string; partitions: readonly number[] }[]
}

/** Adds partitions to the open transaction, all or none. Versions above 3 are for brokers only. */
export const ADD_PARTITIONS_TO_TXN: Api<AddPartitionsToTxnRequest, PartitionErrorsResponse> = {
  key: 24,
  name: 'AddPartitionsToTxn',
  minVersion: 0,
  maxVersion: 3,
  firstFlexibleVersion: 3,
  firstClientThrottleVersion: 1,
  encode,
  decode: decodePartitionErrors,
}

function encode(out: Writer, _version: number, request: AddPartitionsToTxnRequest): void {
  out.string(request.transactionalId)
  writeIdentity(out, request.identity)
  out.count(request.topics.length)
  for (const topic of request.topics) {
    out.string(topic.name)
    out.count(topic.partitions.length)
    for (const partition of topic.partitions) out.int32(partition)
    out.endStruct()
  }
  out.endStruct()
}
