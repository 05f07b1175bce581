import type { ErrorCode } from './errors.ts'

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

/** What can hold a backlog up. The tuning guide says what to do about each. */
export type Limit = 'event-loop' | 'commit' | 'network' | 'partition' | 'old-timestamps' | 'quota' | 'fault' | 'option'

/** One topic's figures. */
export interface TopicStats extends QueueStats {
  /** Gauge: what holds its backlog up. `null` if it has none. */
  limitedBy: Limit | null
  /** By partition, for those that have had records. */
  partitions: Record<number, QueueStats & { leader: number | null }>
}

/** One broker's figures, for all of its connections. Counters restart if it leaves the cluster or moves. */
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
  /** Since construction: from acceptance to acknowledgement, each record counted with its batch's first. Within 1%. */
  latencyMs: { p50: number; p99: number; max: number }
  /** The same latencies. Each bucket counts the records that took at most `upToMs`. */
  latencyHistogram: { count: number; sumMs: number; buckets: { upToMs: number; count: number }[] }
  /** Counters by code. A code appears with its first error. */
  errors: {
    /** Records that were refused at the call, by the error's `code`. */
    refused: Record<string, number>
    /** Records that were accepted and then failed, by the error's `code`. */
    failed: Record<string, number>
    /** Attempts that a broker answered with an error, retried or not, by `kafkaCode`. */
    fromBrokers: Record<string, number>
  }
  /** By name. */
  topics: Record<string, TopicStats>
  /** By `host:port`. */
  brokers: Record<string, BrokerStats>
}
