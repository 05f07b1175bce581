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

const producer = { transactionalId: string, producerId: int64, producerEpoch: int16 }
const partitionErrors = list({ name: string, partitions: list({ partition: int32, errorCode: int16 }) })

export const FindCoordinator = message(
  { key: 10, versions: [0, 6], flexibleFrom: 3 },
  { key: until(3, string), keyType: since(1, int8), keys: since(4, array(string)) },
  {
    throttleMs: since(1, int32),
    errorCode: until(3, int16),
    errorMessage: until(3, since(1, nullableString)),
    nodeId: until(3, int32),
    host: until(3, string),
    port: until(3, int32),
    coordinators: since(
      4,
      list({ key: string, nodeId: int32, host: string, port: int32, errorCode: int16, errorMessage: nullableString }),
    ),
  },
)

export const InitProducerId = message(
  { key: 22, versions: [0, 5], flexibleFrom: 2 },
  {
    transactionalId: nullableString,
    transactionTimeoutMs: int32,
    producerId: since(3, int64),
    producerEpoch: since(3, int16, -1),
  },
  { throttleMs: int32, errorCode: int16, producerId: int64, producerEpoch: since(0, int16, -1) },
)

/** Later versions are for brokers only. */
export const AddPartitionsToTxn = message(
  { key: 24, versions: [0, 3], flexibleFrom: 3 },
  { ...producer, topics: list({ name: string, partitions: array(int32) }) },
  { throttleMs: int32, topics: partitionErrors },
)

export const AddOffsetsToTxn = message(
  { key: 25, versions: [0, 4], flexibleFrom: 3 },
  { ...producer, groupId: string },
  { throttleMs: int32, errorCode: int16 },
)

export const EndTxn = message(
  { key: 26, versions: [0, 5], flexibleFrom: 3 },
  { ...producer, commit: bool },
  { throttleMs: int32, errorCode: int16, producerId: since(5, int64), producerEpoch: since(5, int16, -1) },
)

export const TxnOffsetCommit = message(
  { key: 28, versions: [0, 5], flexibleFrom: 3 },
  {
    transactionalId: string,
    groupId: string,
    producerId: int64,
    producerEpoch: int16,
    generationId: since(3, int32, -1),
    memberId: since(3, string),
    groupInstanceId: since(3, nullableString),
    topics: list({
      name: string,
      partitions: list({ partition: int32, offset: int64, leaderEpoch: since(2, int32, -1), metadata: nullableString }),
    }),
  },
  { throttleMs: int32, topics: partitionErrors },
)

export const OffsetCommit = message(
  { key: 8, versions: [2, 7] },
  {
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: since(7, nullableString),
    retentionMs: until(4, int64),
    topics: list({
      name: string,
      partitions: list({ partition: int32, offset: int64, leaderEpoch: since(6, int32, -1), metadata: nullableString }),
    }),
  },
  { throttleMs: since(3, int32), topics: partitionErrors },
)

export const OffsetFetch = message(
  { key: 9, versions: [1, 7], flexibleFrom: 6 },
  {
    groupId: string,
    topics: nullableArray(struct({ name: string, partitions: array(int32) })),
    requireStable: since(7, bool),
  },
  {
    throttleMs: since(3, int32),
    topics: list({
      name: string,
      partitions: list({
        partition: int32,
        offset: int64,
        leaderEpoch: since(5, int32, -1),
        metadata: nullableString,
        errorCode: int16,
      }),
    }),
    errorCode: since(2, int16),
  },
)

export const JoinGroup = message(
  { key: 11, versions: [0, 5] },
  {
    groupId: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: since(1, int32, -1),
    memberId: string,
    groupInstanceId: since(5, nullableString),
    protocolType: string,
    protocols: list({ name: string, metadata: bytes }),
  },
  {
    throttleMs: since(2, int32),
    errorCode: int16,
    generationId: since(0, int32, -1),
    protocol: string,
    leaderId: string,
    memberId: string,
    members: list({ memberId: string, groupInstanceId: since(5, nullableString), metadata: bytes }),
  },
)

const member = { groupId: string, generationId: int32, memberId: string, groupInstanceId: since(3, nullableString) }
const plainAnswer = { throttleMs: since(1, int32), errorCode: int16 }

export const Heartbeat = message({ key: 12, versions: [0, 3] }, member, plainAnswer)

export const LeaveGroup = message({ key: 13, versions: [0, 2] }, { groupId: string, memberId: string }, plainAnswer)

export const SyncGroup = message(
  { key: 14, versions: [0, 3] },
  { ...member, assignments: list({ memberId: string, assignment: bytes }) },
  { ...plainAnswer, assignment: bytes },
)

const ownedPartitions = struct({ topicId: uuid, partitions: array(int32) })

export const ConsumerGroupHeartbeat = message(
  { key: 68, versions: [0, 1], flexibleFrom: 0 },
  {
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    groupInstanceId: nullableString,
    rack: nullableString,
    rebalanceTimeoutMs: int32,
    topics: nullableArray(string),
    topicPattern: since(1, nullableString),
    assignor: nullableString,
    owned: nullableArray(ownedPartitions),
  },
  {
    throttleMs: int32,
    errorCode: int16,
    errorMessage: nullableString,
    memberId: nullableString,
    memberEpoch: int32,
    heartbeatIntervalMs: int32,
    assignment: nullableStruct({ topics: array(ownedPartitions) }),
  },
)
