import type { DescribedConfig } from '../../protocol/api/describe-configs.ts'
import { type TopicMetadata, WRITE_OPERATION } from '../../protocol/api/metadata.ts'
import { PRODUCE } from '../../protocol/api/produce.ts'
import { ProducerError } from '../api/errors.ts'
import { Description, describeConfigs } from './describe.ts'
import type { AdminSession } from './session.ts'

const INTERNAL_TOPICS = ['__consumer_offsets', '__transaction_state', '__share_group_state']
const MIN_IN_SYNC = 'min.insync.replicas'
/** It came with Kafka 3.7, which also began to cap `min.insync.replicas` at the number of replicas. */
const FIRST_CAPPING_PRODUCE_VERSION = 10

/** Rejects unless every partition of the topics would take a record now. It creates nothing. */
export async function checkWritable(session: AdminSession, topics: readonly string[], acks: number): Promise<void> {
  const internal = topics.find((name) => INTERNAL_TOPICS.includes(name))
  if (internal !== undefined) {
    const message = `Topic ${internal} is Kafka's own, and no client may write to it.`
    throw new ProducerError('BROKER_REFUSED', message, { topic: internal, kafkaCode: 'INVALID_TOPIC_EXCEPTION' })
  }
  const description = await Description.of(session, topics)
  const leaders = [...description.byLeader(topics).keys()]
  for (const name of topics) checkRight(description.topic(name))
  const [configs] = await Promise.all([
    acks === -1 ? describeConfigs(session, topics, [MIN_IN_SYNC]) : [],
    // An open connection is no proof of a broker that answers.
    ...leaders.map((leader) => Description.of(session, [], leader)),
  ])
  const isCapped = (description.reply.versionOf(PRODUCE) ?? 0) >= FIRST_CAPPING_PRODUCE_VERSION
  for (const [name, config] of configs) checkReplicas(description.topic(name), config, isCapped)
}

function checkRight({ name, operations }: TopicMetadata): void {
  if (operations === undefined || (operations & WRITE_OPERATION) !== 0) return
  const message = `This principal may not write to topic ${name}. Grant it Write on the topic.`
  throw new ProducerError('AUTHORIZATION_FAILED', message, { topic: name, kafkaCode: 'TOPIC_AUTHORIZATION_FAILED' })
}

function checkReplicas(topic: TopicMetadata, config: DescribedConfig[] | ProducerError, isCapped: boolean): void {
  const isKnown = !(config instanceof ProducerError)
  const least = isKnown ? Number(config.find(({ name }) => name === MIN_IN_SYNC)?.value ?? 1) : Number.POSITIVE_INFINITY
  for (const { partition, replicas, inSyncReplicas } of topic.partitions) {
    if (inSyncReplicas.length >= (isCapped || !isKnown ? Math.min(least, replicas.length) : least)) continue
    const state = `Partition ${partition} of topic ${topic.name} has ${inSyncReplicas.length} of ${replicas.length} replicas in sync`
    const details = { retriable: true, topic: topic.name, partition }
    if (!isKnown) {
      throw new ProducerError(config.code, `${state}, which may be too few. ${config.message}`, {
        ...details,
        cause: config,
      })
    }
    const message = `${state}, and ${MIN_IN_SYNC} is ${least}. Check that the brokers with its replicas are up.`
    throw new ProducerError('BROKER_REFUSED', message, { ...details, kafkaCode: 'NOT_ENOUGH_REPLICAS' })
  }
}
