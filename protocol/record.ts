import { varintSize, varlongSize, writeVarint, writeVarlong } from './varint.ts'

/**
 * Room that {@link writeRecord} needs after a record's end. A string is written with this much to spare, so that one
 * longer than its claimed length always shows it: no character takes more than four bytes.
 */
export const RECORD_SLACK_BYTES = 4

/** Below this a loop copies faster than a call that needs a view. */
const LOOP_COPY_BYTES = 64

/** `Buffer#write` without its argument juggling. Node, Bun and Deno all have it. */
interface Utf8Buffer extends Buffer {
  utf8Write(text: string, at: number, maxBytes: number): number
}

/** One record on its way into a batch. A single instance is refilled for each record, so that none allocates. */
export class RecordFields {
  /** Only the first `keyBytes` count. */
  key: Uint8Array | null = null
  /** -1 for a null key. */
  keyBytes = -1
  value: Uint8Array | string | null = null
  /** -1 for a null value. For a string it may be a guess that is too low, which {@link writeRecord} detects. */
  valueBytes = -1
  /** The headers in wire form, without their count. Only the first `headerBytes` count. */
  headers: Uint8Array | null = null
  headerBytes = 0
  headerCount = 0
  timestampMs = Number.NaN
}

/** The size of a record's key, value and headers. */
export function payloadBytes(record: RecordFields): number {
  return Math.max(record.keyBytes, 0) + Math.max(record.valueBytes, 0) + record.headerBytes
}

/** The size of all that follows a record's own length field. */
export function recordBodyBytes(record: RecordFields, offsetDelta: number, timestampDeltaMs: number): number {
  const prefixes = varintSize(record.keyBytes) + varintSize(record.valueBytes) + varintSize(record.headerCount)
  return 1 + varlongSize(timestampDeltaMs) + varintSize(offsetDelta) + prefixes + payloadBytes(record)
}

/** The exact size of a record in a batch. */
export function recordBytes(bodyBytes: number): number {
  return varintSize(bodyBytes) + bodyBytes
}

/** Writes a record at `at` and returns its end, or -1 if its value is a string longer than `valueBytes`. */
export function writeRecord(
  bytes: Buffer,
  at: number,
  record: RecordFields,
  bodyBytes: number,
  offsetDelta: number,
  timestampDeltaMs: number,
): number {
  const { key, keyBytes, value, valueBytes, headers } = record
  at = writeVarint(bytes, at, bodyBytes)
  bytes[at] = 0
  at = writeVarlong(bytes, at + 1, timestampDeltaMs)
  at = writeVarint(bytes, at, offsetDelta)
  at = writeVarint(bytes, at, keyBytes)
  if (key !== null) at = copyStart(key, keyBytes, bytes, at)
  at = writeVarint(bytes, at, valueBytes)
  if (valueBytes > 0) {
    if (typeof value !== 'string') bytes.set(value as Uint8Array, at)
    else if (writeUtf8(bytes, value, at, valueBytes + RECORD_SLACK_BYTES) !== valueBytes) return -1
    at += valueBytes
  }
  at = writeVarint(bytes, at, record.headerCount)
  return headers === null ? at : copyStart(headers, record.headerBytes, bytes, at)
}

/** Writes whole characters, at most `maxBytes` of them, and returns the bytes written. */
export function writeUtf8(bytes: Buffer, text: string, at: number, maxBytes: number): number {
  return (bytes as Utf8Buffer).utf8Write(text, at, maxBytes)
}

function copyStart(source: Uint8Array, length: number, target: Buffer, at: number): number {
  if (length > LOOP_COPY_BYTES) target.set(length === source.length ? source : source.subarray(0, length), at)
  else for (let index = 0; index < length; index++) target[at + index] = source[index]
  return at + length
}

/** Reads back records that {@link writeRecord} wrote. It trusts them, and its results are views of `bytes`. */
export function readRecords(bytes: Buffer, count: number, baseTimestampMs: number): RecordFields[] {
  const cursor = new Cursor(bytes)
  return Array.from({ length: count }, () => {
    const record = new RecordFields()
    const end = cursor.varint() + cursor.at
    cursor.at++
    record.timestampMs = baseTimestampMs + cursor.varint()
    cursor.varint()
    record.key = cursor.sized()
    record.keyBytes = record.key?.length ?? -1
    record.value = cursor.sized()
    record.valueBytes = record.value?.length ?? -1
    record.headerCount = cursor.varint()
    record.headers = bytes.subarray(cursor.at, end)
    record.headerBytes = end - cursor.at
    cursor.at = end
    return record
  })
}

/** The headers of a record from {@link readRecords}, in order. */
export function readHeaders(record: RecordFields): [string, Buffer | null][] {
  const cursor = new Cursor(record.headers as Buffer)
  return Array.from({ length: record.headerCount }, () => [String(cursor.sized()), cursor.sized()])
}

class Cursor {
  readonly #bytes: Buffer
  at = 0

  constructor(bytes: Buffer) {
    this.#bytes = bytes
  }

  /** The sign is taken off first, as a safe integer's zigzag form can need one bit more than a double has. */
  varint(): number {
    let byte = this.#bytes[this.at++]
    const negative = (byte & 1) === 1
    let magnitude = (byte & 0x7f) >> 1
    for (let scale = 0x40; byte > 0x7f; scale *= 0x80) {
      byte = this.#bytes[this.at++]
      magnitude += (byte & 0x7f) * scale
    }
    return negative ? -magnitude - 1 : magnitude
  }

  sized(): Buffer | null {
    const length = this.varint()
    if (length < 0) return null
    this.at += length
    return this.#bytes.subarray(this.at - length, this.at)
  }
}
