// Record batches with every field open to choice. The producer's encoder cannot write a wrong one, and checks must.
import type { ProducerIdentity } from '../../protocol/api/api.ts'
import { compressToFrame } from '../../protocol/codecs/frames.ts'
import { CODEC_IDS, type Codec } from '../../protocol/codecs/index.ts'
import { hasZstd, zlibCompress } from '../../protocol/codecs/zlib.ts'
import { crc32c, kernelFor } from '../../protocol/kernels/index.ts'
import { varlongSize, writeVarlong } from '../../protocol/varint.ts'
import { AT } from '../testing/wire/batch.ts'
import { Unsupported } from './verdict.ts'

const TRANSACTIONAL = 0x10

/** A record. Keys and values are text with one character for each byte, which compares exactly and prints well. */
export interface PlainRecord {
  key: string | null
  value: string | null
  headers: [name: string, value: string | null][]
  timestamp: number
}

/** A record with defaults left out, or only its value. */
export type RecordSpec = string | Partial<PlainRecord>

/** How to build a batch. */
export interface BatchOptions {
  codec?: Codec
  producer?: ProducerIdentity
  sequence?: number
  transactional?: boolean
  /** Replaces compression: gives the payload for the encoded records. */
  payload?(records: Buffer): Uint8Array
  /** Changes the finished batch, before its CRC is worked out. */
  tamper?(batch: Buffer): void
}

/** The record that `spec` stands for. */
export function completeRecord(spec: RecordSpec, nowMs: number): PlainRecord {
  return {
    key: null,
    value: null,
    headers: [],
    timestamp: nowMs,
    ...(typeof spec === 'string' ? { value: spec } : spec),
  }
}

export function buildBatch(specs: readonly RecordSpec[], options: BatchOptions = {}): Buffer {
  const { codec = 'none', producer, sequence = producer ? 0 : -1 } = options
  const nowMs = Date.now()
  const records = specs.map((spec) => completeRecord(spec, nowMs))
  const baseTimestamp = records[0]?.timestamp ?? nowMs
  const encoded = Buffer.concat(records.map((record, index) => encodeRecord(record, index, baseTimestamp)))
  const batch = Buffer.concat([Buffer.alloc(AT.records), options.payload?.(encoded) ?? compress(codec, encoded)])
  batch.writeInt32BE(batch.length - AT.leaderEpoch, AT.length)
  batch.writeInt32BE(-1, AT.leaderEpoch)
  batch.writeInt8(2, AT.magic)
  batch.writeInt16BE(CODEC_IDS[codec] | (options.transactional ? TRANSACTIONAL : 0), AT.attributes)
  batch.writeInt32BE(records.length - 1, AT.lastOffsetDelta)
  batch.writeBigInt64BE(BigInt(baseTimestamp), AT.baseTimestamp)
  batch.writeBigInt64BE(BigInt(Math.max(baseTimestamp, ...records.map(({ timestamp }) => timestamp))), AT.maxTimestamp)
  batch.writeBigInt64BE(producer?.id ?? -1n, AT.producerId)
  batch.writeInt16BE(producer?.epoch ?? -1, AT.producerEpoch)
  batch.writeInt32BE(sequence, AT.baseSequence)
  batch.writeInt32BE(records.length, AT.count)
  options.tamper?.(batch)
  batch.writeUInt32BE(crc32c(batch, AT.attributes, batch.length), AT.crc)
  return batch
}

/** A batch whose value changed after its CRC was worked out. */
export function corruptBatch(value: string): Buffer {
  const batch = buildBatch([value])
  // The very last byte is the header count. The one before belongs to the value, so the batch still parses.
  batch[batch.length - 2] ^= 1
  return batch
}

function compress(codec: Codec, records: Buffer): Uint8Array {
  if (codec === 'none') return records
  if (codec === 'lz4' || codec === 'snappy')
    return compressToFrame(kernelFor(records), codec, records, 0, records.length)
  if (codec === 'zstd' && !hasZstd()) {
    throw new Unsupported('Node 22.15 or later, for zstd', `the suite is running on Node ${process.versions.node}`)
  }
  return zlibCompress(codec, undefined, records)
}

function encodeRecord({ key, value, headers, timestamp }: PlainRecord, index: number, baseTimestamp: number): Buffer {
  const body = Buffer.concat([
    Buffer.of(0),
    varint(timestamp - baseTimestamp),
    varint(index),
    sized(key, 'latin1'),
    sized(value, 'latin1'),
    varint(headers.length),
    ...headers.flatMap(([name, text]) => [sized(name, 'utf8'), sized(text, 'latin1')]),
  ])
  return Buffer.concat([varint(body.length), body])
}

function sized(text: string | null, encoding: BufferEncoding): Buffer {
  if (text === null) return varint(-1)
  return Buffer.concat([varint(Buffer.byteLength(text, encoding)), Buffer.from(text, encoding)])
}

function varint(value: number): Buffer {
  const bytes = Buffer.alloc(varlongSize(value))
  writeVarlong(bytes, 0, value)
  return bytes
}
