import { invalidConfig } from '../api/errors.ts'
import {
  aBoolean,
  aDelay,
  aFunction,
  aLimit,
  aString,
  type Check,
  entriesOf,
  fields,
  must,
  oneOf,
  wholeNumber,
  withDefaults,
} from './checks.ts'
import {
  type OfferedApi,
  offeredApis,
  PROFILES,
  type Profile,
  type ProfileName,
  type VersionOverrides,
} from './profiles.ts'
import type { SaslOptions } from './sasl/mechanisms.ts'
import { API_NAMES } from './wire/messages.ts'

/** A topic's shape and configuration. */
export interface TopicOptions {
  /** Default 1. */
  readonly partitions?: number
  /** Default: the number of brokers, at most 3. */
  readonly replicationFactor?: number
  /** The broker that leads every partition at first. By default they take turns, from broker 1. */
  readonly leader?: number
  /** `max.message.bytes`: the largest batch, as compressed. Default: the profile's. */
  readonly maxMessageBytes?: number
  /** `segment.bytes`: a larger batch gets RECORD_LIST_TOO_LARGE. Default 1 GiB. */
  readonly segmentBytes?: number
  /** `cleanup.policy=compact`: records need a key. Nothing is ever compacted away. */
  readonly compacted?: boolean
  /** `message.timestamp.type`. Default `'CreateTime'`. */
  readonly timestampType?: 'CreateTime' | 'LogAppendTime'
  /** `message.timestamp.before.max.ms`. Default: no limit. */
  readonly timestampBeforeMaxMs?: number
  /** `message.timestamp.after.max.ms`. Default: an hour from Kafka 4.0, no limit before. */
  readonly timestampAfterMaxMs?: number
  /** `min.insync.replicas`. A replica is in sync while its broker runs. Default 1. */
  readonly minInSyncReplicas?: number
  /** The oldest batches of a partition are dropped above this size. Default: the cluster's. */
  readonly retentionBytes?: number
}

export const RULES = [
  'crc',
  'sequence',
  'duplicate',
  'epoch',
  'size',
  'fencing',
  'isolation',
  'compacted-key',
  'timestamp',
  'acks',
  'record-count',
] as const

/** A rule of Kafka's that the cluster can be told to break. */
export type Rule = (typeof RULES)[number]

/** How the cluster behaves, whatever carries its bytes. */
export interface CoreOptions {
  /** How many brokers, with ids from 1. Default 1. */
  readonly brokers?: number
  /** Topics that exist from the start: a partition count, or options. */
  readonly topics?: Readonly<Record<string, number | TopicOptions>>
  /** Defaults for every topic, auto-created ones included. */
  readonly topicDefaults?: TopicOptions
  /** `auto.create.topics.enable`. Default `true`, as in Kafka. */
  readonly autoCreateTopics?: boolean
  /** The broker to imitate. Default `'4.3'`. */
  readonly profile?: ProfileName
  /** Changes to the API versions that the profile offers. */
  readonly versions?: VersionOverrides
  /** Default `'millrace-embedded'`. */
  readonly clusterId?: string
  /** The oldest batches of each partition are dropped above this size. Default: no limit. */
  readonly retentionBytes?: number
  /** `socket.request.max.bytes`: a larger request closes the connection. Default 100 MiB. */
  readonly maxRequestBytes?: number
  /** Closes a connection that has been idle this long. Default: never. */
  readonly closeIdleMs?: number
  /** Silently ignores a connection that has been idle this long, as a load balancer does. Default: never. */
  readonly muteIdleMs?: number
  /** Requires a login. */
  readonly sasl?: SaslOptions
  /** The `transaction.version` feature. Default: 2 from Kafka 4.0, 1 before. */
  readonly transactionVersion?: 1 | 2
  /** How long a transaction takes to complete, during which the answer is CONCURRENT_TRANSACTIONS. Default 0. */
  readonly transactionCompletionMs?: number
  /** `producer.id.expiration.ms`. Default: a day. */
  readonly producerExpiryMs?: number
  /** The epoch of each new producer id, for tests of exhaustion at 32767. Default 0. */
  readonly firstEpoch?: number
  /** Adds a tagged field that no client knows to every struct of every flexible response. */
  readonly unknownTags?: boolean
  /** A rule to break on purpose, to see that a test notices. */
  readonly breakRule?: Rule
}

export type TopicSettings = Required<TopicOptions>

export interface Settings extends Required<Omit<CoreOptions, 'profile' | 'sasl' | 'breakRule'>> {
  readonly profile: Profile
  readonly apis: ReadonlyMap<number, OfferedApi>
  readonly topicDefaults: TopicSettings
  readonly sasl?: SaslOptions
  readonly breakRule?: Rule
}

