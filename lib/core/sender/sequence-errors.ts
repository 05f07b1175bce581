import { ProducerError } from '../../api/errors.ts'
import type { NotFound } from '../accumulator/batch-state.ts'
import type { PartitionQueue } from '../accumulator/topic.ts'

const GRANT_READ = 'If this principal lacks Read on the topic, grant it, so that Millrace can look in the log.'

function failure(message: string, cause: ProducerError | null = null): ProducerError {
  const details = { retriable: true, broker: cause?.broker, kafkaCode: cause?.kafkaCode, cause: cause ?? undefined }
  return new ProducerError('BROKER_REFUSED', message, details)
}

export function overtaken(cause: ProducerError | null): ProducerError {
  const message =
    'The broker did not store this batch and, having forgotten this producer, took a later one. Sending it again ' +
    'would change the order of the records, so that is left to you.'
  return new ProducerError('BROKER_REFUSED', message, { retriable: true, cause: cause ?? undefined })
}

export function unsettled(cause: ProducerError | null, search: NotFound | null): ProducerError {
  const log =
    search === 'unreadable'
      ? `The log could not settle it either. ${GRANT_READ}`
      : 'It is not in the log now, but it may have been deleted, or a late copy may yet arrive.'
  return failure(
    `This batch may have been stored, and sending it again cannot tell. ${log} ${cause?.message ?? ''}`.trimEnd(),
    cause,
  )
}

export function tooOldToRepeat(cause: ProducerError | null): ProducerError {
  const message =
    'This batch may have been stored, and its timestamps are so old that the broker may have forgotten this producer ' +
    `and would store it again. The log could not settle it. ${GRANT_READ}`
  return failure(message, cause)
}

export function replaced({ topic }: PartitionQueue): ProducerError {
  const message =
    `This batch went unacknowledged, and since then topic ${topic.name} or the whole cluster has been replaced. It ` +
    'may be in the old log or the new, so sending it again is left to you.'
  return failure(message)
}

export function unconfirmed({ topic, partition }: PartitionQueue): ProducerError {
  const message =
    `The leader of partition ${partition} of topic ${topic.name} acknowledged this batch with an offset or a time ` +
    `that does not fit, as it would if another producer had the same id, and the log did not confirm it. ${GRANT_READ}`
  return failure(message)
}

export function lostSequenceWarning({ topic, partition }: PartitionQueue): string {
  return (
    `The leader of partition ${partition} of topic ${topic.name} no longer knows this producer's sequence. It has ` +
    'forgotten an idle producer, or it may have lost acknowledged records. Carrying on under a new epoch.'
  )
}
