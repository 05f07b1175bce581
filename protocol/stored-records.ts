// The records in a Fetch response, whoever wrote them.
import type { FetchedPartition } from './api/fetch.ts'
import { CODEC_IDS, type Codec, decompressUpTo, isCodecAvailable } from './codecs/index.ts'
import { crc32c } from './kernels/index.ts'
import { RecordCursor } from './record.ts'
import { BATCH_HEADER_BYTES, readStoredHeaders, type StoredHeader } from './record-batch.ts'

/** Its buffers are views of the whole batch. */
export interface StoredRecord {
  readonly offset: number
  /** -1 if it has none. */
  readonly timestampMs: number
  readonly key: Buffer | null
  readonly value: Buffer | null
  readonly headers: readonly (readonly [name: string, value: Buffer | null])[]
}

export interface StoredBatch {
  readonly header: StoredHeader
  readonly bytes: Buffer
  /** A transaction's marker, or records of one that the broker listed as aborted. */
  readonly isHidden: boolean
}

export const MAX_DECOMPRESSED_BYTES = 256 * 1024 * 1024
const CHECKSUMMED_FROM = 21
const TRANSACTIONAL = 0x10
const CONTROL = 0x20

/** The whole batches of one partition's answer. */
export function* readStoredBatches({ records, abortedTransactions }: FetchedPartition): Generator<StoredBatch> {
  const ahead = abortedTransactions.toSorted((one, other) => Number(other.firstOffset - one.firstOffset))
  const aborting = new Set<bigint>()
  let at = 0
  for (const header of readStoredHeaders(records)) {
    const end = at + 12 + records.readInt32BE(at + 8)
    if (end > records.length) return
    const bytes = records.subarray(at, end)
    at = end
    for (let next = ahead.at(-1); next !== undefined && next.firstOffset < header.endOffset; next = ahead.at(-1)) {
      aborting.add(next.producerId)
      ahead.pop()
    }
    const attributes = header.codecId === -1 ? 0 : bytes.readInt16BE(CHECKSUMMED_FROM)
    // A producer has one transaction at a time, so its next marker is the one that aborts.
    if (attributes & CONTROL) aborting.delete(header.producerId)
    const isAborted = (attributes & TRANSACTIONAL) !== 0 && aborting.has(header.producerId)
    yield { header, bytes, isHidden: isAborted || (attributes & CONTROL) !== 0 }
  }
}

/** Throws, with the reason as a clause, if the batch cannot be read. */
export function* readStoredRecords({ header, bytes }: StoredBatch): Generator<StoredRecord> {
  // Compaction may leave a header alone.
  if (header.count === 0) return
  const raw = decompressBatch(header, bytes)
  const cursor = new RecordCursor(raw)
  const baseOffset = Number(header.baseOffset)
  for (let index = 0; index < header.count; index++) {
    const end = cursor.varint() + cursor.at
    cursor.at++ // attributes
    const createdAtMs = header.baseTimestampMs + cursor.varint()
    const offset = baseOffset + cursor.varint()
    const [key, value] = [cursor.sized(), cursor.sized()]
    const headers: [string, Buffer | null][] = []
    let headersLeft = cursor.varint()
    for (; headersLeft > 0 && cursor.at < Math.min(end, raw.length); headersLeft--) {
      headers.push([String(cursor.sized() ?? ''), cursor.sized()])
    }
    if (headersLeft !== 0 || cursor.at !== end || end > raw.length) throw new Error('its records are malformed')
    yield { offset, timestampMs: header.logAppendTimeMs ?? createdAtMs, key, value, headers }
  }
}

function decompressBatch({ codecId, crc }: StoredHeader, bytes: Buffer): Buffer {
  if (codecId === -1) throw new Error('it is in a format from before Kafka 0.11')
  if (crc32c(bytes, CHECKSUMMED_FROM, bytes.length) !== crc) throw new Error('its checksum is wrong')
  const codec = (Object.keys(CODEC_IDS) as Codec[]).find((name) => CODEC_IDS[name] === codecId)
  if (codec === undefined) throw new Error(`it has the unknown codec ${codecId}`)
  if (!isCodecAvailable(codec)) throw new Error('it is compressed with zstd, which needs Node 22.15 or later')
  return decompressUpTo(codec, bytes.subarray(BATCH_HEADER_BYTES), MAX_DECOMPRESSED_BYTES)
}
