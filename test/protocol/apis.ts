import { ADD_OFFSETS_TO_TXN } from '../../protocol/api/add-offsets-to-txn.ts'
import { ADD_PARTITIONS_TO_TXN } from '../../protocol/api/add-partitions-to-txn.ts'
import { API_VERSIONS } from '../../protocol/api/api-versions.ts'
import { CREATE_TOPICS } from '../../protocol/api/create-topics.ts'
import { DESCRIBE_CONFIGS } from '../../protocol/api/describe-configs.ts'
import { DESCRIBE_TRANSACTIONS } from '../../protocol/api/describe-transactions.ts'
import { END_TXN } from '../../protocol/api/end-txn.ts'
import { FETCH } from '../../protocol/api/fetch.ts'
import { FIND_COORDINATOR } from '../../protocol/api/find-coordinator.ts'
import { INIT_PRODUCER_ID } from '../../protocol/api/init-producer-id.ts'
import { LIST_OFFSETS } from '../../protocol/api/list-offsets.ts'
import { METADATA } from '../../protocol/api/metadata.ts'
import { OFFSET_FETCH } from '../../protocol/api/offset-fetch.ts'
import { PRODUCE } from '../../protocol/api/produce.ts'
import { SASL_AUTHENTICATE } from '../../protocol/api/sasl-authenticate.ts'
import { SASL_HANDSHAKE } from '../../protocol/api/sasl-handshake.ts'
import { TXN_OFFSET_COMMIT } from '../../protocol/api/txn-offset-commit.ts'
import type { VersionRange } from '../../protocol/versions.ts'

/** Every API that the client speaks, by name. */
export const APIS = {
  AddOffsetsToTxn: ADD_OFFSETS_TO_TXN,
  AddPartitionsToTxn: ADD_PARTITIONS_TO_TXN,
  ApiVersions: API_VERSIONS,
  CreateTopics: CREATE_TOPICS,
  DescribeConfigs: DESCRIBE_CONFIGS,
  DescribeTransactions: DESCRIBE_TRANSACTIONS,
  EndTxn: END_TXN,
  Fetch: FETCH,
  FindCoordinator: FIND_COORDINATOR,
  InitProducerId: INIT_PRODUCER_ID,
  ListOffsets: LIST_OFFSETS,
  Metadata: METADATA,
  OffsetFetch: OFFSET_FETCH,
  Produce: PRODUCE,
  SaslAuthenticate: SASL_AUTHENTICATE,
  SaslHandshake: SASL_HANDSHAKE,
  TxnOffsetCommit: TXN_OFFSET_COMMIT,
}

/** Each version in a range, lowest first. */
export function versionsOf({ minVersion, maxVersion }: VersionRange): number[] {
  return Array.from({ length: maxVersion - minVersion + 1 }, (_, index) => minVersion + index)
}
