// A record as one line of JSON: `tail --json` writes it, and `produce --format records` reads it back.
import { isUtf8 } from 'node:buffer'
import type { Bytes } from '../index.ts'
import { type Extras, type Header, InputError } from './input/reader.ts'

/** Text stays text. Other bytes are wrapped, so that the two cannot be confused. */
export type JsonBytes = string | { base64: string } | null

const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/

export function toJsonBytes(bytes: Buffer | null): JsonBytes {
  if (bytes === null) return null
  return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') }
}

/** Only `value` is needed, and `offset` means nothing. */
export function toRecord(line: string): { key: Bytes; value: Bytes; extras: Extras } {
  const { key = null, value, headers, partition, timestamp } = parseObject(line)
  if (value === undefined) throw notARecord('it has no "value"')
  const extras = {
    headers: toHeaders(headers ?? []),
    partition: toWholeNumber(partition, 'partition'),
    // Kafka's way to say that a record has none.
    timestamp: timestamp === -1 ? null : toWholeNumber(timestamp, 'timestamp'),
  }
  return { key: toBytes(key, '"key"'), value: toBytes(value, '"value"'), extras }
}

function parseObject(line: string): Record<string, unknown> {
  try {
    return JSON.parse(line) ?? {}
  } catch {
    throw notARecord('it is not JSON')
  }
}

function toBytes(json: unknown, what: string): Bytes {
  if (json === null || typeof json === 'string') return json
  const { base64 } = json as { base64?: unknown }
  if (typeof base64 === 'string' && base64.length % 4 === 0 && BASE64.test(base64)) return Buffer.from(base64, 'base64')
  throw notARecord(`${what} must be a string, null or {"base64":"…"}`)
}

function toHeaders(json: unknown): Header[] {
  const isPair = (pair: unknown): boolean => Array.isArray(pair) && pair.length === 2 && typeof pair[0] === 'string'
  if (!Array.isArray(json) || !json.every(isPair)) throw notARecord('"headers" must be an array of [name, value] pairs')
  return json.map(([name, value]) => [name, toBytes(value, "a header's value")])
}

function toWholeNumber(json: unknown, name: string): number | null {
  if (json === undefined || json === null) return null
  if (Number.isSafeInteger(json) && (json as number) >= 0) return json as number
  throw notARecord(`"${name}" must be a whole number from 0`)
}

function notARecord(reason: string): InputError {
  return new InputError(
    `It is not a record as tail --json prints it: ${reason}. To send each line as it is, use --format lines.`,
  )
}
