import { createNodeHost } from './node/host.ts'
import type { ProducerOptions } from './options.ts'
import { HostedProducer } from './producer.ts'
import type { Bytes } from './records.ts'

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
export { type ErrorCode, type Outcome, ProducerError, type WaitingFor } from './errors.ts'
export type * from './events.ts'
export type * from './options.ts'
export type { CloseOptions, ClusterInfo, PingOptions, ProducerState } from './producer.ts'
export { optionsFromProperties, type PropertiesOptions, type UnusedProperty } from './properties/index.ts'
export type * from './records.ts'
export type { AwsCredentials, BearerToken, OidcOptions, SaslContext, SaslOptions } from './sasl/index.ts'
export type { Interception, Interceptor, OnSettled } from './scopes/intercept.ts'
export type { AbortOptions, Scope } from './scopes/scope.ts'
export type { Progress, SendAllOptions } from './scopes/send-all.ts'
export { json } from './serializers.ts'
export type { BrokerStats, FaultStats, ProducerStats, QueueStats, TopicStats } from './stats.ts'
export type { ConsumedOffset, Transaction, TransactionOffsets } from './transaction.ts'
