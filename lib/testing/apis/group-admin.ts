import type { Group } from '../state/group.ts'
import { ByteReader, MalformedBytes } from '../wire/bytes.ts'
import { CODE } from '../wire/error-codes.ts'
import { array, int16, string, struct } from '../wire/schema.ts'
import { type Call, findPartition, type Handler, injectedError, judgeCoordinator, mapPartitions } from './call.ts'

/** How every version of a consumer's metadata starts. */
const SUBSCRIPTION = struct({ version: int16, topics: array(string) })

/** The group, if it exists and this broker will speak for it, or else an error code. */
function existing(call: Call, groupId: string): Group | number {
  const group = call.world.groups.get(groupId)
  return (
    injectedError(call) || judgeCoordinator(call, 'group', groupId) || (group?.exists ? group : CODE.GROUP_ID_NOT_FOUND)
  )
}

export const DescribeGroups: Handler<'DescribeGroups'> = ({ groupIds }, call, reply) => {
  const groups = groupIds.map((groupId) => {
    const group = existing(call, groupId)
    if (typeof group !== 'number') return { groupId, ...group.membership.describe() }
    if (group !== CODE.GROUP_ID_NOT_FOUND) return { groupId, errorCode: group }
    // Before v6 a group that does not exist is no error.
    const errorMessage = `Group ${groupId.slice(0, 300)} not found.`
    return { groupId, state: 'Dead', ...(call.version >= 6 && { errorCode: group, errorMessage }) }
  })
  reply({ groups })
}

export const ListGroups: Handler<'ListGroups'> = ({ states, types }, call, reply) => {
  const errorCode = injectedError(call)
  if (errorCode !== CODE.NONE) return reply({ errorCode })
  const passes = (filter: string[], value: string): boolean =>
    filter.length === 0 || filter.some((wanted) => wanted.toLowerCase() === value.toLowerCase())
  const groups = [...call.world.groups]
    .filter(([groupId]) => typeof existing(call, groupId) !== 'number')
    .map(([groupId, { membership }]) => ({ groupId, type: 'classic', ...membership.describe() }))
  return reply({ groups: groups.filter(({ state, type }) => passes(states, state) && passes(types, type)) })
}

export const DeleteGroups: Handler<'DeleteGroups'> = ({ groupIds }, call, reply) => {
  const groups = groupIds.map((groupId) => {
    const group = existing(call, groupId)
    if (typeof group === 'number') return { groupId, errorCode: group }
    if (group.membership.describe().members.length > 0) return { groupId, errorCode: CODE.NON_EMPTY_GROUP }
    group.delete()
    return { groupId }
  })
  reply({ groups })
}

function subscribesTo(metadata: Buffer | undefined, topic: string): boolean {
  try {
    return (
      !metadata || SUBSCRIPTION.read(new ByteReader(metadata), { version: 0, flexible: false }).topics.includes(topic)
    )
  } catch (thrown) {
    if (thrown instanceof MalformedBytes) return true
    throw thrown
  }
}

export const OffsetDelete: Handler<'OffsetDelete'> = (request, call, reply) => {
  const group = existing(call, request.groupId)
  if (typeof group === 'number') return reply({ errorCode: group })
  const { members, protocolType } = group.membership.describe()
  if (members.length > 0 && protocolType !== 'consumer') return reply({ errorCode: CODE.NON_EMPTY_GROUP })
  const topics = mapPartitions(request.topics, (topic, partition) => {
    const found = findPartition(call, topic, partition)
    if (typeof found === 'number') return { partition, errorCode: found }
    if (members.some(({ metadata }) => subscribesTo(metadata, topic))) {
      return { partition, errorCode: CODE.GROUP_SUBSCRIBED_TO_TOPIC }
    }
    group.forgetOffset(topic, partition)
    return { partition }
  })
  return reply({ topics })
}
