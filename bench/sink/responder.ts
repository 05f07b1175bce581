import { createHash } from 'node:crypto'
import { Reader } from '../../protocol/reader.ts'
import { Writer } from '../../protocol/writer.ts'

/** What a sink has acknowledged, over all topics. */
export interface Tally {
  records: number
  batchBytes: number
  /** Records that came without `acks=all` or without a producer id, and so had an unfair advantage. */
  weakRecords: number
}

export interface SinkState {
  port: number
  tally: Tally
  nextProducerId: bigint
}

type Handler = (request: Reader, out: Writer, version: number, state: SinkState, frame: Buffer) => void

const PRODUCE = 0
const API_VERSIONS = 18
const UNSUPPORTED_VERSION = 35
const BROKER_ID = 1
const DEFAULT_PARTITIONS = 12
const BATCH = { lengthAt: 8, lengthEnd: 12, producerIdAt: 43, recordCountAt: 57 }

/** librdkafka infers the record format and the codecs from Fetch and FindCoordinator, so those are listed, unserved. */
const APIS = new Map<number, { min: number; max: number; firstFlexible: number; handle?: Handler }>([
  [PRODUCE, { min: 0, max: 11, firstFlexible: 9, handle: produce }],
  [1, { min: 0, max: 12, firstFlexible: 12 }],
  [3, { min: 1, max: 12, firstFlexible: 9, handle: metadata }],
  [10, { min: 0, max: 4, firstFlexible: 3 }],
  [API_VERSIONS, { min: 0, max: 4, firstFlexible: 3, handle: (_, out, version) => apiVersions(out, version, 0) }],
  [22, { min: 0, max: 4, firstFlexible: 2, handle: initProducerId }],
])

/** Every topic exists on a sink. Its name says how many partitions it has: `orders.p1000`, or 12 without a suffix. */
function partitionCount(topic: string): number {
  return Number(/\.p(\d{1,5})$/.exec(topic)?.[1] ?? DEFAULT_PARTITIONS)
}

function apiVersions(out: Writer, version: number, errorCode: number): void {
  out.int16(errorCode)
  out.count(APIS.size)
  for (const [key, { min, max }] of APIS) {
    out.int16(key)
    out.int16(min)
    out.int16(max)
    out.endStruct()
  }
  if (version >= 1) out.int32(0)
}

function initProducerId(_: Reader, out: Writer, __: number, state: SinkState): void {
  out.int32(0)
  out.int16(0)
  out.int64(state.nextProducerId++)
  out.int16(0)
}

function describeTopic(out: Writer, version: number, topic: string): void {
  out.int16(0)
  out.string(topic)
  if (version >= 10) out.uuid(createHash('sha256').update(topic).digest('hex').slice(0, 32))
  out.boolean(false)
  const partitions = partitionCount(topic)
  out.count(partitions)
  for (let partition = 0; partition < partitions; partition++) {
    out.int16(0)
    out.int32(partition)
    out.int32(BROKER_ID)
    if (version >= 7) out.int32(0)
    for (const _ of ['replicas', 'in sync']) {
      out.count(1)
      out.int32(BROKER_ID)
    }
    if (version >= 5) out.count(0)
    out.endStruct()
  }
  if (version >= 8) out.int32(0)
  out.endStruct()
}

function metadata(request: Reader, out: Writer, version: number, state: SinkState): void {
  if (version >= 3) out.int32(0)
  out.count(1)
  out.int32(BROKER_ID)
  out.string('127.0.0.1')
  out.int32(state.port)
  out.nullableString(null)
  out.endStruct()
  if (version >= 2) out.string('millrace-bench-sink')
  out.int32(BROKER_ID)
  const topics = request.count()
  out.count(topics)
  for (let i = 0; i < topics; i++) {
    if (version >= 10) request.uuid()
    describeTopic(out, version, request.string())
    request.endStruct()
  }
  if (version >= 8 && version <= 10) out.int32(0)
}

function countBatches(frame: Buffer, start: number, end: number, acks: number, tally: Tally): void {
  for (let at = start; at < end; ) {
    const records = frame.readInt32BE(at + BATCH.recordCountAt)
    const isIdempotent = frame.readInt8(at + BATCH.producerIdAt) >= 0
    tally.records += records
    if (acks !== -1 || !isIdempotent) tally.weakRecords += records
    at += BATCH.lengthEnd + frame.readUInt32BE(at + BATCH.lengthAt)
    if (at > end) throw new Error('A batch runs past the end of its partition')
  }
  tally.batchBytes += end - start
}

function produce(request: Reader, out: Writer, version: number, { tally }: SinkState, frame: Buffer): void {
  request.nullableString()
  const acks = request.int16()
  request.int32()
  const topics = request.count()
  out.count(topics)
  for (let topic = 0; topic < topics; topic++) {
    out.string(request.string())
    const partitions = request.count()
    out.count(partitions)
    for (let partition = 0; partition < partitions; partition++) {
      out.int32(request.int32())
      out.int16(0)
      out.int64(BigInt(tally.records))
      out.int64(-1n)
      if (version >= 5) out.int64(0n)
      if (version >= 8) {
        out.count(0)
        out.nullableString(null)
      }
      out.endStruct()
      const length = request.count()
      const start = frame.length - request.remainingBytes
      countBatches(frame, start, start + length, acks, tally)
      request.skip(length)
      request.endStruct()
    }
    request.endStruct()
    out.endStruct()
  }
  out.int32(0)
}

export function isProduce(frame: Buffer): boolean {
  return frame.readInt16BE(0) === PRODUCE
}

/** Answers one request, given without its length. Of a batch it reads the header alone, so it outruns any client. */
export function respond(frame: Buffer, state: SinkState): Uint8Array {
  const request = new Reader(frame)
  const key = request.int16()
  const version = request.int16()
  const out = new Writer(512)
  out.int32(request.int32())
  const api = APIS.get(key)
  if (!api?.handle) throw new Error(`The sink does not serve API ${key}`)
  if (key === API_VERSIONS && version > api.max) {
    apiVersions(out, 0, UNSUPPORTED_VERSION)
    return out.finish()[0]
  }
  request.nullableString()
  request.flexible = out.flexible = version >= api.firstFlexible
  request.endStruct()
  if (key !== API_VERSIONS) out.endStruct()
  api.handle(request, out, version, state, frame)
  out.endStruct()
  return out.finish()[0]
}
