import { endpointOf, isValidTopicName } from '../state/topology.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'
import { type Call, type Handler, injectedError, judgeCoordinator } from './call.ts'

/** The type of endpoint that is not a controller's. */
const BROKERS = 1
/** `max.request.partition.size.limit`. */
const MAX_PARTITIONS_IN_PAGE = 2000
const SOFTWARE_LABEL = /^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$/

/** KIP-1242: a client may say which broker of which cluster it means to reach. It must give both or neither. */
function judgeDestination({ clusterId, nodeId }: RequestBody<'ApiVersions'>, { world, broker }: Call): number {
  if ((clusterId === null) !== (nodeId === -1)) return CODE.INVALID_REQUEST
  const isRight = clusterId === null || (clusterId === world.settings.clusterId && nodeId === broker.id)
  return isRight ? CODE.NONE : CODE.REBOOTSTRAP_REQUIRED
}

export const ApiVersions: Handler<'ApiVersions'> = (request, call, reply) => {
  const { softwareName, softwareVersion } = request
  const { apis, profile, transactionVersion } = call.world.settings
  const isLabelled = call.version < 3 || (SOFTWARE_LABEL.test(softwareName) && SOFTWARE_LABEL.test(softwareVersion))
  const errorCode = injectedError(call) || (isLabelled ? judgeDestination(request, call) : CODE.INVALID_REQUEST)
  if (errorCode !== CODE.NONE) return reply({ errorCode })
  call.sasl.noteApiVersions()
  const response = { apis: [...apis.values()] }
  if (profile.release < 4 && transactionVersion < 2) return reply(response)
  const name = 'transaction.version'
  return reply({
    ...response,
    supportedFeatures: [{ name, min: call.version >= 4 ? 0 : 1, max: 2 }],
    featuresEpoch: 1n,
    finalizedFeatures: [{ name, min: transactionVersion, max: transactionVersion }],
  })
}

type TopicAnswer = NonNullable<ResponseBody<'Metadata'>['topics']>[number]

export const Metadata: Handler<'Metadata'> = (request, call, reply) => {
  const { topology, settings, denied } = call.world
  const { staleView } = call.broker
  const brokers = staleView?.brokers ?? topology.endpoints()
  const head = { brokers, clusterId: settings.clusterId, controllerId: brokers[0]?.nodeId ?? -1 }
  if (injectedError(call) === CODE.REBOOTSTRAP_REQUIRED) return reply({ ...head, errorCode: CODE.REBOOTSTRAP_REQUIRED })
  if (request.topics === null || (call.version === 0 && request.topics.length === 0)) {
    const names = [...(staleView ?? topology).topics.keys()].filter((name) => !denied.topic.has(name))
    return reply({ ...head, topics: names.map((name) => describeTopic(call, name, false)) })
  }
  if (call.version < 12 && request.topics.some(({ name }) => name === null)) return reply('close')
  const mayCreate = request.allowAutoCreation && settings.autoCreateTopics
  const topics = request.topics.map(({ id, name }) => {
    const known = name || topology.topicsById.get(id)?.name || name
    return known === null ? { id, errorCode: CODE.UNKNOWN_TOPIC_ID } : describeTopic(call, known, mayCreate)
  })
  return reply({ ...head, topics })
}

function describeTopic(call: Call, name: string, mayCreate: boolean): TopicAnswer {
  const { topology, settings, denied } = call.world
  const injected = injectedError(call, name)
  if (injected !== CODE.NONE && call.fault.partition === undefined) return { name, errorCode: injected }
  if (denied.topic.has(name)) return { name, errorCode: CODE.TOPIC_AUTHORIZATION_FAILED }
  if (!isValidTopicName(name)) return { name, errorCode: CODE.INVALID_TOPIC_EXCEPTION }
  const topic = topology.topics.get(name)
  const view = call.broker.staleView ? call.broker.staleView.topics.get(name) : topic && topology.describe(topic)
  if (view && injected === CODE.NONE) return view
  if (view) {
    const partitions = view.partitions.map((entry) => {
      if (entry.partition !== call.fault.partition) return entry
      return { ...entry, errorCode: injected, leader: injected === CODE.REPLICA_NOT_AVAILABLE ? entry.leader : -1 }
    })
    return { ...view, partitions }
  }
  if (topic || !mayCreate) return { name, errorCode: CODE.UNKNOWN_TOPIC_OR_PARTITION }
  const objection = topology.objectionTo(name, {})
  if (objection) return { name, errorCode: objection.errorCode }
  // As in Kafka, the request that creates a topic does not yet see it.
  topology.createTopic(name, {})
  return { name, errorCode: settings.profile.release < 3 ? CODE.LEADER_NOT_AVAILABLE : CODE.UNKNOWN_TOPIC_OR_PARTITION }
}

/** Topics in order of name, a page of partitions at a time. */
export const DescribeTopicPartitions: Handler<'DescribeTopicPartitions'> = (request, call, reply) => {
  const { topology, denied } = call.world
  const from = request.cursor ?? { name: '', partition: 0 }
  const asked = request.topics.map(({ name }) => name)
  const names = asked.length > 0 ? asked : [...topology.topics.keys()].filter((name) => !denied.topic.has(name))
  const topics: TopicAnswer[] = []
  let room = Math.min(Math.max(request.partitionLimit, 1), MAX_PARTITIONS_IN_PAGE)
  for (const name of [...new Set(names)].filter((each) => each >= from.name).sort()) {
    if (room === 0) return reply({ topics, cursor: { name, partition: 0 } })
    const { partitions = [], ...topic } = describeTopic(call, name, false)
    const start = name === from.name ? Math.max(from.partition, 0) : 0
    const page = partitions.slice(start, start + room)
    topics.push({ ...topic, partitions: page })
    if (start + room < partitions.length) return reply({ topics, cursor: { name, partition: start + room } })
    room -= page.length
  }
  return reply({ topics })
}

export const FindCoordinator: Handler<'FindCoordinator'> = ({ key, keys, keyType }, call, reply) => {
  const find = (wanted: string) => {
    const coordinator = call.world.topology.coordinatorOf(wanted)
    const kind = keyType === 0 ? 'group' : 'transactionalId'
    const errorCode =
      injectedError(call) ||
      (coordinator ? judgeCoordinator({ ...call, broker: coordinator }, kind, wanted) : CODE.COORDINATOR_NOT_AVAILABLE)
    const endpoint = coordinator && errorCode === CODE.NONE ? endpointOf(coordinator) : { nodeId: -1, port: -1 }
    return { key: wanted, errorCode, ...endpoint }
  }
  reply(call.version < 4 ? find(key) : { coordinators: keys.map(find) })
}

export const DescribeCluster: Handler<'DescribeCluster'> = ({ endpointType }, call, reply) => {
  const { topology, settings } = call.world
  const errorCode = injectedError(call) || (endpointType === BROKERS ? CODE.NONE : CODE.MISMATCHED_ENDPOINT_TYPE)
  if (errorCode !== CODE.NONE) return reply({ errorCode })
  const brokers = topology.endpoints()
  return reply({ clusterId: settings.clusterId, controllerId: brokers[0]?.nodeId ?? -1, brokers })
}
