// AssemblyScript, compiled by `npm run build:kernels`. Raw loads and stores only: no allocator and no collector.
// The compressors read and write up to 16 bytes past the ranges that they are given, so callers leave slack.
export { crc32c, crc32cBegin, crc32cFinish, crc32cFold, crc32cInit } from './crc32c'
export { lz4Block } from './lz4'
export { snappyBlock } from './snappy'

/** Memory below this address holds the kernels' tables. The rest is the caller's. */
export function firstFreeAddress(): usize {
  return __heap_base
}
