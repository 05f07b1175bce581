// How far a topic has been delivered, in memory and as its `cursor` file. docs/spool-format.md describes the format.
import { crc32c } from '../../../protocol/kernels/index.ts'
import { decodeHeader, encodeHeader } from './header.ts'

/** One page, so a crash of the process cannot tear its write. Overwriting it in place works even on a full disk. */
export const CURSOR_BYTES = 4096
/** How far delivery may run ahead of the oldest unsettled record. A bit for each fits the page. */
export const WINDOW_RECORDS = 28_000
const BODY_BYTES = 64
const NO_SEGMENT = '0000000000000000'

/** The point before a record in a topic's log. */
export interface Place {
  /** The record's number, counted over all segments. */
  readonly sequence: number
  /** The segment in which `position` lies. In any other, the record is the first. */
  readonly segmentId: string
  readonly position: number
}

export const PLACE_BYTES = 24

export function placeAt(sequence: number): Place {
  return { sequence, segmentId: NO_SEGMENT, position: 0 }
}

export class Cursor {
  /** Every record before it is settled: in Kafka, set aside, or reported as damaged. */
  place: Place
  /** The records from `place` up to this number may have been handed to the producer. */
  sentEnd = 0
  /** How many times in a row the process has died before it had delivered what was in flight at the death before. */
  deaths = 0
  /** How many times in a row the process has died on the first unsettled record. */
  crashes = 0
  /** Whether that record alone is being replayed, so that a crash now counts against it. */
  isIsolated = false
  /** How many records beyond `place` are settled. */
  #settledAhead = 0
  /** A ring of bits, by sequence number. It exists only while one is set. */
  #settled: Uint8Array | null = null
  #settledEnd = 0

  constructor(place: Place) {
    this.place = place
  }

  pendingBefore(end: Place): number {
    return end.sequence - this.place.sequence - this.#settledAhead
  }

  isSettled(sequence: number): boolean {
    return (
      sequence < this.#settledEnd && this.#settled !== null && (this.#settled[byteOf(sequence)] & bitOf(sequence)) !== 0
    )
  }

  /** The record must be within the window. */
  settle(sequence: number): void {
    if (this.isSettled(sequence)) return
    this.#settled ??= new Uint8Array(WINDOW_RECORDS / 8)
    this.#settled[byteOf(sequence)] |= bitOf(sequence)
    this.#settledEnd = Math.max(this.#settledEnd, sequence + 1)
    this.#settledAhead++
  }

  moveTo(place: Place): void {
    const end = Math.min(place.sequence, this.#settledEnd)
    for (let sequence = this.place.sequence; sequence < end && this.#settled !== null; sequence++) {
      if (this.isSettled(sequence)) this.#settledAhead--
      this.#settled[byteOf(sequence)] &= ~bitOf(sequence)
    }
    if (this.#settledAhead === 0) this.#settled = null
    this.place = place
  }

  /** `logEnd` is a place up to which the log is synced. */
  encode(topic: string, logEnd: Place): Buffer {
    const page = Buffer.alloc(CURSOR_BYTES)
    const body = page.subarray(encodeHeader(topic).copy(page))
    const flagCount = Math.max(0, this.#settledEnd - this.place.sequence)
    writePlace(body, 0, this.place)
    writePlace(body, 24, logEnd)
    body.writeUInt32BE(Math.max(0, this.sentEnd - this.place.sequence), 48)
    body.writeUInt16BE(this.crashes, 52)
    body[54] = this.deaths
    body[55] = Number(this.isIsolated)
    body.writeUInt32BE(flagCount, 56)
    body.writeUInt32BE(crc32c(body, 0, 60), 60)
    for (let bit = 0; bit < flagCount; bit++) {
      if (this.isSettled(this.place.sequence + bit)) body[BODY_BYTES + (bit >> 3)] |= 1 << (bit & 7)
    }
    const flagsEnd = BODY_BYTES + Math.ceil(flagCount / 8)
    body.writeUInt32BE(flagsChecksum(body, flagsEnd), flagsEnd)
    return page
  }

  /** `null` if the page is damaged. Damaged flags are merely dropped: their records repeat. */
  static decode(page: Buffer, path: string): { cursor: Cursor; logEnd: Place } | null {
    const body = page.subarray(decodeHeader(page, path)?.bytes ?? page.length)
    if (body.length < BODY_BYTES || body.readUInt32BE(60) !== crc32c(body, 0, 60)) return null
    const cursor = new Cursor(readPlace(body, 0))
    const { sequence } = cursor.place
    cursor.sentEnd = sequence + body.readUInt32BE(48)
    cursor.crashes = body.readUInt16BE(52)
    cursor.deaths = body[54]
    cursor.isIsolated = body[55] === 1
    const flagCount = Math.min(body.readUInt32BE(56), WINDOW_RECORDS)
    const flagsEnd = BODY_BYTES + Math.ceil(flagCount / 8)
    if (flagsEnd + 4 <= body.length && body.readUInt32BE(flagsEnd) === flagsChecksum(body, flagsEnd)) {
      for (let bit = 0; bit < flagCount; bit++) {
        if (body[BODY_BYTES + (bit >> 3)] & (1 << (bit & 7))) cursor.settle(sequence + bit)
      }
    }
    return { cursor, logEnd: readPlace(body, 24) }
  }
}

function byteOf(sequence: number): number {
  return (sequence % WINDOW_RECORDS) >> 3
}

function bitOf(sequence: number): number {
  return 1 << (sequence % 8)
}

/** It covers the body's checksum too, or a power cut could pair a new place with old flags and so skip records. */
function flagsChecksum(body: Buffer, flagsEnd: number): number {
  return crc32c(body, BODY_BYTES - 4, flagsEnd)
}

export function writePlace(body: Buffer, at: number, { sequence, segmentId, position }: Place): void {
  body.writeBigUInt64BE(BigInt(sequence), at)
  body.write(segmentId, at + 8, 'hex')
  body.writeBigUInt64BE(BigInt(position), at + 16)
}

export function readPlace(body: Buffer, at: number): Place {
  return {
    sequence: Number(body.readBigUInt64BE(at)),
    segmentId: body.toString('hex', at + 8, at + 16),
    position: Number(body.readBigUInt64BE(at + 16)),
  }
}
