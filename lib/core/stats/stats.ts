import type { ProducerError } from '../../api/errors.ts'
import type { BrokerStats, FaultStats, ProducerStats, QueueStats, TopicStats } from '../../api/stats.ts'
import type { Accumulator } from '../accumulator/accumulator.ts'
import type { PartitionQueue, Topic } from '../accumulator/topic.ts'
import type { BrokerChannel } from '../cluster/broker-channel.ts'
import type { Brokers } from '../cluster/brokers.ts'
import { PartitionCounters } from '../metrics.ts'
import type { Runtime } from '../runtime.ts'
import type { Sequencers } from '../sender/sequencers.ts'
import { limitOf } from './limited-by.ts'

const BUCKETS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 120_000]

/** Reads the counters from `Metrics`, and each gauge from its owner. */
export function takeStats(
  runtime: Runtime,
  accumulator: Accumulator,
  brokers: Brokers,
  sequencers: Sequencers,
): ProducerStats {
  const { host, metrics } = runtime
  const { retries, ...records } = metrics.totals
  const { latency } = metrics
  const { refused, failed, fromBrokers } = metrics.errors
  const nowMs = host.nowMs()
  const channels = [
    ...Array.from(brokers.seeds, (seed) => [seed]),
    ...Array.from(brokers.byId.values(), (broker) => [broker.normal, broker.high, ...broker.extra]),
  ]
  return {
    records: { ...records, pending: metrics.pendingRecords },
    bufferedBytes: accumulator.store.budget.heldBytes,
    retries,
    latencyMs: { p50: latency.percentileMs(0.5), p99: latency.percentileMs(0.99), max: latency.maxMs },
    latencyHistogram: {
      count: latency.count,
      sumMs: latency.totalMs,
      buckets: BUCKETS_MS.map((upToMs) => ({ upToMs, count: latency.countUpTo(upToMs) })),
    },
    errors: { refused: { ...refused }, failed: { ...failed }, fromBrokers: { ...fromBrokers } },
    topics: Object.fromEntries(
      Array.from(accumulator.topics, ([name, topic]) => [name, topicStats(runtime, sequencers, topic, nowMs)]),
    ),
    // A broker replaces the seed that has its address.
    brokers: Object.fromEntries(channels.map((each) => [each[0].node.label, brokerStats(each)])),
  }
}

function topicStats(runtime: Runtime, sequencers: Sequencers, topic: Topic, nowMs: number): TopicStats {
  const queues = topic.queues()
  const partitions: TopicStats['partitions'] = {}
  for (const queue of queues) {
    const leader = topic.partitions[queue.partition]?.leader ?? null
    if (queue.partition >= 0) partitions[queue.partition] = { ...queueStats(sequencers, [queue], nowMs), leader }
  }
  const whole = queueStats(sequencers, queues, nowMs)
  const routes = queues.flatMap((queue) => sequencers.routeOf(queue) ?? [])
  const limitedBy = limitOf(runtime, topic, routes, whole.fault !== null)
  return { ...whole, failed: whole.failed + topic.pastFailures, limitedBy, partitions }
}

function queueStats(sequencers: Sequencers, queues: readonly PartitionQueue[], nowMs: number): QueueStats {
  const counters = queues.map((queue) => queue.counters ?? new PartitionCounters())
  const total = (name: keyof PartitionCounters): number => counters.reduce((sum, each) => sum + each[name], 0)
  const waiting = queues
    .flatMap((queue) => [...queue.batches])
    .filter((batch) => !batch.isReported)
    .map((batch) => batch.sifted?.source ?? batch)
  const batches = total('deliveredBatches')
  return {
    delivered: total('deliveredRecords'),
    failed: total('failedRecords'),
    batches,
    retries: total('retries'),
    averageBatchBytes: total('rawBytes') / (batches || 1),
    averageBatchRecords: total('deliveredRecords') / (batches || 1),
    compressionRatio: batches === 0 ? 1 : total('rawBytes') / total('wireBytes'),
    pending: waiting.reduce((sum, batch) => sum + batch.count, 0),
    pendingBytes: waiting.reduce((sum, batch) => sum + batch.rawBytes, 0),
    queueDepth: waiting.length,
    oldestAgeMs: waiting.reduce((oldest, batch) => Math.max(oldest, nowMs - batch.acceptedAtMs), 0),
    fault: queues.reduce<FaultStats | null>((fault, queue) => fault ?? queueFault(sequencers, queue), null),
  }
}

function queueFault(sequencers: Sequencers, queue: PartitionQueue): FaultStats | null {
  const { batches, topic, partition } = queue
  if (batches.size === 0 || topic.partitions[partition]?.leader !== null) return faultStats(sequencers.faultOf(queue))
  const message = `The cluster names no live leader for partition ${partition} of topic ${topic.name}.`
  return { code: 'BROKER_REFUSED', kafkaCode: 'LEADER_NOT_AVAILABLE', message }
}

function brokerStats(channels: readonly BrokerChannel[]): BrokerStats {
  const { node } = channels[0]
  const states = channels.map(({ connection }) => connection?.state)
  const fault = channels.find(({ lastFault }) => lastFault !== null)?.lastFault ?? null
  let state: BrokerStats['state'] = states.includes('connecting') ? 'connecting' : 'idle'
  if (fault !== null) state = 'down'
  if (states.includes('ready')) state = 'connected'
  const inFlight = channels.reduce((sum, { connection }) => sum + (connection?.inFlight ?? 0), 0)
  return { id: node.id, state, inFlight, ...node.counters, fault: state === 'down' ? faultStats(fault) : null }
}

function faultStats(error: ProducerError | null): FaultStats | null {
  return error && { code: error.code, kafkaCode: error.kafkaCode ?? null, message: error.message }
}
