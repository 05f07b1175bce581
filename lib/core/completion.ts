import type { Batch, BatchResult } from './accumulator/batch.ts'
import type { BatchStore } from './accumulator/batch-store.ts'
import type { Runtime } from './runtime.ts'
import { reportSifted } from './sender/bad-records.ts'

/** Counts a batch's result, and tells it to the scopes and sends whose records it holds. Runs no user code. */
export function completeBatch(runtime: Runtime, store: BatchStore, batch: Batch, result: BatchResult): void {
  if (batch.sifted !== null) {
    reportSifted(store, batch, result, (piece, pieceResult) => completeBatch(runtime, store, piece, pieceResult))
    return
  }
  announce(runtime, batch, result)
  for (let run = 0; run < batch.runOwners.length; run++) {
    batch.runOwners[run].settled(batch, batch.runStarts[run], batch.runEnd(run), result)
  }
  if (batch.waiters !== null) for (const waiter of batch.waiters) waiter.settled(batch, result)
  for (const owner of batch.runOwners) owner.release()
}

function announce({ scheduler, metrics, events }: Runtime, batch: Batch, result: BatchResult): void {
  const { queue, count, rawBytes: bytes, wireBytes, attempts } = batch
  const latencyMs = Math.max(0, scheduler.nowMs - batch.acceptedAtMs)
  const error = result.kind === 'failed' ? result.error : undefined
  if (error === undefined) metrics.batchDelivered(batch, latencyMs)
  else {
    metrics.batchFailed(batch, error.code)
    events.log(
      'error',
      `${count === 1 ? 'A record' : `${count} records`} failed (${error.outcome}): ${error.message}`,
      error,
    )
  }
  if (!events.wants('batch')) return
  const baseOffset = result.kind === 'stored' ? result.baseOffset : null
  const { topic, partition } = queue
  events.emit('batch', {
    topic: topic.name,
    partition,
    count,
    bytes,
    wireBytes,
    baseOffset,
    attempts,
    latencyMs,
    error,
  })
}
