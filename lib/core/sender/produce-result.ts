import type { ProducePartitionResponse } from '../../../protocol/api/produce.ts'
import * as Kafka from '../../../protocol/error-codes.ts'
import { type ErrorCode, ProducerError, withDetails } from '../../api/errors.ts'
import { invalidRecord } from '../../config/record-checks.ts'
import type { Batch, ProduceResult, Stored } from '../accumulator/batch.ts'
import type { HangUp } from '../accumulator/batch-state.ts'
import { brokerError } from '../cluster/node.ts'

/** Brokers before this version name no records, and call an invalid one corrupt. */
const FIRST_RECORD_ERRORS_VERSION = 8

export const STORED_SOMEWHERE: Stored = {
  kind: 'stored',
  baseOffset: null,
  logAppendTimeMs: null,
  logStartOffset: null,
}

/** The codes that a broker gives only before it appends. Any other may come after. */
const NOT_WRITTEN: readonly number[] = [
  Kafka.CORRUPT_MESSAGE,
  Kafka.MESSAGE_TOO_LARGE,
  Kafka.INVALID_TOPIC_EXCEPTION,
  Kafka.RECORD_LIST_TOO_LARGE,
  Kafka.NOT_ENOUGH_REPLICAS,
  Kafka.INVALID_REQUIRED_ACKS,
  Kafka.TOPIC_AUTHORIZATION_FAILED,
  Kafka.CLUSTER_AUTHORIZATION_FAILED,
  Kafka.INVALID_TIMESTAMP,
  Kafka.UNSUPPORTED_VERSION,
  Kafka.UNSUPPORTED_FOR_MESSAGE_FORMAT,
  Kafka.OUT_OF_ORDER_SEQUENCE_NUMBER,
  Kafka.INVALID_PRODUCER_EPOCH,
  Kafka.INVALID_TXN_STATE,
  Kafka.INVALID_PRODUCER_ID_MAPPING,
  Kafka.CONCURRENT_TRANSACTIONS,
  Kafka.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
  Kafka.UNKNOWN_PRODUCER_ID,
  Kafka.UNSUPPORTED_COMPRESSION_TYPE,
  Kafka.INVALID_RECORD,
  Kafka.PRODUCER_FENCED,
  Kafka.UNKNOWN_TOPIC_ID,
  Kafka.TRANSACTION_ABORTABLE,
]

const TOO_FEW_REPLICAS = 'Fewer replicas are in sync than min.insync.replicas asks for. Bring the missing brokers back.'
const LEADER_MOVED = 'The partition has another leader, or none just now.'

const REMEDIES: Readonly<Record<number, string>> = {
  [Kafka.UNKNOWN_SERVER_ERROR]: "The broker's own log has the cause.",
  [Kafka.NOT_LEADER_OR_FOLLOWER]: LEADER_MOVED,
  [Kafka.LEADER_NOT_AVAILABLE]: LEADER_MOVED,
  [Kafka.REQUEST_TIMED_OUT]: 'Its replicas did not catch up within requestTimeoutMs.',
  [Kafka.NOT_ENOUGH_REPLICAS]: TOO_FEW_REPLICAS,
  [Kafka.NOT_ENOUGH_REPLICAS_AFTER_APPEND]: TOO_FEW_REPLICAS,
  [Kafka.INVALID_TOPIC_EXCEPTION]: "Kafka's internal topics cannot be written to.",
  [Kafka.TOPIC_AUTHORIZATION_FAILED]: 'Grant this principal Write on the topic.',
  [Kafka.CLUSTER_AUTHORIZATION_FAILED]:
    'Grant this principal IdempotentWrite on the cluster, or set idempotent: false.',
  [Kafka.TRANSACTIONAL_ID_AUTHORIZATION_FAILED]: 'Grant this principal Write on the transactional id.',
  [Kafka.UNSUPPORTED_COMPRESSION_TYPE]: "Set compression to a codec that it takes, or to 'none'.",
  [Kafka.INVALID_RECORD]: "Check the record against the topic's rules: a compacted topic, for one, needs a key.",
  [Kafka.OUT_OF_ORDER_SEQUENCE_NUMBER]: 'It has restarted, forgotten this producer, or lost the end of its log.',
  [Kafka.INVALID_PRODUCER_EPOCH]: 'The transaction timed out, or another producer has taken its transactionalId.',
}

