// The shapes of kafkajs 2.2.4's producer side, under its names.
import type { Socket } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import type { Producer as MillraceProducer, ProducerOptions } from '../index.ts'
import type { CompressionTypes } from './compression.ts'
import type { ProducerEventMap, ProducerEvents } from './events.ts'
import type { Logger, logCreator, logLevel } from './logger.ts'

/** Gives the brokers' addresses. It is asked again whenever all that it gave have failed. */
export type BrokersFunction = () => string[] | Promise<string[]>

/** The options of `new Kafka`. */
export interface KafkaConfig {
  /** `host:port` strings, or a function that gives them. */
  brokers: string[] | BrokersFunction
  /** `true`, or Node's TLS options. */
  ssl?: ConnectionOptions | boolean
  /** How to log in. */
  sasl?: SASLOptions | Mechanism
  /** Sent with every request. Default `'kafkajs'`. */
  clientId?: string
  /** With `authenticationTimeout`, it makes one limit for connecting and logging in. Default 1,000. */
  connectionTimeout?: number
  /** Default 10,000. */
  authenticationTimeout?: number
  /** Has no effect: a connection is replaced at three quarters of its session. */
  reauthenticationThreshold?: number
  /** The wait for one reply. Default 30,000. */
  requestTimeout?: number
  /** With `false`, replies and sends have no time limit. */
  enforceRequestTimeout?: boolean
  /** How long to keep trying. */
  retry?: RetryOptions
  /** Opens sockets in the producer's place. */
  socketFactory?: ISocketFactory
  /** Default `logLevel.INFO`. `KAFKAJS_LOG_LEVEL` overrides it. */
  logLevel?: logLevel
  /** Where to log. Default: JSON lines on the console. */
  logCreator?: logCreator
}

/** A send's deadline is the sum of these pauses, plus `requestTimeout`. */
export interface RetryOptions {
  /** The longest pause. Default 30,000. */
  maxRetryTime?: number
  /** The first pause. Default 300. */
  initialRetryTime?: number
  /** The share by which the pauses of `connect` vary. Default 0.2. */
  factor?: number
  /** By how much each pause grows. Default 2. */
  multiplier?: number
  /** How many pauses. Default 5. */
  retries?: number
  /** For consumers. Has no effect. */
  restartOnFailure?: (error: Error) => Promise<boolean>
}

/** What a socket factory is given. */
export interface ISocketFactoryArgs {
  /** The broker's host. */
  host: string
  /** The broker's port. */
  port: number
  /** The `ssl` option as given, which may also be a boolean or absent. */
  ssl: ConnectionOptions
  /** To be called once the socket is ready. */
  onConnect: () => void
}

/** Opens one socket, with TLS if that is wanted. */
export type ISocketFactory = (args: ISocketFactoryArgs) => Socket

/** An OAuth token. */
export interface OauthbearerProviderResponse {
  /** The token. */
  value: string
  /** SASL extensions to send with it. */
  extensions?: Record<string, string>
}

/** A built-in mechanism with its credentials. */
export type SASLOptions =
  | { mechanism: 'plain'; username: string; password: string; authorizationIdentity?: string }
  | { mechanism: 'scram-sha-256'; username: string; password: string }
  | { mechanism: 'scram-sha-512'; username: string; password: string }
  | { mechanism: 'oauthbearer'; oauthBearerProvider: () => Promise<OauthbearerProviderResponse> }
  | {
      mechanism: 'aws'
      authorizationIdentity: string
      accessKeyId: string
      secretAccessKey: string
      sessionToken?: string
    }

/** The name of a built-in mechanism. */
export type SASLMechanism = SASLOptions['mechanism']

/** One exchange of a login. The bytes, both ways, start with their length in four bytes. */
export type SaslAuthenticateArgs<ParseResult> = {
  /** Gives the message. */
  request: { encode: () => Buffer | Promise<Buffer> }
  /** Reads the reply. */
  response?: { decode: (rawResponse: Buffer) => Buffer | Promise<Buffer>; parse: (data: Buffer) => ParseResult }
}

