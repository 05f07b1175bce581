import { BorrowedValue } from '../../../protocol/borrowed-value.ts'
import { RECORD_SLACK_BYTES, type RecordFields } from '../../../protocol/record.ts'
import { invariant } from '../../api/errors.ts'
import { Batch, bufferBytesFor, type DeliveryPolicy, type Owner, sizeAlone, type Waiter } from './batch.ts'
import { BATCH_OVERHEAD_BYTES, Budget, CONTEXT_BYTES, RUN_BYTES, WAITER_BYTES } from './budget.ts'
import { BufferPool, sizeClassFor } from './buffer-pool.ts'
import type { PartitionQueue } from './topic.ts'

/** A buffer below this grows a class at a time, so that many quiet partitions waste little. A larger one doubles. */
const DOUBLING_FROM_BYTES = 4096
/** Buffers start at their partition's usual size only while the topic's unused room is within its data plus this. */
const MAX_SPARE_BYTES = 8 * 1024 * 1024
/** A borrowed value has a batch to itself. Below this size, small batches cost more than the copy. */
const MIN_BORROWED_BYTES = 128 * 1024

/** Whether the record's value stays in its caller's buffer. */
export function lendsValue({ topic, partition }: PartitionQueue, { value, valueBytes }: RecordFields): boolean {
  const { copyValues, codec } = topic.settings
  return (
    !copyValues && valueBytes >= MIN_BORROWED_BYTES && codec === 'none' && typeof value !== 'string' && partition >= 0
  )
}

/** What it costs to remember whose a record is, and who waits for it. */
export function bookkeepingBytes(startsRun: boolean, context: unknown, waiter: Waiter | null): number {
  return (
    (startsRun ? RUN_BYTES : 0) + (context === undefined ? 0 : CONTEXT_BYTES) + (waiter === null ? 0 : WAITER_BYTES)
  )
}

function chargeOf(batch: Batch): number {
  return batch.bytes.length + (batch.borrowed?.length ?? 0) + BATCH_OVERHEAD_BYTES + batch.overheadBytes
}

/**
 * Gives batches their memory and takes it back, keeping the budget and each topic's pending bytes true.
 *
 * Where a method takes `admitBytes`, a number has it throw `BUFFER_FULL`, with nothing changed, unless the budget has
 * room for the buffer and that much more. `null` is for records that were accepted before and cannot be refused now.
 */
export class BatchStore {
  readonly budget: Budget
  readonly pool: BufferPool
  readonly #byExclusivePolicy = new Map<DeliveryPolicy, Set<Batch>>()

  constructor(maxBufferBytes: number) {
    this.budget = new Budget(maxBufferBytes)
    this.pool = new BufferPool(maxBufferBytes)
  }

