import type { BrokerEndpoint } from '../../../protocol/api/api.ts'
import type { MetadataResponse } from '../../../protocol/api/metadata.ts'
import { errorName, NONE } from '../../../protocol/error-codes.ts'
import { formatAddress } from '../../config/addresses.ts'
import type { Address } from '../../host.ts'
import { toAccess, toSecurity } from '../connect.ts'
import type { Settings } from '../settings.ts'
import { plural } from '../units.ts'
import { type Checklist, Finding } from './checklist.ts'
import { AddressExam } from './examine-address.ts'

const LISTED_PARTITIONS = 10
const TOPIC_REMEDIES: Record<string, string> = {
  UNKNOWN_TOPIC_OR_PARTITION:
    'The topic does not exist. Check its name, or create it; only a broker with auto.create.topics.enable does so at the first record.',
  TOPIC_AUTHORIZATION_FAILED: 'Give this account Describe and Write on the topic.',
}

/** Examines each seed, each broker that they advertise, and the topic. Throws the first `Finding`. */
export async function examineCluster(settings: Settings, topic: string | undefined, list: Checklist): Promise<void> {
  const security = toSecurity(settings)
  const needsIdempotence = settings.idempotent ?? (settings.acks !== 0 && settings.acks !== 1)
  const examine = (address: Address): Promise<MetadataResponse> =>
    new AddressExam(address, security, list).run(topic === undefined ? [] : [topic], needsIdempotence)

  const { seeds } = toAccess(settings)
  let cluster: MetadataResponse | undefined
  for (const seed of seeds) {
    list.begin(`Seed ${formatAddress(seed)}`)
    const answer = await examine(seed)
    cluster ??= answer
    const remedy = 'The seeds belong to different clusters. List those of one only.'
    checkSameCluster(answer, cluster, remedy)
    if (answer.brokers.length === 0)
      throw new Finding('cluster', 'it lists no brokers', 'It may be starting. Try again.')
    list.add('cluster', 'ok', `${answer.clusterId ?? 'no id'}, with ${plural(answer.brokers.length, 'broker')}`)
  }
  if (cluster === undefined) return

  const { brokers } = cluster
  for (const broker of brokers.toSorted((a, b) => a.nodeId - b.nodeId)) {
    const label = formatAddress(broker)
    list.begin(`Broker ${broker.nodeId}, advertised as ${label}`)
    const twin = brokers.find((other) => other !== broker && formatAddress(other) === label)
    if (twin) {
      const remedy = 'Give each broker its own host or port in advertised.listeners.'
      throw new Finding('cluster', `broker ${twin.nodeId} advertises the same address`, remedy)
    }
    if (seeds.some((seed) => formatAddress(seed) === label)) {
      list.add('cluster', 'ok', 'the same address as the seed')
      continue
    }
    const advice = advertisedAdvice(broker, seeds[0])
    const answer = await examine({ host: broker.host, port: broker.port }).catch((error) => {
      if (!(error instanceof Finding)) throw error
      const isUnreachable = error.step === 'DNS' || error.step === 'TCP'
      throw new Finding(error.step, error.message, isUnreachable ? advice : `${error.remedy}\n${advice}`)
    })
    checkSameCluster(answer, cluster, advice)
  }
  if (topic !== undefined) examineTopic(topic, cluster, list)
}

function checkSameCluster({ clusterId }: MetadataResponse, first: MetadataResponse, remedy: string): void {
  if (clusterId === first.clusterId) return
  throw new Finding('cluster', `it belongs to cluster ${clusterId}, and the first seed to ${first.clusterId}`, remedy)
}

function advertisedAdvice(broker: BrokerEndpoint, seed: Address): string {
  const { host, nodeId } = broker
  const isLocal = (name: string): boolean => /^(localhost|127\.[\d.]+|::1|0\.0\.0\.0)$/i.test(name)
  let cause = ''
  if (isLocal(host) && !isLocal(seed.host)) cause = ` To each client, ${host} means the client's own machine.`
  else if (!isLocal(host) && /^[^.:]+$|\.(local|internal|svc)$/.test(host)) {
    cause = ` ${host} looks like a name from inside Docker, Kubernetes or a private network.`
  } else if (isLocal(seed.host)) cause = ' Behind a published port or a tunnel, it must name the port on this side.'
  return (
    `The seed ${formatAddress(seed)} works, but it sends clients to ${formatAddress(broker)} for broker ${nodeId}.${cause}\n` +
    `If that broker is running, set its advertised.listeners (KAFKA_ADVERTISED_LISTENERS in Docker) to an address ` +
    `at which this machine reaches it, and restart it. Clients on two networks need a listener each.`
  )
}

function examineTopic(name: string, { topics, brokers }: MetadataResponse, list: Checklist): void {
  list.begin(`Topic ${name}`)
  const topic = topics.find((each) => each.name === name)
  if (topic?.errorCode !== NONE) {
    const error = topic ? errorName(topic.errorCode) : 'the broker left it out of its answer'
    throw new Finding('leaders', error, TOPIC_REMEDIES[error] ?? 'If the topic is new, try again in a moment.')
  }
  const { partitions } = topic
  const listOf = (some: typeof partitions): string => {
    const numbers = some.map(({ partition }) => partition).sort((a, b) => a - b)
    const more = some.length > LISTED_PARTITIONS ? ', …' : ''
    return `${some.length === 1 ? 'partition' : 'partitions'} ${numbers.slice(0, LISTED_PARTITIONS).join(', ')}${more}`
  }
  const leaderless = partitions.filter(({ leaderId }) => !brokers.some(({ nodeId }) => nodeId === leaderId))
  if (leaderless.length > 0) {
    const holders = [...new Set(leaderless.flatMap(({ replicas }) => replicas))].sort((a, b) => a - b)
    throw new Finding(
      'leaders',
      `none for ${listOf(leaderless)}`,
      `Check the brokers with the replicas: ${holders.join(', ')}.`,
    )
  }
  const leaders = [...new Set(partitions.map(({ leaderId }) => leaderId))].sort((a, b) => a - b)
  const shares = leaders.map((id) => `${partitions.filter(({ leaderId }) => leaderId === id).length} on broker ${id}`)
  list.add('leaders', 'ok', `${plural(partitions.length, 'partition')}: ${shares.join(', ')}`)
  const behind = partitions.filter(({ replicas, inSyncReplicas }) => inSyncReplicas.length < replicas.length)
  if (behind.length === 0) list.add('replicas', 'ok', 'all in sync')
  else list.add('replicas', 'warn', `some are out of sync for ${listOf(behind)}; too few in sync, and writes fail`)
}