/** What an authentication provider is given for each connection. */
export type AuthenticationProviderArgs = {
  /** The broker's host. */
  host: string
  /** The broker's port. */
  port: number
  /** The client's logger. */
  logger: Logger
  /** Sends one message, and resolves to the parsed reply. */
  // biome-ignore lint/suspicious/noConfusingVoidType: kafkajs's signature, which providers are compiled against
  saslAuthenticate: <ParseResult>(args: SaslAuthenticateArgs<ParseResult>) => Promise<ParseResult | void>
}

/** The login of one connection. */
export type Authenticator = {
  /** Carries it out. */
  authenticate: () => Promise<void>
}

/** A mechanism of your own. */
export type Mechanism = {
  /** Its name. */
  mechanism: string
  /** Called for each connection. */
  authenticationProvider: (args: AuthenticationProviderArgs) => Authenticator
}

/** What Millrace can do and kafkajs has no option for. `compression` serves transactions, and calls that name none. */
export interface MillraceConfig
  extends Pick<
    ProducerOptions,
    | 'compression'
    | 'compressionThreads'
    | 'lingerMs'
    | 'batchBytes'
    | 'maxRequestBytes'
    | 'maxRecordBytes'
    | 'maxBufferBytes'
    | 'maxIdleMs'
    | 'deliveryTimeoutMs'
  > {
  /** Called with each Millrace producer that is made, before its first use: for `instrument` or `stats()`. */
  onProducer?: (producer: MillraceProducer) => unknown
}

/** The options of `kafka.producer`. */
export interface ProducerConfig {
  /** Default `Partitioners.DefaultPartitioner`. */
  createPartitioner?: ICustomPartitioner
  /** Merged over the client's. */
  retry?: RetryOptions
  /** How often metadata is refreshed. Default 300,000. */
  metadataMaxAge?: number
  /** Lets the broker create a missing topic. Default `true`. */
  allowAutoTopicCreation?: boolean
  /** Whether the broker drops the repeats that retries make. Default `false`. */
  idempotent?: boolean
  /** Enables `transaction()`. */
  transactionalId?: string
  /** How long the broker lets a transaction stay open. Default 60,000. */
  transactionTimeout?: number
  /** Requests awaiting a reply on one connection. Default 5. */
  maxInFlightRequests?: number
  /** Not in kafkajs: options for the Millrace producers underneath. */
  millrace?: MillraceConfig
}

/** A message's headers. An array repeats the name. */
export interface IHeaders {
  [key: string]: Buffer | string | (Buffer | string)[] | undefined
}

/** One record. */
export interface Message {
  /** Messages with equal keys go to one partition. */
  key?: Buffer | string | null
  /** Required. `null` is a tombstone. */
  value: Buffer | string | null
  /** The built-in partitioners obey it. */
  partition?: number
  /** Names and values that travel beside the value. */
  headers?: IHeaders
  /** Epoch milliseconds. Default: now. */
  timestamp?: string
}

/** One partition, as a partitioner sees it. */
export type PartitionMetadata = {
  /** 0, or 5 while there is no leader. */
  partitionErrorCode: number
  /** Its number, which is also its place in the list. */
  partitionId: number
  /** The leader's id, or -1. */
  leader: number
  /** The brokers that hold a copy. */
  replicas: number[]
  /** The replicas that are up to date. */
  isr: number[]
  /** The replicas that are down. */
  offlineReplicas?: number[]
}

/** What a partitioner is given. */
export interface PartitionerArgs {
  /** The topic's name. */
  topic: string
  /** The topic's partitions. */
  partitionMetadata: PartitionMetadata[]
  /** The message as it was given. */
  message: Message
}

