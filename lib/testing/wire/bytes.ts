/** Bytes that do not follow the layout they claim. */
export class MalformedBytes extends Error {}

/** Reads forward through a buffer, and believes no length that runs past its end. */
export class ByteReader {
  readonly bytes: Buffer
  position: number

  constructor(bytes: Buffer, position = 0) {
    this.bytes = bytes
    this.position = position
  }

  get remaining(): number {
    return this.bytes.length - this.position
  }

  /** Steps over `count` bytes and returns where they start. */
  skip(count: number): number {
    if (count < 0 || count > this.remaining) {
      throw new MalformedBytes(`a length of ${count} at byte ${this.position}, with ${this.remaining} left`)
    }
    this.position += count
    return this.position - count
  }

  take(count: number): Buffer {
    return this.bytes.subarray(this.skip(count), this.position)
  }

  /** Seven bits a byte, low group first. Exact up to 2^53. */
  unsignedVarint(maxBytes = 5): number {
    let value = 0
    for (let index = 0, scale = 1; index < maxBytes; index++, scale *= 128) {
      const byte = this.bytes[this.skip(1)]
      value += (byte & 0x7f) * scale
      if (byte < 0x80) return value
    }
    throw new MalformedBytes(`a varint longer than ${maxBytes} bytes`)
  }

  zigzagVarint(maxBytes = 5): number {
    const value = this.unsignedVarint(maxBytes)
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2
  }
}

/** Appends to a buffer that grows. */
export class ByteWriter {
  bytes: Buffer = Buffer.allocUnsafe(256)
  length = 0

  /** Makes room for `count` bytes and returns where they start. It may replace `bytes`. */
  claim(count: number): number {
    if (this.length + count > this.bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.length + count + 256, this.bytes.length * 2))
      this.bytes.copy(larger, 0, 0, this.length)
      this.bytes = larger
    }
    this.length += count
    return this.length - count
  }

  append(bytes: Uint8Array): void {
    const at = this.claim(bytes.length)
    this.bytes.set(bytes, at)
  }

  unsignedVarint(value: number): void {
    let rest = value
    do {
      const at = this.claim(1)
      this.bytes[at] = rest > 0x7f ? (rest & 0x7f) | 0x80 : rest
      rest >>>= 7
    } while (rest > 0)
  }

  finish(): Buffer {
    return this.bytes.subarray(0, this.length)
  }
}
