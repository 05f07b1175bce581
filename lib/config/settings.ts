import { CODEC_IDS, CODEC_LEVELS, type Codec, isCodecAvailable } from '../../protocol/codecs/index.ts'
import { invalidConfig } from '../api/errors.ts'
import type { Logger, Partitioner } from '../api/options.ts'
import { parseBrokers } from './addresses.ts'
import { FOREIGN_OPTIONS } from './foreign-options.ts'
import { OptionReader } from './option-reader.ts'

const KIB = 1024
const MIB = 1024 * KIB
const GIB = 1024 * MIB
/** The most that an int32 on the wire, or a timer, holds. */
const MAX_MS = 2 ** 31 - 1
const NEVER = Number.POSITIVE_INFINITY

/** With `batchBytes: 'auto'`, the size of a batch until a backlog calls for more. */
export const DEFAULT_BATCH_BYTES = 240 * KIB

/** A topic's options, checked and with their defaults. */
export interface TopicSettings {
  readonly codec: Codec
  readonly level: number | undefined
  readonly partitioner: Partitioner
  readonly lingerMs: number | 'auto'
  readonly batchBytes: number | 'auto'
  readonly highWaterMarkBytes: number | 'auto'
  readonly deliveryTimeoutMs: number
  readonly copyValues: boolean
  readonly highPriority: boolean
}

/** The producer's options, checked and with their defaults. Those that can hold secrets go to the host alone. */
export interface Settings {
  readonly clientId: string
  readonly clientRack: string | null
  readonly telemetry: boolean
  readonly acks: -1 | 0 | 1
  readonly idempotent: boolean
  readonly compressionThreads: number | 'auto'
  readonly maxRequestBytes: number | 'auto'
  readonly maxRecordBytes: number
  readonly maxInFlight: number | 'auto'
  readonly connectionsPerBroker: number | 'auto'
  readonly maxBufferBytes: number
  readonly failWhenOffline: boolean
  readonly requestTimeoutMs: number
  readonly connectTimeoutMs: number
  readonly unknownTopicTimeoutMs: number
  readonly closeTimeoutMs: number
  readonly maxIdleMs: number
  readonly metadataMaxAgeMs: number
  readonly autoCreateTopics: boolean
  readonly keepProcessAlive: boolean
  readonly transactionalId: string | null
  readonly transactionTimeoutMs: number
  readonly checkpointTopic: string
  readonly logger: Logger | null
  readonly topicDefaults: TopicSettings
  readonly topics: ReadonlyMap<string, TopicSettings>
}

const TOPIC_DEFAULTS: TopicSettings = {
  codec: 'none',
  level: undefined,
  partitioner: 'murmur2',
  lingerMs: 'auto',
  batchBytes: 'auto',
  highWaterMarkBytes: 'auto',
  deliveryTimeoutMs: 120_000,
  copyValues: true,
  highPriority: false,
}

export const TOPIC_OPTIONS = [
  'compression',
  'partitioner',
  'lingerMs',
  'batchBytes',
  'highWaterMarkBytes',
  'deliveryTimeoutMs',
  'copyValues',
]

export const SCOPE_OPTIONS = ['failureMode', 'onBatches', 'serializers']

const PRODUCER_OPTIONS = [
  ...['brokers', 'clientId', 'acks', 'idempotent', 'tls', 'sasl', 'connect', 'logger', 'topics'],
  ...['compressionThreads', 'maxRequestBytes', 'maxRecordBytes', 'maxInFlight', 'maxBufferBytes', 'whenOffline'],
  ...['requestTimeoutMs', 'connectTimeoutMs', 'unknownTopicTimeoutMs', 'closeTimeoutMs', 'maxIdleMs'],
  ...['metadataMaxAgeMs', 'autoCreateTopics', 'keepProcessAlive', 'transactionalId', 'transactionTimeoutMs'],
  ...['connectionsPerBroker', 'checkpointTopic', 'clientRack', 'telemetry'],
  ...TOPIC_OPTIONS,
  ...SCOPE_OPTIONS,
]

