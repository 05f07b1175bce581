import { isDate, isMap, isPromise, isUint8Array } from 'node:util/types'
import { ProducerError } from '../api/errors.ts'
import { kindOf } from './option-reader.ts'

/** The last moment that a `Date` holds. */
const MAX_TIMESTAMP_MS = 8.64e15
/** The global is a getter, which would cost each record a call. */
const NodeBuffer = Buffer

/** The accumulator adds the topic, once it knows that to be sound. */
export function invalidRecord(message: string, cause?: unknown): ProducerError {
  return new ProducerError('INVALID_RECORD', message, { outcome: 'not-written', cause })
}

/** `instanceof` is the quick test, and fails across realms, as under Jest. */
export function isBytes(value: unknown): value is Uint8Array {
  return value instanceof Uint8Array || isUint8Array(value)
}

/** A subclass or a proxy could run code whenever it is touched, so its bytes are copied. `null` if it is not bytes. */
export function plainBytes(field: unknown): Uint8Array | null {
  if (ArrayBuffer.isView(field) && (field.constructor === NodeBuffer || field.constructor === Uint8Array)) {
    return field as Uint8Array
  }
  return isBytes(field) ? new Uint8Array(field) : null
}

/** A view whose buffer was transferred or shrunk looks empty, and must not be sent as if it were. */
export function checkAttached(what: string, empty: Uint8Array): 0 {
  try {
    empty.at(0)
    return 0
  } catch (cause) {
    throw invalidRecord(`${what} has lost its bytes: its ArrayBuffer was transferred or shrunk. Send it first.`, cause)
  }
}

function wrongType(
  what: string,
  value: unknown,
  how = 'or give the producer a serializer such as json',
): ProducerError {
  const remedy = isPromise(value)
    ? 'Await it first; a serializer must be synchronous.'
    : `Nothing is coerced: convert it, ${how}.`
  return invalidRecord(`${what} must be a string, a Uint8Array or null, not ${kindOf(value)}. ${remedy}`)
}

export function wrongValue(value: unknown): ProducerError {
  if (value !== undefined) return wrongType("The record's value", value)
  return invalidRecord('The record has no value. Give a string or a Uint8Array, or an explicit null for a tombstone.')
}

export function wrongHeaderName(name: unknown): ProducerError {
  return invalidRecord(`A header's name must be a string, not ${kindOf(name)}.`)
}

export function wrongHeaderValue(name: string, value: unknown): ProducerError {
  return wrongType(`The value of header ${JSON.stringify(name.slice(0, 100))}`, value, 'as with String()')
}

/** A key or value as the bytes that a user's partitioner is given. */
export function toBuffer(what: 'key' | 'value', field: unknown): Buffer | null {
  if (typeof field === 'string') return Buffer.from(field)
  if (isBytes(field)) return Buffer.isBuffer(field) ? field : Buffer.from(field.buffer, field.byteOffset, field.length)
  if (field === null || (field === undefined && what === 'key')) return null
  throw what === 'key' ? wrongType("The record's key", field) : wrongValue(field)
}

export function checkPartition(partition: unknown): number {
  if (typeof partition === 'number' && (partition | 0) === partition && partition >= 0) return partition
  const shown = typeof partition === 'number' ? partition : kindOf(partition)
  throw invalidRecord(`The record's partition must be a whole number from 0, not ${shown}.`)
}

export function checkTimestamp(timestamp: unknown): number {
  const ms = typeof timestamp !== 'number' && isDate(timestamp) ? timestamp.getTime() : timestamp
  if (typeof ms === 'number' && Number.isInteger(ms) && ms >= 0 && ms <= MAX_TIMESTAMP_MS) return ms
  const shown = typeof ms === 'number' ? ms : kindOf(ms)
  throw invalidRecord(`The record's timestamp must be whole epoch milliseconds from 0, or a valid Date, not ${shown}.`)
}

/** Headers in any accepted form, as pairs. The values are not checked. */
export function headerEntries(headers: unknown): Iterable<readonly [unknown, unknown]> {
  if (isMap(headers)) return headers as Map<unknown, unknown>
  if (Array.isArray(headers)) {
    if (headers.every((pair) => Array.isArray(pair) && pair.length === 2)) return headers
    throw invalidRecord("Each entry in an array of headers must be a pair: ['name', 'value'].")
  }
  if (Object.prototype.toString.call(headers) === '[object Object]') return Object.entries(headers as object)
  throw invalidRecord(`The record's headers must be an object, a Map or an array of pairs, not ${kindOf(headers)}.`)
}

export function tooLargeForOption(recordBytes: number, maxRecordBytes: number): ProducerError {
  return new ProducerError(
    'RECORD_TOO_LARGE',
    `The record is ${recordBytes} bytes, over this producer's maxRecordBytes of ${maxRecordBytes}. ` +
      "Send less, or raise that option and the topic's max.message.bytes.",
    { outcome: 'not-written' },
  )
}
