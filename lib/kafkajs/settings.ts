import type { ProducerOptions } from '../index.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import type { Logger } from './logger.ts'
import { toSaslOptions } from './login.ts'
import { MAX_TIMER_MS, type RetryPolicy, readAmount } from './retry.ts'
import { toConnect } from './socket.ts'
import { toTls } from './tls.ts'
import type { KafkaConfig, ProducerConfig } from './types.ts'

export const DEFAULT_CLIENT_ID = 'kafkajs'
const MAX_IN_FLIGHT = 1000
/** However few the retries, a topic that is being created gets this long to appear. */
const MIN_UNKNOWN_TOPIC_MS = 2000
const MAX_UNKNOWN_TOPIC_MS = 10_000

/** The options that all the Millrace producers behind one kafkajs producer share. */
export type SharedOptions = ProducerOptions &
  Record<'deliveryTimeoutMs' | 'closeTimeoutMs' | 'metadataMaxAgeMs', number>

function wholeMs(name: string, given: unknown, fallback: number): number {
  return Math.min(Math.ceil(readAmount(name, given, fallback)), MAX_TIMER_MS)
}

export function toOptions(
  client: KafkaConfig,
  config: ProducerConfig,
  retry: RetryPolicy,
  logger: Logger,
): SharedOptions {
  const { brokers, ssl, sasl, socketFactory } = client
  if (!brokers)
    throw new KafkaJSNonRetriableError('brokers must be an array of addresses, or a function that gives one.')
  const requestTimeoutMs = wholeMs('requestTimeout', client.requestTimeout, 30_000) || 30_000
  const isTimed = client.enforceRequestTimeout !== false
  const dialMs = wholeMs('connectionTimeout', client.connectionTimeout, 1000)
  const loginMs = wholeMs('authenticationTimeout', client.authenticationTimeout, 10_000)
  const connectTimeoutMs = Math.min(dialMs + loginMs, MAX_TIMER_MS - 1000)
  const { onProducer: _, ...own } = config.millrace ?? {}
  return {
    brokers,
    clientId: String(client.clientId ?? DEFAULT_CLIENT_ID),
    ...(socketFactory ? { connect: toConnect(socketFactory, ssl, connectTimeoutMs) } : { tls: toTls(ssl) }),
    sasl: sasl ? toSaslOptions(sasl, logger) : undefined,
    logger,
    connectTimeoutMs,
    requestTimeoutMs: isTimed ? requestTimeoutMs : MAX_TIMER_MS,
    closeTimeoutMs: requestTimeoutMs,
    unknownTopicTimeoutMs: Math.min(Math.max(retry.totalMs, MIN_UNKNOWN_TOPIC_MS), MAX_UNKNOWN_TOPIC_MS),
    whenOffline: retry.retries === 0 ? 'fail' : 'buffer',
    metadataMaxAgeMs: Math.max(wholeMs('metadataMaxAge', config.metadataMaxAge, 300_000), 100),
    autoCreateTopics: Boolean(config.allowAutoTopicCreation ?? true),
    maxInFlight: Math.min(wholeMs('maxInFlightRequests', config.maxInFlightRequests, 0), MAX_IN_FLIGHT) || 'auto',
    transactionTimeoutMs: wholeMs('transactionTimeout', config.transactionTimeout, 60_000),
    ...own,
    deliveryTimeoutMs: own.deliveryTimeoutMs ?? (isTimed ? retry.totalMs + requestTimeoutMs : Number.POSITIVE_INFINITY),
  }
}
