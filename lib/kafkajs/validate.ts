import { CODECS, type CompressionTypes } from './compression.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import { protocolError } from './translate-error.ts'
import type { CallOptions, Message, TopicMessages } from './types.ts'

// A call that kafkajs refuses whole is refused here before any of it is sent. Where programs may match on kafkajs's
// wording, the message starts with it.

/** A call's options, checked. */
export interface Call {
  readonly acks: -1 | 0 | 1
  readonly compression: CompressionTypes | undefined
}

export function readCall(given: CallOptions, isIdempotent: boolean): Call {
  const acks = isBlank(given.acks) ? -1 : Number(given.acks)
  const compression = toCompression(given.compression)
  if (isIdempotent && acks !== -1) {
    throw new KafkaJSNonRetriableError(
      "Not requiring ack for all messages invalidates the idempotent producer's EoS guarantees",
    )
  }
  if (acks !== -1 && acks !== 0 && acks !== 1) {
    throw protocolError(
      'INVALID_REQUIRED_ACKS',
      false,
      new Error(`acks must be -1, 0 or 1, not ${String(given.acks)}.`),
    )
  }
  return { acks, compression }
}

/** `Number` would make 0 of it, which as `acks` hides every failure. */
function isBlank(given: unknown): boolean {
  return given === undefined || given === null || (typeof given === 'string' && given.trim() === '')
}

/** Digits will do, as in kafkajs. */
function toCompression(given: unknown): CompressionTypes | undefined {
  if (isBlank(given)) return undefined
  const type = typeof given === 'string' && /^\d$/.test(given) ? Number(given) : given
  if (typeof type === 'number' && CODECS[type] !== undefined) return type as CompressionTypes
  throw new KafkaJSNonRetriableError(`compression must be one of CompressionTypes, not ${String(given)}.`)
}

export function checkMessages({ topic, messages }: TopicMessages): void {
  if (!topic) throw new KafkaJSNonRetriableError('Invalid topic')
  if (!Array.isArray(messages)) {
    const given = messages ? typeof messages : messages
    throw new KafkaJSNonRetriableError(`Invalid messages array [${given}] for topic "${topic}"`)
  }
  for (let index = 0; index < messages.length; index++) {
    const fault = faultIn(messages[index])
    if (fault !== null)
      throw new KafkaJSNonRetriableError(`Invalid message ${fault} for topic "${topic}": see messages[${index}]`)
  }
}

function faultIn(message: Message): string | null {
  if (message?.value === undefined) return 'without value'
  const { key, value, headers, timestamp, partition } = message
  if (typeof partition === 'string' && isBlank(partition)) return 'with a blank partition'
  if (!isBytes(value)) return 'with a value that is no string or Buffer'
  if (!isBytes(key)) return 'with a key that is no string or Buffer'
  if (timestamp && !(Number.isSafeInteger(Number(timestamp)) && Number(timestamp) >= 0)) {
    return 'with a timestamp that is not whole epoch milliseconds'
  }
  for (const name in headers) {
    const header = headers[name]
    if (!(Array.isArray(header) ? header.every(isBytes) : isBytes(header)))
      return 'with a header that is no string or Buffer'
  }
  return null
}

function isBytes(value: unknown): boolean {
  return typeof value === 'string' || value === undefined || value === null || ArrayBuffer.isView(value)
}
