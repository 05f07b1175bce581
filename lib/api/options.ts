import type { Duplex } from 'node:stream'
import type { ConnectionOptions } from 'node:tls'
import type { Codec } from '../../protocol/codecs/index.ts'
import type { SaslOptions } from '../sasl/index.ts'
import type { BatchReport, Bytes, PartitionInfo } from './records.ts'

/** Turns a typed key or value into bytes or a string, synchronously. It is not called for `null`. */
export type Serializer<T> = (value: T, topic: string) => Bytes

/** A serializer for keys, for values, or both. */
export interface Serializers<Key, Value> {
  /** For keys. */
  key?: Serializer<Key> | undefined
  /** For values. */
  value?: Serializer<Value> | undefined
}

/** Chooses a record's partition from its bytes. It runs once for each record; a retry never chooses again. */
export type PartitionerFunction = (
  record: { topic: string; key: Buffer | null; value: Buffer | null },
  partitions: readonly PartitionInfo[],
) => number

/** `'murmur2'` places keys as Java does, `'crc32'` as librdkafka, `'fnv1a'` as Sarama. The other three ignore keys. */
export type Partitioner = 'murmur2' | 'crc32' | 'fnv1a' | 'sticky' | 'round-robin' | 'random' | PartitionerFunction

/**
 * What a failed record means.
 *
 * - `'report'`: the flushes that cover it reject, and the scope carries on.
 * - `'stop'`: the first failure is final, and later records are refused. For checkpoints.
 * - `'drop'`: it is counted and logged. For logs and metrics.
 */
export type FailureMode = 'report' | 'stop' | 'drop'

/** Gets the reports of settled batches, one call at a time. A promise that it returns is awaited. */
export type BatchHandler = (reports: BatchReport[]) => unknown

/** One of a logger's methods. */
export type LogLevel = 'debug' | 'info' | 'warn' | 'error'

/** What a log line is about. Those that do not apply are absent. */
export interface LogFields {
  /** The topic's name. */
  readonly topic?: string | undefined
  /** The partition. */
  readonly partition?: number | undefined
  /** The broker, as `host:port`. */
  readonly broker?: string | undefined
  /** The error's stable code. */
  readonly code?: string | undefined
  /** Kafka's own name for the error. */
  readonly kafkaCode?: string | undefined
}

/**
 * The methods of `console`, pino and winston. Each gets one line of text. A logger that also has `child(fields)` is given
 * the line's {@link LogFields} that way.
 */
export interface Logger {
  /** Connections, retries and other routine events. */
  debug(message: string): void
  /** The cluster is back. */
  info(message: string): void
  /** Trouble that the producer is working around. */
  warn(message: string): void
  /** Records failed, or the producer stopped. */
  error(message: string): void
}

/** Broker addresses as people paste them: with commas or spaces, with or without a port or a scheme. */
export type BrokerList = string | readonly string[]

/** Node's TLS options. Verification is on unless they turn it off. */
export type TlsOptions = ConnectionOptions

/** The options that one topic can override. */
export interface SharedTopicOptions {
  /** Default `'none'`. zstd needs Node 22.15 or later. A batch that would not shrink goes uncompressed. */
  compression?: Codec | { codec: Codec; level?: number | undefined } | undefined
  /** Default `'murmur2'`. Keyless records stick to one partition for a batch's worth, and favour faster brokers. */
  partitioner?: Partitioner | undefined
  /**
   * How long a batch waits for more records. With `'auto'`, the default, an idle connection sends at the end of this
   * event-loop turn, and a busy one when its replies are in or 5 ms have passed.
   */
  lingerMs?: number | 'auto' | undefined
  /** The encoded size at which a batch is sealed. A larger record travels alone. `'auto'`, the default, is 240 KiB, and up to 999,000 under a backlog. */
  batchBytes?: number | 'auto' | undefined
  /** The pending bytes of one topic above which `write` returns `false`. `'auto'`, the default, starts at 16 MiB and follows the load. */
  highWaterMarkBytes?: number | 'auto' | undefined
  /** One deadline from acceptance to outcome, covering every wait and retry. May be `Infinity`. Default 120,000. */
  deliveryTimeoutMs?: number | undefined
  /** With `false`, a large value is sent from your buffer, which must not change until its record has settled. Default `true`. */
  copyValues?: boolean | undefined
}

/** The options for one topic. */
export interface TopicOptions extends SharedTopicOptions {
  /** `'high'` topics get their own connections and go first. Default `'normal'`. */
  priority?: 'normal' | 'high' | undefined
}

/** The options that a producer has for its root scope. */
export interface SharedScopeOptions<Key, Value> {
  /** What a failed record means. Default `'report'`; a scope inherits the producer's. */
  failureMode?: FailureMode | undefined
  /** Hears the fate of this scope's records, a batch at a time. Not inherited. */
  onBatches?: BatchHandler | undefined
  /** Lets records carry typed keys and values. A scope inherits the producer's unless it is given its own. */
  serializers?: Serializers<Key, Value> | undefined
}

