import type { Limit } from '../../api/stats.ts'
import type { Topic } from '../accumulator/topic.ts'
import { MAX_GROWN_BATCH_BYTES } from '../accumulator/topic-sizer.ts'
import { SATURATED_SHARE } from '../period.ts'
import type { Runtime } from '../runtime.ts'
import type { BrokerQueue } from '../sender/broker-queue.ts'
import { isOld, WINDOW_BATCHES } from '../sender/partition-sequencer.ts'
import type { Route } from '../sender/sequencers.ts'

/** A throttle, or a measurement of the event loop, counts for this long. */
const RECENT_MS = 1000
/** Few commits take this long. A request of some size that does, and moves under a megabyte a second, waits for the link. */
const SLOW_LINK = { serviceMs: 500, bytes: 16_000, bytesPerMs: 1000 }

/** Names what holds a topic's backlog up. Where partitions differ, the one that holds the most speaks for all. */
export function limitOf(runtime: Runtime, topic: Topic, routes: readonly Route[], hasFault: boolean): Limit | null {
  const nowMs = runtime.host.nowMs()
  const { backlog } = topic.sizer
  const isRecent = backlog !== null && nowMs - backlog.atMs < RECENT_MS
  // A writer that heeds backpressure empties and fills its window in turn, so one moment says little.
  if (routes.length === 0 || !(hasFault || isRecent || topic.hasBacklog || topic.lateQueues > 0)) return null
  const { sequencer, brokerQueue } = routes.reduce((most, each) =>
    each.sequencer.queue.heldBytes > most.sequencer.queue.heldBytes ? each : most,
  )
  if (hasFault) return 'fault'
  const connection = brokerQueue?.channel.connection
  if (brokerQueue === undefined || !connection) return 'network'
  if (nowMs - connection.throttledUntilMs < RECENT_MS) return 'quota'
  if (isRecent && backlog.busyShare > SATURATED_SHARE) return 'event-loop'

  const { idempotent } = runtime.settings
  const { batches } = sequencer.queue
  const isWaiting = batches.size > sequencer.inFlight + 1
  if (idempotent && isWaiting && batches.first !== null && isOld(batches.first, runtime)) return 'old-timestamps'
  if (isHeldByOption(runtime, topic, brokerQueue, isWaiting)) return 'option'

  const { roundTripMs, serviceMs } = brokerQueue.pacer
  const { bytes } = brokerQueue.lastRequest
  if (serviceMs > SLOW_LINK.serviceMs && bytes > SLOW_LINK.bytes && bytes / serviceMs < SLOW_LINK.bytesPerMs)
    return 'network'
  // A request takes one batch of each partition, and a partition has at most five in flight.
  const isDistant = roundTripMs > serviceMs
  const isPartitionFull = isDistant ? batches.size > WINDOW_BATCHES + 1 : isWaiting
  if (isPartitionFull && !brokerQueue.lastRequest.wasFull) return 'partition'
  return isDistant ? 'network' : 'commit'
}

/** Whether a number that the user gave is the limit that is being met, where `'auto'` would have gone further. */
function isHeldByOption(
  { settings }: Runtime,
  topic: Topic,
  { pacer, lastRequest }: BrokerQueue,
  isWaiting: boolean,
): boolean {
  const { maxInFlight, maxRequestBytes, idempotent } = settings
  const { batchBytes, highWaterMarkBytes } = topic.settings
  // All that the writer may have pending is under way.
  if (!isWaiting && highWaterMarkBytes !== 'auto') return true
  // Without idempotence, a partition has one small batch in flight.
  if (!idempotent) return isWaiting
  if (maxInFlight !== 'auto' && pacer.inFlight >= maxInFlight && pacer.roundTripMs > pacer.serviceMs) return true
  if (lastRequest.wasFull) return maxRequestBytes !== 'auto'
  return isWaiting && batchBytes !== 'auto' && batchBytes < MAX_GROWN_BATCH_BYTES
}
