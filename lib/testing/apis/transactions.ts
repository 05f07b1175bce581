import { type Group, judgeMetadata } from '../state/group.ts'
import type { Partition } from '../state/partition.ts'
import { type Answer, type Claim, MAX_TIMEOUT_MS } from '../state/transactions.ts'
import { CODE } from '../wire/error-codes.ts'
import {
  type Call,
  findPartition,
  type Handler,
  injectedError,
  judgeCoordinator,
  judgeRead,
  mapPartitions,
  unlessInjected,
} from './call.ts'

/** Versions from before PRODUCER_FENCED get the code that it replaced. */
function forVersion(errorCode: number, call: Call, fencedFrom: number): number {
  return errorCode === CODE.PRODUCER_FENCED && call.version < fencedFrom ? CODE.INVALID_PRODUCER_EPOCH : errorCode
}

/** Asks the coordinator, unless an injected error or the wrong broker stands in the way. */
function coordinate(call: Call, transactionalId: string, fencedFrom: number, act: () => Answer): Answer {
  return unlessInjected(call, () => {
    const errorCode = judgeCoordinator(call, 'transactionalId', transactionalId)
    const answer = errorCode === CODE.NONE ? act() : { errorCode }
    return { ...answer, errorCode: forVersion(answer.errorCode, call, fencedFrom) }
  })
}

/** The request's version alone tells the protocol: under v2 a write joins the transaction, under v1 it is verified. */
export function admitWrite(
  { world, version }: Call,
  claim: Claim,
  member: Partition | Group,
  { abortableFrom, v2From }: { abortableFrom: number; v2From: number },
): number {
  const errorCode =
    version >= v2From ? world.transactions.add(claim, [member]) : world.transactions.verify(claim, member)
  if (errorCode === CODE.PRODUCER_FENCED) return CODE.INVALID_PRODUCER_EPOCH
  return errorCode === CODE.TRANSACTION_ABORTABLE && version < abortableFrom ? CODE.INVALID_TXN_STATE : errorCode
}

export const InitProducerId: Handler<'InitProducerId'> = (request, call, reply) => {
  const { transactions, denied } = call.world
  const { transactionalId, transactionTimeoutMs } = request
  if ((request.producerId === -1n) !== (request.producerEpoch === -1)) return reply({ errorCode: CODE.INVALID_REQUEST })
  if (transactionalId === null) {
    const errorCode =
      injectedError(call) || (denied.idempotence.size > 0 ? CODE.CLUSTER_AUTHORIZATION_FAILED : CODE.NONE)
    return reply(errorCode === CODE.NONE ? transactions.newIdentity() : { errorCode })
  }
  const initialise = (): Answer =>
    transactionTimeoutMs > 0 && transactionTimeoutMs <= MAX_TIMEOUT_MS
      ? transactions.initialise({ ...request, transactionalId }, transactionTimeoutMs)
      : { errorCode: CODE.INVALID_TRANSACTION_TIMEOUT }
  return reply(coordinate(call, transactionalId, 4, initialise))
}

export const AddPartitionsToTxn: Handler<'AddPartitionsToTxn'> = (request, call, reply) => {
  const isConfined = call.fault.topic !== undefined || call.fault.partition !== undefined
  const lookUp = (topic: string, index: number): Partition | number =>
    (isConfined && injectedError(call, topic, index)) || findPartition(call, topic, index)
  const found = request.topics.flatMap(({ name, partitions }) => partitions.map((index) => lookUp(name, index)))
  const partitions = found.filter((partition) => typeof partition !== 'number')
  // All or nothing: the partitions that are not at fault only say that they were not attempted.
  const { errorCode } = coordinate(isConfined ? { ...call, fault: {} } : call, request.transactionalId, 2, () => ({
    errorCode:
      partitions.length < found.length
        ? CODE.OPERATION_NOT_ATTEMPTED
        : call.world.transactions.add(request, partitions),
  }))
  const topics = mapPartitions(request.topics, (topic, partition) => {
    const own = errorCode === CODE.OPERATION_NOT_ATTEMPTED ? lookUp(topic, partition) : errorCode
    return { partition, errorCode: typeof own === 'number' ? own : errorCode }
  })
  reply({ topics })
}

export const AddOffsetsToTxn: Handler<'AddOffsetsToTxn'> = (request, call, reply) => {
  const { world } = call
  const add = (): Answer => ({
    errorCode: world.denied.group.has(request.groupId)
      ? CODE.GROUP_AUTHORIZATION_FAILED
      : world.transactions.add(request, [world.group(request.groupId)]),
  })
  reply(coordinate(call, request.transactionalId, 2, add))
}

export const EndTxn: Handler<'EndTxn'> = (request, call, reply) => {
  const end = (): Answer => call.world.transactions.end(request, request.commit, call.version >= 5)
  reply(coordinate(call, request.transactionalId, 2, end))
}

export const TxnOffsetCommit: Handler<'TxnOffsetCommit'> = (request, call, reply) => {
  const { world } = call
  const commit = (topic: string, asked: (typeof request.topics)[0]['partitions'][0]): number => {
    if (world.denied.transactionalId.has(request.transactionalId)) return CODE.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    const found =
      judgeCoordinator(call, 'group', request.groupId) ||
      judgeRead(call, topic) ||
      judgeMetadata(asked.metadata) ||
      findPartition(call, topic, asked.partition)
    if (typeof found === 'number') return found
    const group = world.group(request.groupId)
    const errorCode = judgeOffsetsWrite(call, request, group) || group.membership.judgeCommit(request, true)
    if (errorCode === CODE.NONE) group.commitInTransaction(request.producerId, { topic, ...asked })
    return errorCode
  }
  const topics = mapPartitions(request.topics, (topic, asked) => ({
    partition: asked.partition,
    ...unlessInjected(call, () => ({ errorCode: commit(topic, asked) }), topic, asked.partition),
  }))
  reply({ topics })
}

function judgeOffsetsWrite(call: Call, claim: Claim, group: Group): number {
  const errorCode = admitWrite(call, claim, group, { abortableFrom: 4, v2From: 5 })
  // A broker that does not verify still knows the epoch, from the markers in its offsets topic.
  if (call.world.settings.profile.release < 3.7)
    return errorCode === CODE.INVALID_PRODUCER_EPOCH ? errorCode : CODE.NONE
  return errorCode === CODE.CONCURRENT_TRANSACTIONS && call.version < 5 ? CODE.COORDINATOR_LOAD_IN_PROGRESS : errorCode
}
