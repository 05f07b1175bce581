export {
  type CheckResult,
  type ConformanceOptions,
  type ConformanceReport,
  formatReport,
  formatResult,
  formatSummary,
  listChecks,
  runConformance,
  toJUnitXml,
} from '../conformance/index.ts'
export type { Fault, FaultDetail, FaultFilter, NextFault, PlannedFault, RequestHook } from './faults.ts'
export type { ReadOptions, StoredBatch, StoredRecord } from './inspector.ts'
export type { Rule, TopicOptions } from './options.ts'
export type { ProfileName, VersionOverrides } from './profiles.ts'
export type { CloseListener, ConnectionInfo, OfferedBatch, SeenRequest } from './requests.ts'
export type { SaslConversation, SaslLogin, SaslOptions, SaslStep } from './sasl/mechanisms.ts'
export { type EmbeddedRegistry, type EmbeddedRegistryOptions, startSchemaRegistry } from './schema-registry/server.ts'
export type { RegisteredSchema } from './schema-registry/store.ts'
export { type Cluster, type ClusterOptions, startCluster } from './server.ts'
export type { GroupOffset } from './state/group.ts'
export type { KafkaErrorName } from './wire/error-codes.ts'
export type { ApiName } from './wire/messages.ts'
