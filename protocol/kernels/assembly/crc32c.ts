// CRC32C without a carry-less multiply, which WebAssembly lacks.
//
// x^209 + x^144 + x^54 + x^39 + x^14 + 1 is a multiple of the CRC's polynomial, and stays one when each term stands
// for a 16-byte word. Dividing by it leaves the checksum as it was and takes only XORs:
//
//   folded[i] = input[i] ^ folded[i-65] ^ folded[i-155] ^ folded[i-170] ^ folded[i-195] ^ folded[i-209]
//
// The remainder, 209 words long, then goes through ordinary tables.

const REFLECTED_POLYNOMIAL: u32 = 0x82f63b78
const WORD_BYTES: usize = 16
const HISTORY_BYTES: usize = 209 * WORD_BYTES
/** Where each term lies in the history, whose oldest word is folded[i-209]. */
const BACK_195: usize = (209 - 195) * WORD_BYTES
const BACK_170: usize = (209 - 170) * WORD_BYTES
const BACK_155: usize = (209 - 155) * WORD_BYTES
const BACK_65: usize = (209 - 65) * WORD_BYTES
/** Folded between two slides of the history. Small enough to stay in the first-level cache. */
const STRIDE_BYTES: usize = 16384
/** Below this, tables alone are faster. */
const MIN_FOLD_BYTES: usize = 4096
const TABLE_BYTES: usize = 256 * 4

/** Table k gives the checksum of one byte followed by k zero bytes. */
const TABLES = memory.data(16 * <i32>TABLE_BYTES, 64)
/** The history, then room for one stride of newly folded words. */
const WINDOW = memory.data(<i32>(HISTORY_BYTES + STRIDE_BYTES), 64)
const REMAINDER = memory.data(<i32>HISTORY_BYTES, 64)

/** Fills the tables. Call once for each instance. */
export function crc32cInit(): void {
  for (let byte: u32 = 0; byte < 256; byte++) {
    let crc = byte
    for (let bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? REFLECTED_POLYNOMIAL : 0)
    store<u32>(TABLES + byte * 4, crc)
  }
  for (let entry = TABLES + TABLE_BYTES; entry < TABLES + 16 * TABLE_BYTES; entry += 4) {
    store<u32>(entry, addByte(load<u32>(entry - TABLE_BYTES), 0))
  }
}

/** The checksum of a range that is all in memory. */
export function crc32c(input: usize, length: usize): u32 {
  if (length < MIN_FOLD_BYTES) return ~addByTables(~0, input, length)
  const foldedBytes = (length - HISTORY_BYTES) & ~(WORD_BYTES - 1)
  crc32cBegin()
  crc32cFold(input, foldedBytes)
  return crc32cFinish(input + foldedBytes, length - foldedBytes)
}

/** Starts a checksum of input that arrives in pieces. */
export function crc32cBegin(): void {
  memory.fill(WINDOW, 0, HISTORY_BYTES)
  // The oldest word reaches the first input word and no other, which is where the CRC's start value belongs.
  store<u32>(WINDOW, ~0)
}

/** Takes the next piece, a whole number of words. At least `HISTORY_BYTES` must be left for `crc32cFinish`. */
export function crc32cFold(input: usize, length: usize): void {
  while (length > 0) {
    const strideBytes = min(length, STRIDE_BYTES)
    const strideEnd = input + strideBytes
    let history = WINDOW
    for (; input < strideEnd; input += WORD_BYTES, history += WORD_BYTES) {
      v128.store(history, foldWord(input, history), HISTORY_BYTES)
    }
    memory.copy(WINDOW, history, HISTORY_BYTES)
    length -= strideBytes
  }
}

/** Takes the last piece, of `HISTORY_BYTES` or more, and gives the checksum. */
export function crc32cFinish(input: usize, length: usize): u32 {
  // Words of the remainder are not divided further, so they feed zeros to those that follow.
  memory.fill(WINDOW + HISTORY_BYTES, 0, BACK_65)
  for (let at: usize = 0; at < HISTORY_BYTES; at += WORD_BYTES) {
    v128.store(REMAINDER + at, foldWord(input + at, WINDOW + at))
  }
  const crc = addByTables(0, REMAINDER, HISTORY_BYTES)
  return ~addByTables(crc, input + HISTORY_BYTES, length - HISTORY_BYTES)
}

@inline
function foldWord(input: usize, history: usize): v128 {
  const first = v128.xor(v128.load(input), v128.load(history))
  const second = v128.xor(v128.load(history, BACK_195), v128.load(history, BACK_170))
  const third = v128.xor(v128.load(history, BACK_155), v128.load(history, BACK_65))
  return v128.xor(v128.xor(first, second), third)
}

/** Slice-by-16: sixteen independent look-ups for every sixteen bytes. */
function addByTables(crc: u32, input: usize, length: usize): u32 {
  for (; length >= 16; length -= 16, input += 16) {
    crc =
      lookUpFour(load<u32>(input, 12), 0) ^
      lookUpFour(load<u32>(input, 8), 4) ^
      lookUpFour(load<u32>(input, 4), 8) ^
      lookUpFour(load<u32>(input) ^ crc, 12)
  }
  for (; length > 0; length--, input++) crc = addByte(crc, load<u8>(input))
  return crc
}

@inline
function addByte(crc: u32, byte: u32): u32 {
  return (crc >> 8) ^ lookUp((crc ^ byte) & 0xff, 0)
}

@inline
function lookUpFour(bytes: u32, bytesAfter: usize): u32 {
  const low = lookUp(bytes & 0xff, bytesAfter + 3) ^ lookUp((bytes >> 8) & 0xff, bytesAfter + 2)
  const high = lookUp((bytes >> 16) & 0xff, bytesAfter + 1) ^ lookUp(bytes >> 24, bytesAfter)
  return low ^ high
}

@inline
function lookUp(byte: u32, bytesAfter: usize): u32 {
  return load<u32>(TABLES + bytesAfter * TABLE_BYTES + (byte << 2))
}
