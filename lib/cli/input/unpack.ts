// What a file's magic number declares: gzip is unpacked, and other containers are refused by name.
import { pipeline, Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { messageOf } from '../../api/errors.ts'
import { InputError } from './reader.ts'
import { CHUNK_BYTES, type Chunks, peekAtSignature } from './source.ts'

const GZIP = '1f8b08'

/** By the first bytes, in hex. */
const NOT_TEXT: readonly (readonly [RegExp, string])[] = [
  [/^504b0304/, 'a zip archive or an Excel workbook. Unzip it, or save it as CSV'],
  [/^d0cf11e0/, 'an Excel workbook. Save it as CSV'],
  [/^28b52ffd/, 'compressed with zstd. Pipe it through zstd -dc'],
  [/^fd377a58/, 'compressed with xz. Pipe it through xz -dc'],
  [/^425a683.314159/, 'compressed with bzip2. Pipe it through bzip2 -dc'],
  [/^04224d18/, 'compressed with lz4. Pipe it through lz4 -dc'],
  [/^5041523115/, 'a Parquet file. Export it as CSV or JSON Lines'],
  [/^4f626a01/, 'an Avro file. Export it as JSON Lines'],
  [/^(fffe0000|0000feff)/, 'UTF-32. Save it as UTF-8'],
  [new RegExp(`^${GZIP}`), 'compressed with gzip twice. Pipe it through gzip -dc'],
]

export async function* unpack(source: Chunks): Chunks {
  let [head, chunks] = await peekAtSignature(source)
  if (head.toString('hex', 0, 3) === GZIP) [head, chunks] = await peekAtSignature(gunzip(chunks))
  const signature = head.toString('hex', 0, 8)
  const other = NOT_TEXT.find(([pattern]) => pattern.test(signature))
  if (other) throw new InputError(`It is ${other[1]}. To send it as one record, use --whole.`)
  yield* chunks
}

async function* gunzip(chunks: Chunks): Chunks {
  async function* copies(): Chunks {
    for await (const chunk of chunks) yield Buffer.from(chunk)
  }
  try {
    yield* pipeline(Readable.from(copies(), { objectMode: false }), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).code?.startsWith('Z_')) throw error
    throw new InputError(`The gzip data is cut short or damaged from about here (${messageOf(error)}). Get a new copy.`)
  }
}
