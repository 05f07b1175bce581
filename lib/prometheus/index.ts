import { invalidConfig } from '../api/errors.ts'
import type { BrokerStats, ProducerState, ProducerStats, TopicStats } from '../index.ts'
import type { SpoolStats, SpoolTopicStats } from '../spool/types.ts'
import { metric, type Sample } from './text.ts'

/** The `Content-Type` to serve `metricsText` with. */
export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8'

const STATES: readonly ProducerState[] = ['idle', 'online', 'offline', 'stopped', 'closed']

/**
 * A producer's figures, and a spool's, in Prometheus's text format. It keeps no state, so call it for each scrape. The
 * text can be appended to that of another library.
 */
export function metricsText(
  producer: { readonly state: ProducerState; stats(): ProducerStats },
  spool?: { stats(): SpoolStats } | null,
): string {
  if (typeof producer?.stats !== 'function' || !STATES.includes(producer.state))
    throw invalidConfig('metricsText takes a Producer first.')
  if (spool && typeof spool.stats !== 'function')
    throw invalidConfig('metricsText takes an open Spool second, or nothing.')
  const stats = producer.stats()
  const states = STATES.map((state): Sample => [{ state }, state === producer.state])
  return [
    metric('state', 'Which state the producer is in.', states),
    ...producerMetrics(stats),
    ...topicMetrics(stats),
    ...brokerMetrics(stats),
    ...(spool ? spoolMetrics(spool.stats()) : []),
  ].join('')
}

function one(value: number): Sample[] {
  return [[{}, value]]
}

function by<Figures>(label: string, all: Record<string, Figures>, read: (each: Figures) => number | boolean): Sample[] {
  return Object.entries(all).map(([name, figures]) => [{ [label]: name }, read(figures)])
}

function producerMetrics({ records, bufferedBytes, retries, errors, latencyHistogram }: ProducerStats): string[] {
  const { buckets, count, sumMs } = latencyHistogram
  const latencies: Sample[] = [
    ...buckets.map((bucket): Sample => [{ le: String(bucket.upToMs / 1000) }, bucket.count, '_bucket']),
    [{ le: '+Inf' }, count, '_bucket'],
    [{}, sumMs / 1000, '_sum'],
    [{}, count, '_count'],
  ]
  const { delivered, failed, dropped } = records
  return [
    metric('records_total', 'Records, by outcome.', by('outcome', { delivered, failed, dropped }, Number)),
    metric('pending_records', 'Records that await their outcome.', one(records.pending)),
    metric('records_refused_total', 'Records that were refused at the call.', by('code', errors.refused, Number)),
    metric('records_failed_total', 'Records that were accepted and then failed.', by('code', errors.failed, Number)),
    metric('batches_refused_total', "Attempts that got a broker's error.", by('code', errors.fromBrokers, Number)),
    metric('retries_total', 'Attempts that were followed by another.', one(retries)),
    metric('buffered_bytes', 'Memory that counts against maxBufferBytes.', one(bufferedBytes)),
    metric('delivery_seconds', "From a record's acceptance to its acknowledgement.", latencies, 'histogram'),
  ]
}

function topicMetrics({ topics }: ProducerStats): string[] {
  const each = (read: (topic: TopicStats) => number): Sample[] => by('topic', topics, read)
  const limits = Object.entries(topics).flatMap(([topic, { limitedBy }]): Sample[] =>
    limitedBy === null ? [] : [[{ topic, limit: limitedBy }, 1]],
  )
  return [
    metric(
      'topic_delivered_total',
      'Records stored.',
      each((topic) => topic.delivered),
    ),
    metric(
      'topic_failed_total',
      'Records that were accepted and then failed.',
      each((topic) => topic.failed),
    ),
    metric(
      'topic_batches_total',
      'Batches stored.',
      each((topic) => topic.batches),
    ),
    metric(
      'topic_pending_records',
      'Records that await their outcome.',
      each((topic) => topic.pending),
    ),
    metric(
      'topic_pending_bytes',
      'The size of the pending records.',
      each((topic) => topic.pendingBytes),
    ),
    metric(
      'topic_oldest_seconds',
      'How long the oldest has waited.',
      each((topic) => topic.oldestAgeMs / 1000),
    ),
    metric('topic_limited', 'What holds a backlog up.', limits),
  ]
}

function brokerMetrics({ brokers }: ProducerStats): string[] {
  const each = (read: (broker: BrokerStats) => number | boolean): Sample[] => by('broker', brokers, read)
  return [
    metric(
      'broker_down',
      'Whether the last connection failed.',
      each((broker) => broker.state === 'down'),
    ),
    metric(
      'broker_requests_total',
      'Requests sent.',
      each((broker) => broker.requests),
    ),
    metric(
      'broker_sent_bytes_total',
      'Their size on the wire.',
      each((broker) => broker.sentBytes),
    ),
    metric(
      'broker_errors_total',
      'Failed dials, connections and batches.',
      each((broker) => broker.errors),
    ),
    metric(
      'broker_timeouts_total',
      'Dials and requests that ran out of time.',
      each((broker) => broker.timeouts),
    ),
    metric(
      'broker_throttle_seconds_total',
      'Pauses for quota.',
      each((broker) => broker.throttleTimeMs / 1000),
    ),
    metric(
      'broker_round_trip_seconds',
      'The latest round trip.',
      each((broker) => broker.roundTripMs / 1000),
    ),
  ]
}

function spoolMetrics(stats: SpoolStats): string[] {
  const each = (read: (topic: SpoolTopicStats) => number | boolean): Sample[] => by('topic', stats.topics, read)
  return [
    metric('spool_pending_records', 'Records on disk that are not known to be in Kafka.', one(stats.pending)),
    metric('spool_rejected_records', 'Records that are set aside.', one(stats.rejected)),
    metric('spool_damaged_stretches', 'Damaged stretches that are kept for inspection.', one(stats.damaged)),
    metric('spool_bytes', 'The size of the files that hold records.', one(stats.bytes)),
    metric('spool_max_bytes', 'The limit on that size.', one(stats.maxBytes)),
    metric('spool_unsynced_bytes', 'Accepted bytes that are not yet on disk.', one(stats.unsyncedBytes)),
    metric('spool_oldest_seconds', 'How long the oldest record has waited.', one(stats.oldestAgeMs / 1000)),
    metric('spool_dropped_total', 'Records dropped for room, for age or by purge.', one(stats.dropped)),
    metric('spool_undecided_total', 'Records sent again because their commit could not be told.', one(stats.undecided)),
    metric('spool_appended_total', 'Records synced to disk.', one(stats.appended)),
    metric('spool_delivered_total', 'Records that Kafka acknowledged.', one(stats.delivered)),
    metric(
      'spool_topic_pending_records',
      "A topic's records on disk.",
      each((topic) => topic.pending),
    ),
    metric(
      'spool_topic_stuck',
      "Whether a fault holds a topic's records up.",
      each((topic) => topic.fault !== null),
    ),
  ]
}
