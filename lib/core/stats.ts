import type { ErrorCode, ProducerError } from '../api/errors.ts'
import { BatchCounters, type PartitionQueue, type Topic } from './accumulator/topic.ts'
import type { BrokerChannel } from './cluster/broker-channel.ts'
import type { Engine } from './engine.ts'

/** A fault, as plain data. */
export interface FaultStats {
  /** The error's stable code. */
  code: ErrorCode
  /** Kafka's own name for it, if it has one. */
  kafkaCode: string | null
  /** What happened and what to do. */
  message: string
}

/** The figures of a topic or of one partition. Counters restart if the topic is forgotten after lying idle. */
export interface QueueStats {
  /** Counter: records stored. */
  delivered: number
  /** Counter: accepted records that failed. */
  failed: number
  /** Counter: batches stored. */
  batches: number
  /** Counter: attempts that were followed by another. */
  retries: number
  /** Over the batches stored: their mean size before compression. */
  averageBatchBytes: number
  /** Over the batches stored: their mean number of records. */
  averageBatchRecords: number
  /** Over the batches stored: bytes before compression for each byte sent. 1 if there are none. */
  compressionRatio: number
  /** Gauge: records that await their outcome. */
  pending: number
  /** Gauge: their encoded size. */
  pendingBytes: number
  /** Gauge: the batches that hold them. */
  queueDepth: number
  /** Gauge: how long the oldest of them has waited. */
  oldestAgeMs: number
  /** Gauge: the fault that holds them up, if any. */
  fault: FaultStats | null
}

/** One topic's figures. */
export interface TopicStats extends QueueStats {
  /** By partition, for those that have had records. */
  partitions: Record<number, QueueStats & { leader: number | null }>
}

/** One broker's figures, for both of its connections. Counters restart if it leaves the cluster or moves. */
export interface BrokerStats {
  /** `null` for an address from the `brokers` option. */
  id: number | null
  /** Gauge. `'down'` means that the last connection or dial failed; `'idle'` that none is needed. */
  state: 'idle' | 'connecting' | 'connected' | 'down'
  /** Gauge: requests that await a reply. */
  inFlight: number
  /** Counter: connections opened. */
  connects: number
  /** Counter: requests sent. */
  requests: number
  /** Counter: their size on the wire. */
  sentBytes: number
  /** Counter: dials and requests that ran out of time. */
  timeouts: number
  /** Counter: failed dials, lost connections and refused batches. */
  errors: number
  /** Counter: the pauses that the broker asked for. */
  throttleTimeMs: number
  /** Gauge: the time from the latest answered request to its reply. */
  roundTripMs: number
  /** Gauge: why it is down. */
  fault: FaultStats | null
}

/** A plain snapshot. Counters run from construction and never reset; gauges are as of the call. */
export interface ProducerStats {
  /** `accepted` always equals `delivered + failed + pending`. */
  records: {
    /** Counter: records taken in. */
    accepted: number
    /** Counter: records stored. */
    delivered: number
    /** Counter: accepted records that failed. */
    failed: number
    /** Counter: records that `write` could not take under `failureMode: 'drop'`. They were never accepted. */
    dropped: number
    /** Gauge: records that await their outcome. */
    pending: number
  }
  /** Gauge: the memory that counts against `maxBufferBytes`. */
  bufferedBytes: number
  /** Counter: attempts that were followed by another. */
  retries: number
  /** Since construction: from acceptance to acknowledgement, each record counted with its batch's first. Within 5%. */
  latencyMs: { p50: number; p99: number; max: number }
  /** By name. */
  topics: Record<string, TopicStats>
  /** By `host:port`. */
  brokers: Record<string, BrokerStats>
}

export function takeStats(engine: Engine, dropped: number): ProducerStats {
  const { accumulator, dispatcher, brokers } = engine
  const { metrics } = dispatcher
  const nowMs = engine.host.nowMs()
  const channels = [
    ...Array.from(brokers.seeds, (seed) => [seed]),
    ...Array.from(brokers.byId.values(), (broker) => [broker.normal, broker.high]),
  ]
  return {
    records: {
      accepted: accumulator.acceptedRecords,
      delivered: metrics.deliveredRecords,
      failed: metrics.failedRecords,
      dropped,
      pending: dispatcher.pendingRecords,
    },
    bufferedBytes: accumulator.store.budget.heldBytes,
    retries: dispatcher.sender.retries,
    latencyMs: {
      p50: metrics.latencyPercentileMs(0.5),
      p99: metrics.latencyPercentileMs(0.99),
      max: metrics.maxLatencyMs,
    },
    topics: Object.fromEntries(
      Array.from(accumulator.topics, ([name, topic]) => [name, topicStats(engine, topic, nowMs)]),
    ),
    // A broker replaces the seed that has its address.
    brokers: Object.fromEntries(
      channels.map((brokerQueues) => [brokerQueues[0].node.label, brokerStats(brokerQueues)]),
    ),
  }
}

function topicStats(engine: Engine, topic: Topic, nowMs: number): TopicStats {
  const queues = topic.queues()
  const partitions: TopicStats['partitions'] = {}
  for (const queue of queues) {
    const leader = topic.partitions[queue.partition]?.leader ?? null
    if (queue.partition >= 0) partitions[queue.partition] = { ...queueStats(engine, [queue], nowMs), leader }
  }
  const whole = queueStats(engine, queues, nowMs)
  return { ...whole, failed: whole.failed + topic.pastFailures, partitions }
}

function queueStats(engine: Engine, queues: readonly PartitionQueue[], nowMs: number): QueueStats {
  const counters = queues.map((queue) => queue.counters ?? new BatchCounters())
  const total = (name: keyof BatchCounters): number => counters.reduce((sum, each) => sum + each[name], 0)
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
    fault: queues.reduce<FaultStats | null>((fault, queue) => fault ?? queueFault(engine, queue), null),
  }
}

function queueFault(engine: Engine, queue: PartitionQueue): FaultStats | null {
  const { batches, topic, partition } = queue
  if (batches.size === 0 || topic.partitions[partition]?.leader !== null)
    return faultStats(engine.dispatcher.faultOf(queue))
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
