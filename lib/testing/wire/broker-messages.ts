import {
  array,
  bool,
  bytes,
  int8,
  int16,
  int32,
  int64,
  list,
  message,
  nullableArray,
  nullableBytes,
  nullableString,
  since,
  string,
  struct,
  tagged,
  until,
  uuid,
} from './schema.ts'

const endpoint = { nodeId: int32, host: string, port: int32 }

export const ApiVersions = message(
  { key: 18, versions: [0, 5], flexibleFrom: 3 },
  {
    softwareName: since(3, string),
    softwareVersion: since(3, string),
    clusterId: since(5, nullableString, null),
    nodeId: since(5, int32, -1),
  },
  {
    errorCode: int16,
    apis: list({ key: int16, min: int16, max: int16 }),
    throttleMs: since(1, int32),
    supportedFeatures: tagged(0, list({ name: string, min: int16, max: int16 })),
    featuresEpoch: tagged(1, int64),
    finalizedFeatures: tagged(2, list({ name: string, max: int16, min: int16 })),
  },
)

export const Metadata = message(
  { key: 3, versions: [0, 13], flexibleFrom: 9 },
  {
    topics: nullableArray(struct({ id: since(10, uuid), name: nullableString })),
    allowAutoCreation: since(4, bool, true),
    includeClusterOperations: until(10, since(8, bool)),
    includeTopicOperations: since(8, bool),
  },
  {
    throttleMs: since(3, int32),
    brokers: list({ ...endpoint, rack: since(1, nullableString) }),
    clusterId: since(2, nullableString),
    controllerId: since(1, int32),
    topics: list({
      errorCode: int16,
      name: nullableString,
      id: since(10, uuid),
      isInternal: since(1, bool),
      partitions: list({
        errorCode: int16,
        partition: int32,
        leader: int32,
        leaderEpoch: since(7, int32),
        replicas: array(int32),
        inSyncReplicas: array(int32),
        offlineReplicas: since(5, array(int32)),
      }),
      operations: since(8, int32, -(2 ** 31)),
    }),
    clusterOperations: until(10, since(8, int32, -(2 ** 31))),
    errorCode: since(13, int16),
  },
)

const topicByNameOrId = { name: until(12, string), id: since(13, uuid) }

export const Produce = message(
  { key: 0, versions: [3, 13], flexibleFrom: 9 },
  {
    transactionalId: nullableString,
    acks: int16,
    timeoutMs: int32,
    topics: list({ ...topicByNameOrId, partitions: list({ partition: int32, records: nullableBytes }) }),
  },
  {
    topics: list({
      ...topicByNameOrId,
      partitions: list({
        partition: int32,
        errorCode: int16,
        baseOffset: int64,
        logAppendTimeMs: int64,
        logStartOffset: since(5, int64),
        recordErrors: since(8, list({ index: int32, message: nullableString })),
        errorMessage: since(8, nullableString),
        currentLeader: tagged(0, since(10, struct({ id: int32, epoch: int32 }))),
      }),
    }),
    throttleMs: int32,
    endpoints: tagged(0, since(10, list({ ...endpoint, rack: nullableString }))),
  },
)

export const Fetch = message(
  { key: 1, versions: [4, 12], flexibleFrom: 12 },
  {
    replicaId: int32,
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: int32,
    isolationLevel: int8,
    sessionId: since(7, int32),
    sessionEpoch: since(7, int32, -1),
    topics: list({
      name: string,
      partitions: list({
        partition: int32,
        leaderEpoch: since(9, int32, -1),
        offset: int64,
        lastFetchedEpoch: since(12, int32, -1),
        logStartOffset: since(5, int64),
        maxBytes: int32,
      }),
    }),
    forgotten: since(7, list({ name: string, partitions: array(int32) })),
    rack: since(11, string),
  },
  {
    throttleMs: int32,
    errorCode: since(7, int16),
    sessionId: since(7, int32),
    topics: list({
      name: string,
      partitions: list({
        partition: int32,
        errorCode: int16,
        highWatermark: int64,
        lastStableOffset: int64,
        logStartOffset: since(5, int64),
        aborted: nullableArray(struct({ producerId: int64, firstOffset: int64 })),
        preferredReplica: since(11, int32, -1),
        records: bytes,
      }),
    }),
  },
)

export const ListOffsets = message(
  { key: 2, versions: [1, 7], flexibleFrom: 6 },
  {
    replicaId: int32,
    isolationLevel: since(2, int8),
    topics: list({
      name: string,
      partitions: list({ partition: int32, leaderEpoch: since(4, int32, -1), timestamp: int64 }),
    }),
  },
  {
    throttleMs: since(2, int32),
    topics: list({
      name: string,
      partitions: list({
        partition: int32,
        errorCode: int16,
        timestamp: int64,
        offset: int64,
        leaderEpoch: since(4, int32, -1),
      }),
    }),
  },
)

export const SaslHandshake = message(
  { key: 17, versions: [1, 1] },
  { mechanism: string },
  { errorCode: int16, mechanisms: array(string) },
)

export const SaslAuthenticate = message(
  { key: 36, versions: [0, 2], flexibleFrom: 2 },
  { message: bytes },
  { errorCode: int16, errorMessage: nullableString, message: bytes, sessionLifetimeMs: since(1, int64, 0n) },
)
