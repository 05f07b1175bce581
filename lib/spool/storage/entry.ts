// One record as it lies in a file. docs/spool-format.md describes the format.
import { Buffer } from 'node:buffer'
import { crc32c, kernelFor } from '../../../protocol/kernels/index.ts'
import { serialize } from '../../api/serializers.ts'
import {
  checkAttached,
  checkPartition,
  checkTimestamp,
  headerEntries,
  isBytes,
  plainBytes,
  toBuffer,
  wrongHeaderName,
  wrongHeaderValue,
} from '../../config/record-checks.ts'
import type { Bytes, ProducerRecord, Serializers } from '../../index.ts'

const CHECKSUM_AT = 4
const SIZE_AT = 8
const INDEX_AT = 12
const TIMESTAMP_AT = 16
const PARTITION_AT = 24
const KEY_AT = 28
/** The fixed fields, and the lengths of the key and the value. */
const MIN_ENTRY_BYTES = 36
/** The format's limit. `append` takes less, which leaves room for the note on a set-aside record. */
const MAX_ENTRY_BYTES = 512 * 2 ** 20
/** Up to this length, setting aside three bytes for each character is cheaper than measuring. */
const UNMEASURED_CHARS = 8192
/** Up to this length a loop over the characters beats a call into the runtime. */
const LOOP_CHARS = 32

/** A record that has passed every check. */
export interface Fields<Field extends Bytes = Bytes> {
  partition?: number | undefined
  key: Field
  value: Field
  headers: readonly (readonly [name: string, value: Field])[]
  timestamp: number
}

export interface StoredFields extends Fields<Buffer | null> {
  partition?: number
  headers: [name: string, value: Buffer | null][]
}

const NO_HEADERS: Fields['headers'] = []

/** Runs all of the user's code, getters and serializers, so that none runs while an entry is half written. */
export function toFields(
  record: ProducerRecord<unknown, unknown>,
  topic: string,
  serializers: Serializers<unknown, unknown>,
  wallMs: () => number,
): Fields {
  const { partition, timestamp, headers, key, value } = record
  return {
    partition: partition === undefined || partition === null ? undefined : checkPartition(partition),
    key: toField('key', serialize('key', serializers.key, key, topic)),
    value: toField('value', serialize('value', serializers.value, value, topic)),
    headers: headers === undefined || headers === null ? NO_HEADERS : toHeaders(headers),
    timestamp: timestamp === undefined || timestamp === null ? wallMs() : checkTimestamp(timestamp),
  }
}

function toField(what: 'key' | 'value', field: unknown): Bytes {
  return typeof field === 'string' ? field : (plainBytes(field) ?? toBuffer(what, field))
}

function toHeaders(headers: unknown): Fields['headers'] {
  const pairs: [string, Bytes][] = []
  for (const [name, values] of headerEntries(headers)) {
    if (typeof name !== 'string') throw wrongHeaderName(name)
    for (const value of Array.isArray(values) ? values : [values]) {
      if (typeof value === 'string' || value === null || isBytes(value)) pairs.push([name, toField('value', value)])
      else if (value !== undefined) throw wrongHeaderValue(name, value)
    }
  }
  return pairs
}

/** The entry's size. Without `exact`, it gives an upper bound that is quicker to work out. */
export function entryBytes({ key, value, headers }: Fields, exact: boolean): number {
  let bytes = MIN_ENTRY_BYTES + fieldBytes(key, exact) + fieldBytes(value, exact)
  for (const header of headers) bytes += 8 + fieldBytes(header[0], exact) + fieldBytes(header[1], exact)
  return bytes
}

function fieldBytes(field: Bytes, exact: boolean): number {
  if (field === null) return 0
  if (typeof field !== 'string') return field.length || checkAttached('A part of the record', field)
  return exact || field.length > UNMEASURED_CHARS ? Buffer.byteLength(field) : 3 * field.length
}

