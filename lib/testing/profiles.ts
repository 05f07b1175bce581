import { API_NAMES, type ApiName, MESSAGES } from './wire/messages.ts'

/** The broker that the cluster imitates. */
export type ProfileName = '1.0' | '2.8' | '3.9' | '4.3' | '4.4' | 'event-hubs'

/** For each API: the highest version, a `[lowest, highest]` range, or `null` to remove it. */
export type VersionOverrides = { readonly [Api in ApiName]?: number | readonly [number, number] | null }

export interface Profile {
  /** The Apache Kafka release whose rules apply, as major.minor. */
  readonly release: number
  /** Where the broker's range is not the one that the cluster implements. */
  readonly versions: VersionOverrides
  readonly maxRequestBytes?: number
  readonly muteIdleMs?: number
  readonly resetsOnUnknownApiVersions?: boolean
  readonly refusesCompression?: boolean
}

// biome-ignore format: a table
const KAFKA_1_0: VersionOverrides = {
  Produce: 5, Fetch: 6, ListOffsets: 2, Metadata: 5, FindCoordinator: 1, ApiVersions: 1, CreateTopics: 2,
  DeleteTopics: 1, InitProducerId: 0, AddPartitionsToTxn: 0, AddOffsetsToTxn: 0, EndTxn: 0, TxnOffsetCommit: 0,
  SaslAuthenticate: 0, OffsetCommit: 3, OffsetFetch: 3, JoinGroup: 2, Heartbeat: 1, LeaveGroup: 1, SyncGroup: 1,
  CreatePartitions: 0, DeleteRecords: 0, DescribeConfigs: 0, AlterConfigs: 0, IncrementalAlterConfigs: null,
  DescribeGroups: 1, ListGroups: 1, DeleteGroups: null, OffsetDelete: null, DescribeCluster: null,
  DescribeTopicPartitions: null, ConsumerGroupHeartbeat: null,
}

const KAFKA_4: VersionOverrides = { CreateTopics: [2, 7], DeleteTopics: [1, 5], DescribeConfigs: [1, 4] }

// biome-ignore format: a table
export const PROFILES: Record<ProfileName, Profile> = {
  '1.0': { release: 1.0, versions: KAFKA_1_0 },
  '2.8': {
    release: 2.8,
    versions: {
      Produce: 9, ListOffsets: 6, Metadata: 11, FindCoordinator: 3, ApiVersions: 3, InitProducerId: 4,
      AddOffsetsToTxn: 3, EndTxn: 3, TxnOffsetCommit: 3, DescribeGroups: 5, ListGroups: 4, DescribeCluster: 0,
      DescribeTopicPartitions: null, ConsumerGroupHeartbeat: null,
    },
  },
  '3.9': {
    release: 3.9,
    versions: {
      Produce: 11, Metadata: 12, ApiVersions: 4, EndTxn: 4, TxnOffsetCommit: 4, DescribeGroups: 5, DescribeCluster: 1,
      ConsumerGroupHeartbeat: 0,
    },
  },
  '4.3': { release: 4.3, versions: { ...KAFKA_4, ApiVersions: 4 } },
  '4.4': { release: 4.4, versions: KAFKA_4 },
  'event-hubs': {
    release: 2.1,
    versions: { ...KAFKA_1_0, Produce: 7, ApiVersions: 2, InitProducerId: 1, SaslAuthenticate: 1 },
    maxRequestBytes: 1_046_528,
    muteIdleMs: 240_000,
    resetsOnUnknownApiVersions: true,
    refusesCompression: true,
  },
}

export interface OfferedApi {
  readonly name: ApiName
  readonly key: number
  readonly min: number
  readonly max: number
}

/** What ApiVersions lists, by key. */
export function offeredApis(profile: Profile, overrides: VersionOverrides): Map<number, OfferedApi> {
  const offered = new Map<number, OfferedApi>()
  for (const name of API_NAMES) {
    const { key, versions } = MESSAGES[name]
    // librdkafka turns compression and SASL off unless it sees these two from v0, though it never sends that.
    const lowest = name === 'Produce' || name === 'SaslHandshake' ? 0 : versions[0]
    const range = overrides[name] === undefined ? (profile.versions[name] ?? versions[1]) : overrides[name]
    if (range === null) continue
    const [min, max] = typeof range === 'number' ? [Math.min(lowest, range), range] : range
    offered.set(key, { name, key, min, max })
  }
  return offered
}
