import { Heap } from '../heap.ts'
import type { Batch } from './batch.ts'

function expiresSooner(one: Batch, other: Batch): boolean {
  return one.deadlineMs < other.deadlineMs || (one.deadlineMs === other.deadlineMs && one.serial < other.serial)
}

/**
 * One partition's batches, in the order of their records. Scopes have deadlines and signals of their own, so a batch
 * may leave from anywhere, and that must not cost more in a long backlog.
 */
export class BatchList implements Iterable<Batch> {
  first: Batch | null = null
  last: Batch | null = null
  size = 0
  readonly #byDeadline = new Heap(expiresSooner)

  /** The batch whose deadline comes first, of those that someone still waits for. */
  get mostUrgent(): Batch | undefined {
    const { first } = this
    const urgent = this.#byDeadline.first
    // The pieces of a split batch tie, and the heap does not keep their order.
    return first?.deadlineMs === urgent?.deadlineMs && first?.isReported === false ? first : urgent
  }

  has(batch: Batch): boolean {
    return batch.previous !== null || batch === this.first
  }

  /** Adds the batch in front of `next`, or at the end. */
  insert(batch: Batch, next: Batch | null): void {
    const previous = next === null ? this.last : next.previous
    this.#link(previous, batch)
    this.#link(batch, next)
    this.size++
    this.#byDeadline.place(batch)
  }

  delete(batch: Batch): void {
    this.#link(batch.previous, batch.next)
    batch.previous = null
    batch.next = null
    this.size--
    this.#byDeadline.delete(batch)
  }

  /** The batch's owners have been told its result, but it keeps its place. */
  markReported(batch: Batch): void {
    batch.isReported = true
    batch.borrowed?.keep()
    this.#byDeadline.delete(batch)
  }

  /** The batch just given may be deleted. To delete others, make a copy first. */
  *[Symbol.iterator](): Iterator<Batch> {
    for (let batch = this.first, next: Batch | null; batch !== null; batch = next) {
      next = batch.next
      yield batch
    }
  }

  #link(previous: Batch | null, next: Batch | null): void {
    if (previous === null) this.first = next
    else previous.next = next
    if (next === null) this.last = previous
    else next.previous = previous
  }
}
