import {
  array,
  bool,
  int8,
  int16,
  int32,
  int64,
  list,
  message,
  nullableArray,
  nullableString,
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