/** Makes a producer's partitioner, which runs once for each message. */
export type ICustomPartitioner = () => (args: PartitionerArgs) => number
/** The type of `Partitioners.DefaultPartitioner`. */
export type DefaultPartitioner = ICustomPartitioner
/** The type of `Partitioners.LegacyPartitioner`. */
export type LegacyPartitioner = ICustomPartitioner

/** Messages for one topic. */
export interface TopicMessages {
  /** The topic's name. */
  topic: string
  /** In order. */
  messages: Message[]
}

/** The options of one call. */
export interface CallOptions {
  /** -1 for all replicas, the default; 1 for the leader; 0 for none. */
  acks?: number
  /** Has no effect: `requestTimeout` bounds the broker's wait. */
  timeout?: number
  /** Default none. */
  compression?: CompressionTypes
}

/** The argument of `send`. */
export interface ProducerRecord extends TopicMessages, CallOptions {}

/** The argument of `sendBatch`. */
export interface ProducerBatch extends CallOptions {
  /** A topic may appear more than once. */
  topicMessages?: TopicMessages[]
}

/** Where a call's messages for one partition were stored. */
export type RecordMetadata = {
  /** The topic's name. */
  topicName: string
  /** The partition. */
  partition: number
  /** Always 0. */
  errorCode: number
  /** Never set, as in kafkajs from Kafka 0.11 on. */
  offset?: string
  /** Never set, likewise. */
  timestamp?: string
  /** The offset of the call's first message in this partition, or `'-1'` if the broker gave none. */
  baseOffset?: string
  /** When the broker stored it, on a topic set to `LogAppendTime`. Otherwise `'-1'`. */
  logAppendTime?: string
  /** The partition's earliest offset, or `'-1'`. */
  logStartOffset?: string
}

/** How far one partition has been consumed. */
export interface PartitionOffset {
  /** The partition. */
  partition: number
  /** The next offset to read. */
  offset: string
}

/** How far one topic has been consumed. */
export interface TopicOffsets {
  /** The topic's name. */
  topic: string
  /** One for each partition. */
  partitions: PartitionOffset[]
}

/** How far a consumer has come. */
export interface Offsets {
  /** One for each topic. */
  topics: TopicOffsets[]
}

/** What a producer and a transaction have in common. */
export interface Sender {
  /** Sends to one topic. Resolves to an entry for each partition, or to none with `acks: 0`. */
  send(record: ProducerRecord): Promise<RecordMetadata[]>
  /** Sends to several topics. */
  sendBatch(batch: ProducerBatch): Promise<RecordMetadata[]>
}

/** Removes a listener. */
export type RemoveInstrumentationEventListener<_Name = unknown> = () => void

/** kafkajs's producer, served by Millrace. */
export interface Producer extends Sender {
  /** Reaches the cluster. Sends reject until it has resolved. */
  connect(): Promise<void>
  /** Delivers what is pending, within `requestTimeout`, and closes every connection. */
  disconnect(): Promise<void>
  /** The `idempotent` option. */
  isIdempotent(): boolean
  /** The names for `on`. */
  readonly events: ProducerEvents
  /** Adds a listener, and returns its remover. */
  on<Name extends keyof ProducerEventMap>(
    eventName: Name,
    listener: (event: ProducerEventMap[Name]) => void,
  ): RemoveInstrumentationEventListener<Name>
  /** Begins a transaction. Only one can be open. */
  transaction(): Promise<Transaction>
  /** The client's logger, in the namespace `Producer`. */
  logger(): Logger
}

/** Messages and offsets that become visible together or not at all. */
export interface Transaction extends Sender {
  /** Adds a consumer group's offsets. */
  sendOffsets(offsets: Offsets & { consumerGroupId: string }): Promise<void>
  /** Commits. If a message failed, it aborts and rejects. */
  commit(): Promise<void>
  /** Aborts. It may follow a commit that rejected. */
  abort(): Promise<void>
  /** False once `commit` or `abort` has been called. */
  isActive(): boolean
}
