import { CREATE_TOPICS } from '../../protocol/api/create-topics.ts'
import type { MetadataResponse } from '../../protocol/api/metadata.ts'
import {
  errorName,
  INVALID_CONFIG,
  NONE,
  POLICY_VIOLATION,
  UNKNOWN_TOPIC_OR_PARTITION,
} from '../../protocol/error-codes.ts'
import type { Address } from '../host.ts'
import { ADMIN_TIMEOUT_MS, DELETE_TOPICS, FETCH } from './apis.ts'
import type { Client } from './client.ts'
import type { Connection } from './connection.ts'
import { Unsupported } from './verdict.ts'

const MAX_REPLICAS = 3

/** One partition of a topic that the suite made. */
export interface Partition {
  topic: string
  topicId: string | null
  partition: number
  leader: Address
}

/**
 * Creates a topic, and gives its partitions once their leaders serve them. A broker without CreateTopics is asked to
 * create it automatically. `attempting` is called before anything is sent that could create it.
 */
export async function createTopic(
  client: Client,
  wanted: { name: string; partitions: number; configs: Readonly<Record<string, string>> },
  attempting: () => void,
): Promise<Partition[]> {
  const { name, configs } = wanted
  const cluster = await client.metadata([])
  const controller = await connectToController(client, cluster)
  const automatic = !controller.versions.has(CREATE_TOPICS.key) && Object.keys(configs).length === 0
  const version = automatic ? null : controller.version(CREATE_TOPICS)
  attempting()
  if (version !== null) {
    const topic = {
      ...wanted,
      replicationFactor: Math.min(MAX_REPLICAS, cluster.brokers.length),
      configs: Object.entries(configs).map(([name, value]) => ({ name, value })),
    }
    const request = { topics: [topic], timeoutMs: ADMIN_TIMEOUT_MS, validateOnly: false }
    const [{ errorCode, errorMessage }] = (await controller.call(CREATE_TOPICS, request, version)).topics
    const refusal = `CreateTopics failed with ${errorName(errorCode)}${errorMessage ? `: ${errorMessage}` : ''}`
    if (errorCode === INVALID_CONFIG || errorCode === POLICY_VIOLATION) {
      throw new Unsupported(`a topic with the settings ${JSON.stringify(configs)}`, refusal)
    }
    if (errorCode !== NONE) throw new Error(refusal)
  }

  const partitions = await client.poll(
    async () => partitionsIn(await client.metadata([name], automatic), name),
    (found) => found.length < (automatic ? 1 : wanted.partitions) && 'the new topic still lacks leaders',
  )
  if (partitions.length < wanted.partitions) {
    throw new Unsupported(`a topic of ${wanted.partitions} partitions`, `automatic creation gave ${partitions.length}`)
  }
  // A leader can be named before it has opened its log. Waiting here lets checks take every error at face value.
  for (const partition of partitions) {
    const request = { ...partition, offset: 0, committedOnly: false }
    await client.retry('Fetch', async () => (await client.connection(partition.leader)).call(FETCH, request))
  }
  return partitions.slice(0, wanted.partitions)
}

/** The topic's partitions in order, or none if any lacks a leader. */
export function partitionsIn({ brokers, topics }: MetadataResponse, topic: string): Partition[] {
  const found = topics.find(({ name, errorCode }) => name === topic && errorCode === NONE)
  const partitions: Partition[] = []
  for (const { partition, leaderId } of found?.partitions ?? []) {
    const leader = brokers.find(({ nodeId }) => nodeId === leaderId)
    if (!leader) return []
    partitions.push({ topic, topicId: found?.topicId ?? null, partition, leader })
  }
  return partitions.sort((a, b) => a.partition - b.partition)
}

/** Throws unless the topic is gone afterwards. */
export async function deleteTopic(client: Client, name: string): Promise<void> {
  const controller = await connectToController(client, await client.metadata([]))
  const { errorCode } = await controller.call(DELETE_TOPICS, name)
  if (errorCode !== NONE && errorCode !== UNKNOWN_TOPIC_OR_PARTITION) throw new Error(errorName(errorCode))
}

function connectToController(client: Client, { brokers, controllerId }: MetadataResponse): Promise<Connection> {
  return client.connection(brokers.find(({ nodeId }) => nodeId === controllerId))
}
