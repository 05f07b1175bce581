import type { ProducerOptions } from './api/options.ts'
import type { Bytes } from './api/records.ts'
import { createNodeHost } from './node/host.ts'
import { HostedProducer } from './producer/producer.ts'

/**
 * An Apache Kafka producer. The constructor checks its options and opens nothing; the first use connects. One producer
 * serves a whole process.
 *
 * ```js
 * const producer = new Producer({ brokers: 'localhost:9092' })
 * await producer.send({ topic: 'orders', key: 'o-17', value: '{"total":42}' })
 * await producer.close()
 * ```
 */
export class Producer<Key = Bytes, Value = Bytes> extends HostedProducer<Key, Value> {
  constructor(options: ProducerOptions<Key, Value>) {
    super(options, createNodeHost)
  }
}

export type { Codec } from '../protocol/codecs/index.ts'
export type { CommittedOffset, Drift, EnsuredTopics } from './admin/index.ts'
export { type DefineTopicOptions, defineTopic } from './api/define-topic.ts'
export { type ErrorCode, type Outcome, ProducerError, type WaitingFor } from './api/errors.ts'
export type * from './api/events.ts'
export type * from './api/options.ts'
export type * from './api/records.ts'
export { json } from './api/serializers.ts'
export type { BrokerStats, FaultStats, Limit, ProducerStats, QueueStats, TopicStats } from './api/stats.ts'
export type { AnyTopic, TopicDefinition, TopicRecord } from './api/topic-definition.ts'
export {
  optionsFromEnv,
  optionsFromProperties,
  type PropertiesOptions,
  type UnusedProperty,
} from './config/properties/index.ts'
export type { Interception, Interceptor, OnSettled } from './producer/intercept.ts'
export type { CallOptions, CloseOptions, PingOptions, ProducerState } from './producer/producer.ts'
export type { AbortOptions, Scope } from './producer/scope.ts'
export type { Progress, SendAllOptions } from './producer/send-all.ts'
export type {
  Assertion,
  AssertionSigning,
  AwsCredentials,
  BearerToken,
  OidcOptions,
  SaslContext,
  SaslOptions,
} from './sasl/index.ts'
export type {
  ConsumedOffset,
  Transaction,
  TransactionOffsets,
  TransactionOptions,
} from './transactions/transactions.ts'
