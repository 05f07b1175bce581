// Kafka's variable-length integers: 7 bits a byte, low group first. Nothing here allocates or checks bounds:
// the caller has made room with the matching size function.

/** Bytes taken by an unsigned 32-bit value. */
export function uvarintSize(value: number): number {
  return value < 0x80 ? 1 : value < 0x4000 ? 2 : value < 0x200000 ? 3 : value < 0x10000000 ? 4 : 5
}

/** Writes an unsigned 32-bit value at `at` and returns the position after it. */
export function writeUvarint(bytes: Uint8Array, at: number, value: number): number {
  while (value > 0x7f) {
    bytes[at++] = value | 0x80
    value >>>= 7
  }
  bytes[at] = value
  return at + 1
}

function zigzag(value: number): number {
  return ((value << 1) ^ (value >> 31)) >>> 0
}

/** Bytes taken by an int32 in zigzag form. */
export function varintSize(value: number): number {
  return uvarintSize(zigzag(value))
}

/** Writes an int32 in zigzag form at `at` and returns the position after it. */
export function writeVarint(bytes: Uint8Array, at: number, value: number): number {
  return writeUvarint(bytes, at, zigzag(value))
}

/** Bytes taken by a safe integer in zigzag form. */
export function varlongSize(value: number): number {
  if ((value | 0) === value) return varintSize(value)
  let size = 1
  for (let rest = Math.floor((value < 0 ? -value - 1 : value) / 0x40); rest > 0; rest = Math.floor(rest / 0x80)) size++
  return size
}

/** Writes a safe integer in zigzag form at `at` and returns the position after it. */
export function writeVarlong(bytes: Uint8Array, at: number, value: number): number {
  if ((value | 0) === value) return writeVarint(bytes, at, value)
  // The zigzag value can need 54 bits, one more than a double holds, so the sign goes straight into the first byte.
  const magnitude = value < 0 ? -value - 1 : value
  bytes[at++] = 0x80 | ((magnitude % 0x40) << 1) | (value < 0 ? 1 : 0)
  let rest = Math.floor(magnitude / 0x40)
  while (rest > 0x7f) {
    bytes[at++] = 0x80 | (rest % 0x80)
    rest = Math.floor(rest / 0x80)
  }
  bytes[at] = rest
  return at + 1
}
