import { type Group, judgeMetadata } from '../state/group.ts'
import { CODE } from '../wire/error-codes.ts'
import {
  type Call,
  findPartition,
  type Handler,
  injectedError,
  judgeCoordinator,
  judgeRead,
  mapPartitions,
} from './call.ts'

/** The group, if this broker will speak for it, or else an error code. */
function coordinated(call: Call, groupId: string): Group | number {
  return injectedError(call) || judgeCoordinator(call, 'group', groupId) || call.world.group(groupId)
}

export const JoinGroup: Handler<'JoinGroup'> = (request, call, reply) => {
  const group = coordinated(call, request.groupId)
  if (typeof group === 'number') reply({ errorCode: group })
  else group.membership.join(request, call.client, reply)
}

export const SyncGroup: Handler<'SyncGroup'> = (request, call, reply) => {
  const group = coordinated(call, request.groupId)
  if (typeof group === 'number') reply({ errorCode: group })
  else group.membership.sync(request, reply)
}

export const Heartbeat: Handler<'Heartbeat'> = (request, call, reply) => {
  const group = coordinated(call, request.groupId)
  reply({ errorCode: typeof group === 'number' ? group : group.membership.heartbeat(request) })
}

export const LeaveGroup: Handler<'LeaveGroup'> = (request, call, reply) => {
  const group = coordinated(call, request.groupId)
  reply({ errorCode: typeof group === 'number' ? group : group.membership.leave(request.memberId) })
}

/**
 * Refuses KIP-848, as a broker does that has it turned off. The API is offered only for that: where it is missing,
 * librdkafka waits for ever and says nothing.
 */
export const ConsumerGroupHeartbeat: Handler<'ConsumerGroupHeartbeat'> = (_request, call, reply) => {
  const errorMessage = 'The consumer group protocol of KIP-848 is not served here. Set group.protocol=classic.'
  call.complain(errorMessage)
  reply({ errorCode: injectedError(call) || CODE.UNSUPPORTED_VERSION, errorMessage })
}

export const OffsetCommit: Handler<'OffsetCommit'> = (request, call, reply) => {
  const group = coordinated(call, request.groupId)
  const topics = mapPartitions(request.topics, (topic, asked) => {
    const { partition } = asked
    if (typeof group === 'number') return { partition, errorCode: group }
    const found =
      group.membership.judgeCommit(request, false) ||
      judgeRead(call, topic) ||
      judgeMetadata(asked.metadata) ||
      findPartition(call, topic, partition)
    if (typeof found === 'number') return { partition, errorCode: found }
    group.commit({ topic, ...asked })
    return { partition }
  })
  reply({ topics })
}

export const OffsetFetch: Handler<'OffsetFetch'> = (request, call, reply) => {
  const group = coordinated(call, request.groupId)
  if (typeof group === 'number') {
    const topics = mapPartitions(request.topics ?? [], (_, partition) => ({ partition, errorCode: group }))
    return reply({ errorCode: group, topics })
  }
  const { denied } = call.world
  const asked = request.topics ?? committedPartitions(group).filter(({ name }) => !denied.topic.has(name))
  const topics = mapPartitions(asked, (topic, partition) => {
    if (denied.topic.has(topic)) return { partition, metadata: '', errorCode: CODE.TOPIC_AUTHORIZATION_FAILED }
    if (request.requireStable && group.isPending(topic, partition)) {
      return { partition, metadata: '', errorCode: CODE.UNSTABLE_OFFSET_COMMIT }
    }
    const { offset, leaderEpoch, metadata } = group.offsetOf(topic, partition) ?? {}
    // Kafka stores no null, so what was committed without metadata comes back with empty text.
    return { partition, offset, leaderEpoch, metadata: metadata ?? '' }
  })
  return reply({ topics })
}

function committedPartitions(group: Group): { name: string; partitions: number[] }[] {
  const offsets = group.offsets()
  return [...new Set(offsets.map(({ topic }) => topic))].map((name) => ({
    name,
    partitions: offsets.filter(({ topic }) => topic === name).map(({ partition }) => partition),
  }))
}
