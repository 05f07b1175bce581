import type { Batch } from '../batching/batch.ts'
import type { PartitionQueue } from '../batching/topic.ts'
import { NEVER } from '../scheduler.ts'
import type { PartitionFlow } from './partition-flow.ts'
import type { SenderContext } from './sender.ts'
import { settle, stopWaiting } from './settlement.ts'
import { deliveryTimeout } from './timeout.ts'

/** Fails what is overdue, oldest first, and sets the flow's alarm for the next deadline or half-way mark. */
export function keepDeadlines(context: SenderContext, flow: PartitionFlow): void {
  const { scheduler } = context.runtime
  let batch = mostUrgent(flow.queue)
  for (; batch !== undefined && batch.deadlineMs <= scheduler.dueThroughMs; batch = mostUrgent(flow.queue)) {
    stopWaiting(flow, batch, deliveryTimeout(context, flow, batch))
    settle(flow)
  }
  const late = batch !== undefined && halfTimeMs(batch) <= scheduler.nowMs
  if (late !== flow.late) flow.queue.topic.lateQueues += late ? 1 : -1
  flow.late = late
  scheduler.set(flow.alarm, batch === undefined ? NEVER : late ? batch.deadlineMs : halfTimeMs(batch))
}

export function halfTimeMs({ acceptedAtMs, deadlineMs }: Batch): number {
  return (acceptedAtMs + deadlineMs) / 2
}

/** Of the batches that someone still waits for. */
function mostUrgent({ batches, hasMixedDeadlines }: PartitionQueue): Batch | undefined {
  let urgent: Batch | undefined
  for (const batch of batches) {
    if (batch.abandoned) continue
    if (!hasMixedDeadlines) return batch
    if (urgent === undefined || batch.deadlineMs < urgent.deadlineMs) urgent = batch
  }
  return urgent
}
