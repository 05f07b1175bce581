// Turns a chunk's entries into records for the producer, and tells which failures are a record's own.
import type { Bytes, ProducerError, ProducerRecord } from '../../index.ts'
import { appendTimeOf, readEntry, type StoredFields } from '../storage/entry.ts'
import { type Chunk, idOf } from '../storage/read.ts'
import type { RejectedRecord } from '../types.ts'

/** Kafka's names for a refusal that is the record's own fault. Brokers up to 2.3 call an invalid record corrupt. */
const INVALID = ['INVALID_RECORD', 'INVALID_TIMESTAMP', 'CORRUPT_MESSAGE']

export function fieldsOf({ run, firstSequence }: Chunk, sequence: number): StoredFields {
  return readEntry(run.bytes, run.offsets[sequence - firstSequence])
}

export function appendTimeIn({ run, firstSequence }: Chunk, sequence: number): number {
  return appendTimeOf(run.bytes, run.offsets[sequence - firstSequence])
}

/** Its `context` is its sequence number. `spooled` tells a tracer to look for the caller's trace in the headers alone. */
export function toProducerRecord(
  topic: string,
  chunk: Chunk,
  sequence: number,
  idHeader: string | null,
): ProducerRecord<Bytes, Bytes> & { spooled: true } {
  const { key, value, headers, timestamp, partition } = fieldsOf(chunk, sequence)
  if (idHeader !== null) headers.push([idHeader, Buffer.from(idOf(chunk, sequence))])
  return { topic, key, value, headers, timestamp, partition, context: sequence, spooled: true }
}

export function toRejectedRecord(
  topic: string,
  chunk: Chunk,
  sequence: number,
  error: ProducerError,
  rejectedAt: number,
): RejectedRecord {
  return { id: idOf(chunk, sequence), topic, ...fieldsOf(chunk, sequence), error, rejectedAt }
}

/** Whether a record that failed in this way would only fail again. `fields` is asked for only if that matters. */
export function isRecordsFault(error: ProducerError, fields: () => StoredFields): boolean {
  const { code, kafkaCode, partition } = error
  // A partition that the producer chose has gone with a recreated topic, so the record gets another. An error without
  // a partition is about what a custom partitioner returned.
  if (code === 'UNKNOWN_PARTITION') return partition === undefined || fields().partition !== undefined
  return code === 'RECORD_TOO_LARGE' || code === 'INVALID_RECORD' || INVALID.includes(kafkaCode ?? '')
}
