import type { ApiName } from '../wire/messages.ts'
import { CreatePartitions, CreateTopics, DeleteRecords, DeleteTopics } from './admin.ts'
import { type Handler, injectedError } from './call.ts'
import { AlterConfigs, DescribeConfigs, IncrementalAlterConfigs } from './configs.ts'
import { ApiVersions, DescribeCluster, DescribeTopicPartitions, FindCoordinator, Metadata } from './discovery.ts'
import { Fetch, ListOffsets } from './fetch.ts'
import { DeleteGroups, DescribeGroups, ListGroups, OffsetDelete } from './group-admin.ts'
import {
  ConsumerGroupHeartbeat,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  OffsetCommit,
  OffsetFetch,
  SyncGroup,
} from './groups.ts'
import { Produce } from './produce.ts'
import { AddOffsetsToTxn, AddPartitionsToTxn, EndTxn, InitProducerId, TxnOffsetCommit } from './transactions.ts'

export const HANDLERS: { readonly [Api in ApiName]: Handler<Api> } = {
  ApiVersions,
  Metadata,
  FindCoordinator,
  Produce,
  Fetch,
  ListOffsets,
  CreateTopics,
  DeleteTopics,
  CreatePartitions,
  DeleteRecords,
  DescribeConfigs,
  AlterConfigs,
  IncrementalAlterConfigs,
  InitProducerId,
  AddPartitionsToTxn,
  AddOffsetsToTxn,
  TxnOffsetCommit,
  EndTxn,
  JoinGroup,
  SyncGroup,
  Heartbeat,
  ConsumerGroupHeartbeat,
  LeaveGroup,
  OffsetCommit,
  OffsetFetch,
  DescribeCluster,
  DescribeTopicPartitions,
  DescribeGroups,
  ListGroups,
  DeleteGroups,
  OffsetDelete,
  SaslHandshake: ({ mechanism }, call, reply) => reply(call.sasl.handshake(mechanism, injectedError(call))),
  SaslAuthenticate: ({ message }, call, reply) => call.sasl.authenticate(message, injectedError(call), reply),
}
