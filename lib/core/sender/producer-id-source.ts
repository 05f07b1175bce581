import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import type { ProducerError } from '../../api/errors.ts'
import type { Batch } from '../accumulator/batch.ts'
import type { PartitionQueue } from '../accumulator/topic.ts'
import type { Brokers } from '../cluster/brokers.ts'
import type { ContinuityListener } from '../cluster/continuity.ts'
import type { IdChecks } from '../cluster/id-checks.ts'
import type { Runtime } from '../runtime.ts'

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
  /** The highest Produce version that the transaction protocol allows. */
  readonly produceVersionCap?: number
  /** Whether the queue may send now. */
  isAdmitted(queue: PartitionQueue): boolean
  /** Sets in motion whatever the queue lacks for that. `ProducerIdContext.admitted` will follow. */
  requestAdmission(queue: PartitionQueue): void
  /** An attempt was lost with its connection, and may yet be carried out. */
  attemptUnanswered?(batch: Batch): void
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

/** What a source of producer ids needs of the rest of the core. */
export interface ProducerIdContext {
  readonly runtime: Runtime
  readonly brokers: Brokers
  readonly checks: IdChecks
  /** Queues that were not admitted should ask again. */
  admitted(): void
  /** The standing of some identity has fallen. */
  standingFell(): void
  /** No identity is to be had, so the records that wait for one must fail. */
  refused(error: ProducerError): void
}