export const MAX_PARTITIONS = 100_000

export const checkTopicOptions: Check = fields({
  partitions: wholeNumber(1, MAX_PARTITIONS),
  replicationFactor: wholeNumber(1),
  leader: wholeNumber(1),
  maxMessageBytes: aLimit,
  segmentBytes: aLimit,
  compacted: aBoolean,
  timestampType: oneOf(['CreateTime', 'LogAppendTime']),
  timestampBeforeMaxMs: aLimit,
  timestampAfterMaxMs: aLimit,
  minInSyncReplicas: wholeNumber(1),
  retentionBytes: aLimit,
} satisfies Record<keyof TopicOptions, Check>)

export function checkTopic(value: unknown, path: string): void {
  if (typeof value === 'object') checkTopicOptions(value, path)
  else wholeNumber(1, MAX_PARTITIONS)(value, path)
}

const isVersion = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= 0 && Number(value) < 2 ** 15

const checkVersions = must(
  'a highest version, a [lowest, highest] pair or null',
  (value) =>
    value === null ||
    isVersion(value) ||
    (Array.isArray(value) && value.length === 2 && value.every(isVersion) && value[0] <= value[1]),
)

const checkSaslFields = fields({
  users: entriesOf((password, path) => {
    if (typeof password !== 'string') throw invalidConfig(`${path} must be that user's password, as a string.`)
  }),
  verifyToken: aFunction,
  custom: entriesOf(aFunction),
  mechanisms: must('an array of names', (value) => Array.isArray(value) && value.every((m) => typeof m === 'string')),
  sessionLifetimeMs: must(
    'a whole number or bigint from 0 to 2^63-1',
    (value) => (typeof value === 'bigint' || Number.isInteger(value)) && BigInt(value as number) >> 63n === 0n,
  ),
  scramIterations: wholeNumber(1),
} satisfies Record<keyof SaslOptions, Check>)

export const CORE_CHECKS: Record<keyof CoreOptions, Check> = {
  brokers: wholeNumber(1, 100),
  topics: entriesOf(checkTopic),
  topicDefaults: checkTopicOptions,
  autoCreateTopics: aBoolean,
  profile: oneOf(Object.keys(PROFILES)),
  versions: fields(Object.fromEntries(API_NAMES.map((name) => [name, checkVersions]))),
  clusterId: aString,
  retentionBytes: aLimit,
  maxRequestBytes: wholeNumber(1),
  closeIdleMs: aDelay,
  muteIdleMs: aLimit,
  sasl: checkSaslFields,
  transactionVersion: oneOf([1, 2]),
  transactionCompletionMs: aDelay,
  producerExpiryMs: aLimit,
  firstEpoch: wholeNumber(0, 32767),
  unknownTags: aBoolean,
  breakRule: oneOf(RULES),
}

const HOUR_MS = 3_600_000

/** What a topic has on a broker with no settings of its own. */
export function kafkaTopicDefaults({ release }: Profile): TopicSettings {
  return {
    partitions: 1,
    replicationFactor: 1,
    leader: -1,
    maxMessageBytes: release >= 2.5 ? 1_048_588 : 1_000_012,
    segmentBytes: 2 ** 30,
    compacted: false,
    timestampType: 'CreateTime',
    timestampBeforeMaxMs: Infinity,
    timestampAfterMaxMs: release >= 4 ? HOUR_MS : Infinity,
    minInSyncReplicas: 1,
    retentionBytes: Infinity,
  }
}

/** Checks the options and fills in the profile's defaults. */
export function settingsFrom(options: CoreOptions): Settings {
  fields(CORE_CHECKS)(options, 'options')
  const { profile: profileName = '4.3', topicDefaults = {}, ...given } = options
  const { brokers = 1, retentionBytes = Infinity, versions = {} } = options
  const profile = PROFILES[profileName]
  const defaults: Settings = {
    brokers,
    retentionBytes,
    versions,
    profile,
    apis: offeredApis(profile, versions),
    topics: {},
    autoCreateTopics: true,
    clusterId: 'millrace-embedded',
    maxRequestBytes: profile.maxRequestBytes ?? 100 * 1024 * 1024,
    closeIdleMs: Infinity,
    muteIdleMs: profile.muteIdleMs ?? Infinity,
    transactionVersion: profile.release >= 4 ? 2 : 1,
    transactionCompletionMs: 0,
    producerExpiryMs: 24 * HOUR_MS,
    firstEpoch: 0,
    unknownTags: false,
    topicDefaults: withDefaults(
      { ...kafkaTopicDefaults(profile), replicationFactor: Math.min(brokers, 3), retentionBytes },
      topicDefaults,
    ),
  }
  return withDefaults(defaults, given)
}
