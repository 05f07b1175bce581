// From a file as it was saved to plain UTF-8 whose lines end in a line feed.
import { pipeline, Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { messageOf } from '../../api/errors.ts'
import { markedEncoding } from '../../config/byte-order-mark.ts'
import { CARRIAGE_RETURN, InputError, LINE_FEED } from './reader.ts'
import { CHUNK_BYTES, type Chunks } from './source.ts'

const SIGNATURE_BYTES = 4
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

export interface Decoding {
  /** A label that `TextDecoder` knows. A byte order mark overrules it. */
  readonly encoding: string | undefined
  /** Whether records end at line ends, and so cannot hold a NUL that would look like UTF-16. */
  readonly isLined: boolean
  /** Whether a lone carriage return may be part of a line, as in a log with a progress bar. */
  readonly mayHoldReturns: boolean
}

export async function* decode(source: Chunks, { encoding, isLined, mayHoldReturns }: Decoding): Chunks {
  const hasSignature = (head: Buffer): boolean => head.length >= SIGNATURE_BYTES || head.includes(LINE_FEED)
  let [head, chunks] = await peek(source, hasSignature)
  if (head.toString('hex', 0, 3) === GZIP) [head, chunks] = await peek(gunzip(chunks), hasSignature)
  try {
    const signature = head.toString('hex', 0, 8)
    const other = NOT_TEXT.find(([pattern]) => pattern.test(signature))
    if (other) throw new InputError(`It is ${other[1]}.`)
    const label = markedEncoding(head) ?? encoding ?? (isLined ? unmarkedUtf16(signature) : undefined)
    if (signature.startsWith('efbbbf')) chunks = withoutStart(chunks, 3)
    else if (label !== undefined && new TextDecoder(label).encoding !== 'utf-8') chunks = transcode(chunks, label)
    if (!isLined) return yield* chunks
    ;[head, chunks] = await peek(chunks, (bytes) => /\n|\r[^\r]/.test(bytes.toString('latin1')))
    const endsInReturns = /^[^\r\n]*\r+[^\r\n]/.test(head.toString('latin1'))
    yield* endsInReturns && !(mayHoldReturns && head.includes(LINE_FEED)) ? withLineFeeds(chunks) : chunks
  } finally {
    await source.return()
  }
}

function unmarkedUtf16(signature: string): string | undefined {
  if (/^((?!00)..00){2}/.test(signature)) return 'utf-16le'
  return /^(00(?!00)..){2}/.test(signature) ? 'utf-16be' : undefined
}

/** Gives the first bytes, up to about a chunk, and the same chunks again from their start. */
async function peek(chunks: Chunks, isEnough: (head: Buffer) => boolean): Promise<[Buffer, Chunks]> {
  let head = Buffer.alloc(0)
  while (head.length < CHUNK_BYTES && !isEnough(head)) {
    const { done, value } = await chunks.next()
    if (done) break
    head = Buffer.concat([head, value])
  }
  async function* again(): Chunks {
    yield head
    yield* chunks
  }
  return [head, again()]
}

async function* withoutStart(chunks: Chunks, byteCount: number): Chunks {
  for await (const chunk of chunks) {
    yield chunk.subarray(byteCount)
    byteCount = Math.max(0, byteCount - chunk.length)
  }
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

async function* transcode(chunks: Chunks, label: string): Chunks {
  const decoder = new TextDecoder(label, { fatal: true })
  const convert = (chunk?: Buffer): Buffer => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }))
    } catch {
      throw new InputError(`Something in the next 64 KiB is not ${label}. Name the right encoding with --encoding.`)
    }
  }
  for await (const chunk of chunks) yield convert(chunk)
  yield convert()
}

/** For files whose lines end in a carriage return alone, as Excel for Mac writes them. */
async function* withLineFeeds(chunks: Chunks): Chunks {
  for await (const chunk of chunks) {
    for (let at = chunk.indexOf(CARRIAGE_RETURN); at !== -1; at = chunk.indexOf(CARRIAGE_RETURN, at)) {
      chunk[at] = LINE_FEED
    }
    yield chunk
  }
}
