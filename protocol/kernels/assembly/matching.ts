// The greedy match finder that LZ4 and Snappy share. Positions are kept in 16 bits, so a block is at most 64 KiB.

export const MIN_MATCH_BYTES: usize = 4

const HASH_BITS: u64 = 13
/** The reference LZ4's multiplier, shifted so that only five bytes of input reach the hash. */
const HASH_MULTIPLIER: u64 = (<u64>889523592379) << 24
const POSITIONS_BYTES: i32 = 2 << <i32>HASH_BITS
/** For each hash, where in the block it was last seen. */
const POSITIONS = memory.data(POSITIONS_BYTES, 64)

/** Every entry then points at the block's first byte: a candidate like any other, so none needs a validity check. */
@inline
export function forgetPositions(): void {
  memory.fill(POSITIONS, 0, POSITIONS_BYTES)
}

@inline
export function rememberPosition(block: usize, at: usize): void {
  store<u16>(slotOf(at), at - block, POSITIONS)
}

/** Remembers `at`, and gives the last address whose bytes had the same hash. */
@inline
export function swapCandidate(block: usize, at: usize): usize {
  const slot = slotOf(at)
  const candidate = block + load<u16>(slot, POSITIONS)
  store<u16>(slot, at - block, POSITIONS)
  return candidate
}

/** The first address from `at`, up to `limit`, whose byte differs from its counterpart from `earlier`. */
@inline
export function endOfMatch(at: usize, earlier: usize, limit: usize): usize {
  for (; at + 8 <= limit; at += 8, earlier += 8) {
    const difference = load<u64>(at) ^ load<u64>(earlier)
    if (difference) return at + <usize>(ctz(difference) >> 3)
  }
  while (at < limit && load<u8>(at) == load<u8>(earlier)) {
    at++
    earlier++
  }
  return at
}

/** Copies in whole vectors, so up to 16 bytes too many. Returns the end of those that were asked for. */
@inline
export function copyLiterals(out: usize, literals: usize, length: usize): usize {
  let copied: usize = 0
  do {
    v128.store(out + copied, v128.load(literals + copied))
    copied += 16
  } while (copied < length)
  return out + length
}

@inline
function slotOf(at: usize): usize {
  return (<usize>((load<u64>(at) * HASH_MULTIPLIER) >> (64 - HASH_BITS))) << 1
}
