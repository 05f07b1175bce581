import type { OfferedBatch } from '../requests.ts'
import type { Partition } from '../state/partition.ts'
import { type Endpoint, endpointOf } from '../state/topology.ts'
import type { World } from '../state/world.ts'
import { type Batch, hasBatchHeader, readBatch } from '../wire/batch.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'
import { NO_UUID } from '../wire/schema.ts'
import { type Call, findPartition, type Handler, type NoReply, unlessInjected } from './call.ts'
import { admitWrite } from './transactions.ts'
import { isSingleBatch, parseBatch, type Refusal, validateBatch } from './validate-batch.ts'

type Request = RequestBody<'Produce'>

interface Outcome extends Refusal {
  readonly baseOffset?: bigint
  readonly logAppendTimeMs?: bigint
  readonly logStartOffset?: bigint
}

/** `add.partitions.to.txn.retry.backoff.max.ms`: how long a leader waits for the last transaction to complete. */
const MAX_TRANSACTION_WAIT_MS = 100
const INTERNAL_TOPICS = ['__consumer_offsets', '__transaction_state']

function nameOf(world: World, { name, id }: Request['topics'][number]): string | undefined {
  return id === NO_UUID && name !== '' ? name : world.topology.topicsById.get(id)?.name
}

/** The batches of a request, for those who watch. */
export function offeredBatches(world: World, request: Request): OfferedBatch[] {
  const batches: OfferedBatch[] = []
  for (const entry of request.topics) {
    const topic = nameOf(world, entry) ?? entry.id
    for (const { partition, records } of entry.partitions) {
      if (records && hasBatchHeader(records)) batches.push({ topic, partition, ...readBatch(records) })
    }
  }
  return batches
}

export const Produce: Handler<'Produce'> = (request, call, reply) => {
  const { transactions, environment } = call.world
  const waitMs = call.version >= 12 ? transactions.completingForMs(request.transactionalId ?? '') : 0
  if (waitMs === 0) reply(produce(request, call))
  else environment.startTimer(Math.min(waitMs, MAX_TRANSACTION_WAIT_MS), () => reply(produce(request, call)))
}

function produce(request: Request, call: Call): ResponseBody<'Produce'> | NoReply {
  const { world, version } = call
  for (const { records } of request.topics.flatMap(({ partitions }) => partitions)) {
    if (records === null) return world.settings.profile.release >= 3 ? 'hang' : 'close'
    if (world.settings.profile.release === 1 && !isSingleBatch(records)) return 'close'
  }
  const endpoints = new Map<number, Endpoint>()
  let hasFailed = false
  const topics = request.topics.map((entry) => {
    const topic = nameOf(world, entry)
    // Of a partition that is listed twice, only the last entry counts.
    const latest = new Map(entry.partitions.map(({ partition, records }) => [partition, records as Buffer]))
    const partitions = [...latest].map(([partition, records]) => {
      const act = (): Outcome => {
        if (topic !== undefined) return write(call, request, topic, partition, records)
        return { errorCode: version >= 13 ? CODE.UNKNOWN_TOPIC_ID : CODE.UNKNOWN_TOPIC_OR_PARTITION }
      }
      const outcome = unlessInjected(call, act, topic ?? entry.id, partition)
      hasFailed ||= outcome.errorCode !== CODE.NONE
      const moved =
        outcome.errorCode === CODE.NOT_LEADER_OR_FOLLOWER ? world.partition(topic ?? '', partition) : undefined
      const leader = moved && world.topology.brokers[moved.leader - 1]
      if (!moved || !leader?.listed) return { partition, ...outcome }
      endpoints.set(leader.id, endpointOf(leader))
      return { partition, ...outcome, currentLeader: { id: leader.id, epoch: moved.leaderEpoch } }
    })
    return { name: entry.name, id: entry.id, partitions }
  })
  world.wakeFetches()
  // With no reply to carry an error, a closed connection is the client's only cue to refresh its metadata.
  if (request.acks === 0 && world.settings.breakRule !== 'acks') return hasFailed ? 'close' : 'nothing'
  return { topics, endpoints: endpoints.size > 0 ? [...endpoints.values()] : undefined }
}

