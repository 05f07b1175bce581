import { uvarintSize, writeUvarint } from './varint.ts'

/** Kafka's limit on a string, in bytes of UTF-8. */
export const MAX_STRING_BYTES = 0x7fff

/** Below this size, copying a batch costs less than one more chunk for the socket to gather. */
export const INLINE_BATCH_BYTES = 2048

/** Bytes that {@link Writer.nullableString} writes. */
export function stringSize(flexible: boolean, value: string | null): number {
  const length = value === null ? 0 : Buffer.byteLength(value)
  return length + (flexible ? uvarintSize(length + 1) : 2)
}

/** Bytes taken by the count in front of an array or a run of bytes. */
export function countSize(flexible: boolean, count: number): number {
  return flexible ? uvarintSize(count + 1) : 4
}

/** Writes one request frame. A value that its field cannot hold throws a `RangeError`. */
export class Writer {
  /** Whether lengths are compact and structs end in a tag section. */
  flexible = false
  #bytes: Buffer
  /** The first four bytes are kept for the frame's length. */
  #at = 4
  /** Batches sent by reference, each with the position in `#bytes` where it belongs. */
  #spliced: { at: number; pieces: Uint8Array[] }[] | null = null
  #splicedBytes = 0

  constructor(capacityBytes: number) {
    this.#bytes = Buffer.allocUnsafe(capacityBytes + 4)
  }

  boolean(value: boolean): void {
    this.int8(value ? 1 : 0)
  }

  int8(value: number): void {
    this.#at = this.#room(1).writeInt8(value, this.#at)
  }

  int16(value: number): void {
    this.#at = this.#room(2).writeInt16BE(value, this.#at)
  }

  int32(value: number): void {
    this.#at = this.#room(4).writeInt32BE(value, this.#at)
  }

  int64(value: bigint): void {
    this.#at = this.#room(8).writeBigInt64BE(value, this.#at)
  }

  /** 32 hex digits, or null for the all-zero id that means "none". */
  uuid(value: string | null): void {
    const bytes = this.#room(16)
    if (value === null) bytes.fill(0, this.#at, this.#at + 16)
    else if (bytes.write(value, this.#at, 16, 'hex') !== 16) throw new RangeError('a topic id is 32 hex digits')
    this.#at += 16
  }

  string(value: string): void {
    const length = Buffer.byteLength(value)
    if (length > MAX_STRING_BYTES) {
      throw new RangeError(`a string of ${length} bytes is over Kafka's limit of ${MAX_STRING_BYTES}`)
    }
    if (this.flexible) this.count(length)
    else this.int16(length)
    this.#room(length).write(value, this.#at)
    this.#at += length
  }

  nullableString(value: string | null): void {
    if (value !== null) this.string(value)
    else if (this.flexible) this.count(-1)
    else this.int16(-1)
  }

  /** The count in front of an array or a run of bytes; -1 for null. */
  count(count: number): void {
    if (this.flexible) this.#at = writeUvarint(this.#room(5), this.#at, count + 1)
    else this.int32(count)
  }

  bytes(value: Uint8Array): void {
    this.count(value.length)
    this.#room(value.length).set(value, this.#at)
    this.#at += value.length
  }

  /** A record batch. A large one is not copied, so it must stay unchanged until the socket has let go of it. */
  records(batch: Uint8Array | Uint8Array[]): void {
    if (!Array.isArray(batch) && batch.length < INLINE_BATCH_BYTES) {
      this.bytes(batch)
      return
    }
    const pieces = Array.isArray(batch) ? batch : [batch]
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0)
    this.count(length)
    this.#spliced ??= []
    this.#spliced.push({ at: this.#at, pieces })
    this.#splicedBytes += length
  }

  /** Ends a struct or the body: an empty tag section in flexible versions, and nothing in the others. */
  endStruct(): void {
    if (this.flexible) this.int8(0)
  }

  /** The frame with its length in front, as chunks to write in order. None is empty. */
  finish(): Uint8Array[] {
    const bytes = this.#bytes
    bytes.writeInt32BE(this.#at - 4 + this.#splicedBytes, 0)
    if (this.#spliced === null) return [bytes.subarray(0, this.#at)]
    const chunks: Uint8Array[] = []
    let from = 0
    for (const { at, pieces } of this.#spliced) {
      chunks.push(bytes.subarray(from, at), ...pieces)
      from = at
    }
    if (from < this.#at) chunks.push(bytes.subarray(from, this.#at))
    return chunks
  }

  #room(length: number): Buffer {
    if (this.#at + length > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.#at + length, this.#bytes.length * 2))
      this.#bytes.copy(larger, 0, 0, this.#at)
      this.#bytes = larger
    }
    return this.#bytes
  }
}
