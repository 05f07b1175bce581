import { isUtf8 } from 'node:buffer'
import type { Bytes, ProducerRecord } from '../../index.ts'

/** The longest line or row, which is also the largest record that a producer takes. */
export const MAX_LINE_BYTES = 16 * 1024 * 1024
export const LINE_FEED = 0x0a
export const CARRIAGE_RETURN = 0x0d

/** Input that cannot be read as it was meant. The message names the cause and the remedy; the caller adds the place. */
export class InputError extends Error {
  /** The first sentence, which leaves out the remedy. */
  get reason(): string {
    return this.message.replace(/\. [A-Z][^"]*$/, '.')
  }
}

/** What a record of the format `records` has beside its key and value. */
export type Extras = Pick<ProducerRecord, 'partition' | 'timestamp'> & { readonly headers: readonly Header[] }
export type Header = readonly [name: string, value: Bytes]

/** Where a reader puts what it finds. */
export interface RecordSink {
  /** The bytes are valid during the call only. `false` asks the reader to pause. */
  put(line: number, key: Bytes, value: Bytes, extras?: Extras): boolean
  warn(line: number, message: string): void
  /** A line cannot be read, though the next one can be found. It throws `error` to stop, or returns to skip the line. */
  reject(line: number, error: InputError): void
}

/** For a `catch` around the reading of one record. */
export function rejectIfBad(sink: RecordSink, line: number, thrown: unknown): void {
  if (!(thrown instanceof InputError)) throw thrown
  sink.reject(line, thrown)
}

export function endless(advice: string): InputError {
  return new InputError(`It does not end within 16 MiB, the most that a record may have. ${advice}`)
}

/** What follows some bytes: more of them, the end of the input, or nothing because reading was stopped. */
export type Sequel = 'more' | 'end' | 'stop'

/** Turns the bytes of one file into records. */
export interface Reader {
  /** Where the next record starts, from 1: every line before it is dealt with. After a throw, the line at fault. */
  readonly line: number
  /** Whether `line` counts records, and not the lines of the file. */
  readonly countsRecords?: boolean | undefined
  /** If every record ends in this byte, bytes without it need no reading. */
  readonly lastByte?: number | undefined
  /** Why a record may never end. */
  readonly adviceIfEndless: string
  /** Reads whole records, yields when the sink asks for a pause, and returns how many bytes it has finished with. */
  read(bytes: Buffer, sequel: Sequel): Generator<void, number>
}

export const NOT_UTF8 = "It is not UTF-8. Name the file's encoding, such as --encoding windows-1252."

/** Where the first line that is not UTF-8 starts, or `bytes.length`. */
export function endOfUtf8Lines(bytes: Buffer): number {
  if (isUtf8(bytes)) return bytes.length
  for (let start = 0; ; ) {
    const end = bytes.indexOf(LINE_FEED, start) + 1 || bytes.length
    if (!isUtf8(bytes.subarray(start, end))) return start
    start = end
  }
}