/** The options of `producer.scope()`. */
export interface ScopeOptions<Key = Bytes, Value = Bytes> extends SharedScopeOptions<Key, Value> {
  /** A deadline for this scope's records in place of their topic's. May be `Infinity`. */
  deliveryTimeoutMs?: number | undefined
  /**
   * What a refusal means that is not the record's fault and that an operator can mend, such as a missing topic or
   * permission. `'fail'`, the default, fails the records. `'retry'` keeps them, in order, until their deadline.
   */
  whenRefused?: 'fail' | 'retry' | undefined
  /**
   * Aborting fails the scope's pending records with `ABORTED`, as if their deadline had come, and refuses later ones.
   * A scope with a signal shares no batches with others.
   */
  signal?: AbortSignal | undefined
}

/** The options of a `Producer`. An unknown one, or a wrong type or range, throws `INVALID_CONFIG`. */
export interface ProducerOptions<Key = Bytes, Value = Bytes>
  extends SharedTopicOptions,
    SharedScopeOptions<Key, Value> {
  /** Where to find the cluster. A function is asked again whenever all that it gave have failed. */
  brokers: BrokerList | (() => BrokerList | Promise<BrokerList>)
  /** Sent unaltered with every request. Default `'millrace'`. */
  clientId?: string | undefined
  /** Who must have a record before it counts as delivered. With `0`, the socket. Default `'all'`, which `-1` also means. */
  acks?: 'all' | -1 | 1 | 0 | undefined
  /** Whether the broker drops the repeats that retries make. On by default when `acks` is all. */
  idempotent?: boolean | undefined
  /** Worker threads for large lz4 and snappy batches. `'auto'`, the default, starts one when that would help. */
  compressionThreads?: number | 'auto' | undefined
  /** The size of a request as sent, after compression. One batch is always allowed. `'auto'`, the default, starts at 1,000,000. */
  maxRequestBytes?: number | 'auto' | undefined
  /** A record whose key, value and headers are larger is refused at the call. Default 16 MiB. */
  maxRecordBytes?: number | undefined
  /** Requests awaiting a reply on one connection. `'auto'`, the default, times each to arrive as the broker ends the last. */
  maxInFlight?: number | 'auto' | undefined
  /** Connections that share a broker's partitions. `'auto'`, the default, opens more only while they help, up to 8. */
  connectionsPerBroker?: number | 'auto' | undefined
  /** The hard limit on memory held for records. Past it they are refused with `BUFFER_FULL`. Default 256 MiB. */
  maxBufferBytes?: number | undefined
  /** While no broker can be reached: `'buffer'`, the default, or `'fail'` to refuse records, and fail pending sends, with `OFFLINE`. */
  whenOffline?: 'buffer' | 'fail' | undefined
  /** The wait for the reply to one request, after which the connection is replaced. Default 30,000. */
  requestTimeoutMs?: number | undefined
  /** The wait for TCP, TLS and login together. Default 10,000. */
  connectTimeoutMs?: number | undefined
  /** How long the cluster may keep saying that a topic does not exist. Default 10,000. */
  unknownTopicTimeoutMs?: number | undefined
  /** `close`'s default time limit. With none, every record gets its deadline. */
  closeTimeoutMs?: number | undefined
  /** A connection silent for this long is replaced before use. Default 180,000. */
  maxIdleMs?: number | undefined
  /** How often metadata is refreshed in the background. Default 180,000. */
  metadataMaxAgeMs?: number | undefined
  /** Lets the broker create a missing topic, if it is set up to. Default `true`. */
  autoCreateTopics?: boolean | undefined
  /** With `false`, pending records do not hold up the process's exit. `flush` and `close` still do. Default `true`. */
  keepProcessAlive?: boolean | undefined
  /** This client's rack or zone. Records that no key places prefer partitions whose leader has it as `broker.rack`. */
  clientRack?: string | undefined
  /** Pushes metrics to the cluster if it asks for them (KIP-714). Default `true`. */
  telemetry?: boolean | undefined
  /** Makes the producer transactional, and fences earlier producers with this id. */
  transactionalId?: string | undefined
  /** How long the broker lets a transaction stay open. Default 60,000. */
  transactionTimeoutMs?: number | undefined
  /** The topic under whose offsets checkpoints are kept. It stays empty, and is created on first use. Default `'millrace-checkpoints'`. */
  checkpointTopic?: string | undefined
  /** `true`, Node's TLS options, or a function that gives them for each new connection. Default off. */
  tls?: boolean | TlsOptions | (() => TlsOptions | Promise<TlsOptions>) | undefined
  /** How to log in. Default off. */
  sasl?: SaslOptions | undefined
  /** Opens connections in Millrace's place, for proxies and tunnels. It does its own TLS. */
  connect?: ((address: { host: string; port: number }) => Duplex | Promise<Duplex>) | undefined
  /** Where to log. Default nowhere. */
  logger?: Logger | undefined
  /** Options for single topics, by name. */
  topics?: Readonly<Record<string, TopicOptions>> | undefined
}
