import { messageOf } from '../../api/errors.ts'
import { decode } from './decode.ts'
import type { TableOptions } from './dialect.ts'
import { type LineOptions, LineReader } from './lines.ts'
import { InputError, MAX_LINE_BYTES, type Reader, type RecordSink } from './reader.ts'
import { CHUNK_BYTES, type Chunks } from './source.ts'
import { TableReader } from './table.ts'

export const FORMATS = ['lines', 'jsonl', 'csv', 'tsv'] as const
export type Format = (typeof FORMATS)[number]

/** How one file is to be read. */
export interface InputOptions extends LineOptions, TableOptions {
  readonly format: Format
  readonly encoding: string | undefined
}

const EXTENSIONS: Record<string, Format> = { jsonl: 'jsonl', ndjson: 'jsonl', json: 'jsonl', csv: 'csv', tsv: 'tsv' }

export function formatByName(path: string): Format | undefined {
  const extension = /\.(jsonl|ndjson|json|csv|tsv)(\.gz)?$/.exec(path.toLowerCase())?.[1]
  return extension === undefined ? undefined : EXTENSIONS[extension]
}

export function isTable(format: Format): boolean {
  return format === 'csv' || format === 'tsv'
}

/** Records that start before `fromLine` are passed over. */
export function createReader(options: InputOptions, sink: RecordSink, fromLine: number): Reader {
  return isTable(options.format) ? new TableReader(options, sink, fromLine) : new LineReader(options, sink, fromLine)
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
  const { encoding, format, delimiter, isRaw } = options
  const isLined = delimiter === undefined
  const chunks = isRaw ? source : decode(source, { encoding, isLined, mayHoldReturns: format === 'lines' })
  const lastOfDelimiter = delimiter?.at(-1) ?? 0x0a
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
      if (chunk.includes(lastOfDelimiter)) {
        const usedBytes = yield* reader.read(held.subarray(0, heldBytes), 'more')
        held.copyWithin(0, usedBytes, heldBytes)
        heldBytes -= usedBytes
      }
      if (heldBytes > MAX_LINE_BYTES) {
        yield* reader.read(held.subarray(0, heldBytes), 'stop')
        throw new InputError(
          `It does not end within 16 MiB, the most that a record may have. ${reader.adviceIfEndless}`,
        )
      }
    }
    yield* reader.read(held.subarray(0, heldBytes), fault !== null || interrupted.aborted ? 'stop' : 'end')
    if (fault !== null) throw fault
  } finally {
    await chunks.return()
  }
}

function unreadable(error: unknown): InputError {
  return new InputError(`It cannot be read: ${messageOf(error)}.`)
}
