import { CsvError, type Options, parse } from 'csv-parse/sync'
import { plural } from '../units.ts'
import { Columns } from './columns.ts'
import { type Dialect, findDialect, isBlank, linesIn, SAMPLE_LINES, type TableOptions } from './dialect.ts'
import {
  endOfUtf8Lines,
  InputError,
  LINE_FEED,
  MAX_LINE_BYTES,
  NOT_UTF8,
  type Reader,
  type RecordSink,
  type Sequel,
} from './reader.ts'
import { CHUNK_BYTES } from './source.ts'

const MAX_SAMPLE_BYTES = 1024 * 1024
const QUOTE_ADVICE = 'A quote inside quotes is written twice. If quotes mean nothing in this file, use --no-quotes.'

/** One record for each row of CSV or TSV, as a JSON object. */
export class TableReader implements Reader {
  line = 1
  readonly adviceIfEndless = `A double quote may be left open. ${QUOTE_ADVICE}`
  readonly #sink: RecordSink
  readonly #fromLine: number
  readonly #options: TableOptions
  #dialect: Dialect | null = null
  #columns: Columns | null = null
  /** A long row with an open quote is tried again when it has doubled, or the work would be quadratic. */
  #retryAtBytes = 0
  #rowCount = 0
  readonly #warnings = new Set<string>()

  constructor(options: TableOptions, sink: RecordSink, fromLine: number) {
    this.#sink = sink
    this.#fromLine = fromLine
    this.#options = options
    if (options.columns !== undefined) this.#columns = new Columns(options.columns, options.keyField)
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
    const { parsing } = this.#dialect as Dialect
    const readable = at + endOfUtf8Lines(lines.subarray(at))
    this.#retryAtBytes = 0
    while (at < readable) {
      const startLine = this.line
      const { rows, fault } = parseRows(lines.subarray(at, readable), parsing)
      for (const cells of rows) if (!this.#take(cells)) yield
      if (fault === null) break
      at = afterLines(lines, at, this.line - startLine)
      if (fault.code === 'CSV_QUOTE_NOT_CLOSED') {
        if (readable < lines.length) throw new InputError(NOT_UTF8)
        if (sequel === 'end') throw new InputError(`A double quote is never closed. ${QUOTE_ADVICE}`)
        if (bytes.length - at > CHUNK_BYTES) this.#retryAtBytes = Math.min(2 * (bytes.length - at), MAX_LINE_BYTES)
        return at
      }
      // An inch mark, as in `5" nails`, is harmless. Leniency across lines could hide a lost quote, and swallow rows.
      const end = afterLines(lines, at, 1)
      const isHarmless = fault.code === 'INVALID_OPENING_QUOTE'
      const [cells] = isHarmless ? parseRows(lines.subarray(at, end), { ...parsing, relax_quotes: true }).rows : []
      if (cells === undefined || cells.some((cell) => /^\s+"/.test(cell))) {
        throw new InputError(
          `A double quote is out of place: it must be the first and last of its cell. ${QUOTE_ADVICE}`,
        )
      }
      at = end
      if (!this.#take(cells)) yield
    }
    if (readable < lines.length) throw new InputError(NOT_UTF8)
    return lines.length
  }

  /** Gives `false` if it must see more lines first. */
  #learnDialect(lines: Buffer, isEnough: boolean): boolean {
    const { separator, headerLine, columns } = this.#options
    const isGiven = separator !== undefined && (headerLine !== undefined || columns !== undefined)
    if (!isEnough && !isGiven && afterLines(lines, 0, SAMPLE_LINES - 1) === lines.length) return false
    const sample = lines.toString('utf8', 0, afterLines(lines, 0, SAMPLE_LINES))
    this.#dialect = findDialect(sample, this.line, this.#options)
    const { firstLine } = this.#dialect
    const above = sample.split('\n', firstLine - this.line).filter((line) => !/^[\s,;|"]*$|^"?sep=/i.test(line))
    if (above.length > 0) {
      const skipped = plural(above.length, 'line')
      this.#sink.warn(
        firstLine,
        `This is taken as the header, skipping ${skipped} of text. If wrong, use --header-line.`,
      )
    }
    return true
  }

  #skipTo(line: number, lines: Buffer, start: number): number {
    let at = start
    for (; this.line < line && at < lines.length; this.line++) at = afterLines(lines, at, 1)
    return at
  }

  #take(cells: string[]): boolean {
    const hasRoom = isBlank(cells) || this.#use(cells)
    this.line += linesIn(cells)
    return hasRoom
  }

  #use(cells: string[]): boolean {
    const columns = this.#columns
    if (columns === null) {
      const { doubt } = this.#dialect as Dialect
      if (doubt !== null) {
        throw new InputError(
          `It looks like data, not a header: ${doubt}. Name the columns with --columns a,b,c, ` +
            `or confirm it with --header-line ${this.line}.`,
        )
      }
      this.#columns = new Columns(cells, this.#options.keyField)
      return true
    }
    if (this.line < this.#fromLine) return true
    if (columns.isRepeatedBy(cells)) {
      this.#warnOnce('It repeats the header. Such lines are skipped.')
      return true
    }
    const key = columns.keyIndex === -1 ? null : (cells[columns.keyIndex] ?? '')
    const json = columns.toJson(cells)
    const doubt = columns.doubtAbout(cells, this.#rowCount++ === 0)
    if (doubt !== null) this.#warnOnce(`${doubt}, and is sent like any other. If that is wrong, remove it.`)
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
