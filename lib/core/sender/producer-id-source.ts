import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import type { ProducerError } from '../../api/errors.ts'
import type { PartitionQueue } from '../accumulator/topic.ts'
import type { ContinuityListener } from '../cluster/continuity.ts'

/**
 * Whether a producer id is still ours alone.
 *
 * - `'sound'`: a connection to the cluster that gave it has stayed open.
 * - `'unconfirmed'`: none has, so it serves only to repeat batches in doubt, and to shut out their late copies.
 * - `'shared'`: there is a sign that another cluster has given it to someone else, so it serves for nothing.
 */
export type Standing = 'sound' | 'unconfirmed' | 'shared'

/** Where batches get their producer id and epoch: the producer itself, or a transaction coordinator. */
export interface ProducerIdSource extends ContinuityListener {
  /** What new batches are stamped with. Compared by reference. */
  readonly current: ProducerIdentity | null
  /** Why the last request for it failed. */
  readonly lastFault: ProducerError | null
  /** Whether the queue may send now. If not, it is set in motion, and `ProducerIdListener.admitted` will follow. */
  admits(queue: PartitionQueue): boolean
  standingOf(identity: ProducerIdentity): Standing
  /** The same id with the next epoch, if the producer may raise it by itself. */
  successorOf(identity: ProducerIdentity): ProducerIdentity | null
  /** A broker's answer shows that another producer has this id. */
  distrust(identity: ProducerIdentity): void
  /** Some partition cannot carry on with its sequences under `identity`. */
  bumpEpoch(identity: ProducerIdentity): void
  /** Sends what is due. `urgent` says that someone waits. */
  pump(urgent: boolean): void
}

export interface ProducerIdListener {
  /** Queues that were not admitted should ask again. */
  admitted(): void
  /** The standing of some identity has fallen. */
  standingFell(): void
  /** No identity is to be had, so the records that wait for one must fail. */
  refused(error: ProducerError): void
}
