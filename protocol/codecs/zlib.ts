// The default import, because a named import of the zstd functions fails to link on a Node that lacks them.
import zlib from 'node:zlib'

/** The codecs that `node:zlib` provides. */
export type ZlibCodec = 'gzip' | 'zstd'

const MIN_CHUNK_BYTES = 1024
const MAX_CHUNK_BYTES = 1024 * 1024

export function hasZstd(): boolean {
  return typeof zlib.zstdCompressSync === 'function'
}

export function zlibCompress(codec: ZlibCodec, level: number | undefined, raw: Uint8Array): Buffer {
  if (codec === 'gzip') return zlib.gzipSync(raw, gzipOptions(level, raw))
  return zlib.zstdCompressSync(raw, zstdOptions(level, raw))
}

/** Compresses on libuv's thread pool. `raw` must not change until `done`. */
export function zlibCompressInBackground(
  codec: ZlibCodec,
  level: number | undefined,
  raw: Uint8Array,
  done: (fault: Error | null, compressed: Buffer) => void,
): void {
  if (codec === 'gzip') zlib.gzip(raw, gzipOptions(level, raw), done)
  else zlib.zstdCompress(raw, zstdOptions(level, raw), done)
}

export function zlibDecompress(codec: ZlibCodec, compressed: Uint8Array, maxBytes: number): Buffer {
  const options = { maxOutputLength: Math.max(1, maxBytes) }
  return codec === 'gzip' ? zlib.gunzipSync(compressed, options) : zlib.zstdDecompressSync(compressed, options)
}

function gzipOptions(level: number | undefined, raw: Uint8Array): zlib.ZlibOptions {
  return { level, chunkSize: chunkBytesFor(raw) }
}

function zstdOptions(level: number | undefined, raw: Uint8Array): zlib.ZstdOptions & { pledgedSrcSize: number } {
  const { ZSTD_c_compressionLevel: levelParam, ZSTD_c_targetLength: targetLength } = zlib.constants
  let params = level === undefined ? {} : { [levelParam]: level }
  // Node takes -1 for "not set". The negative levels differ in nothing but the target length, so this is the same.
  if (level === -1) params = { [levelParam]: -2, [targetLength]: 1 }
  // Told the size, zstd fits its window and tables to it. Otherwise a high level takes hundreds of MiB for any batch.
  return { params, pledgedSrcSize: raw.length, chunkSize: chunkBytesFor(raw) }
}

/** Each full chunk of output costs a trip through the event loop, so one chunk should hold it all. */
function chunkBytesFor(raw: Uint8Array): number {
  return Math.min(Math.max(raw.length, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES)
}
