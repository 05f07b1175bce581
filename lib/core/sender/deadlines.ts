import type { Batch } from '../accumulator/batch.ts'
import { NEVER } from '../scheduler.ts'
import type { PartitionFlow } from './partition-sequencer.ts'
import type { SenderContext } from './sender.ts'
import { deliveryTimeout } from './timeout.ts'

/** Fails what is overdue, oldest first, and sets the flow's alarm for the next deadline or half-way mark. */
export function keepDeadlines(context: SenderContext, flow: PartitionFlow): void {
  const { scheduler } = context.runtime
  const { batches } = flow.queue
  let batch = batches.mostUrgent
  for (; batch !== undefined && batch.deadlineMs <= scheduler.dueThroughMs; batch = batches.mostUrgent) {
    flow.stopWaiting(batch, deliveryTimeout(context, flow, batch))
    flow.settle()
  }
  const late = batch !== undefined && halfTimeMs(batch) <= scheduler.nowMs
  if (late !== flow.late) flow.queue.topic.lateQueues += late ? 1 : -1
  flow.late = late
  scheduler.set(flow.alarm, batch === undefined ? NEVER : late ? batch.deadlineMs : halfTimeMs(batch))
}

export function halfTimeMs({ acceptedAtMs, deadlineMs }: Batch): number {
  return (acceptedAtMs + deadlineMs) / 2
}
