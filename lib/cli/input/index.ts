import { messageOf } from '../../api/errors.ts'
import { decode } from './decode.ts'
import type { TableOptions } from './dialect.ts'
import { DocumentReader } from './document.ts'
import { type Expectation, LayoutReader } from './layout.ts'
import { withLineFeeds } from './line-ends.ts'
import { type LineOptions, LineReader } from './lines.ts'
import { endless, InputError, MAX_LINE_BYTES, type Reader, type RecordSink } from './reader.ts'
import { CHUNK_BYTES, type Chunks } from './source.ts'
import { TableReader } from './table.ts'
import { unpack } from './unpack.ts'
import { WholeReader } from './whole.ts'

export const FORMATS = ['lines', 'jsonl', 'csv', 'tsv', 'json', 'records'] as const
export type Format = (typeof FORMATS)[number] | 'whole'

/** How one file is to be read. */
export interface InputOptions extends LineOptions, TableOptions {
  readonly format: Format
  /** Set if the input is to be read as `json` in place of `format`, should it turn out to be laid out so. */
  readonly expected: Expectation | undefined
  readonly encoding: string | undefined
}

const EXTENSIONS: Record<string, Format> = {
  jsonl: 'jsonl',
  ndjson: 'jsonl',
  json: 'json',
  geojson: 'json',
  csv: 'csv',
  tsv: 'tsv',
}

export function formatByName(path: string): Format | undefined {
  const extension = /\.(jsonl|ndjson|json|geojson|csv|tsv)(\.gz)?$/.exec(path.toLowerCase())?.[1]
  return extension === undefined ? undefined : EXTENSIONS[extension]
}

export function isTable(format: Format): boolean {
  return format === 'csv' || format === 'tsv'
}

/** Records that start before `fromLine` are passed over. */
export function createReader(options: InputOptions, sink: RecordSink, fromLine: number): Reader {
  const { format, expected } = options
  if (format === 'whole') return new WholeReader(options, sink)
  if (isTable(format)) return new TableReader(options, sink, fromLine)
  const create = (layout: 'lines' | 'document'): Reader =>
    new (layout === 'lines' ? LineReader : DocumentReader)(options, sink, fromLine)
  if (expected !== undefined) return new LayoutReader(expected, create)
  return create(format === 'json' ? 'document' : 'lines')
}

/** From a file as it was saved to plain UTF-8 whose lines end in a line feed. */
function asPlainText(source: Chunks, { encoding, format, delimiter }: InputOptions): Chunks {
  const isLined = delimiter === undefined
  const text = decode(unpack(source), { encoding, isLined })
  return isLined ? withLineFeeds(text, format === 'lines') : text
}

/**
 * Runs a file's bytes through a reader, and yields whenever its sink asks for a pause. Once `interrupted` aborts, the
 * chunks are expected to end; whole lines among them are still read. Every failure is an `InputError`.
 */
export async function* readRecords(
  source: Chunks,
  options: InputOptions,
  reader: Reader,
  interrupted: AbortSignal,
): AsyncGenerator<void, void> {
  const chunks = options.isRaw ? source : asPlainText(source, options)
  let held = Buffer.allocUnsafeSlow(2 * CHUNK_BYTES)
  let heldBytes = 0
  let fault: InputError | null = null
  try {
    for (;;) {
      const next = await chunks.next().catch((error) => {
        // Compressed or UTF-16 input that was stopped in the middle is not at fault.
        if (!interrupted.aborted) fault = error instanceof InputError ? error : unreadable(error)
      })
      if (!next || next.done) break
      const chunk = next.value
      if (heldBytes + chunk.length > held.length) {
        const larger = Buffer.allocUnsafeSlow(2 * (heldBytes + chunk.length))
        held.copy(larger, 0, 0, heldBytes)
        held = larger
      }
      heldBytes += chunk.copy(held, heldBytes)
      if (reader.lastByte === undefined || chunk.includes(reader.lastByte) || heldBytes > MAX_LINE_BYTES) {
        const usedBytes = yield* reader.read(held.subarray(0, heldBytes), 'more')
        if (usedBytes > 0) held.copyWithin(0, usedBytes, heldBytes)
        heldBytes -= usedBytes
      }
      if (heldBytes > MAX_LINE_BYTES) {
        yield* reader.read(held.subarray(0, heldBytes), 'stop')
        throw endless(reader.adviceIfEndless)
      }
    }
    yield* reader.read(held.subarray(0, heldBytes), fault !== null || interrupted.aborted ? 'stop' : 'end')
    if (fault !== null) throw fault
  } finally {
    await chunks.return()
    await source.return()
  }
}

function unreadable(error: unknown): InputError {
  return new InputError(`It cannot be read: ${messageOf(error)}.`)
}
