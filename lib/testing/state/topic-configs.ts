import type { TopicOptions, TopicSettings } from '../options.ts'

const MAX_INT = 2n ** 31n - 1n
const MAX_LONG = 2n ** 63n - 1n
const NO_LIMIT = String(MAX_LONG)

/** Kafka's numbers for the types of a config. */
export const CONFIG_TYPE = { boolean: 1, string: 2, int: 3, long: 5, double: 6, list: 7 } as const

/** The values that a config takes. */
interface Values {
  readonly type: number
  /** Why the text is not one of them, or `null`. */
  fault(text: string, release: number): string | null
}

/** One of Kafka's topic configs. */
export interface TopicConfig {
  readonly values: Values
  /** Its value where the topic sets none. A function marks a config that has an effect here. */
  readonly usual: string | ((settings: TopicSettings) => string)
  /** The broker config that gives the default. */
  readonly synonym?: string
  /** The releases that have it: from the first, and before the second. */
  readonly releases?: readonly [number, number]
  effect?(text: string): TopicOptions
}

function whole(type: 'int' | 'long', min: number, max = type === 'int' ? MAX_INT : MAX_LONG): Values {
  const limit = type === 'int' ? MAX_INT : MAX_LONG
  return {
    type: CONFIG_TYPE[type],
    fault(text) {
      const value = /^[+-]?\d{1,30}$/.test(text) ? BigInt(text) : null
      if (value === null || value > limit || value < -limit - 1n) return `Not a number of type ${type.toUpperCase()}`
      if (value < min) return `Value must be at least ${min}`
      return value > max ? `Value must be no more than ${max}` : null
    },
  }
}

function choice(...choices: string[]): Values {
  const fault = (text: string) => (choices.includes(text) ? null : `String must be one of: ${choices.join(', ')}`)
  return { type: CONFIG_TYPE.string, fault }
}

/** The items of a config of type list. */
export function itemsOf(text: string): string[] {
  return text.trim() === '' ? [] : text.split(',').map((item) => item.trim())
}

function listOf({ fault }: Values): Values {
  const firstFault = (text: string, release: number) => itemsOf(text).map((item) => fault(item, release))
  return { type: CONFIG_TYPE.list, fault: (text, release) => firstFault(text, release).find(Boolean) ?? null }
}

const anyText: Values = { type: CONFIG_TYPE.string, fault: () => null }
const flag: Values = {
  type: CONFIG_TYPE.boolean,
  fault: (text) => (/^(true|false)$/i.test(text) ? null : 'Expected value to be either true or false'),
}
const ratio: Values = {
  type: CONFIG_TYPE.double,
  fault: (text) => (text !== '' && Number(text) >= 0 && Number(text) <= 1 ? null : 'Value must be from 0 to 1'),
}
const segmentSize: Values = {
  type: CONFIG_TYPE.int,
  fault: (text, release) => whole('int', release >= 4 ? 2 ** 20 : 14).fault(text, release),
}
const long = (min = 0): Values => whole('long', min)
const asText = (value: number, max = MAX_LONG): string => String(value >= max ? max : BigInt(Math.floor(value)))
const since = (release: number): readonly [number, number] => [release, Infinity]

