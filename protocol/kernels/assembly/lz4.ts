// The LZ4 block format: sequences of a token, literals, a 16-bit distance and a match length.
import { copyLiterals, endOfMatch, forgetPositions, MIN_MATCH_BYTES, rememberPosition, swapCandidate } from './matching'

/** The format's end-of-block rules, on which decoders rely to copy in wide steps. */
const NO_MATCH_START_BYTES: usize = 12
const LAST_LITERAL_BYTES: usize = 5
/** A half of the token with this value says that the length goes on in further bytes. */
const TOKEN_LIMIT: usize = 15
/** The search step grows by one byte every 64 misses, so that noise is crossed quickly. */
const MISS_SHIFT: usize = 6

/** Compresses at most 64 KiB into one independent block, and returns its size. */
export function lz4Block(block: usize, length: usize, output: usize): usize {
  const end = block + length
  let out = output
  let literals = block

  if (length > NO_MATCH_START_BYTES) {
    const lastMatchStart = end - NO_MATCH_START_BYTES
    const lastMatchEnd = end - LAST_LITERAL_BYTES
    let at = block + 1
    let misses: usize = 1 << MISS_SHIFT
    forgetPositions()

    while (at <= lastMatchStart) {
      let earlier = swapCandidate(block, at)
      if (load<u32>(earlier) != load<u32>(at)) {
        at += misses++ >> MISS_SHIFT
        continue
      }
      const matchEnd = endOfMatch(at + MIN_MATCH_BYTES, earlier + MIN_MATCH_BYTES, lastMatchEnd)
      const distance = at - earlier
      // The search may have stepped over the start of the match.
      while (at > literals && earlier > block && load<u8>(at - 1) == load<u8>(earlier - 1)) {
        at--
        earlier--
      }

      const extraMatchBytes = matchEnd - at - MIN_MATCH_BYTES
      out = writeTokenAndLiterals(out, literals, at - literals, extraMatchBytes)
      store<u16>(out, distance)
      out = writeLongLength(out + 2, extraMatchBytes)

      at = literals = matchEnd
      rememberPosition(block, at - 2)
      misses = 1 << MISS_SHIFT
    }
  }
  return writeTokenAndLiterals(out, literals, end - literals, 0) - output
}

@inline
function writeTokenAndLiterals(out: usize, literals: usize, literalBytes: usize, extraMatchBytes: usize): usize {
  store<u8>(out, (min(literalBytes, TOKEN_LIMIT) << 4) | min(extraMatchBytes, TOKEN_LIMIT))
  return copyLiterals(writeLongLength(out + 1, literalBytes), literals, literalBytes)
}

/** Writes the part of a length that the token could not hold, if any. */
@inline
function writeLongLength(out: usize, length: usize): usize {
  if (length >= TOKEN_LIMIT) {
    for (length -= TOKEN_LIMIT; length >= 255; length -= 255) store<u8>(out++, 255)
    store<u8>(out++, length)
  }
  return out
}
