import type { ProducerIdentity } from './api/api.ts'
import { CODEC_IDS, type Codec } from './codecs/index.ts'
import { crc32c } from './kernels/index.ts'

/** The fixed part of a RecordBatch v2. The records follow it. */
export const BATCH_HEADER_BYTES = 61

const LENGTH_AT = 8
const LEADER_EPOCH_AT = 12
const MAGIC_AT = 16
const CRC_AT = 17
const ATTRIBUTES_AT = 21
const LAST_OFFSET_DELTA_AT = 23
const BASE_TIMESTAMP_AT = 27
const MAX_TIMESTAMP_AT = 35
const PRODUCER_ID_AT = 43
const EPOCH_AT = 51
const SEQUENCE_AT = 53
const COUNT_AT = 57
const CODEC_MASK = 0x07
const LOG_APPEND_TIME = 0x08
const TRANSACTIONAL = 0x10
const SEQUENCE_MODULUS = 2 ** 31

/** What a batch's header says of its records. */
export interface BatchShape {
  /** The header and the records as compressed. */
  readonly wireBytes: number
  readonly count: number
  readonly codec: Codec
  readonly baseTimestampMs: number
  readonly maxTimestampMs: number
  /** Set if part of the batch lies outside its buffer. */
  readonly borrowed?: { crc32c(bytes: Buffer, start: number): number } | null
}

/** Fills in the header in front of the records, the checksum last. It covers the identity, so a new one needs this again. */
export function stampBatch(
  bytes: Buffer,
  shape: BatchShape,
  identity: ProducerIdentity | null,
  sequence: number,
  transactional: boolean,
): void {
  writeInt64(bytes, 0, 0)
  bytes.writeInt32BE(shape.wireBytes - LEADER_EPOCH_AT, LENGTH_AT)
  bytes.writeInt32BE(-1, LEADER_EPOCH_AT)
  bytes[MAGIC_AT] = 2
  bytes.writeInt16BE(CODEC_IDS[shape.codec] | (transactional ? TRANSACTIONAL : 0), ATTRIBUTES_AT)
  bytes.writeInt32BE(shape.count - 1, LAST_OFFSET_DELTA_AT)
  writeInt64(bytes, BASE_TIMESTAMP_AT, shape.baseTimestampMs)
  writeInt64(bytes, MAX_TIMESTAMP_AT, shape.maxTimestampMs)
  bytes.writeBigInt64BE(identity?.id ?? -1n, PRODUCER_ID_AT)
  bytes.writeInt16BE(identity?.epoch ?? -1, EPOCH_AT)
  bytes.writeInt32BE(identity === null ? -1 : sequence, SEQUENCE_AT)
  bytes.writeInt32BE(shape.count, COUNT_AT)
  const crc = shape.borrowed?.crc32c(bytes, ATTRIBUTES_AT) ?? crc32c(bytes, ATTRIBUTES_AT, shape.wireBytes)
  bytes.writeUInt32BE(crc, CRC_AT)
}

/** What the header of a batch in a log says. */
export interface StoredHeader {
  readonly baseOffset: bigint
  /** The offset after its last. Compaction takes records out, and leaves this as it was. */
  readonly endOffset: bigint
  readonly producerId: bigint
  readonly epoch: number
  readonly sequence: number
  readonly count: number
  readonly baseTimestampMs: number
  readonly codecId: number
  readonly crc: number
  /** When the broker stored it, on a topic that uses LogAppendTime. */
  readonly logAppendTimeMs: number | null
}

/**
 * The headers among fetched records, up to the first that is cut short or makes no sense. A message from before Kafka
 * 0.11 has no producer, and is given as one record.
 */
export function readStoredHeaders(records: Buffer): StoredHeader[] {
  const headers: StoredHeader[] = []
  for (let at = 0; at + MAGIC_AT < records.length; at += LEADER_EPOCH_AT + records.readInt32BE(at + LENGTH_AT)) {
    const isBatch = records[at + MAGIC_AT] >= 2
    const leastBytes = isBatch ? BATCH_HEADER_BYTES : MAGIC_AT + 1
    if (Math.min(records.length - at, LEADER_EPOCH_AT + records.readInt32BE(at + LENGTH_AT)) < leastBytes) break
    const baseOffset = records.readBigInt64BE(at)
    headers.push(
      isBatch
        ? {
            baseOffset,
            endOffset: baseOffset + BigInt(records.readInt32BE(at + LAST_OFFSET_DELTA_AT) + 1),
            producerId: records.readBigInt64BE(at + PRODUCER_ID_AT),
            epoch: records.readInt16BE(at + EPOCH_AT),
            sequence: records.readInt32BE(at + SEQUENCE_AT),
            count: records.readInt32BE(at + COUNT_AT),
            baseTimestampMs: Number(records.readBigInt64BE(at + BASE_TIMESTAMP_AT)),
            codecId: records.readInt16BE(at + ATTRIBUTES_AT) & CODEC_MASK,
            crc: records.readUInt32BE(at + CRC_AT),
            logAppendTimeMs:
              records.readInt16BE(at + ATTRIBUTES_AT) & LOG_APPEND_TIME
                ? Number(records.readBigInt64BE(at + MAX_TIMESTAMP_AT))
                : null,
          }
        : {
            baseOffset,
            endOffset: baseOffset + 1n,
            producerId: -1n,
            epoch: -1,
            sequence: -1,
            count: 1,
            baseTimestampMs: -1,
            codecId: -1,
            crc: 0,
            logAppendTimeMs: null,
          },
    )
  }
  return headers
}

/** Whether a stored batch has other content than the stamped one in `bytes`. Nothing shows once a broker has rewritten it. */
export function differsFrom(header: StoredHeader, bytes: Buffer): boolean {
  const isAsSent = header.logAppendTimeMs === null && header.codecId === (bytes.readInt16BE(ATTRIBUTES_AT) & CODEC_MASK)
  return isAsSent && header.crc !== bytes.readUInt32BE(CRC_AT)
}

/** Sequences count records and wrap at 2^31, within one epoch. */
export function sequenceAfter(sequence: number, count: number): number {
  return (sequence + count) % SEQUENCE_MODULUS
}

function writeInt64(bytes: Buffer, at: number, value: number): void {
  bytes.writeUInt32BE(Math.floor(value / 2 ** 32), at)
  bytes.writeUInt32BE(value >>> 0, at + 4)
}
