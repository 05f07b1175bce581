import { isUtf8 } from 'node:buffer'
import type { Bytes } from '../../index.ts'

/** The longest line or row, which is also the largest record that a producer takes. */
export const MAX_LINE_BYTES = 16 * 1024 * 1024
export const LINE_FEED = 0x0a
export const CARRIAGE_RETURN = 0x0d

/** Input that cannot be read as it was meant. The message names the cause and the remedy; the caller adds the place. */
export class InputError extends Error {}

/** Where a reader puts what it finds. */
export interface RecordSink {
  /** The bytes are valid during the call only. `false` asks the reader to pause. */
  put(line: number, key: Bytes, value: Bytes): boolean
  warn(line: number, message: string): void
}

/** What follows some bytes: more of them, the end of the input, or nothing because reading was stopped. */
export type Sequel = 'more' | 'end' | 'stop'

/** Turns the bytes of one file into records. */
export interface Reader {
  /** Where the next record starts, from 1: every line before it is dealt with. After a throw, the line at fault. */
  readonly line: number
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
