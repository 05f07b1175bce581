import { ByteReader, MalformedBytes } from './bytes.ts'
import { CODECS, type Codec, decompress } from './decompress.ts'
import { loadChecksum } from './readers.cjs'

/** Where each field of a RecordBatch v2 starts. */
export const AT = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  count: 57,
  records: 61,
} as const

const LOG_APPEND_TIME = 0x08
const TRANSACTIONAL = 0x10
const CONTROL = 0x20

/** A RecordBatch v2: its bytes and what its header says. */
export interface Batch {
  /** The whole batch, from its base offset on. */
  readonly bytes: Buffer
  /** How its records are compressed. */
  readonly codec: Codec
  /** How many records it holds. */
  readonly count: number
  /** -1n without idempotence. */
  readonly producerId: bigint
  /** The producer's epoch; -1 without idempotence. */
  readonly epoch: number
  /** The first record's sequence. */
  readonly sequence: number
  /** The greatest of its records' timestamps, in epoch milliseconds. */
  readonly maxTimestamp: number
  /** Whether it belongs to a transaction. */
  readonly transactional: boolean
  /** Whether it is the marker that ends a transaction. */
  readonly control: boolean
}

export interface BatchRecord {
  readonly offsetDelta: number
  readonly timestamp: number
  readonly key: Buffer | null
  readonly value: Buffer | null
  readonly headers: [name: string, value: Buffer | null][]
}

/** Whether {@link readBatch} can read these bytes. */
export function hasBatchHeader(bytes: Buffer): boolean {
  return bytes.length >= AT.records && (bytes[AT.attributes + 1] & 7) < CODECS.length
}

export function readBatch(bytes: Buffer): Batch {
  const attributes = bytes.readInt16BE(AT.attributes)
  return {
    bytes,
    codec: CODECS[attributes & 7],
    count: bytes.readInt32BE(AT.count),
    producerId: bytes.readBigInt64BE(AT.producerId),
    epoch: bytes.readInt16BE(AT.producerEpoch),
    sequence: bytes.readInt32BE(AT.baseSequence),
    maxTimestamp: Number(bytes.readBigInt64BE(AT.maxTimestamp)),
    transactional: (attributes & TRANSACTIONAL) !== 0,
    control: (attributes & CONTROL) !== 0,
  }
}

let crc32c: ReturnType<typeof loadChecksum> | undefined

export function checksumOf(bytes: Buffer): number {
  crc32c ??= loadChecksum()
  return crc32c.buf(bytes.subarray(AT.attributes)) >>> 0
}

/** Throws {@link MalformedBytes} unless `payload` is exactly `batch.count` records. */
export function readRecords(batch: Batch, payload: Buffer): BatchRecord[] {
  const baseTimestamp = Number(batch.bytes.readBigInt64BE(AT.baseTimestamp))
  const from = new ByteReader(payload)
  const field = (): Buffer | null => {
    const length = from.zigzagVarint()
    return length < 0 ? null : from.take(length)
  }
  const records: BatchRecord[] = []
  while (records.length < batch.count) {
    const size = from.zigzagVarint()
    const start = from.skip(1)
    const timestamp = baseTimestamp + from.zigzagVarint(10)
    const offsetDelta = from.zigzagVarint()
    const record: BatchRecord = { timestamp, offsetDelta, key: field(), value: field(), headers: [] }
    const headerCount = from.zigzagVarint()
    if (headerCount < 0) throw new MalformedBytes(`record ${records.length} has ${headerCount} headers`)
    while (record.headers.length < headerCount)
      record.headers.push([from.take(from.zigzagVarint()).toString(), field()])
    if (from.position - start !== size) {
      throw new MalformedBytes(`record ${records.length} declares ${size} bytes and has ${from.position - start}`)
    }
    records.push(record)
  }
  if (from.remaining > 0) throw new MalformedBytes(`${from.remaining} bytes follow the last record`)
  return records
}

/** The records of a stored batch, with the timestamps that a consumer sees. */
export function recordsOf(batch: Batch): BatchRecord[] {
  const records = readRecords(batch, decompress(batch.codec, batch.bytes.subarray(AT.records)))
  if ((batch.bytes[AT.attributes + 1] & LOG_APPEND_TIME) === 0) return records
  return records.map((record) => ({ ...record, timestamp: batch.maxTimestamp }))
}

/** A copy with the timestamp that the broker settled on. The producer's bytes are kept wherever they were right. */
export function copyWithTimestamp(batch: Batch, maxTimestamp: number, isLogAppendTime: boolean): Batch {
  const bytes = Buffer.from(batch.bytes)
  const attributes = bytes[AT.attributes + 1]
  bytes[AT.attributes + 1] = isLogAppendTime ? attributes | LOG_APPEND_TIME : attributes & ~LOG_APPEND_TIME
  if (maxTimestamp !== batch.maxTimestamp || bytes[AT.attributes + 1] !== attributes) {
    bytes.writeBigInt64BE(BigInt.asIntN(64, BigInt(maxTimestamp)), AT.maxTimestamp)
    bytes.writeUInt32BE(checksumOf(bytes), AT.crc)
  }
  return { ...batch, bytes, maxTimestamp }
}

/** Size, attributes, two deltas and key length; then key version, before the type. */
const MARKER_START = [32, 0, 0, 0, 8, 0, 0, 0]
/** Value length, value version, coordinator epoch and header count. */
const MARKER_END = [12, 0, 0, 0, 0, 0, 0, 0]

/** The control batch that ends a transaction on one partition. */
export function markerBatch(producerId: bigint, epoch: number, commit: boolean, timestamp: number): Batch {
  const bytes = Buffer.concat([Buffer.alloc(AT.records), Buffer.from([...MARKER_START, Number(commit), ...MARKER_END])])
  bytes.writeInt32BE(bytes.length - AT.leaderEpoch, AT.length)
  bytes[AT.magic] = 2
  bytes.writeInt16BE(TRANSACTIONAL | CONTROL, AT.attributes)
  bytes.writeBigInt64BE(BigInt(timestamp), AT.baseTimestamp)
  bytes.writeBigInt64BE(BigInt(timestamp), AT.maxTimestamp)
  bytes.writeBigInt64BE(producerId, AT.producerId)
  bytes.writeInt16BE(epoch, AT.producerEpoch)
  bytes.writeInt32BE(-1, AT.baseSequence)
  bytes.writeInt32BE(1, AT.count)
  bytes.writeUInt32BE(checksumOf(bytes), AT.crc)
  return readBatch(bytes)
}

export function isCommitMarker(marker: Batch): boolean {
  return marker.bytes[AT.records + MARKER_START.length] === 1
}
