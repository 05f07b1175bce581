import type { BrokerEndpoint } from '../../protocol/api/api.ts'
import { DESCRIBE_CONFIGS, type DescribedConfig, TOPIC_RESOURCE } from '../../protocol/api/describe-configs.ts'
import { METADATA, type MetadataResponse, type TopicMetadata } from '../../protocol/api/metadata.ts'
import * as Kafka from '../../protocol/error-codes.ts'
import { ProducerError } from '../api/errors.ts'
import { brokerError, leaderlessError, type Reply } from '../core/engine.ts'
import type { AdminSession } from './session.ts'

/** What one broker says of the cluster and of some topics. */
export class Description {
  readonly reply: Reply<MetadataResponse>
  readonly #topics: ReadonlyMap<string, TopicMetadata>

  constructor(reply: Reply<MetadataResponse>) {
    this.reply = reply
    this.#topics = new Map(reply.response.topics.map((topic) => [topic.name, topic]))
  }

  /** It creates no topic. `null` asks for all. */
  static async of(session: AdminSession, topics: readonly string[] | null, to?: BrokerEndpoint): Promise<Description> {
    const request = { topics, allowAutoTopicCreation: false, includeOperations: topics !== null }
    const needs = { version: 4, remedy: 'Millrace needs Kafka 1.0 or later.' }
    const reply = await session.ask({ api: METADATA, request, to, needs })
    const { errorCode, brokers } = reply.response
    if (errorCode === Kafka.NONE && brokers.length > 0) return new Description(reply)
    const code = errorCode || Kafka.BROKER_NOT_AVAILABLE
    throw brokerError(reply.broker, 'to describe the cluster', code, null, '', { retriable: true })
  }

  lacks(topic: string): boolean {
    return (this.#topics.get(topic)?.errorCode ?? Kafka.UNKNOWN_TOPIC_OR_PARTITION) === Kafka.UNKNOWN_TOPIC_OR_PARTITION
  }

  /** With its partitions in order. Throws if the broker did not describe it. */
  topic(name: string): TopicMetadata {
    const { broker } = this.reply
    if (this.lacks(name)) {
      const message = `Topic ${name} does not exist, says broker ${broker}. Check the name, or create it.`
      const kafkaCode = 'UNKNOWN_TOPIC_OR_PARTITION'
      throw new ProducerError('UNKNOWN_TOPIC', message, { retriable: true, topic: name, broker, kafkaCode })
    }
    const topic = this.#topics.get(name) as TopicMetadata
    const errorCode = topic.errorCode || (topic.partitions.length === 0 ? Kafka.LEADER_NOT_AVAILABLE : Kafka.NONE)
    if (errorCode === Kafka.NONE) {
      return { ...topic, partitions: topic.partitions.toSorted((one, other) => one.partition - other.partition) }
    }
    const remedy = errorCode === Kafka.TOPIC_AUTHORIZATION_FAILED ? 'Grant this principal Describe on the topic.' : ''
    throw brokerError(broker, `to describe topic ${name}`, errorCode, null, remedy, { topic: name })
  }

  broker(nodeId: number): BrokerEndpoint | undefined {
    return this.reply.response.brokers.find((broker) => broker.nodeId === nodeId)
  }

  /** The topics by the brokers that lead some of their partitions. Throws if a partition has no live leader. */
  byLeader(topics: readonly string[]): Map<BrokerEndpoint, string[]> {
    const led = new Map<BrokerEndpoint, string[]>()
    for (const name of topics) {
      for (const { partition, leaderId } of this.topic(name).partitions) {
        const leader = this.broker(leaderId)
        if (leader === undefined) throw leaderlessError(name, partition)
        const names = led.get(leader) ?? []
        if (names.at(-1) !== name) names.push(name)
        led.set(leader, names)
      }
    }
    return led
  }
}

/** The settings in force, or why they cannot be had, for each topic. Without `configNames`, it asks for all. */
export async function describeConfigs(
  session: AdminSession,
  topics: readonly string[],
  configNames: readonly string[] | null,
): Promise<Map<string, DescribedConfig[] | ProducerError>> {
  const request = { resources: topics.map((name) => ({ type: TOPIC_RESOURCE, name, configNames })) }
  const needs = { version: 1, remedy: "A topic's settings cannot be read from it." }
  const reply = await session.ask({ api: DESCRIBE_CONFIGS, request, needs }).catch((error: ProducerError) => {
    if (error.code !== 'UNSUPPORTED') throw error
    return error
  })
  if (reply instanceof ProducerError) return new Map(topics.map((topic) => [topic, reply]))
  const resources = new Map(reply.response.resources.map((resource) => [resource.name, resource]))
  return new Map(
    topics.map((topic) => {
      const { errorCode = Kafka.UNKNOWN_TOPIC_OR_PARTITION, configs = [] } = resources.get(topic) ?? {}
      const remedy =
        errorCode === Kafka.TOPIC_AUTHORIZATION_FAILED ? 'Grant this principal DescribeConfigs on the topic.' : ''
      const what = `to give the settings of topic ${topic}`
      return [
        topic,
        errorCode === Kafka.NONE ? configs : brokerError(reply.broker, what, errorCode, null, remedy, { topic }),
      ]
    }),
  )
}
