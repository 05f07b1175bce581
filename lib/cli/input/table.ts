import { CsvError, type Options, parse } from 'csv-parse/sync'
import { Columns, repeats } from './columns.ts'
import { type Dialect, findDialect, isBlank, linesIn, SAMPLE_LINES, type TableOptions } from './dialect.ts'
import {
  endOfUtf8Lines,
  InputError,
  LINE_FEED,
  MAX_LINE_BYTES,
  NOT_UTF8,
  type Reader,
  type RecordSink,
  rejectIfBad,
  type Sequel,
} from './reader.ts'
import { CHUNK_BYTES } from './source.ts'

const MAX_SAMPLE_BYTES = 1024 * 1024
const QUOTE_ADVICE = 'A quote inside quotes is written twice. If quotes mean nothing in this file, use --no-quotes.'

/** One record for each row of CSV or TSV, as a JSON object. */
export class TableReader implements Reader {
  line = 1
  readonly lastByte = LINE_FEED
  readonly adviceIfEndless = `A double quote may be left open. ${QUOTE_ADVICE}`
  readonly #sink: RecordSink
  readonly #fromLine: number
  readonly #options: TableOptions
  #dialect: Dialect | null = null
  #columns: Columns | null = null
  /** The names as the file has them, trimmed. */
  #header: readonly string[] = []
  /** A long row with an open quote is tried again when it has doubled, or the work would be quadratic. */
  #retryAtBytes = 0
  #rowCount = 0
  readonly #warnings = new Set<string>()

  constructor(options: TableOptions, sink: RecordSink, fromLine: number) {
    this.#sink = sink
    this.#fromLine = fromLine
    this.#options = options
    if (options.columns !== undefined && !options.skipsHeader) this.#useHeader(options.columns)
  }

