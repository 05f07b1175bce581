// What each message means to the client, from its fields under Kafka's names.
import { NO_UUID, type Struct } from '../support/definitions.ts'
import type { APIS } from './apis.ts'

interface Meaning {
  /** Changes a generated request into one that the client could send, and gives the client's form of it. */
  request(wire: Struct, version: number): Struct
  /** Changes a generated response into one that a broker could send, and gives the client's form of it. */
  response(wire: Struct, version: number): Struct
}

const idOf = (uuid: string) => (uuid === NO_UUID ? null : uuid)
const identityOf = (wire: Struct) => ({ id: wire.ProducerId, epoch: wire.ProducerEpoch })
const outcomeOf = (wire: Struct) => ({ throttleTimeMs: wire.ThrottleTimeMs ?? 0, errorCode: wire.ErrorCode })
const brokerOf = (wire: Struct) => ({ nodeId: wire.NodeId, host: wire.Host, port: wire.Port, rack: wire.Rack })
const holderOf = (wire: Struct) => ({ transactionalId: wire.TransactionalId, identity: identityOf(wire) })

function partitionErrors(wire: Struct, topics: Struct[]): Struct {
  return {
    throttleTimeMs: wire.ThrottleTimeMs,
    topics: topics.map((topic) => ({
      name: topic.Name,
      partitions: (topic.Partitions ?? topic.ResultsByPartition).map((partition: Struct) => ({
        partition: partition.PartitionIndex,
        errorCode: partition.ErrorCode ?? partition.PartitionErrorCode,
      })),
    })),
  }
}

function producedPartition(wire: Struct): Struct {
  const { LeaderId: leaderId, LeaderEpoch: leaderEpoch } = wire.CurrentLeader
  return {
    partition: wire.Index,
    errorCode: wire.ErrorCode,
    baseOffset: wire.BaseOffset,
    logAppendTimeMs: Number(wire.LogAppendTimeMs),
    logStartOffset: wire.LogStartOffset,
    recordErrors: wire.RecordErrors.map((error: Struct) => ({
      index: error.BatchIndex,
      message: error.BatchIndexErrorMessage,
    })),
    errorMessage: wire.ErrorMessage,
    currentLeader: leaderId === -1 || leaderEpoch === -1 ? null : { leaderId, leaderEpoch },
  }
}