/** Reads a broker's answer for one batch. */
export function readResult(
  reply: ProducePartitionResponse,
  batch: Batch,
  broker: string,
  version: number,
  transactional: boolean,
): ProduceResult {
  const code = reply.errorCode
  if (code === Kafka.NONE) return stored(reply, batch)
  if (code === Kafka.DUPLICATE_SEQUENCE_NUMBER) return STORED_SOMEWHERE
  const written = NOT_WRITTEN.includes(code) ? undefined : 'maybe'
  const error = explain(reply, batch, broker)
  if (code === Kafka.MESSAGE_TOO_LARGE || code === Kafka.RECORD_LIST_TOO_LARGE) {
    return { kind: 'too-large', error, written }
  }
  if (code === Kafka.CORRUPT_MESSAGE && batch.borrowed?.hasChanged()) return { kind: 'failed', error: changedValue() }
  const corrupt = code === Kafka.CORRUPT_MESSAGE && version < FIRST_RECORD_ERRORS_VERSION
  if (corrupt || code === Kafka.INVALID_RECORD || code === Kafka.INVALID_TIMESTAMP) {
    const culprits = new Set(reply.recordErrors.map(({ index }) => index).filter((at) => at >= 0 && at < batch.count))
    return { kind: 'invalid', error: corrupt ? withDetails(error, { retriable: false }) : error, culprits, written }
  }
  const lostTrack =
    code === Kafka.OUT_OF_ORDER_SEQUENCE_NUMBER ||
    code === Kafka.UNKNOWN_PRODUCER_ID ||
    (code === Kafka.INVALID_PRODUCER_EPOCH && !transactional)
  if (lostTrack && batch.identity !== null) {
    return { kind: 'out-of-sequence', error: withDetails(error, { retriable: true }), written }
  }
  const retries = Kafka.isRetriable(code) || (batch.policy.retriesRefusals && !transactional)
  return retries ? { kind: 'retry', error, written } : { kind: 'failed', error, written }
}

function stored(reply: ProducePartitionResponse, batch: Batch): ProduceResult {
  // For a repeat the broker gives the batch's own greatest timestamp here, whatever the topic's kind.
  const echoed = batch.attempts > 1 && reply.logAppendTimeMs === batch.maxTimestampMs
  return {
    kind: 'stored',
    baseOffset: reply.baseOffset < 0n ? null : reply.baseOffset,
    logAppendTimeMs: reply.logAppendTimeMs < 0 || echoed ? null : reply.logAppendTimeMs,
    logStartOffset: reply.logStartOffset < 0n ? null : reply.logStartOffset,
    brokerTimeMs: reply.logAppendTimeMs,
  }
}

function explain(reply: ProducePartitionResponse, batch: Batch, broker: string): ProducerError {
  const { errorCode } = reply
  const { partition, topic } = batch.queue
  let code: ErrorCode | undefined
  let remedy = REMEDIES[errorCode] ?? ''
  if (errorCode === Kafka.MESSAGE_TOO_LARGE || errorCode === Kafka.RECORD_LIST_TOO_LARGE) {
    const limit =
      errorCode === Kafka.MESSAGE_TOO_LARGE ? "max.message.bytes (the broker's message.max.bytes)" : 'segment.bytes'
    code = 'RECORD_TOO_LARGE'
    remedy = `It is ${batch.wireBytes} bytes as sent, over the topic's ${limit}. Raise that limit, compress, or send less.`
  } else if (errorCode === Kafka.INVALID_TIMESTAMP) {
    const { baseTimestampMs: first, maxTimestampMs: greatest } = batch
    const values = first === greatest ? `Its timestamp is ${first}` : `Its timestamps include ${first} and ${greatest}`
    remedy = `${values}, too far from the broker's clock. Timestamps are epoch milliseconds, not seconds or microseconds.`
  } else if (errorCode === Kafka.UNSUPPORTED_FOR_MESSAGE_FORMAT) {
    code = 'UNSUPPORTED'
    remedy =
      batch.codec === 'none'
        ? 'The topic has a message format older than Kafka 0.11. Upgrade it, or set idempotent: false.'
        : `Some services refuse compression in this way, and this batch used ${batch.codec}. Set compression: 'none'.`
  } else if (errorCode === Kafka.UNSUPPORTED_COMPRESSION_TYPE || errorCode === Kafka.UNSUPPORTED_VERSION)
    code = 'UNSUPPORTED'
  // The records that the broker does not name are sent again without those that it does.
  const count = reply.recordErrors.length || batch.count
  const what = `${count === 1 ? 'a record' : `${count} records`} for partition ${partition} of topic ${topic.name}`
  const said = reply.recordErrors[0]?.message ?? reply.errorMessage
  return brokerError(broker, what, errorCode, said, remedy, { code, topic: topic.name, partition })
}

/** The result of an attempt that got no answer. */
export function unanswered(error: ProducerError, hangUp?: HangUp): ProduceResult {
  return { kind: 'retry', error, written: 'maybe-later', hangUp }
}

export function unmentioned(broker: string): ProduceResult {
  const message = `Broker ${broker} answered a Produce request without mentioning this partition.`
  return unanswered(new ProducerError('BROKER_REFUSED', message, { retriable: true, broker }))
}

export function changedValue(): ProducerError {
  return invalidRecord(
    "The record's value was changed or transferred while Millrace still needed it. With copyValues: false, leave " +
      'the buffer alone until its record has settled.',
  )
}
