import type { ProducerIdentity } from '../../protocol/api/api.ts'
import type { PartitionQueue } from '../batching/topic.ts'
import type { ProducerError } from '../errors.ts'

/** Where batches get their producer id and epoch: the producer itself, or a transaction coordinator. */
export interface Identities {
  /** What new batches are stamped with. Compared by reference. */
  readonly current: ProducerIdentity | null
  /** Why the last request for it failed. */
  readonly lastFault: ProducerError | null
  /** Whether the queue may send now. If not, it is set in motion, and `IdentityListener.admitted` will follow. */
  admits(queue: PartitionQueue, needsCurrent: boolean): boolean
  /** Some partition cannot carry on with its sequences under `identity`. */
  retire(identity: ProducerIdentity): void
  /** Sends what is due. `urgent` says that someone waits. */
  pump(urgent: boolean): void
}

export interface IdentityListener {
  /** Queues that were not admitted should ask again. */
  admitted(): void
  /** No identity is to be had, so the records that wait for one must fail. */
  refused(error: ProducerError): void
}