export const MEANINGS: Record<keyof typeof APIS, Meaning> = {
  ApiVersions: {
    request(wire) {
      if (wire.ClusterId === null) wire.NodeId = -1
      const expected = wire.ClusterId === null ? undefined : { clusterId: wire.ClusterId, nodeId: wire.NodeId }
      return { softwareName: wire.ClientSoftwareName, softwareVersion: wire.ClientSoftwareVersion, expected }
    },
    response(wire) {
      if (wire.ErrorCode === 35) wire.ErrorCode = 0
      return {
        ...outcomeOf(wire),
        versions: new Map(
          wire.ApiKeys.map((api: Struct) => [api.ApiKey, { minVersion: api.MinVersion, maxVersion: api.MaxVersion }]),
        ),
        finalizedFeatures: new Map(
          wire.FinalizedFeatures.map((feature: Struct) => [feature.Name, feature.MaxVersionLevel]),
        ),
        finalizedFeaturesEpoch: wire.FinalizedFeaturesEpoch,
      }
    },
  },
  Metadata: {
    request(wire) {
      const topics = wire.Topics?.map((topic: Struct) => topic.Name ?? '') ?? null
      wire.Topics = topics?.map((Name: string) => ({ Name })) ?? null
      wire.IncludeClusterAuthorizedOperations = false
      return {
        topics,
        allowAutoTopicCreation: wire.AllowAutoTopicCreation,
        includeOperations: wire.IncludeTopicAuthorizedOperations,
      }
    },
    response: (wire) => ({
      ...outcomeOf(wire),
      brokers: wire.Brokers.map(brokerOf),
      clusterId: wire.ClusterId,
      controllerId: wire.ControllerId,
      topics: wire.Topics.map((topic: Struct) => ({
        errorCode: topic.ErrorCode,
        name: topic.Name ?? '',
        topicId: idOf(topic.TopicId),
        isInternal: topic.IsInternal,
        ...(topic.TopicAuthorizedOperations > 0 && { operations: topic.TopicAuthorizedOperations }),
        partitions: topic.Partitions.map((partition: Struct) => ({
          errorCode: partition.ErrorCode,
          partition: partition.PartitionIndex,
          leaderId: partition.LeaderId,
          leaderEpoch: partition.LeaderEpoch,
          replicas: partition.ReplicaNodes,
          inSyncReplicas: partition.IsrNodes,
          offlineReplicas: partition.OfflineReplicas,
        })),
      })),
    }),
  },
  Produce: {
    request: (wire) => ({
      transactionalId: wire.TransactionalId,
      acks: wire.Acks,
      timeoutMs: wire.TimeoutMs,
      topics: wire.TopicData.map((topic: Struct) => ({
        name: topic.Name,
        topicId: topic.TopicId,
        partitions: topic.PartitionData.map((data: Struct) => {
          data.Records ??= Buffer.alloc(0)
          return { partition: data.Index, records: data.Records }
        }),
      })),
    }),
    response: (wire, version) => ({
      throttleTimeMs: wire.ThrottleTimeMs,
      topics: wire.Responses.map((topic: Struct) => ({
        name: version >= 13 ? null : topic.Name,
        topicId: idOf(topic.TopicId),
        partitions: topic.PartitionResponses.map(producedPartition),
      })),
      nodeEndpoints: wire.NodeEndpoints.map(brokerOf),
    }),
  },
  Fetch: {
    request(wire) {
      Object.assign(wire, { ClusterId: null, ReplicaId: -1, SessionId: 0, SessionEpoch: -1 })
      Object.assign(wire, { IsolationLevel: wire.IsolationLevel & 1, ForgottenTopicsData: [], RackId: '' })
      return {
        maxWaitMs: wire.MaxWaitMs,
        minBytes: wire.MinBytes,
        maxBytes: wire.MaxBytes,
        readCommitted: wire.IsolationLevel === 1,
        topics: wire.Topics.map((topic: Struct) => ({
          name: topic.Topic,
          partitions: topic.Partitions.map((asked: Struct) => {
            Object.assign(asked, { CurrentLeaderEpoch: -1, LastFetchedEpoch: -1, LogStartOffset: -1n })
            return { partition: asked.Partition, offset: asked.FetchOffset, maxBytes: asked.PartitionMaxBytes }
          }),
        })),
      }
    },
    response: (wire) => ({
      ...outcomeOf(wire),
      topics: wire.Responses.map((topic: Struct) => ({
        name: topic.Topic,
        partitions: topic.Partitions.map((data: Struct) => ({
          partition: data.PartitionIndex,
          errorCode: data.ErrorCode,
          highWatermark: data.HighWatermark,
          lastStableOffset: data.LastStableOffset,
          logStartOffset: data.LogStartOffset,
          abortedTransactions: (data.AbortedTransactions ?? []).map((aborted: Struct) => ({
            producerId: aborted.ProducerId,
            firstOffset: aborted.FirstOffset,
          })),
          records: data.Records ?? Buffer.alloc(0),
        })),
      })),
    }),
  },
  OffsetFetch: {
    request(wire) {
      wire.RequireStable = true
      const topics = wire.Topics?.map((topic: Struct) => ({ name: topic.Name, partitions: topic.PartitionIndexes }))
      return { groupId: wire.GroupId, topics: topics ?? null }
    },
    response: (wire) => ({
      ...outcomeOf(wire),
      topics: wire.Topics.map((topic: Struct) => ({
        name: topic.Name,
        partitions: topic.Partitions.map((each: Struct) => ({
          partition: each.PartitionIndex,
          offset: each.CommittedOffset,
          leaderEpoch: each.CommittedLeaderEpoch,
          metadata: each.Metadata,
          errorCode: each.ErrorCode,
        })),
      })),
    }),
  },
  ListOffsets: {
    request(wire) {
      Object.assign(wire, { ReplicaId: -1, IsolationLevel: wire.IsolationLevel & 1 })
      return {
        readCommitted: wire.IsolationLevel === 1,
        topics: wire.Topics.map((topic: Struct) => ({
          name: topic.Name,
          partitions: topic.Partitions.map((asked: Struct) => {
            asked.CurrentLeaderEpoch = -1
            return { partition: asked.PartitionIndex, timestamp: asked.Timestamp }
          }),
        })),
      }
    },
    response: (wire) => ({
      throttleTimeMs: wire.ThrottleTimeMs,
      topics: wire.Topics.map((topic: Struct) => ({
        name: topic.Name,
        partitions: topic.Partitions.map((listed: Struct) => ({
          partition: listed.PartitionIndex,
          errorCode: listed.ErrorCode,
          offset: listed.Offset,
        })),
      })),
    }),
  },
  CreateTopics: {
    request: (wire) => ({
      topics: wire.Topics.map((topic: Struct) => {
        topic.Assignments = []
        return {
          name: topic.Name,
          partitions: topic.NumPartitions,
          replicationFactor: topic.ReplicationFactor,
          configs: topic.Configs.map((config: Struct) => ({ name: config.Name, value: config.Value })),
        }
      }),
      timeoutMs: wire.timeoutMs,
      validateOnly: wire.validateOnly,
    }),
    response: (wire) => ({
      throttleTimeMs: wire.ThrottleTimeMs,
      topics: wire.Topics.map((topic: Struct) => ({
        name: topic.Name,
        errorCode: topic.ErrorCode,
        errorMessage: topic.ErrorMessage,
        partitions: topic.NumPartitions,
        replicationFactor: topic.ReplicationFactor,
      })),
    }),
  },
  DescribeConfigs: {
    request(wire) {
      Object.assign(wire, { IncludeSynonyms: false, IncludeDocumentation: false })
      return {
        resources: wire.Resources.map((resource: Struct) => ({
          type: resource.ResourceType,
          name: resource.ResourceName,
          configNames: resource.ConfigurationKeys,
        })),
      }
    },
    response: (wire) => ({
      throttleTimeMs: wire.ThrottleTimeMs,
      resources: wire.Results.map((result: Struct) => ({
        errorCode: result.ErrorCode,
        errorMessage: result.ErrorMessage,
        type: result.ResourceType,
        name: result.ResourceName,
        configs: result.Configs.map((each: Struct) => ({
          name: each.Name,
          value: each.Value,
          source: each.ConfigSource,
        })),
      })),
    }),
  },
  InitProducerId: {
    request: (wire) => ({
      transactionalId: wire.TransactionalId,
      transactionTimeoutMs: wire.TransactionTimeoutMs,
      current: wire.ProducerId === -1n && wire.ProducerEpoch === -1 ? null : identityOf(wire),
    }),
    response: (wire) => ({ ...outcomeOf(wire), identity: identityOf(wire) }),
  },
  FindCoordinator: {
    request(wire) {
      wire.Key = wire.CoordinatorKeys[0] ?? wire.Key
      wire.CoordinatorKeys = [wire.Key]
      wire.KeyType &= 1
      return { key: wire.Key, keyType: wire.KeyType === 0 ? 'group' : 'transaction' }
    },
    response(wire, version) {
      const found = wire.Coordinators[0] ?? { ...wire }
      wire.Coordinators = [found]
      return {
        throttleTimeMs: wire.ThrottleTimeMs,
        errorCode: found.ErrorCode,
        errorMessage: version === 0 ? null : found.ErrorMessage,
        nodeId: found.NodeId,
        host: found.Host,
        port: found.Port,
      }
    },
  },
  AddPartitionsToTxn: {
    request: (wire) => ({
      transactionalId: wire.V3AndBelowTransactionalId,
      identity: { id: wire.V3AndBelowProducerId, epoch: wire.V3AndBelowProducerEpoch },
      topics: wire.V3AndBelowTopics.map((topic: Struct) => ({ name: topic.Name, partitions: topic.Partitions })),
    }),
    response: (wire) => partitionErrors(wire, wire.ResultsByTopicV3AndBelow),
  },
  AddOffsetsToTxn: { request: (wire) => ({ ...holderOf(wire), groupId: wire.GroupId }), response: outcomeOf },
  TxnOffsetCommit: {
    request: (wire) => ({
      ...holderOf(wire),
      groupId: wire.GroupId,
      generationId: wire.GenerationIdOrMemberEpoch,
      memberId: wire.MemberId,
      groupInstanceId: wire.GroupInstanceId,
      topics: wire.Topics.map((topic: Struct) => ({
        name: topic.Name,
        partitions: topic.Partitions.map((partition: Struct) => ({
          partition: partition.PartitionIndex,
          offset: partition.CommittedOffset,
          leaderEpoch: partition.CommittedLeaderEpoch,
          metadata: partition.CommittedMetadata,
        })),
      })),
    }),
    response: (wire) => partitionErrors(wire, wire.Topics),
  },
  EndTxn: {
    request: (wire) => ({ ...holderOf(wire), commit: wire.Committed }),
    response: (wire) => ({ ...outcomeOf(wire), identity: wire.ProducerId === -1n ? null : identityOf(wire) }),
  },
  DescribeTransactions: {
    request: (wire) => ({ transactionalIds: wire.TransactionalIds }),
    response: (wire) => ({
      throttleTimeMs: wire.ThrottleTimeMs,
      states: wire.TransactionStates.map((each: Struct) => each.TransactionState),
    }),
  },
  SaslHandshake: {
    request: (wire) => ({ mechanism: wire.Mechanism }),
    response: (wire) => ({ ...outcomeOf(wire), mechanisms: wire.Mechanisms }),
  },
  SaslAuthenticate: {
    request: (wire) => ({ authBytes: wire.AuthBytes }),
    response: (wire) => ({
      ...outcomeOf(wire),
      errorMessage: wire.ErrorMessage,
      authBytes: wire.AuthBytes,
      sessionLifetimeMs: Number(wire.SessionLifetimeMs),
    }),
  },
}
