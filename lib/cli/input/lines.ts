import { isUtf8 } from 'node:buffer'
import type { Bytes } from '../../index.ts'
import { toRecord } from '../record-json.ts'
import { isSpace, JsonScanner, parsePath } from './json.ts'
import { doubtAboutLine, LOOKS_BINARY, SUSPECT_LINES } from './not-lines.ts'
import {
  CARRIAGE_RETURN,
  type Extras,
  endless,
  InputError,
  MAX_LINE_BYTES,
  NOT_UTF8,
  type Reader,
  type RecordSink,
  rejectIfBad,
  type Sequel,
} from './reader.ts'

export interface LineOptions {
  readonly format: string
  /** What ends a record, in place of a line end. */
  readonly delimiter: Buffer | undefined
  readonly keyDelimiter: Buffer | undefined
  readonly keyField: string | undefined
  /** An empty key or value is sent as null. */
  readonly emptyIsNull: boolean
  /** The bytes are not text: nothing is trimmed from them. */
  readonly isRaw: boolean
  /** Whether input that is plainly not a record on each line gets a warning. */
  readonly warnsIfNotLines: boolean
}

const BYTE_ORDER_MARK = '\xef\xbb\xbf'
/** DOS programs end a file with it. */
const END_OF_FILE_MARK = 0x1a

/**
 * One record for each line, as the bytes that it was. With the format `jsonl` each value must be JSON, and with `records`
 * each line is a record as `tail --json` prints it.
 */
export class LineReader implements Reader {
  line = 1
  readonly lastByte: number
  readonly adviceIfEndless = 'Check --format and --delimiter.'
  readonly #sink: RecordSink
  readonly #fromLine: number
  readonly #options: LineOptions
  readonly #delimiter: string
  readonly #keyDelimiter: string | undefined
  readonly #json: JsonScanner | null
  readonly #trims: boolean
  #checksUtf8: boolean
  #warnsOfKeyless = true
  /** How many more lines are searched for signs that the input is not lines. */
  #suspectLines: number
  /** The line under way was too long, and has been rejected. */
  #isDropping = false

  constructor(options: LineOptions, sink: RecordSink, fromLine: number) {
    const { format, delimiter, keyDelimiter, keyField, isRaw } = options
    this.#sink = sink
    this.#fromLine = fromLine
    this.#options = options
    this.#delimiter = delimiter?.toString('latin1') ?? '\n'
    this.lastByte = this.#delimiter.charCodeAt(this.#delimiter.length - 1)
    this.#keyDelimiter = keyDelimiter?.toString('latin1')
    this.#json = format === 'jsonl' ? new JsonScanner(keyField === undefined ? [] : parsePath(keyField)) : null
    this.#trims = !isRaw && this.#delimiter === '\n'
    this.#checksUtf8 = format !== 'lines' || this.#trims
    this.#suspectLines = options.warnsIfNotLines ? SUSPECT_LINES : 0
  }

