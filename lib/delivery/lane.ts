import type { Endpoint } from '../cluster/endpoint.ts'
import type { PartitionFlow } from './partition-flow.ts'

/** The partitions that wait for one connection. */
export class Lane {
  readonly endpoint: Endpoint
  readonly highPriority: boolean
  /** Those with a batch to send, in the order of their turns. */
  readonly ready = new Set<PartitionFlow>()
  /** Those whose batch fills while the connection is busy. */
  readonly lingering = new Set<PartitionFlow>()
  /** Produce requests that have not returned. */
  inFlight = 0
  /** While there is no connection: the endpoint's failures at the last metadata refresh, and when the next is due. */
  refreshedForFailures = 0
  refreshAtMs: number | null = null

  constructor(endpoint: Endpoint, highPriority: boolean) {
    this.endpoint = endpoint
    this.highPriority = highPriority
  }
}
