// The one place where bytes become text. Readers are given UTF-8.
import { markedEncoding } from '../../config/byte-order-mark.ts'
import { InputError } from './reader.ts'
import { type Chunks, peekAtSignature } from './source.ts'

export interface Decoding {
  /** As `TextDecoder` names it. A byte order mark overrules it. */
  readonly encoding: string | undefined
  /** Whether records end at line ends, and so cannot hold a NUL that would look like UTF-16. */
  readonly isLined: boolean
}

/** UTF-8 passes through unread, so that a line which is not text keeps its bytes. */
export async function* decode(source: Chunks, { encoding, isLined }: Decoding): Chunks {
  const [head, chunks] = await peekAtSignature(source)
  const signature = head.toString('hex', 0, 4)
  if (signature.startsWith('efbbbf')) return yield* withoutStart(chunks, 3)
  const label = markedEncoding(head) ?? encoding ?? (isLined ? unmarkedUtf16(signature) : undefined) ?? 'utf-8'
  if (label === 'utf-8') return yield* chunks

  const decoder = new TextDecoder(label, { fatal: true })
  const convert = (chunk?: Buffer): Buffer => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }))
    } catch {
      throw new InputError(`Something in the next 120 KiB is not ${label}. Name the right encoding with --encoding.`)
    }
  }
  for await (const chunk of chunks) yield convert(chunk)
  yield convert()
}

/** The first release read such files, so they must stay readable. The rule is that of RFC 4627, section 3. */
function unmarkedUtf16(signature: string): string | undefined {
  if (/^((?!00)..00){2}/.test(signature)) return 'utf-16le'
  return /^(00(?!00)..){2}/.test(signature) ? 'utf-16be' : undefined
}

async function* withoutStart(chunks: Chunks, byteCount: number): Chunks {
  for await (const chunk of chunks) {
    yield chunk.subarray(byteCount)
    byteCount = Math.max(0, byteCount - chunk.length)
  }
}
