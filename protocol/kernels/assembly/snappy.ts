// The raw Snappy format: the uncompressed size, then elements whose first byte has their kind in its low two bits.
import { copyLiterals, endOfMatch, forgetPositions, MIN_MATCH_BYTES, rememberPosition, swapCandidate } from './matching'

const SHORT_COPY: usize = 1
const LONG_COPY: usize = 2
const MAX_SHORT_COPY_BYTES: usize = 11
const MAX_SHORT_COPY_DISTANCE: usize = 2047
const MAX_LONG_COPY_BYTES: usize = 64
/** In place of a literal's length, these say that it follows in one byte or in two. */
const LENGTH_IN_ONE_BYTE: usize = 60
const LENGTH_IN_TWO_BYTES: usize = 61
/** The search stops this far from the end, as the reference compressor's does. */
const NO_MATCH_START_BYTES: usize = 15
/** The search step grows by one byte every 32 misses, so that noise is crossed quickly. */
const MISS_SHIFT: usize = 5

/** Compresses at most 64 KiB into one raw block, and returns its size. */
export function snappyBlock(block: usize, length: usize, output: usize): usize {
  const end = block + length
  let out = writeVarint(output, length)
  let literals = block

  if (length > NO_MATCH_START_BYTES) {
    const lastMatchStart = end - NO_MATCH_START_BYTES
    let at = block + 1
    let misses: usize = 1 << MISS_SHIFT
    forgetPositions()

    while (at <= lastMatchStart) {
      const earlier = swapCandidate(block, at)
      if (load<u32>(earlier) != load<u32>(at)) {
        at += misses++ >> MISS_SHIFT
        continue
      }
      const matchEnd = endOfMatch(at + MIN_MATCH_BYTES, earlier + MIN_MATCH_BYTES, end)
      if (at > literals) out = writeLiterals(out, literals, at - literals)
      out = writeMatch(out, at - earlier, matchEnd - at)

      at = literals = matchEnd
      rememberPosition(block, at - 1)
      misses = 1 << MISS_SHIFT
    }
  }
  if (end > literals) out = writeLiterals(out, literals, end - literals)
  return out - output
}

function writeVarint(out: usize, value: usize): usize {
  for (; value > 0x7f; value >>= 7) store<u8>(out++, value | 0x80)
  store<u8>(out, value)
  return out + 1
}

@inline
function writeLiterals(out: usize, literals: usize, length: usize): usize {
  const storedLength = length - 1
  if (storedLength < LENGTH_IN_ONE_BYTE) {
    store<u8>(out++, storedLength << 2)
  } else if (storedLength < 256) {
    store<u16>(out, (LENGTH_IN_ONE_BYTE << 2) | (storedLength << 8))
    out += 2
  } else {
    store<u32>(out, (LENGTH_IN_TWO_BYTES << 2) | (storedLength << 8))
    out += 3
  }
  return copyLiterals(out, literals, length)
}

@inline
function writeMatch(out: usize, distance: usize, length: usize): usize {
  while (length > MAX_LONG_COPY_BYTES) {
    // A short copy cannot express less than the minimum match, so at least that much is left for the last.
    const pieceBytes = min(length - MIN_MATCH_BYTES, MAX_LONG_COPY_BYTES)
    out = writeLongCopy(out, distance, pieceBytes)
    length -= pieceBytes
  }
  if (length > MAX_SHORT_COPY_BYTES || distance > MAX_SHORT_COPY_DISTANCE) return writeLongCopy(out, distance, length)
  store<u8>(out, SHORT_COPY | ((length - MIN_MATCH_BYTES) << 2) | ((distance >> 8) << 5))
  store<u8>(out, distance, 1)
  return out + 2
}

@inline
function writeLongCopy(out: usize, distance: usize, length: usize): usize {
  store<u32>(out, LONG_COPY | ((length - 1) << 2) | (distance << 8))
  return out + 3
}