  *read(bytes: Buffer, sequel: Sequel): Generator<void, number> {
    if (sequel === 'more' && bytes.length < this.#retryAtBytes) return 0
    const lines = sequel === 'end' ? bytes : bytes.subarray(0, bytes.lastIndexOf(LINE_FEED) + 1)
    let at = 0
    if (this.#dialect === null) {
      at = this.#skipTo(this.#options.headerLine ?? 1, lines, 0)
      const isEnough = sequel !== 'more' || bytes.length - at >= MAX_SAMPLE_BYTES
      if (at === lines.length || !this.#learnDialect(lines.subarray(at), isEnough)) return at
      at = this.#skipTo((this.#dialect as unknown as Dialect).firstLine, lines, at)
    }
    this.#retryAtBytes = 0
    for (let readable = -1; at < lines.length; ) {
      if (readable < at) readable = at + endOfUtf8Lines(lines.subarray(at))
      const startLine = this.line
      const { rows, fault } = parseRows(lines.subarray(at, readable), (this.#dialect as Dialect).parsing)
      for (const cells of rows) if (!this.#take(cells)) yield
      if (fault === null && readable === lines.length) break
      at = afterLines(lines, at, this.line - startLine)
      const isUnfinished = fault === null || fault.code === 'CSV_QUOTE_NOT_CLOSED'
      if (isUnfinished && readable === lines.length && sequel !== 'end') {
        if (bytes.length - at > CHUNK_BYTES) this.#retryAtBytes = Math.min(2 * (bytes.length - at), MAX_LINE_BYTES)
        return at
      }
      const line = lines.subarray(at, afterLines(lines, at, 1))
      at += line.length
      if (isUnfinished) {
        this.#reject(
          new InputError(readable < lines.length ? NOT_UTF8 : `A double quote is never closed. ${QUOTE_ADVICE}`),
        )
        this.line++
      } else if (!this.#takeLeniently(line, fault)) yield
    }
    if (sequel === 'end' && this.#rowCount === 0 && this.#fromLine === 1 && this.#columns !== null) {
      this.#sink.warn(
        (this.#dialect as Dialect).firstLine,
        'The table has no rows. If this line is one, use --columns.',
      )
    }
    return lines.length
  }

  /** An inch mark, as in `5" nails`, is harmless. Leniency across lines could hide a lost quote, and swallow rows. */
  #takeLeniently(line: Buffer, fault: CsvError): boolean {
    const lenient = { ...(this.#dialect as Dialect).parsing, relax_quotes: true }
    const [cells] = fault.code === 'INVALID_OPENING_QUOTE' ? parseRows(line, lenient).rows : []
    if (cells !== undefined && !cells.some((cell) => /^\s+"/.test(cell))) return this.#take(cells)
    this.#reject(
      new InputError(`A double quote is out of place: it must be the first and last of its cell. ${QUOTE_ADVICE}`),
    )
    this.line++
    return true
  }

  /** No row can be read without the header, so that is never skipped. */
  #reject(thrown: unknown): void {
    if (this.#columns === null) throw thrown
    if (this.line >= this.#fromLine) rejectIfBad(this.#sink, this.line, thrown)
  }

  /** Gives `false` if it must see more lines first. */
  #learnDialect(lines: Buffer, isEnough: boolean): boolean {
    const { separator, headerLine, columns } = this.#options
    const isGiven = separator !== undefined && (headerLine !== undefined || columns !== undefined)
    if (!isEnough && !isGiven && afterLines(lines, 0, SAMPLE_LINES - 1) === lines.length) return false
    const sample = lines.toString('utf8', 0, afterLines(lines, 0, SAMPLE_LINES))
    this.#dialect = findDialect(sample, this.line, this.#options)
    for (const warning of this.#dialect.warnings) this.#sink.warn(this.#dialect.firstLine, warning)
    return true
  }

  #skipTo(line: number, lines: Buffer, start: number): number {
    let at = start
    for (; this.line < line && at < lines.length; this.line++) at = afterLines(lines, at, 1)
    return at
  }

  #take(cells: string[]): boolean {
    const lineCount = linesIn(cells)
    let hasRoom = true
    if (!isBlank(cells)) {
      if (this.#columns === null) this.#useHeader(cells)
      else if (this.line >= this.#fromLine) hasRoom = this.#useRow(this.#columns, cells, lineCount)
    }
    this.line += lineCount
    return hasRoom
  }

  #useHeader(cells: readonly string[]): void {
    if (this.#dialect?.doubt) throw new InputError(this.#dialect.doubt)
    this.#columns = new Columns(this.#options.columns ?? cells, this.#options.keyField)
    this.#header = cells.map((name) => name.trim())
  }

  #useRow(columns: Columns, cells: string[], lineCount: number): boolean {
    if (repeats(this.#header, cells)) {
      this.#warnOnce('It repeats the header. Such lines are skipped.')
      return true
    }
    const isFirst = this.#rowCount++ === 0
    const separator = (this.#dialect as Dialect).parsing.delimiter as string
    // Not for skipping: it would take sound rows with it.
    if (lineCount > 1 && !this.#options.isMultiline && columns.seemsSwallowed(cells, separator)) {
      throw new InputError(
        `A quoted cell takes in ${lineCount} lines that each look like a row. If quotes mean nothing in this file, ` +
          'use --no-quotes. If it is one cell, use --multiline.',
      )
    }
    let json: string
    try {
      json = columns.toJson(cells)
    } catch (error) {
      this.#reject(error)
      return true
    }
    const doubt = columns.doubtAbout(cells, isFirst)
    if (doubt !== null) this.#warnOnce(`${doubt}, and is sent like any other. If that is wrong, remove it.`)
    const unnamed = isFirst ? columns.indexOfUnnamed(cells) : -1
    if (unnamed !== -1) {
      this.#warnOnce(`The header has no name for cell ${unnamed + 1}. If the header is a title, use --header-line.`)
    }
    const key = columns.keyIndex === -1 ? null : (cells[columns.keyIndex] ?? '')
    if (key !== '') return this.#sink.put(this.line, key, json)
    if (this.#options.emptyIsNull) return this.#sink.put(this.line, null, json)
    this.#warnOnce('Its key is empty. All such rows go to one partition; -Z sends them with no key.')
    return this.#sink.put(this.line, key, json)
  }

  #warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.#sink.warn(this.line, message)
    this.#warnings.add(message)
  }
}

/** The rows before the first fault. Parsing whole lines at a time, no row waits for the one after it. */
function parseRows(lines: Buffer, parsing: Options): { rows: string[][]; fault: CsvError | null } {
  try {
    return { rows: parse(lines, parsing) as string[][], fault: null }
  } catch (fault) {
    if (!(fault instanceof CsvError)) throw fault
    const count = fault.records as number
    return { rows: count > 0 ? (parse(lines, { ...parsing, to: count }) as string[][]) : [], fault }
  }
}

function afterLines(bytes: Buffer, start: number, count: number): number {
  let at = start
  for (let left = count; left > 0 && at < bytes.length; left--) at = bytes.indexOf(LINE_FEED, at) + 1 || bytes.length
  return at
}
