import { isUtf8 } from 'node:buffer'
import type { Bytes } from '../../index.ts'
import { JsonScanner, parsePath } from './json.ts'
import { CARRIAGE_RETURN, InputError, NOT_UTF8, type Reader, type RecordSink, type Sequel } from './reader.ts'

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
}

const BYTE_ORDER_MARK = '\xef\xbb\xbf'
/** DOS programs end a file with it. */
const END_OF_FILE_MARK = 0x1a

/** One record for each line, as the bytes that it was. With the format `jsonl` each value must be JSON. */
export class LineReader implements Reader {
  line = 1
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

  constructor(options: LineOptions, sink: RecordSink, fromLine: number) {
    const { format, delimiter, keyDelimiter, keyField, isRaw } = options
    this.#sink = sink
    this.#fromLine = fromLine
    this.#options = options
    this.#delimiter = delimiter?.toString('latin1') ?? '\n'
    this.#keyDelimiter = keyDelimiter?.toString('latin1')
    this.#json = format === 'jsonl' ? new JsonScanner(keyField === undefined ? [] : parsePath(keyField)) : null
    this.#trims = !isRaw && this.#delimiter === '\n'
    this.#checksUtf8 = this.#json !== null || this.#trims
  }

  *read(bytes: Buffer, sequel: Sequel): Generator<void, number> {
    // One character for each byte. A string is searched without the call into the runtime that a Buffer needs.
    const text = bytes.toString('latin1')
    const delimiter = this.#delimiter
    const keyDelimiter = this.#keyDelimiter
    const wholeBytes = sequel === 'end' ? text.length : Math.max(0, text.lastIndexOf(delimiter))
    const isSuspect = this.#checksUtf8 && !isUtf8(bytes.subarray(0, wholeBytes))
    const { buffer, byteOffset } = bytes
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
      if (this.line < this.#fromLine || this.#isBlank(bytes, start, end)) {
        this.line++
        continue
      }
      if (isSuspect) this.#checkUtf8(bytes.subarray(start, end))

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
      if (end > start || !this.#options.emptyIsNull) {
        value = new Uint8Array(buffer, byteOffset + start, end - start)
        if (this.#json !== null) key = this.#scan(this.#json, bytes, start, end, key)
      }
      const hasRoom = this.#sink.put(this.line, key, value)
      this.line++
      if (!hasRoom) yield
    }
    return next
  }

  /** Checks a value, and gives its record's key. */
  #scan(json: JsonScanner, bytes: Buffer, start: number, end: number, key: Bytes): Bytes {
    json.scan(bytes, start, end)
    if (this.line === 1 && bytes[start] === 0x5b && bytes[start + 1] === 0x7b) {
      this.#sink.warn(1, "It is a JSON array, and so one record. For a record from each item, use jq -c '.[]'.")
    }
    return this.#options.keyField === undefined ? key : json.field()
  }

  #isBlank(bytes: Buffer, start: number, end: number): boolean {
    if (this.#options.isRaw) return start === end
    for (let at = start; at < end; at++) {
      const byte = bytes[at]
      if (byte !== 0x20 && byte !== 0x09 && byte !== 0x0a && byte !== CARRIAGE_RETURN) return false
    }
    return true
  }

  #checkUtf8(line: Buffer): void {
    if (!this.#checksUtf8 || isUtf8(line)) return
    if (this.#json !== null) throw new InputError(NOT_UTF8)
    this.#checksUtf8 = false
    this.#sink.warn(this.line, 'It is not UTF-8. Such lines are sent as the bytes they are; --encoding converts them.')
  }

  #warnOfKeyless(): void {
    if (!this.#warnsOfKeyless) return
    this.#warnsOfKeyless = false
    this.#sink.warn(this.line, 'It has no key delimiter. Such lines are sent whole, with no key.')
  }
}
