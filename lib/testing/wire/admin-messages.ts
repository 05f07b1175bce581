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
  nullableString,
  nullableStruct,
  since,
  string,
  struct,
  until,
  uuid,
} from './schema.ts'

const config = { name: string, value: nullableString }
const resource = { resourceType: int8, resourceName: string }
const outcome = { errorCode: int16, errorMessage: nullableString }

export const CreateTopics = message(
  { key: 19, versions: [0, 7], flexibleFrom: 5 },
  {
    topics: list({
      name: string,
      partitions: int32,
      replicationFactor: int16,
      assignments: list({ partition: int32, brokers: array(int32) }),
      configs: list(config),
    }),
    timeoutMs: int32,
    validateOnly: since(1, bool),
  },
  {
    throttleMs: since(2, int32),
    topics: list({
      name: string,
      id: since(7, uuid),
      errorCode: int16,
      errorMessage: since(1, nullableString),
      partitions: since(5, int32, -1),
      replicationFactor: since(5, int16, -1),
      configs: since(5, list({ ...config, readOnly: bool, source: int8, isSensitive: bool })),
    }),
  },
)

export const DeleteTopics = message(
  { key: 20, versions: [0, 5], flexibleFrom: 4 },
  { names: array(string), timeoutMs: int32 },
  {
    throttleMs: since(1, int32),
    topics: list({ name: string, errorCode: int16, errorMessage: since(5, nullableString) }),
  },
)

export const CreatePartitions = message(
  { key: 37, versions: [0, 3], flexibleFrom: 2 },
  {
    topics: list({ name: string, count: int32, assignments: nullableArray(struct({ brokers: array(int32) })) }),
    timeoutMs: int32,
    validateOnly: bool,
  },
  { throttleMs: int32, topics: list({ name: string, ...outcome }) },
)

export const DeleteRecords = message(
  { key: 21, versions: [0, 2], flexibleFrom: 2 },
  { topics: list({ name: string, partitions: list({ partition: int32, offset: int64 }) }), timeoutMs: int32 },
  {
    throttleMs: int32,
    topics: list({ name: string, partitions: list({ partition: int32, lowWatermark: int64, errorCode: int16 }) }),
  },
)

export const DescribeConfigs = message(
  { key: 32, versions: [0, 4], flexibleFrom: 4 },
  {
    resources: list({ ...resource, names: nullableArray(string) }),
    includeSynonyms: since(1, bool),
    includeDocumentation: since(3, bool),
  },
  {
    throttleMs: int32,
    resources: list({
      ...outcome,
      ...resource,
      configs: list({
        ...config,
        readOnly: bool,
        isDefault: until(0, bool),
        source: since(1, int8),
        isSensitive: bool,
        synonyms: since(1, list({ ...config, source: int8 })),
        type: since(3, int8),
        documentation: since(3, nullableString),
      }),
    }),
  },
)

const altered = { throttleMs: int32, resources: list({ ...outcome, ...resource }) }

export const AlterConfigs = message(
  { key: 33, versions: [0, 2], flexibleFrom: 2 },
  { resources: list({ ...resource, configs: list(config) }), validateOnly: bool },
  altered,
)

export const IncrementalAlterConfigs = message(
  { key: 44, versions: [0, 1], flexibleFrom: 1 },
  {
    resources: list({ ...resource, configs: list({ name: string, operation: int8, value: nullableString }) }),
    validateOnly: bool,
  },
  altered,
)

/** The value that says no operations were asked for. */
const NOT_ASKED = -(2 ** 31)

export const DescribeCluster = message(
  { key: 60, versions: [0, 2], flexibleFrom: 0 },
  { includeOperations: bool, endpointType: since(1, int8, 1), includeFenced: since(2, bool) },
  {
    throttleMs: int32,
    ...outcome,
    endpointType: since(1, int8, 1),
    clusterId: string,
    controllerId: int32,
    brokers: list({ nodeId: int32, host: string, port: int32, rack: nullableString, isFenced: since(2, bool) }),
    operations: since(0, int32, NOT_ASKED),
  },
)

const cursor = nullableStruct({ name: string, partition: int32 })

export const DescribeTopicPartitions = message(
  { key: 75, versions: [0, 0], flexibleFrom: 0 },
  { topics: list({ name: string }), partitionLimit: int32, cursor },
  {
    throttleMs: int32,
    topics: list({
      errorCode: int16,
      name: nullableString,
      id: uuid,
      isInternal: bool,
      partitions: list({
        errorCode: int16,
        partition: int32,
        leader: int32,
        leaderEpoch: int32,
        replicas: array(int32),
        inSyncReplicas: array(int32),
        eligibleLeaders: since(0, nullableArray(int32), []),
        lastKnownEligibleLeaders: since(0, nullableArray(int32), []),
        offlineReplicas: array(int32),
      }),
      operations: since(0, int32, NOT_ASKED),
    }),
    cursor,
  },
)

export const DescribeGroups = message(
  { key: 15, versions: [0, 6], flexibleFrom: 5 },
  { groupIds: array(string), includeOperations: since(3, bool) },
  {
    throttleMs: since(1, int32),
    groups: list({
      errorCode: int16,
      errorMessage: since(6, nullableString),
      groupId: string,
      state: string,
      protocolType: string,
      protocol: string,
      members: list({
        memberId: string,
        groupInstanceId: since(4, nullableString),
        clientId: string,
        clientHost: string,
        metadata: bytes,
        assignment: bytes,
      }),
      operations: since(3, int32, NOT_ASKED),
    }),
  },
)

export const ListGroups = message(
  { key: 16, versions: [0, 5], flexibleFrom: 3 },
  { states: since(4, array(string)), types: since(5, array(string)) },
  {
    throttleMs: since(1, int32),
    errorCode: int16,
    groups: list({ groupId: string, protocolType: string, state: since(4, string), type: since(5, string) }),
  },
)

export const DeleteGroups = message(
  { key: 42, versions: [0, 2], flexibleFrom: 2 },
  { groupIds: array(string) },
  { throttleMs: int32, groups: list({ groupId: string, errorCode: int16 }) },
)

export const OffsetDelete = message(
  { key: 47, versions: [0, 0] },
  { groupId: string, topics: list({ name: string, partitions: array(int32) }) },
  {
    errorCode: int16,
    throttleMs: int32,
    topics: list({ name: string, partitions: list({ partition: int32, errorCode: int16 }) }),
  },
)
