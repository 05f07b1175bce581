import { errorName } from '../../protocol/error-codes.ts'
import { ProducerError } from '../index.ts'
import {
  KafkaJSConnectionError,
  KafkaJSError,
  KafkaJSNonRetriableError,
  KafkaJSNumberOfRetriesExceeded,
  KafkaJSProtocolError,
  KafkaJSRequestTimeoutError,
  KafkaJSSASLAuthenticationError,
  KafkaJSServerDoesNotSupportApiKey,
} from './errors.ts'
import type { RetryPolicy } from './retry.ts'
import { OPENINGS } from './wording.ts'

/** What kafkajs's errors tell of a producer's settings. */
export interface ErrorContext {
  readonly retry: RetryPolicy
  readonly loginName: string
}

/** kafkajs's names for the codes that Kafka has since renamed. */
const OLD_NAMES: Readonly<Record<string, string>> = {
  UNKNOWN_SERVER_ERROR: 'UNKNOWN',
  NOT_LEADER_OR_FOLLOWER: 'NOT_LEADER_FOR_PARTITION',
  COORDINATOR_LOAD_IN_PROGRESS: 'GROUP_LOAD_IN_PROGRESS',
  COORDINATOR_NOT_AVAILABLE: 'GROUP_COORDINATOR_NOT_AVAILABLE',
  NOT_COORDINATOR: 'NOT_COORDINATOR_FOR_GROUP',
}

let codesByName: Map<string, number> | undefined

/** The error that kafkajs gives for the same fault, with Millrace's explanation as its message. */
export function translateError(thrown: unknown, context: ErrorContext): KafkaJSError {
  if (thrown instanceof KafkaJSError) return thrown
  if (!(thrown instanceof ProducerError)) {
    const cause = thrown instanceof Error ? thrown : new Error(String(thrown))
    return new KafkaJSNonRetriableError(cause, { cause })
  }
  const fault = translateFault(thrown, thrown, context)
  const ranOut = ['DELIVERY_TIMEOUT', 'CONNECTION_FAILED', 'OFFLINE', 'UNKNOWN_TOPIC'].includes(thrown.code)
  return ranOut ? retriesExceeded(fault, context) : fault
}

/** As `translateError`, for a failure to find a topic's partitions. There kafkajs wraps a refusal in another error. */
export function translateLookupError(thrown: unknown, context: ErrorContext): KafkaJSError {
  // The only argument that `partitionsFor` can refuse is the topic's name.
  const isBadName = thrown instanceof ProducerError && thrown.code === 'INVALID_CONFIG'
  const error = isBadName ? protocolError('INVALID_TOPIC_EXCEPTION', false, thrown) : translateError(thrown, context)
  if (!(error instanceof KafkaJSProtocolError)) return error
  return error.retriable ? retriesExceeded(error, context) : new KafkaJSNonRetriableError(error, { cause: error })
}

function retriesExceeded(fault: KafkaJSError, { retry }: ErrorContext): KafkaJSError {
  return new KafkaJSNumberOfRetriesExceeded(fault, {
    retryCount: retry.retries,
    retryTime: retry.pauseMs(retry.retries),
  })
}

/** `fault` chooses the class. `cause` is what the caller was told, and has the record's `outcome`. */
function translateFault(fault: ProducerError, cause: ProducerError, context: ErrorContext): KafkaJSError {
  const { code, broker, retriable, kafkaCode } = fault
  if ((code === 'DELIVERY_TIMEOUT' || code === 'TRANSACTION_ABORTED') && fault.cause instanceof ProducerError) {
    return translateFault(fault.cause, cause, context)
  }
  switch (code) {
    case 'AUTHENTICATION_FAILED':
      return new KafkaJSSASLAuthenticationError(
        `${OPENINGS[kafkaCode ?? ''] ?? `${context.loginName} failed`}: ${cause.message}`,
        { cause },
      )
    case 'CONNECTION_FAILED':
    case 'OFFLINE':
      return new KafkaJSConnectionError(`Connection error: ${cause.message}`, {
        broker,
        code: (fault.cause as { code?: string })?.code,
        cause,
      })
    case 'DELIVERY_TIMEOUT':
      return new KafkaJSRequestTimeoutError(cause, { broker, cause })
    case 'UNSUPPORTED':
      return new KafkaJSServerDoesNotSupportApiKey(cause, { cause })
    case 'FENCED':
      // Brokers send this code for fencing to a client of kafkajs's age.
      return protocolError('INVALID_PRODUCER_EPOCH', false, cause)
    case 'RECORD_TOO_LARGE':
      return protocolError(kafkaCode ?? 'MESSAGE_TOO_LARGE', false, cause)
    case 'UNKNOWN_TOPIC':
    case 'UNKNOWN_PARTITION':
      return protocolError('UNKNOWN_TOPIC_OR_PARTITION', retriable, cause)
    default:
      if (kafkaCode !== undefined) return protocolError(kafkaCode, retriable, cause)
      return retriable ? new KafkaJSError(cause, { cause }) : new KafkaJSNonRetriableError(cause, { cause })
  }
}

export function protocolError(kafkaCode: string, retriable: boolean, cause: Error): KafkaJSProtocolError {
  codesByName ??= new Map(Array.from({ length: 1000 }, (_, index) => [errorName(index - 1), index - 1]))
  const [code, type] = [codesByName.get(kafkaCode), OLD_NAMES[kafkaCode] ?? kafkaCode]
  const message = kafkaCode in OPENINGS ? `${OPENINGS[kafkaCode]}. ${cause.message}` : cause.message
  return new KafkaJSProtocolError({ name: cause.name, message, type, code }, { retriable, cause })
}
