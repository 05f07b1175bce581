import { ProducerError } from '../../api/errors.ts'

export function isFencing({ kafkaCode }: ProducerError): boolean {
  return (
    kafkaCode === 'PRODUCER_FENCED' ||
    kafkaCode === 'INVALID_PRODUCER_EPOCH' ||
    kafkaCode === 'INVALID_PRODUCER_ID_MAPPING'
  )
}

/** Whether the coordinator has ended the transaction by itself, for a timeout or for a rival. */
export function isEndedElsewhere(error: ProducerError): boolean {
  return isFencing(error) || error.kafkaCode === 'INVALID_TXN_STATE'
}

/** `sign` completes "The cluster seems to have been replaced:". */
export function clusterLost(transactionalId: string, sign: string): ProducerError {
  const message =
    `The cluster seems to have been replaced: ${sign}. It knows nothing of what transactional id ${transactionalId} ` +
    'has committed. Close this producer, find out where to resume, and make a new one.'
  return new ProducerError('FENCED', message)
}

export function fenced(transactionalId: string, cause: ProducerError): ProducerError {
  const message =
    `This producer no longer holds transactional id ${transactionalId}. Either another producer has started with that ` +
    'id, or the coordinator ended a transaction that outlasted transactionTimeoutMs, or it has expired the id after ' +
    'days of disuse. Close this producer, and make a new one only if it has no successor.'
  return new ProducerError('FENCED', message, { broker: cause.broker, kafkaCode: cause.kafkaCode, cause })
}

export function timedOut(cause: ProducerError): ProducerError {
  const message =
    'The coordinator had already aborted the transaction, as it does with one that outlasts transactionTimeoutMs. Run ' +
    'it again; if this recurs, make it smaller or raise that limit.'
  const details = {
    retriable: true,
    outcome: 'aborted',
    broker: cause.broker,
    kafkaCode: cause.kafkaCode,
    cause,
  } as const
  return new ProducerError('TRANSACTION_ABORTED', message, details)
}

export function aborted(cause: ProducerError | null): ProducerError {
  const message = cause === null ? 'The transaction was aborted.' : `The transaction was aborted. ${cause.message}`
  return new ProducerError('TRANSACTION_ABORTED', message, {
    retriable: cause?.retriable ?? true,
    cause: cause ?? undefined,
  })
}

/** `release` is the first Kafka that can be made safe. */
export function tooOld(release: string): ProducerError {
  const message =
    'The last transaction left a request or a sequence in doubt, and this broker is too old to keep that out of the next. ' +
    `Close this producer and make a new one. From Kafka ${release} the producer carries on by itself.`
  return new ProducerError('UNSUPPORTED', message)
}
