import type { ProducerError } from '../../api/errors.ts'
import type { Batch } from '../../core/accumulator/batch.ts'

/** The requests of one transaction that may still turn up, and what it takes to keep them out of the next. */
export class TransactionDoubts {
  /** Some request was lost with its connection, and may still be carried out. */
  hasUnanswered = false
  /** Under the same epoch, a late request would change the next transaction, or a sequence would serve twice. */
  needsNewEpoch = false
  /** A late write would join the next transaction even so, unless the broker checks it with the coordinator. */
  needsVerification = false
  readonly #unansweredBatches = new WeakSet<Batch>()
  readonly #failedBatches = new WeakSet<Batch>()

  unanswered(request: 'add' | 'offsets' | 'end'): void {
    this.hasUnanswered = true
    this.needsNewEpoch ||= request !== 'add'
    this.needsVerification ||= request === 'offsets'
  }

  /** If a retry is acknowledged, the late copy is a mere repeat. A batch can also fail before its attempt returns. */
  attemptUnanswered(batch: Batch): void {
    this.hasUnanswered = true
    this.#unansweredBatches.add(batch)
    this.needsVerification ||= this.#failedBatches.has(batch)
  }

  batchFailed(batch: Batch, error: ProducerError): void {
    this.#failedBatches.add(batch)
    // Once the broker has lost track of the sequences, no number under this epoch is both accepted and safe.
    this.needsNewEpoch ||= error.outcome === 'unknown' || error.kafkaCode === 'OUT_OF_ORDER_SEQUENCE_NUMBER'
    this.needsVerification ||= this.#unansweredBatches.has(batch)
  }
}
