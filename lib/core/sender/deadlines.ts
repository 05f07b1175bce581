import type { Batch } from '../accumulator/batch.ts'
import { NEVER } from '../scheduler.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'
import type { SenderContext } from './sender.ts'
import { deliveryTimeout } from './timeout.ts'

/** Fails what is overdue, oldest first, and sets the sequencer's alarm for the next deadline or half-way mark. */
export function keepDeadlines(context: SenderContext, sequencer: PartitionSequencer): void {
  const { scheduler } = context.runtime
  const { batches } = sequencer.queue
  let batch = batches.mostUrgent
  for (; batch !== undefined && batch.deadlineMs <= scheduler.dueThroughMs; batch = batches.mostUrgent) {
    sequencer.stopWaiting(batch, deliveryTimeout(context, sequencer, batch))
    sequencer.settle()
  }
  const late = batch !== undefined && halfTimeMs(batch) <= scheduler.nowMs
  if (late !== sequencer.late) sequencer.queue.topic.lateQueues += late ? 1 : -1
  sequencer.late = late
  scheduler.set(sequencer.alarm, batch === undefined ? NEVER : late ? batch.deadlineMs : halfTimeMs(batch))
}

export function halfTimeMs({ acceptedAtMs, deadlineMs }: Batch): number {
  return (acceptedAtMs + deadlineMs) / 2
}
