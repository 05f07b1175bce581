/** The peer sent bytes that are not the Kafka protocol. The connection cannot be used again. */
export class ProtocolError extends Error {
  override get name(): string {
    return 'ProtocolError'
  }
}

const NO_UUID = '00000000000000000000000000000000'

/**
 * Reads one response. Every length is checked against the bytes left before it is believed, the only error is a
 * {@link ProtocolError}, and no value returned shares memory with the input.
 */
export class Reader {
  /** Whether lengths are compact and structs end in a tag section. */
  flexible = false
  readonly #bytes: Buffer
  #at = 0
  #end: number

  constructor(bytes: Uint8Array) {
    this.#bytes = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
    this.#end = bytes.length
  }

  get remainingBytes(): number {
    return this.#end - this.#at
  }

  boolean(): boolean {
    return this.#bytes[this.#take(1)] !== 0
  }

  int8(): number {
    return this.#bytes.readInt8(this.#take(1))
  }

  int16(): number {
    return this.#bytes.readInt16BE(this.#take(2))
  }

  int32(): number {
    return this.#bytes.readInt32BE(this.#take(4))
  }

  int64(): bigint {
    return this.#bytes.readBigInt64BE(this.#take(8))
  }

  /** An int64 that holds a time: exact up to 2^53, and rounded beyond. */
  int64AsNumber(): number {
    return this.int32() * 0x1_0000_0000 + (this.int32() >>> 0)
  }

  uvarint(): number {
    let value = 0
    for (let shift = 0; shift <= 28; shift += 7) {
      const byte = this.#bytes[this.#take(1)]
      if (shift === 28 && byte > 0x0f) break
      value |= (byte & 0x7f) << shift
      if (byte < 0x80) return value >>> 0
    }
    throw new ProtocolError('a varint runs past 32 bits')
  }

  /** 32 hex digits, or null for the all-zero id that means "none". */
  uuid(): string | null {
    const hex = this.#bytes.toString('hex', this.#take(16), this.#at)
    return hex === NO_UUID ? null : hex
  }

  string(): string {
    const value = this.nullableString()
    if (value === null) throw new ProtocolError('a required string is null')
    return value
  }

  nullableString(): string | null {
    const length = this.flexible ? this.uvarint() - 1 : this.int16()
    if (length > 0x7fff) throw new ProtocolError(`a string claims ${length} bytes, over Kafka's limit`)
    return length === -1 ? null : this.#bytes.toString('utf8', this.#take(length), this.#at)
  }

  /** A copy of a run of bytes. Null, which some Kafka-compatible services send for none, reads as empty. */
  bytes(): Buffer {
    return Buffer.from(this.#bytes.subarray(this.#take(this.count()), this.#at))
  }

  /** The count in front of an array, with null as 0. Every element takes a byte or more, which bounds it. */
  count(): number {
    const count = this.flexible ? this.uvarint() - 1 : this.int32()
    if (count < -1 || count > this.remainingBytes) {
      throw new ProtocolError(`a count of ${count} does not fit in the ${this.remainingBytes} bytes left`)
    }
    return count === -1 ? 0 : count
  }

  /** The array grows as elements are read, so a false count allocates nothing. */
  array<T>(readElement: (reader: Reader, version: number) => T, version: number): T[] {
    const elements: T[] = []
    for (let left = this.count(); left > 0; left--) elements.push(readElement(this, version))
    return elements
  }

  int32Array(): number[] {
    return this.array(readInt32, 0)
  }

  skip(length: number): void {
    this.#take(length)
  }

  /**
   * Ends a struct or the body. `readTag` is called for each tagged field, and cannot read beyond it. Whatever it
   * leaves is skipped, so it ignores the tags that it does not know.
   */
  endStruct<T>(readTag?: (reader: Reader, tag: number, into: T) => void, into?: T): void {
    if (!this.flexible) return
    const end = this.#end
    for (let left = this.uvarint(); left > 0; left--) {
      const tag = this.uvarint()
      const start = this.#take(this.uvarint())
      if (readTag === undefined) continue
      this.#end = this.#at
      this.#at = start
      readTag(this, tag, into as T)
      this.#at = this.#end
      this.#end = end
    }
  }

  #take(length: number): number {
    const at = this.#at
    if (length < 0 || length > this.#end - at) {
      throw new ProtocolError(`a field of ${length} bytes does not fit in the ${this.#end - at} bytes left`)
    }
    this.#at = at + length
    return at
  }
}

function readInt32(reader: Reader): number {
  return reader.int32()
}