  *read(bytes: Buffer, sequel: Sequel): Generator<void, number> {
    // One character for each byte. A string is searched without the call into the runtime that a Buffer needs.
    const text = bytes.toString('latin1')
    const delimiter = this.#delimiter
    const keyDelimiter = this.#keyDelimiter
    const wholeBytes = sequel === 'end' ? text.length : Math.max(0, text.lastIndexOf(delimiter))
    const isSuspect = this.#checksUtf8 && !isUtf8(bytes.subarray(0, wholeBytes))
    const { buffer, byteOffset } = bytes
    const isRecords = this.#options.format === 'records'
    let keyEnd = -1
    let next = 0
    while (next < text.length) {
      let start = next
      let end = text.indexOf(delimiter, start)
      if (end === -1 && sequel !== 'end') break
      if (end === -1) end = text.length
      next = Math.min(end + delimiter.length, text.length)
      if (this.#trims) {
        while (end > start && bytes[end - 1] === CARRIAGE_RETURN) end--
        // Files that were joined have a mark in the middle.
        if (bytes[start] === 0xef && text.startsWith(BYTE_ORDER_MARK, start)) start += BYTE_ORDER_MARK.length
        if (next === text.length && end === start + 1 && bytes[start] === END_OF_FILE_MARK) end--
      }
      if (this.#isDropping || this.line < this.#fromLine || this.#isBlank(bytes, start, end)) {
        this.#isDropping = false
        this.line++
        continue
      }
      if (this.#suspectLines > 0) this.#warnIfNotLines(text.slice(start, end))
      const lineStart = start

      let key: Bytes = null
      if (keyDelimiter !== undefined) {
        // A search that runs past this line is kept for the later ones.
        if (keyEnd < start) keyEnd = text.indexOf(keyDelimiter, start) >>> 0
        if (keyEnd + keyDelimiter.length <= end) {
          const isNull = keyEnd === start && this.#options.emptyIsNull
          key = isNull ? null : new Uint8Array(buffer, byteOffset + start, keyEnd - start)
          start = keyEnd + keyDelimiter.length
        } else this.#warnOfKeyless()
      }
      let value: Bytes = null
      let extras: Extras | undefined
      try {
        if (isSuspect) this.#checkUtf8(bytes.subarray(lineStart, end))
        if (isRecords) ({ key, value, extras } = toRecord(bytes.toString('utf8', start, end)))
        else if (end > start || !this.#options.emptyIsNull) {
          value = new Uint8Array(buffer, byteOffset + start, end - start)
          if (this.#json !== null) key = this.#scan(this.#json, bytes, start, end, key)
        }
      } catch (error) {
        rejectIfBad(this.#sink, this.line, error)
        this.line++
        continue
      }
      const hasRoom = this.#sink.put(this.line, key, value, extras)
      this.line++
      if (!hasRoom) yield
    }
    if (text.length - next <= MAX_LINE_BYTES) return next
    if (!this.#isDropping && this.line >= this.#fromLine) this.#sink.reject(this.line, endless(this.adviceIfEndless))
    this.#isDropping = true
    // The last bytes may be the start of a delimiter.
    return text.length - delimiter.length + 1
  }

  /** Checks a value, and gives its record's key. */
  #scan(json: JsonScanner, bytes: Buffer, start: number, end: number, key: Bytes): Bytes {
    json.scan(bytes, start, end)
    return this.#options.keyField === undefined ? key : json.field()
  }

  #warnIfNotLines(line: string): void {
    const mustBeJson = this.#json !== null
    const text = this.#keyDelimiter === undefined ? line : line.replace(this.#keyDelimiter, ' ')
    const doubt = doubtAboutLine(text, this.#suspectLines-- === SUSPECT_LINES, mustBeJson)
    if (doubt === null) return
    this.#suspectLines = 0
    // Another warning, about the encoding of what is not text, would mislead.
    if (doubt === LOOKS_BINARY) this.#checksUtf8 = false
    this.#sink.warn(this.line, doubt)
  }

  #isBlank(bytes: Buffer, start: number, end: number): boolean {
    if (this.#options.isRaw) return start === end
    for (let at = start; at < end; at++) if (!isSpace(bytes[at])) return false
    return true
  }

  #checkUtf8(line: Buffer): void {
    if (!this.#checksUtf8 || isUtf8(line)) return
    if (this.#options.format !== 'lines') throw new InputError(NOT_UTF8)
    this.#checksUtf8 = false
    this.#sink.warn(this.line, 'It is not UTF-8. Such lines are sent as the bytes they are; --encoding converts them.')
  }

  #warnOfKeyless(): void {
    if (!this.#warnsOfKeyless) return
    this.#warnsOfKeyless = false
    this.#sink.warn(this.line, 'It has no key delimiter. Such lines are sent whole, with no key.')
  }
}