export function readProducerOptions(options: unknown): OptionReader {
  return new OptionReader(options, '', PRODUCER_OPTIONS, () => FOREIGN_OPTIONS)
}

export function toSettings(read: OptionReader): Settings {
  if (typeof read.raw('brokers') !== 'function') parseBrokers(read.raw('brokers'))
  const acksOption = read.oneOf('acks', 'all', ['all', -1, 1, 0])
  const acks = acksOption === 'all' ? -1 : acksOption
  const idempotent = read.boolean('idempotent', acks === -1)
  const transactionalId = read.string('transactionalId', null, 1)
  if (idempotent && acks !== -1)
    throw invalidConfig(`idempotent needs acks: 'all', not ${acks}. Remove one of the two.`)
  if (transactionalId !== null && !idempotent) {
    throw invalidConfig("transactionalId needs acks: 'all' and idempotence. Remove the acks and idempotent options.")
  }
  const checkpointTopic = read.string('checkpointTopic', 'millrace-checkpoints', 1)
  if (faultInTopicName(checkpointTopic) !== null) read.refuse('checkpointTopic', "a topic's name")
  const topicDefaults = toTopicSettings(read, TOPIC_DEFAULTS)
  return {
    clientId: read.string('clientId', 'millrace', 0),
    clientRack: read.string('clientRack', null, 1),
    telemetry: read.boolean('telemetry', true),
    acks,
    idempotent,
    compressionThreads: read.integerOrAuto('compressionThreads', 'auto', 0, 64),
    maxRequestBytes: read.integerOrAuto('maxRequestBytes', 'auto', KIB, GIB),
    maxRecordBytes: read.integer('maxRecordBytes', 16 * MIB, 1, GIB),
    maxInFlight: read.integerOrAuto('maxInFlight', 'auto', 1, 1000),
    connectionsPerBroker: read.integerOrAuto('connectionsPerBroker', 'auto', 1, 64),
    maxBufferBytes: read.integer('maxBufferBytes', 256 * MIB, 4 * KIB, Number.MAX_SAFE_INTEGER),
    failWhenOffline: read.oneOf('whenOffline', 'buffer', ['buffer', 'fail']) === 'fail',
    requestTimeoutMs: read.integer('requestTimeoutMs', 30_000, 1, MAX_MS),
    connectTimeoutMs: read.integer('connectTimeoutMs', 10_000, 1, MAX_MS),
    unknownTopicTimeoutMs: read.integer('unknownTopicTimeoutMs', 10_000, 0, NEVER),
    closeTimeoutMs: read.integer('closeTimeoutMs', NEVER, 0, NEVER),
    maxIdleMs: read.integer('maxIdleMs', 180_000, 10, NEVER),
    metadataMaxAgeMs: read.integer('metadataMaxAgeMs', 180_000, 10, NEVER),
    autoCreateTopics: read.boolean('autoCreateTopics', true),
    keepProcessAlive: read.boolean('keepProcessAlive', true),
    transactionalId,
    transactionTimeoutMs: read.integer('transactionTimeoutMs', 60_000, 1, MAX_MS),
    checkpointTopic,
    logger: toLogger(read),
    topicDefaults,
    topics: toTopics(read, topicDefaults),
  }
}

function toLogger(read: OptionReader): Logger | null {
  const logger = read.raw('logger') as Logger | null | undefined
  if (logger === undefined) return null
  const levels = ['debug', 'info', 'warn', 'error'] as const
  if (levels.every((level) => typeof logger?.[level] === 'function')) return logger
  return read.refuse('logger', 'an object with the methods debug, info, warn and error, such as console')
}

