import type { BrokerKind } from '../broker-kinds.ts'
import type { Settings } from '../settings.ts'
import type { Workload } from '../workloads.ts'

type Candidates = Record<string, Settings[]>

const MIB = 2 ** 20
/** Just under the limit of a topic with Kafka's defaults. */
const LARGEST_BATCH_BYTES = 1_000_000
const ONE_IN_FLIGHT = { 'max.in.flight.requests.per.connection': 1 }

function java(batchBytes: number, requestMiB: number, bufferMiB: number): Settings {
  return { 'batch.size': batchBytes, 'max.request.size': requestMiB * MIB, 'buffer.memory': bufferMiB * MIB }
}

function franz(batchBytes: number, bufferMiB: number): Settings {
  return { ProducerBatchMaxBytes: batchBytes, MaxBufferedBytes: bufferMiB * MIB }
}

function rdkafka(lingerMs: number, queueMiB: number): Settings {
  return { 'linger.ms': lingerMs, 'queue.buffering.max.kbytes': queueMiB * 1024 }
}

/** Confluent's JavaScript client takes the settings of the library inside it. */
function candidates(java: Settings[], librdkafka: Settings[], franz: Settings[]): Candidates {
  return { java, librdkafka, 'franz-go': franz, confluent: librdkafka }
}

/** Where the client's CPU is the limit, small buffers may win by staying in the processor's cache. */
const QUICK_BROKER = candidates(
  [java(256 * 1024, 4, 32), java(LARGEST_BATCH_BYTES, 8, 64)],
  [rdkafka(1, 8), rdkafka(20, 64)],
  [franz(256 * 1024, 8), franz(LARGEST_BATCH_BYTES, 32), franz(LARGEST_BATCH_BYTES, 128)],
)

const WAITING_BROKER = candidates(
  [
    java(256 * 1024, 8, 64),
    java(LARGEST_BATCH_BYTES, 16, 128),
    { ...java(LARGEST_BATCH_BYTES, 16, 64), ...ONE_IN_FLIGHT },
  ],
  [rdkafka(5, 128), rdkafka(50, 128)],
  [franz(LARGEST_BATCH_BYTES, 32), franz(LARGEST_BATCH_BYTES, 64), franz(LARGEST_BATCH_BYTES, 128)],
)

const MANY_PARTITIONS = candidates(
  [java(16 * 1024, 8, 64), java(64 * 1024, 8, 128)],
  [rdkafka(50, 32), rdkafka(100, 128)],
  [franz(256 * 1024, 8), franz(LARGEST_BATCH_BYTES, 128)],
)

/** Fewer requests in flight, or a linger, keep requests from standing in line at the broker. */
const LATENCY = candidates(
  [ONE_IN_FLIGHT, { 'max.in.flight.requests.per.connection': 2 }, { 'linger.ms': 10 }, { 'linger.ms': 25 }],
  [ONE_IN_FLIGHT, { 'linger.ms': 25 }, { 'linger.ms': 125 }, { ...ONE_IN_FLIGHT, 'linger.ms': 25 }],
  [{ ProducerLingerMs: 5 }, { ProducerLingerMs: 10 }, { ProducerLingerMs: 25 }],
)

function tableFor(broker: BrokerKind, { mode, partitions }: Workload): Candidates {
  if (mode === 'paced') return LATENCY
  if (mode !== 'stream') return {}
  if (partitions > 100) return MANY_PARTITIONS
  return broker === 'sink' ? QUICK_BROKER : WAITING_BROKER
}

/** The settings worth trying for a peer, the first being its driver's own. None where there is nothing to choose. */
export function candidatesFor(broker: BrokerKind, workload: Workload, client: string): Settings[] {
  const others = tableFor(broker, workload)[client]
  return others ? [{}, ...others] : []
}