// biome-ignore format: a table
const CONFIGS: Record<string, TopicConfig> = {
  'cleanup.policy': {
    values: listOf(choice('compact', 'delete')), synonym: 'log.cleanup.policy',
    usual: ({ compacted }) => (compacted ? 'compact' : 'delete'),
    effect: (text) => ({ compacted: text.includes('compact') }),
  },
  'max.message.bytes': {
    values: whole('int', 0), synonym: 'message.max.bytes',
    usual: ({ maxMessageBytes }) => asText(maxMessageBytes, MAX_INT),
    effect: (text) => ({ maxMessageBytes: Number(text) }),
  },
  'segment.bytes': {
    values: segmentSize, synonym: 'log.segment.bytes',
    usual: ({ segmentBytes }) => asText(segmentBytes, MAX_INT),
    effect: (text) => ({ segmentBytes: Number(text) }),
  },
  'message.timestamp.type': {
    values: choice('CreateTime', 'LogAppendTime'), synonym: 'log.message.timestamp.type',
    usual: ({ timestampType }) => timestampType,
    effect: (text) => ({ timestampType: text as TopicSettings['timestampType'] }),
  },
  // Before the two that replaced it, so that they win.
  'message.timestamp.difference.max.ms': {
    values: long(), synonym: 'log.message.timestamp.difference.max.ms', releases: [0, 4],
    usual: (settings) => asText(Math.max(settings.timestampBeforeMaxMs, settings.timestampAfterMaxMs)),
    effect: (text) => ({ timestampBeforeMaxMs: Number(text), timestampAfterMaxMs: Number(text) }),
  },
  'message.timestamp.before.max.ms': {
    values: long(), synonym: 'log.message.timestamp.before.max.ms', releases: since(3.6),
    usual: ({ timestampBeforeMaxMs }) => asText(timestampBeforeMaxMs),
    effect: (text) => ({ timestampBeforeMaxMs: Number(text) }),
  },
  'message.timestamp.after.max.ms': {
    values: long(), synonym: 'log.message.timestamp.after.max.ms', releases: since(3.6),
    usual: ({ timestampAfterMaxMs }) => asText(timestampAfterMaxMs),
    effect: (text) => ({ timestampAfterMaxMs: Number(text) }),
  },
  'min.insync.replicas': {
    values: whole('int', 1), synonym: 'min.insync.replicas',
    usual: ({ minInSyncReplicas }) => String(minInSyncReplicas),
    effect: (text) => ({ minInSyncReplicas: Number(text) }),
  },
  'retention.bytes': {
    values: long(-Infinity), synonym: 'log.retention.bytes',
    usual: ({ retentionBytes }) => (retentionBytes === Infinity ? '-1' : asText(retentionBytes)),
    // The cluster's own limit bounds its memory, so "no limit" leaves that in force.
    effect: (text) => (Number(text) < 0 ? {} : { retentionBytes: Number(text) }),
  },
  'compression.type': {
    values: choice('uncompressed', 'zstd', 'lz4', 'snappy', 'gzip', 'producer'), usual: 'producer', synonym: 'compression.type',
  },
  'compression.gzip.level': { values: whole('int', -1, 9n), usual: '-1', synonym: 'compression.gzip.level', releases: since(3.8) },
  'compression.lz4.level': { values: whole('int', 1, 17n), usual: '9', synonym: 'compression.lz4.level', releases: since(3.8) },
  'compression.zstd.level': { values: whole('int', -131072, 22n), usual: '3', synonym: 'compression.zstd.level', releases: since(3.8) },
  'delete.retention.ms': { values: long(), usual: '86400000', synonym: 'log.cleaner.delete.retention.ms' },
  'errors.deadletterqueue.group.enable': { values: flag, usual: 'false', releases: since(4.4) },
  'file.delete.delay.ms': { values: long(), usual: '60000', synonym: 'log.segment.delete.delay.ms' },
  'flush.messages': { values: long(1), usual: NO_LIMIT, synonym: 'log.flush.interval.messages' },
  'flush.ms': { values: long(), usual: NO_LIMIT, synonym: 'log.flush.interval.ms' },
  'follower.replication.throttled.replicas': { values: listOf(anyText), usual: '' },
  'index.interval.bytes': { values: whole('int', 0), usual: '4096', synonym: 'log.index.interval.bytes' },
  'leader.replication.throttled.replicas': { values: listOf(anyText), usual: '' },
  'local.retention.bytes': { values: long(-2), usual: '-2', synonym: 'log.local.retention.bytes', releases: since(3) },
  'local.retention.ms': { values: long(-2), usual: '-2', synonym: 'log.local.retention.ms', releases: since(3) },
  'max.compaction.lag.ms': { values: long(1), usual: NO_LIMIT, synonym: 'log.cleaner.max.compaction.lag.ms', releases: since(2.3) },
  'max.decompressed.message.bytes': {
    values: whole('int', 1, 2147483639n), usual: '2147483639', synonym: 'max.decompressed.message.bytes', releases: since(4.4),
  },
  'message.downconversion.enable': { values: flag, usual: 'true', synonym: 'log.message.downconversion.enable', releases: [2, 4] },
  'message.format.version': { values: anyText, usual: '3.0-IV1', synonym: 'log.message.format.version', releases: [0, 4] },
  'min.cleanable.dirty.ratio': { values: ratio, usual: '0.5', synonym: 'log.cleaner.min.cleanable.ratio' },
  'min.compaction.lag.ms': { values: long(), usual: '0', synonym: 'log.cleaner.min.compaction.lag.ms' },
  preallocate: { values: flag, usual: 'false', synonym: 'log.preallocate' },
  'remote.copy.lag.bytes': { values: long(-1), usual: '-1', synonym: 'log.remote.copy.lag.bytes', releases: since(4.4) },
  'remote.copy.lag.ms': { values: long(-1), usual: '0', synonym: 'log.remote.copy.lag.ms', releases: since(4.4) },
  'remote.log.copy.disable': { values: flag, usual: 'false', releases: since(3.9) },
  'remote.log.delete.on.disable': { values: flag, usual: 'false', releases: since(3.9) },
  'remote.storage.enable': { values: flag, usual: 'false', releases: since(3) },
  'retention.ms': { values: long(-1), usual: '604800000', synonym: 'log.retention.ms' },
  'segment.index.bytes': { values: whole('int', 4), usual: '10485760', synonym: 'log.index.size.max.bytes' },
  'segment.jitter.ms': { values: long(), usual: '0', synonym: 'log.roll.jitter.ms' },
  'segment.ms': { values: long(1), usual: '604800000', synonym: 'log.roll.ms' },
  'unclean.leader.election.enable': { values: flag, usual: 'false', synonym: 'unclean.leader.election.enable' },
}

