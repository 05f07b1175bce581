import { crc32c } from './kernels/index.ts'
import { type RecordFields, recordBodyBytes } from './record.ts'
import { BATCH_HEADER_BYTES } from './record-batch.ts'
import { writeVarint } from './varint.ts'

/** CRC32C's polynomial. As in the checksum itself, the top bit stands for x^0. */
const REFLECTED_POLYNOMIAL = 0x82f63b78
const X_TO_THE_8 = 1 << 23

/** The value of a batch's only record, which stays in its caller's buffer. The batch's own buffer holds all the rest. */
export class BorrowedValue {
  readonly length: number
  /** Its caller has the buffer back. */
  isKept = false
  #value: Uint8Array
  /** Where the value belongs in the batch's own bytes, and where those end. */
  readonly #at: number
  readonly #end: number
  /** Taken once, so that a value which changes between two attempts is refused by the broker. */
  #crc: number | null = null

  /** Writes the record, but for its value, behind room for the batch's header. */
  constructor(bytes: Buffer, record: RecordFields) {
    const { key, keyBytes, headers, headerBytes } = record
    this.#value = record.value as Uint8Array
    this.length = record.valueBytes
    let at = writeVarint(bytes, BATCH_HEADER_BYTES, recordBodyBytes(record, 0, 0))
    // The attributes, and the deltas of the timestamp and the offset.
    bytes.fill(0, at, at + 3)
    at = writeVarint(bytes, at + 3, keyBytes)
    if (key !== null) bytes.set(key.subarray(0, keyBytes), at)
    this.#at = writeVarint(bytes, at + Math.max(keyBytes, 0), this.length)
    at = writeVarint(bytes, this.#at, record.headerCount)
    if (headers !== null) bytes.set(headers.subarray(0, headerBytes), at)
    this.#end = at + headerBytes
  }

  /** Whether its ArrayBuffer has been transferred or resized. */
  get isLost(): boolean {
    return this.#value.length !== this.length
  }

  /** Whether it differs from the value that was first sent. This reads all of it. */
  hasChanged(): boolean {
    return this.isLost || crc32c(this.#value, 0, this.length) !== this.#crc
  }

  /** Copies the value after all, so that its caller may have the buffer back. */
  keep(): void {
    if (!this.isLost && !this.isKept) this.#value = Uint8Array.prototype.slice.call(this.#value)
    this.isKept = true
  }

  /** The whole batch. Zeros stand in for a lost value, so that the request around it keeps its form. */
  pieces(bytes: Buffer): Uint8Array[] {
    const value = this.isLost ? new Uint8Array(this.length) : this.#value
    return [bytes.subarray(0, this.#at), value, bytes.subarray(this.#at, this.#end)]
  }

  /** The checksum of the whole batch from `start` on. */
  crc32c(bytes: Buffer, start: number): number {
    this.#crc ??= crc32c(this.#value, 0, this.length)
    const throughValue = shift(crc32c(bytes, start, this.#at), this.length) ^ this.#crc
    return (shift(throughValue, this.#end - this.#at) ^ crc32c(bytes, this.#at, this.#end)) >>> 0
  }
}

/** A checksum is linear: that of A followed by B is A's, times x^(B's bits), plus B's. */
function shift(crc: number, followingBytes: number): number {
  for (let power = X_TO_THE_8; followingBytes > 0; followingBytes >>>= 1, power = multiply(power, power)) {
    if (followingBytes & 1) crc = multiply(crc, power)
  }
  return crc
}

function multiply(left: number, right: number): number {
  let product = 0
  for (left |= 0; left !== 0; left <<= 1) {
    if (left < 0) product ^= right
    right = (right >>> 1) ^ (right & 1 ? REFLECTED_POLYNOMIAL : 0)
  }
  return product
}