function toTopics(read: OptionReader, defaults: TopicSettings): Map<string, TopicSettings> {
  const topics = read.raw('topics')
  if (topics === undefined) return new Map()
  const misplaced = 'It belongs to the whole producer, and cannot be set for one topic.'
  const advice = Object.fromEntries(PRODUCER_OPTIONS.map((name) => [name, misplaced]))
  if (Object.prototype.toString.call(topics) !== '[object Object]') {
    read.refuse('topics', 'an object of options by topic name')
  }
  return new Map(
    Object.entries(topics as object).map(([name, options = {}]) => {
      const fault = faultInTopicName(name)
      if (fault !== null) throw invalidConfig(`In the topics option: ${fault}`)
      const readTopic = new OptionReader(options, `topics.${name}`, [...TOPIC_OPTIONS, 'priority'], advice)
      return [name, toTopicSettings(readTopic, defaults)]
    }),
  )
}

function toTopicSettings(read: OptionReader, defaults: TopicSettings): TopicSettings {
  const partitioner = read.raw('partitioner')
  const partitioners: Partitioner[] = ['murmur2', 'crc32', 'fnv1a', 'sticky', 'round-robin', 'random']
  const lingerMs = read.integerOrAuto('lingerMs', defaults.lingerMs, 0, MAX_MS)
  const deliveryTimeoutMs = read.integer('deliveryTimeoutMs', defaults.deliveryTimeoutMs, 1, NEVER)
  if (lingerMs !== 'auto' && lingerMs >= deliveryTimeoutMs) {
    throw invalidConfig(
      `${read.pathOf('lingerMs')} (${lingerMs}) must be below deliveryTimeoutMs (${deliveryTimeoutMs}), which includes it.`,
    )
  }
  const { codec, level } = read.raw('compression') === undefined ? defaults : toCompression(read)
  return {
    codec,
    level,
    partitioner:
      typeof partitioner === 'function'
        ? (partitioner as Partitioner)
        : read.oneOf('partitioner', defaults.partitioner, partitioners, ', or a function'),
    lingerMs,
    batchBytes: read.integerOrAuto('batchBytes', defaults.batchBytes, 1, 512 * MIB),
    highWaterMarkBytes: read.integerOrAuto('highWaterMarkBytes', defaults.highWaterMarkBytes, 0, NEVER),
    deliveryTimeoutMs,
    copyValues: read.boolean('copyValues', defaults.copyValues),
    highPriority: read.oneOf('priority', 'normal', ['normal', 'high']) === 'high',
  }
}

function toCompression(read: OptionReader): Pick<TopicSettings, 'codec' | 'level'> {
  const codecs = Object.keys(CODEC_IDS) as Codec[]
  const option = read.raw('compression')
  const path = read.pathOf('compression')
  const detail =
    typeof option === 'object' && option !== null ? new OptionReader(option, path, ['codec', 'level']) : null
  if (detail !== null && detail.raw('codec') === undefined) detail.refuse('codec', `one of ${codecs.join(', ')}`)
  const codec = detail?.oneOf('codec', 'none', codecs) ?? read.oneOf('compression', 'none', codecs)
  if (!isCodecAvailable(codec)) {
    throw invalidConfig(`${path}: ${codec} needs Node 22.15 or later. Upgrade Node, or use 'lz4' or 'gzip'.`)
  }
  const levels = CODEC_LEVELS[codec]
  if (levels !== null) return { codec, level: detail?.integer('level', undefined, levels.min, levels.max) }
  if (detail?.raw('level') !== undefined) throw invalidConfig(`${path}: ${codec} has no levels. Remove level.`)
  return { codec, level: undefined }
}

/** Why Kafka would refuse this topic name, or `null`. */
export function faultInTopicName(name: string): string | null {
  if (/^[\w.-]{1,249}$/.test(name) && name !== '.' && name !== '..') return null
  const shown = JSON.stringify(name.slice(0, 260))
  return `${shown} is not a valid topic name. Use 1 to 249 ASCII letters, digits, ".", "_" and "-".`
}