/** The config that each option of a topic stands for. */
const CONFIG_OF_OPTION = {
  compacted: 'cleanup.policy',
  maxMessageBytes: 'max.message.bytes',
  segmentBytes: 'segment.bytes',
  timestampType: 'message.timestamp.type',
  timestampBeforeMaxMs: 'message.timestamp.before.max.ms',
  timestampAfterMaxMs: 'message.timestamp.after.max.ms',
  minInSyncReplicas: 'min.insync.replicas',
  retentionBytes: 'retention.bytes',
} as const satisfies { [Option in keyof TopicOptions]: string }

/** The configs that a topic sets for itself, as text. */
export type Overrides = Map<string, string>

/** The topic configs of one Kafka release, by name. */
export function topicConfigsOf(release: number): Map<string, TopicConfig> {
  const exists = ({ releases = since(0) }: TopicConfig): boolean => release >= releases[0] && release < releases[1]
  return new Map(Object.entries(CONFIGS).filter(([, config]) => exists(config)))
}

export function usualValue({ usual }: TopicConfig, settings: TopicSettings): string {
  return typeof usual === 'string' ? usual : usual(settings)
}

/** The text as Kafka gives it back, having parsed it. */
export function normalised({ values: { type } }: TopicConfig, text: string): string {
  if (type === CONFIG_TYPE.list) return itemsOf(text).join()
  if (type === CONFIG_TYPE.boolean) return text.trim().toLowerCase()
  if (type === CONFIG_TYPE.double && Number.isInteger(Number(text))) return Number(text).toFixed(1)
  return type === CONFIG_TYPE.int || type === CONFIG_TYPE.long ? String(BigInt(text)) : text.trim()
}

/** Why Kafka would refuse these configs, or `null`. */
export function faultInOverrides(overrides: Overrides, release: number): string | null {
  const configs = topicConfigsOf(release)
  for (const [name, text] of overrides) {
    const fault = configs.get(name)?.values.fault(text.trim(), release)
    if (fault === undefined) return `Unknown topic config name: ${name.slice(0, 300)}`
    if (fault !== null) return `Invalid value ${text.slice(0, 300)} for configuration ${name}: ${fault}`
  }
  return null
}

/** Every setting that a config can change, as it is under these overrides. */
export function settingsUnder(overrides: Overrides, defaults: TopicSettings): TopicOptions {
  const { partitions, replicationFactor, leader, ...settings } = defaults
  for (const [name, { effect }] of Object.entries(CONFIGS)) {
    const text = overrides.get(name)
    if (text !== undefined) Object.assign(settings, effect?.(text.trim()))
  }
  return settings
}

/** The overrides that stand for the options given, with the values that `settings` has for them. */
export function overridesFor(options: TopicOptions, settings: TopicSettings): Overrides {
  const given = Object.entries(CONFIG_OF_OPTION).filter(
    ([option]) => options[option as keyof TopicOptions] !== undefined,
  )
  return new Map(given.map(([, name]) => [name, usualValue(CONFIGS[name], settings)]))
}
