// One record as it lies in a file. docs/spool-format.md describes the format.
import { Buffer } from 'node:buffer'
import { crc32c, kernelFor } from '../../../protocol/kernels/index.ts'
import { serialize } from '../../api/serializers.ts'
import type { AnyRecord } from '../../api/topic-definition.ts'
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
import type { Bytes, Serializers } from '../../index.ts'

const CHECKSUM_AT = 4
const SIZE_AT = 8
const INDEX_AT = 12
const TIMESTAMP_AT = 16
const PARTITION_AT = 24
const KEY_AT = 28
/** With this bit in its index, an entry has the time of its append and its source's position before its key. */
const HAS_ORIGIN = 0x8000_0000
const APPENDED_AT = 28
const POSITION_AT = 36
const ORIGIN_BYTES = 12
/** The fixed fields, and the lengths of the key and the value. */
export const MIN_ENTRY_BYTES = 36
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
  /** When it was appended. Without it, that is `timestamp`, and the record has no position. */
  appendedAtMs?: number | undefined
  /** Where its source stands once it is stored. */
  position?: string | undefined
}

export interface StoredFields extends Omit<Fields<Buffer | null>, 'appendedAtMs' | 'position'> {
  partition?: number
  headers: [name: string, value: Buffer | null][]
}

const NO_HEADERS: Fields['headers'] = []

/** Runs all of the user's code, getters and serializers, so that none runs while an entry is half written. */
export function toFields(
  record: AnyRecord,
  topic: string,
  serializers: Serializers<unknown, unknown>,
  wallMs: () => number,
  position?: string,
): Fields {
  const { partition, timestamp, headers, key, value } = record
  const hasOwnTime = timestamp !== undefined && timestamp !== null
  return {
    partition: partition === undefined || partition === null ? undefined : checkPartition(partition),
    key: toField('key', serialize('key', serializers.key, key, topic)),
    value: toField('value', serialize('value', serializers.value, value, topic)),
    headers: headers === undefined || headers === null ? NO_HEADERS : toHeaders(headers),
    timestamp: hasOwnTime ? checkTimestamp(timestamp) : wallMs(),
    appendedAtMs: hasOwnTime || position !== undefined ? wallMs() : undefined,
    position,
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
export function entryBytes({ key, value, headers, appendedAtMs, position }: Fields, exact: boolean): number {
  let bytes = MIN_ENTRY_BYTES + fieldBytes(key, exact) + fieldBytes(value, exact)
  if (appendedAtMs !== undefined) bytes += ORIGIN_BYTES + fieldBytes(position ?? null, exact)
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
    const { appendedAtMs } = fields
    let end = start + KEY_AT
    if (appendedAtMs !== undefined) {
      this.#writeTime(start + APPENDED_AT, appendedAtMs)
      end = this.#writeField(start + POSITION_AT, fields.position ?? null)
    }
    end = this.#writeField(this.#writeField(end, fields.key), fields.value)
    for (const header of fields.headers) end = this.#writeField(this.#writeField(end, header[0]), header[1])
    view.setInt32(start, marker)
    view.setUint32(start + SIZE_AT, end - start)
    view.setUint32(start + INDEX_AT, appendedAtMs === undefined ? index : index | HAS_ORIGIN)
    this.#writeTime(start + TIMESTAMP_AT, fields.timestamp)
    view.setInt32(start + PARTITION_AT, fields.partition ?? -1)
    view.setUint32(start + CHECKSUM_AT, this.#kernel.crc32c(this.bytes, start + SIZE_AT, end))
    this.end = end
    return end - start
  }

  #writeTime(at: number, timeMs: number): void {
    this.#view.setUint32(at, timeMs / 2 ** 32)
    this.#view.setUint32(at + 4, timeMs)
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
  return bytes.readUInt32BE(at + INDEX_AT) & ~HAS_ORIGIN
}

function hasOrigin(bytes: Buffer, start: number): boolean {
  return bytes[start + INDEX_AT] >= HAS_ORIGIN >>> 24
}

function readTime(bytes: Buffer, at: number): number {
  return bytes.readUInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4)
}

/** It needs only the entry's first `MIN_ENTRY_BYTES`. */
export function appendTimeOf(bytes: Buffer, start: number): number {
  return readTime(bytes, start + (hasOrigin(bytes, start) ? APPENDED_AT : TIMESTAMP_AT))
}

/** The entry must be sound. */
export function positionOf(bytes: Buffer, start: number): string | null {
  const length = hasOrigin(bytes, start) ? bytes.readInt32BE(start + POSITION_AT) : -1
  return length < 0 ? null : bytes.toString('utf8', start + POSITION_AT + 4, start + POSITION_AT + 4 + length)
}

/** Whether the checksum holds and the fields fill the entry exactly. */
export function isSound(bytes: Buffer, start: number, end: number): boolean {
  if (end > bytes.length || bytes.readUInt32BE(start + CHECKSUM_AT) !== crc32c(bytes, start + SIZE_AT, end))
    return false
  const isLong = hasOrigin(bytes, start)
  let fields = isLong ? -1 : 0
  let at = start + (isLong ? POSITION_AT : KEY_AT)
  for (; at + 4 <= end; fields++) at += 4 + Math.max(0, bytes.readInt32BE(at))
  return at === end && fields > 0 && fields % 2 === 0
}

/** The entry must be sound. The results are views of `bytes`. */
export function readEntry(bytes: Buffer, start: number): StoredFields {
  const end = start + bytes.readUInt32BE(start + SIZE_AT)
  let at = start + KEY_AT
  if (hasOrigin(bytes, start)) at += ORIGIN_BYTES + Math.max(0, bytes.readInt32BE(start + POSITION_AT))
  const next = (): Buffer | null => {
    const length = bytes.readInt32BE(at)
    at += 4 + Math.max(0, length)
    return length < 0 ? null : bytes.subarray(at - length, at)
  }
  const timestamp = readTime(bytes, start + TIMESTAMP_AT)
  const fields: StoredFields = { key: next(), value: next(), headers: [], timestamp }
  while (at < end) fields.headers.push([String(next()), next()])
  const partition = bytes.readInt32BE(start + PARTITION_AT)
  if (partition >= 0) fields.partition = partition
  return fields
}
