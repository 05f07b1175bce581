import { varintSize, varlongSize, writeVarint, writeVarlong } from './varint.ts'

/**
 * Room that {@link writeRecord} needs after a record's end. A string is written with this much to spare, so that one
 * longer than its claimed length always shows it: no character takes more than four bytes.
 */
export const RECORD_SLACK_BYTES = 4

/** Up to these sizes a loop copies faster than a call, and than a call that first needs a view. */
const MAX_LOOP_BYTES = 12
const MAX_LOOP_BYTES_WITHOUT_VIEW = 64

/** The attributes, and five varints of one byte. */
const MIN_BODY_BYTES = 6
/** What a zigzag varint holds in one byte, and how many bits in two. */
const MAX_IN_ONE_BYTE = 63
const TWO_BYTE_BITS = 13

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

/**
 * Writes a record at `at` and returns its end. Returns -1 if that would be past `limit`, or if its value is a string
 * longer than `valueBytes`.
 *
 * Nearly every record's numbers take one or two bytes each. This function knows only that case, which keeps it small
 * enough for V8 to compile as one piece: it saves about a tenth of the cost of a 100-byte record.
 */
export function writeRecord(
  bytes: Buffer,
  at: number,
  limit: number,
  record: RecordFields,
  offsetDelta: number,
  timestampDeltaMs: number,
): number {
  const { key, keyBytes, valueBytes, headerCount } = record
  const deltaMs = timestampDeltaMs | 0
  let bodyBytes = MIN_BODY_BYTES + record.headerBytes
  if (keyBytes > 0) bodyBytes += keyBytes > MAX_IN_ONE_BYTE ? keyBytes + 1 : keyBytes
  if (valueBytes > 0) bodyBytes += valueBytes > MAX_IN_ONE_BYTE ? valueBytes + 1 : valueBytes
  if (deltaMs > MAX_IN_ONE_BYTE) bodyBytes++
  if (offsetDelta > MAX_IN_ONE_BYTE) bodyBytes++
  const isShort = (bodyBytes | deltaMs | offsetDelta) >>> TWO_BYTE_BITS === 0 && headerCount <= MAX_IN_ONE_BYTE
  if (!isShort || deltaMs !== timestampDeltaMs) {
    return writeAnyRecord(bytes, at, limit, record, offsetDelta, timestampDeltaMs)
  }
  if (at + bodyBytes + (bodyBytes > MAX_IN_ONE_BYTE ? 2 : 1) > limit) return -1
  at = writeShortVarint(bytes, at, bodyBytes)
  bytes[at] = 0
  at = writeShortVarint(bytes, at + 1, deltaMs)
  at = writeShortVarint(bytes, at, offsetDelta)
  at = writeShortVarint(bytes, at, keyBytes)
  if (key !== null) at = copyStart(key, keyBytes, bytes, at)
  at = writeShortVarint(bytes, at, valueBytes)
  if (valueBytes > 0) {
    if (!writeValue(bytes, at, record)) return -1
    at += valueBytes
  }
  bytes[at++] = headerCount << 1
  return record.headers === null ? at : copyStart(record.headers, record.headerBytes, bytes, at)
}

function writeAnyRecord(
  bytes: Buffer,
  at: number,
  limit: number,
  record: RecordFields,
  offsetDelta: number,
  timestampDeltaMs: number,
): number {
  const { key, keyBytes, valueBytes, headers } = record
  const bodyBytes = recordBodyBytes(record, offsetDelta, timestampDeltaMs)
  if (at + recordBytes(bodyBytes) > limit) return -1
  at = writeVarint(bytes, at, bodyBytes)
  bytes[at] = 0
  at = writeVarlong(bytes, at + 1, timestampDeltaMs)
  at = writeVarint(bytes, at, offsetDelta)
  at = writeVarint(bytes, at, keyBytes)
  if (key !== null) at = copyStart(key, keyBytes, bytes, at)
  at = writeVarint(bytes, at, valueBytes)
  if (valueBytes > 0 && !writeValue(bytes, at, record)) return -1
  at = writeVarint(bytes, at + Math.max(valueBytes, 0), record.headerCount)
  return headers === null ? at : copyStart(headers, record.headerBytes, bytes, at)
}

/** A varint from -1 to 8191. */
function writeShortVarint(bytes: Buffer, at: number, value: number): number {
  if (value > MAX_IN_ONE_BYTE) {
    bytes[at++] = (value << 1) | 0x80
    bytes[at] = value >> 6
  } else bytes[at] = (value << 1) ^ (value >> 31)
  return at + 1
}

/** Whether the value was as long as claimed. */
function writeValue(bytes: Buffer, at: number, { value, valueBytes }: RecordFields): boolean {
  if (typeof value === 'string') return writeUtf8(bytes, value, at, valueBytes + RECORD_SLACK_BYTES) === valueBytes
  bytes.set(value as Uint8Array, at)
  return true
}

/** Writes whole characters, at most `maxBytes` of them, and returns the bytes written. */
export function writeUtf8(bytes: Buffer, text: string, at: number, maxBytes: number): number {
  return (bytes as Utf8Buffer).utf8Write(text, at, maxBytes)
}

function copyStart(source: Uint8Array, length: number, target: Buffer, at: number): number {
  if (length > MAX_LOOP_BYTES && length === source.length) target.set(source, at)
  else if (length > MAX_LOOP_BYTES_WITHOUT_VIEW) target.set(source.subarray(0, length), at)
  else for (let index = 0; index < length; index++) target[at + index] = source[index]
  return at + length
}

/** Reads back records that {@link writeRecord} wrote. It trusts them, and its results are views of `bytes`. */
export function readRecords(bytes: Buffer, count: number, baseTimestampMs: number): RecordFields[] {
  const cursor = new RecordCursor(bytes)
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
  const cursor = new RecordCursor(record.headers as Buffer)
  return Array.from({ length: record.headerCount }, () => [String(cursor.sized()), cursor.sized()])
}

/** Reads the fields of records. It checks no bounds. */
export class RecordCursor {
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