/** Writes entries into one buffer, one after another. What depends on the buffer alone is looked up once. */
export class EntryWriter {
  readonly bytes: Buffer
  /** Where the next entry begins. */
  end: number
  readonly #view: DataView
  readonly #kernel: ReturnType<typeof kernelFor>

  constructor(bytes: Buffer, start = 0) {
    this.bytes = bytes
    this.end = start
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    this.#kernel = kernelFor(bytes)
  }

  get written(): Buffer {
    return this.bytes.subarray(0, this.end)
  }

  /** The buffer must have room. Returns the entry's size. */
  write(marker: number, index: number, fields: Fields): number {
    const view = this.#view
    const start = this.end
    let end = this.#writeField(this.#writeField(start + KEY_AT, fields.key), fields.value)
    for (const header of fields.headers) end = this.#writeField(this.#writeField(end, header[0]), header[1])
    view.setInt32(start, marker)
    view.setUint32(start + SIZE_AT, end - start)
    view.setUint32(start + INDEX_AT, index)
    view.setUint32(start + TIMESTAMP_AT, fields.timestamp / 2 ** 32)
    view.setUint32(start + TIMESTAMP_AT + 4, fields.timestamp)
    view.setInt32(start + PARTITION_AT, fields.partition ?? -1)
    view.setUint32(start + CHECKSUM_AT, this.#kernel.crc32c(this.bytes, start + SIZE_AT, end))
    this.end = end
    return end - start
  }

  #writeField(at: number, field: Bytes): number {
    if (field === null) {
      this.#view.setInt32(at, -1)
      return at + 4
    }
    const { bytes } = this
    let { length } = field
    if (typeof field !== 'string') bytes.set(field, at + 4)
    else if (length > LOOP_CHARS || !writeAscii(bytes, at + 4, field)) length = bytes.write(field, at + 4)
    this.#view.setInt32(at, length)
    return at + 4 + length
  }
}

/** Returns false if the text is not ASCII, having written part of it. */
function writeAscii(out: Buffer, at: number, text: string): boolean {
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    if (code > 0x7f) return false
    out[at + index] = code
  }
  return true
}

/** The size that an entry here claims, or 0 if none begins here. It may reach past `bytes`. */
export function claimedBytes(bytes: Buffer, at: number, marker: number): number {
  if (at + MIN_ENTRY_BYTES > bytes.length || bytes.readInt32BE(at) !== marker) return 0
  const size = bytes.readUInt32BE(at + SIZE_AT)
  return size >= MIN_ENTRY_BYTES && size <= MAX_ENTRY_BYTES ? size : 0
}

export function entryIndex(bytes: Buffer, at: number): number {
  return bytes.readUInt32BE(at + INDEX_AT)
}

/** Whether the checksum holds and the fields fill the entry exactly. */
export function isSound(bytes: Buffer, start: number, end: number): boolean {
  if (end > bytes.length || bytes.readUInt32BE(start + CHECKSUM_AT) !== crc32c(bytes, start + SIZE_AT, end))
    return false
  let fields = 0
  let at = start + KEY_AT
  for (; at + 4 <= end; fields++) at += 4 + Math.max(0, bytes.readInt32BE(at))
  return at === end && fields % 2 === 0
}

/** The entry must be sound. The results are views of `bytes`. */
export function readEntry(bytes: Buffer, start: number): StoredFields {
  const end = start + bytes.readUInt32BE(start + SIZE_AT)
  let at = start + KEY_AT
  const next = (): Buffer | null => {
    const length = bytes.readInt32BE(at)
    at += 4 + Math.max(0, length)
    return length < 0 ? null : bytes.subarray(at - length, at)
  }
  const timestamp = bytes.readUInt32BE(start + TIMESTAMP_AT) * 2 ** 32 + bytes.readUInt32BE(start + TIMESTAMP_AT + 4)
  const fields: StoredFields = { key: next(), value: next(), headers: [], timestamp }
  while (at < end) fields.headers.push([String(next()), next()])
  const partition = bytes.readInt32BE(start + PARTITION_AT)
  if (partition >= 0) fields.partition = partition
  return fields
}