function write(call: Call, request: Request, topic: string, index: number, records: Buffer): Outcome {
  const { settings, denied } = call.world
  const batch = parseBatch(records, call.version, settings)
  if (!('errorCode' in batch)) {
    const { transactionalId } = request
    if (batch.transactional && (transactionalId === null || denied.transactionalId.has(transactionalId))) {
      return { errorCode: CODE.TRANSACTIONAL_ID_AUTHORIZATION_FAILED }
    }
    const needsPermission = !batch.transactional && batch.producerId >= 0n && settings.profile.release < 2.8
    if (needsPermission && denied.idempotence.size > 0) return { errorCode: CODE.CLUSTER_AUTHORIZATION_FAILED }
  }
  if (INTERNAL_TOPICS.includes(topic)) return { errorCode: CODE.INVALID_TOPIC_EXCEPTION }
  const partition = findPartition(call, topic, index)
  if (typeof partition === 'number') return { errorCode: partition }
  if ('errorCode' in batch) return batch
  if (Math.abs(request.acks) > 1 && settings.breakRule !== 'acks') return { errorCode: CODE.INVALID_REQUIRED_ACKS }
  if (partition.leader !== call.broker.id) return { errorCode: CODE.NOT_LEADER_OR_FOLLOWER }
  call.world.expireProducers(partition)
  const errorCode = judgeTransaction(call, request, partition, batch) || judgeReplicas(call, request, partition)
  const outcome = errorCode === CODE.NONE ? append(call, partition, batch) : { errorCode }
  return { ...outcome, logStartOffset: partition.startOffset }
}

function judgeTransaction(call: Call, { transactionalId }: Request, partition: Partition, batch: Batch): number {
  const verifies = call.world.settings.profile.release >= 3.6
  if (!verifies || !batch.transactional || transactionalId === null) return CODE.NONE
  if (partition.producers.hasOpenTransaction(batch)) return CODE.NONE
  partition.producers.noteOffer(batch)
  const claim = { transactionalId, producerId: batch.producerId, producerEpoch: batch.epoch }
  const errorCode = admitWrite(call, claim, partition, { abortableFrom: 11, v2From: 12 })
  return errorCode === CODE.CONCURRENT_TRANSACTIONS && call.version < 12 ? CODE.NOT_ENOUGH_REPLICAS : errorCode
}

function judgeReplicas({ world }: Call, { acks }: Request, partition: Partition): number {
  const cap = world.settings.profile.release >= 3.9 ? partition.replicas.length : Infinity
  const needed = acks === -1 ? Math.min(partition.config.minInSyncReplicas, cap) : 1
  return needed > 1 && world.topology.inSyncReplicas(partition).length < needed ? CODE.NOT_ENOUGH_REPLICAS : CODE.NONE
}

function append({ world, version }: Call, partition: Partition, offered: Batch): Outcome {
  const { config, producers } = partition
  const batch = validateBatch(offered, config, world.settings, world.environment.wallClockMs())
  if ('errorCode' in batch) return batch
  if (batch.producerId >= 0n) {
    const original = producers.originalOf(batch)
    if (original && world.settings.breakRule !== 'duplicate') {
      return { errorCode: CODE.NONE, baseOffset: original.baseOffset, logAppendTimeMs: BigInt(original.maxTimestamp) }
    }
    const errorCode = original ? CODE.NONE : producers.judge(batch, batch.transactional && version >= 12)
    if (errorCode !== CODE.NONE) return { errorCode }
  }
  const logAppendTimeMs = config.timestampType === 'LogAppendTime' ? BigInt(batch.maxTimestamp) : -1n
  return { errorCode: CODE.NONE, baseOffset: partition.append(batch).baseOffset, logAppendTimeMs }
}