  /** Makes a batch that holds `record`, whose size must be exact. The caller puts it in the queue. */
  start(
    queue: PartitionQueue,
    record: RecordFields,
    owner: Owner,
    origin: { readonly serial: number; readonly acceptedAtMs: number },
    admitBytes: number | null,
  ): Batch {
    const { topic } = queue
    const size = sizeAlone(record)
    const isUsual = this.budget.isHalfFull && admitBytes !== null
    const limitBytes = isUsual ? topic.sizer.usualBatchBytes : topic.sizer.batchLimitBytes
    const thrifty = topic.heldBytes > topic.pendingBytes * 2 + MAX_SPARE_BYTES
    const wantedBytes = thrifty ? size : Math.min(limitBytes, queue.usualBytes + (queue.usualBytes >> 3))
    // A record that was accepted before is decoded from our own memory, so there is nothing to borrow.
    const borrowedBytes = admitBytes !== null && lendsValue(queue, record) ? record.valueBytes : 0
    const otherBytes = BATCH_OVERHEAD_BYTES + borrowedBytes
    const classBytes = this.#admit(
      queue,
      size - borrowedBytes,
      borrowedBytes > 0 ? 0 : wantedBytes,
      otherBytes,
      admitBytes,
    )
    const batch = new Batch(queue, this.pool.take(classBytes), owner, origin.serial, origin.acceptedAtMs)
    this.budget.charge(queue, classBytes + otherBytes)
    batch.baseTimestampMs = record.timestampMs
    batch.maxTimestampMs = record.timestampMs
    if (borrowedBytes > 0) {
      batch.borrowed = new BorrowedValue(batch.bytes, record)
      batch.rawBytes = size
      batch.count = 1
      topic.pendingBytes += size
    } else {
      batch.limitBytes = admitBytes === null || isUsual ? limitBytes : topic.sizer.opened(batch)
      topic.pendingBytes += batch.rawBytes
      this.#append(batch, record, size)
    }
    if (batch.policy.exclusive) {
      this.#byExclusivePolicy.set(
        batch.policy,
        (this.#byExclusivePolicy.get(batch.policy) ?? new Set<Batch>()).add(batch),
      )
    }
    return batch
  }

  /** Adds `record` if the buffer has room. Returns false, with nothing changed, if not. */
  tryAppend(batch: Batch, record: RecordFields): boolean {
    const addedBytes = batch.tryAppend(record)
    batch.queue.topic.pendingBytes += addedBytes
    return addedBytes > 0
  }

  /** Adds `record`, whose size must be exact, moving the batch to a larger buffer if need be. */
  extend(batch: Batch, record: RecordFields, admitBytes: number | null): void {
    const { queue, bytes } = batch
    const size = batch.sizeWith(record)
    if (bufferBytesFor(size) > bytes.length) {
      const wantedBytes = bytes.length < DOUBLING_FROM_BYTES ? size : Math.min(batch.limitBytes, size * 2)
      batch.bytes = this.pool.take(this.#admit(queue, size, wantedBytes, -bytes.length, admitBytes))
      bytes.copy(batch.bytes, 0, 0, batch.rawBytes)
      this.budget.charge(queue, batch.bytes.length - bytes.length)
      this.pool.give(bytes, true)
    } else if (admitBytes !== null && admitBytes > 0) this.budget.require(queue, admitBytes)
    this.#append(batch, record, size)
  }

  /** Notes whose the batch's last record is, and charges for the note. */
  attribute(batch: Batch, owner: Owner, context: unknown, waiter: Waiter | null): void {
    const bytes = bookkeepingBytes(owner !== batch.lastOwner, context, waiter)
    batch.attribute(owner, context, waiter)
    batch.overheadBytes += bytes
    batch.queue.topic.pendingBytes += bytes
    this.budget.charge(batch.queue, bytes)
  }

  /** Moves the oldest batch of its queue, and what it is charged, to the end of another queue of the topic. */
  move(batch: Batch, queue: PartitionQueue): void {
    invariant(batch.queue.batches.first === batch, 'only the oldest batch moves')
    batch.queue.batches.delete(batch)
    this.budget.move(batch.queue, queue, chargeOf(batch))
    batch.queue = queue
    queue.push(batch)
  }

  /** Takes the batch out of its queue for good, with `successors` in its place. */
  remove(batch: Batch, successors: readonly Batch[] | null = null): void {
    const { queue } = batch
    invariant(queue.batches.has(batch), 'a batch leaves its queue once')
    if (successors !== null) for (const successor of successors) queue.batches.insert(successor, batch)
    queue.batches.delete(batch)
    if (queue.open === batch) queue.open = null
    if (batch.sifted !== null) this.free(batch.sifted.source)
    this.free(batch)
  }

  /** Puts `carrier` in the place of `source`, which keeps its memory until the carrier is removed. */
  swap(source: Batch, carrier: Batch): void {
    source.queue.batches.insert(carrier, source)
    source.queue.batches.delete(source)
  }

  /** Is done with a batch that is in no queue. */
  free(batch: Batch): void {
    const { policy } = batch
    batch.queue.topic.pendingBytes -= batch.rawBytes + batch.overheadBytes
    batch.queue.topic.sizer.closed(batch)
    batch.phase = 'gone'
    const siblings = policy.exclusive ? this.#byExclusivePolicy.get(policy) : undefined
    if (siblings?.delete(batch) && siblings.size === 0) this.#byExclusivePolicy.delete(policy)
    this.release(batch)
  }

  /** The queued batches of the one scope that has this exclusive policy, each partition's in order. */
  batchesOn(policy: DeliveryPolicy): Batch[] {
    const queued = [...(this.#byExclusivePolicy.get(policy) ?? [])].filter((batch) => batch.queue.batches.has(batch))
    const ordered: Batch[] = []
    // The pieces of a split share a serial, so only the queue knows their order.
    for (const first of queued.sort((one, other) => one.serial - other.serial)) {
      if (first.previous?.serial === first.serial) continue
      for (let batch: Batch | null = first; batch?.serial === first.serial; batch = batch.next) ordered.push(batch)
    }
    return ordered
  }

  /** Counts a report that waits for its handler. Negative amounts take that back. */
  chargeReport(queue: PartitionQueue, pendingBytes: number, heldBytes: number): void {
    queue.topic.pendingBytes += pendingBytes
    if (heldBytes > 0) this.budget.charge(queue, heldBytes)
    else this.budget.refund(queue, -heldBytes)
  }

  /** A socket or a compression job reads the batch's buffer until `release`. */
  hold(batch: Batch): void {
    batch.holds++
  }

  /** Ends one hold. A socket may still be reading a settled batch, so the buffer is reused only after the last. */
  release(batch: Batch): void {
    if (--batch.holds > 0) return
    this.budget.refund(batch.queue, chargeOf(batch))
    this.pool.give(batch.bytes, false)
  }

  /** The size class to use: room for `wantedBytes` if memory is plentiful, and otherwise just for `size`. */
  #admit(
    queue: PartitionQueue,
    size: number,
    wantedBytes: number,
    otherBytes: number,
    admitBytes: number | null,
  ): number {
    const roomy = sizeClassFor(bufferBytesFor(Math.max(size, wantedBytes)))
    if (this.budget.heldBytes + roomy + otherBytes + (admitBytes ?? 0) <= this.budget.commonBytes) return roomy
    const tight = sizeClassFor(bufferBytesFor(size))
    if (admitBytes !== null) this.budget.require(queue, tight + otherBytes + admitBytes)
    return tight
  }

  #append(batch: Batch, record: RecordFields, size: number): void {
    batch.roomBytes = Math.max(size, Math.min(batch.limitBytes, batch.bytes.length - RECORD_SLACK_BYTES))
    this.tryAppend(batch, record)
    invariant(batch.rawBytes === size, 'a record is as large as predicted')
  }
}
