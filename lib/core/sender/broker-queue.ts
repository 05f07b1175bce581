import type { BrokerChannel } from '../cluster/broker-channel.ts'
import { HangUpJudge } from './hang-ups.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'

/** The partitions that wait for one connection. */
export class BrokerQueue {
  readonly channel: BrokerChannel
  readonly highPriority: boolean
  /** Those with a batch to send, in the order of their turns. */
  readonly ready = new Set<PartitionSequencer>()
  /** Those whose batch fills while the connection is busy. */
  readonly lingering = new Set<PartitionSequencer>()
  /** Those whose next step is to read the log. */
  readonly searching = new Set<PartitionSequencer>()
  readonly hangUps = new HangUpJudge()
  /** Produce requests that have not returned. */
  inFlight = 0
  /** The request in flight may make the broker hang up, so none goes behind it. */
  carriesSuspect = false
  /** While there is no connection: the channel's failures at the last metadata refresh, and when the next is due. */
  refreshedForFailures = 0
  refreshAtMs: number | null = null

  constructor(channel: BrokerChannel, highPriority: boolean) {
    this.channel = channel
    this.highPriority = highPriority
  }

  get hasWork(): boolean {
    return this.ready.size > 0 || this.searching.size > 0
  }
}
