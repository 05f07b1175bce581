import { messageOf, ProducerError, withContext, withDetails } from '../api/errors.ts'
import { type AnyRecord, nameOf } from '../api/topic-definition.ts'
import { invalidRecord } from './record-checks.ts'
import { shapeAdvice } from './record-fields.ts'

/** What a caller is told of a record that was not accepted. The record may be anything, and its getter may be what threw. */
export function toRejection(thrown: unknown, record: AnyRecord): ProducerError {
  let error =
    thrown instanceof ProducerError ? thrown : invalidRecord(`The record cannot be read: ${messageOf(thrown)}`, thrown)
  let topic: string | undefined
  let context: unknown
  try {
    const name = nameOf(record.topic)
    topic = typeof name === 'string' ? name.slice(0, 260) : undefined
    context = record.context
    const advice = error.code === 'INVALID_RECORD' ? shapeAdvice(record) : ''
    if (!error.message.endsWith(advice))
      error = invalidRecord(`${error.message.split('. ')[0].replace(/\.$/, '')}. ${advice}`, error.cause)
  } catch {
    // The error goes without what could not be read.
  }
  if (error.topic !== topic || !error.outcome) error = withDetails(error, { topic, outcome: 'not-written' })
  return withContext(error, context)
}
