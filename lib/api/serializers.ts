import { isPromise } from 'node:util/types'
import { kindOf } from '../config/option-reader.ts'
import { invalidRecord } from '../config/record-checks.ts'
import { messageOf } from './errors.ts'
import type { Serializer } from './options.ts'

/** A serializer for keys or values: `JSON.stringify`. As with every serializer, `null` stays a null key or a tombstone. */
export function json(value: unknown): string {
  return JSON.stringify(value)
}

/** Null stays null, so that a tombstone is one under any serializer. */
export function serialize(
  what: 'key' | 'value',
  serializer: Serializer<unknown> | undefined,
  field: unknown,
  topic: string,
): unknown {
  if (serializer === undefined || field === null || field === undefined) return field
  let bytes: unknown
  try {
    bytes = serializer(field, topic)
  } catch (cause) {
    throw invalidRecord(`The ${what} serializer threw: ${messageOf(cause)}`, cause)
  }
  if (typeof bytes === 'string' || bytes === null || ArrayBuffer.isView(bytes)) return bytes
  if (!isPromise(bytes))
    throw invalidRecord(`The ${what} serializer returned ${kindOf(bytes)}, not a string or a Uint8Array.`)
  // The refusal is the news. The promise's own rejection must not also end the process.
  bytes.catch(() => {})
  throw invalidRecord(
    `The ${what} serializer returned a promise. Serializers are synchronous: await it first, and send the bytes.`,
  )
}
